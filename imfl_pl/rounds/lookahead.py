"""Choosing texts for the people on the page, while the rounds are busy with the LLM or with training."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable

from imfl_pl.items import item_ids
from imfl_pl.ledger.budget import open_round, waiting_questions
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.candidates import judged_candidates
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Selector
from imfl_pl.selection.base import without
from imfl_pl.sequences import chunked, take

_PICKS = 24  # for each person
_EMBEDDED_AT_ONCE = 200
_LONGEST_REST = 5.0  # seconds


class Lookahead:
    """This thread picks texts ahead, with a ledger and a judge of its own. It writes nothing, and `tell`s the page."""

    _is_allowed = False  # whether the page has been told that people may label ahead
    _has_picked = False

    def __init__(self, run: Run, selector: Selector, tell: Callable[..., None]) -> None:
        self.run = copy.copy(run)
        self.run.embedder = run.embedder.for_another_thread()
        self.selector = selector
        self._tell = tell
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        if self.selector.reviews and open_round(self.run.ledger):
            self.run.embedder.load()  # transformers cannot load two models at once
        self._thread.start()

    def stop(self) -> None:
        self._is_over.set()
        self._thread.join()

    def _work(self) -> None:
        rows_before = None
        with contextlib.closing(Ledger(self.run.folder.ledger_path)) as ledger:
            self.run = self.run.with_ledger(ledger)
            while True:
                start = time.monotonic()
                rows = ledger.length()
                if rows != rows_before:
                    self._look()
                rows_before = rows
                if self._is_over.wait(min(_LONGEST_REST, 0.1 + time.monotonic() - start)):  # half the time at most
                    return

    def _look(self) -> None:
        ledger = self.run.ledger
        number = open_round(ledger)
        if not number:
            return
        if not self._is_allowed:  # the first ask, and a holdout, need their share of the budget
            if not ledger.asked_of_people() or len(ledger.questions_for("holdout")) < ledger.state.budget.holdout:
                return
            self._is_allowed = True
            self._tell(ahead=[])
        people = len(ledger.state.people.present)
        waiting = len(waiting_questions(ledger, number, "human"))
        is_needed = not self._has_picked or people > 1 or waiting < _PICKS
        has_room = ledger.spent("human") + waiting < ledger.state.budget.human
        if self.selector.reviews and is_needed and has_room and ledger.human_trainable() and self._embed_sample():
            self._tell(ahead=self._picks(number, _PICKS * people))
            self._has_picked = True

    def _embed_sample(self) -> bool:
        """Embed the judge's sample while the person labels round 1, and say whether that got to the end.

        It can take minutes, so it goes in parts, between which the thread can stop.
        """
        texts = [] if self._has_picked else sorted(texts_of(self.run.evidence.sample()), key=len)
        for part in chunked(texts, _EMBEDDED_AT_ONCE):
            if self._is_over.is_set():
                return False
            self.run.embedder.embed(part)
        return True

    def _picks(self, number: int, count: int) -> list[str]:
        """Give the ids of the texts that the round's next ask would have, among those that nobody has been asked."""
        run = self.run
        with run.ledger.snapshot():
            ask = Ask(run, number, reviews=True)
            questions = run.ledger.questions()
            taken = item_ids(one for one in questions if one.is_held_out or (one.is_human and one.round >= number))
            ask.free["human"] = without(ask.free["human"], run.places_of(taken))
            ask.human_left = count
            ask.llm_left = 0
            if not ask.room_for_people:
                return []
            candidates = judged_candidates(ask, None)
            picks = self.selector.select(candidates, min(count, len(candidates.available)), 0, ask.rng)
        return take(run.pool.ids, picks.human)
