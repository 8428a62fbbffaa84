"""Choosing texts for the people on the page, while the rounds are busy with the LLM or with training."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable

import numpy as np

from imfl_pl.ledger.budget import open_round, waiting_questions
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.candidates import judged_candidates
from imfl_pl.rounds.judging import RunEvidence
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Selector
from imfl_pl.selection.base import without

_PICKS = 24  # for each person
_EMBEDDED_AT_ONCE = 200
_LONGEST_REST = 5.0  # seconds


class Lookahead:
    """A thread with a ledger and a judge of its own. It writes nothing, and `tell`s the page what it finds."""

    def __init__(self, run: Run, selector: Selector, tell: Callable[..., None]) -> None:
        self.run = copy.copy(run)
        self.selector = selector
        self._tell = tell
        self._has_picked = False
        self._is_over, self._thread = threading.Event(), threading.Thread(target=self._work, daemon=True)
        self._is_allowed = False
        self.run.embedder = run.embedder.for_another_thread()

    def start(self) -> None:
        ledger = self.run.ledger
        if (self.selector.reviews and open_round(ledger)) or ledger.tasks.last_addition():
            self.run.embedder.load()  # transformers cannot load two models at once
        self._thread.start()

    def stop(self) -> None:
        self._is_over.set()
        self._thread.join()

    def _work(self) -> None:
        run = self.run
        seen = None
        with contextlib.closing(Ledger(run.folder.ledger_path)) as run.ledger:
            run.evidence = RunEvidence(run.pool, run.task, run.embedder, run.ledger, run.seed)
            while True:
                start = time.monotonic()
                if seen != (seen := run.ledger.length()):
                    self._look()
                if self._is_over.wait(min(_LONGEST_REST, 0.1 + time.monotonic() - start)):  # half the time at most
                    return

    def _look(self) -> None:
        ledger = self.run.ledger
        if ledger.tasks.last_addition():
            self._tell(affected=self._nearest_to_new_labels())
        number = open_round(ledger)
        if not number:
            return
        if not self._is_allowed:  # the first ask, and a holdout, need their share of the budget
            asked = [question for question in ledger.questions() if question.is_human]
            held = sum(question.purpose == "holdout" for question in asked)
            if not any(question.ask for question in asked) or held < ledger.state.budget.holdout:
                return
            self._is_allowed = True
            self._tell(ahead=[])
        people = len(ledger.state.people.present)
        waiting = waiting_questions(ledger, number, "human")
        is_needed = not self._has_picked or people > 1 or len(waiting) < _PICKS
        has_room = ledger.spent("human") + len(waiting) < ledger.state.budget.human
        if self.selector.reviews and is_needed and has_room and self.run.human_examples() and self._embed_sample():
            self._tell(ahead=self._picks(number, _PICKS * people))
            self._has_picked = True

    def _embed_sample(self) -> bool:
        """While the person labels round 1. It can take minutes, so it goes in parts, and says if it got to the end."""
        texts = [] if self._has_picked else sorted((item.text for item in self.run.evidence.sample()), key=len)
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            if self._is_over.is_set():
                return False
            self.run.embedder.embed(texts[start : start + _EMBEDDED_AT_ONCE])
        return True

    def _picks(self, number: int, count: int) -> list[str]:
        run = self.run
        pool = self.run.pool
        with run.ledger.snapshot():
            ask = Ask(run, number, reviews=True)
            theirs = (q for q in run.ledger.questions() if q.is_human and q.round >= number)
            taken = {q.item.id for q in theirs} | {q.item.id for q in run.ledger.questions() if q.is_held_out}
            ask.free["human"] = without(ask.free["human"], [pool.positions[k] for k in taken if k in pool.positions])
            if not len(ask.free["human"]):
                return []
            ask.left = {"human": count, "llm": 0}
            candidates = judged_candidates(ask, None)
            picks = self.selector.select(candidates, min(count, len(candidates.available)), 0, ask.rng)
        return [pool.ids[index] for index in picks.human]

    def _nearest_to_new_labels(self) -> list[str]:
        """The people's texts, by how like they are to a new label's name and to the examples of it so far."""
        run = self.run
        added = self.run.ledger.tasks.last_addition()
        assert added
        theirs = {answer.item.id: answer for answer in run.ledger.by_people() if answer.label}
        if not (theirs and (labels := [label for label in added.labels if label in run.task.labels])):
            return []
        points = run.embedder.embed([answer.item.text for answer in theirs.values()])
        likeness = []
        for label in labels:
            name = run.embedder.embed([f"{label.replace('_', ' ')} {run.task.meanings.get(label, '')}".strip()])
            examples = points[[answer.label == label for answer in theirs.values()]]
            likeness.append(points @ np.vstack([name, examples]).mean(0))
        ids = list(theirs)
        return [ids[row] for row in np.argsort(-np.max(likeness, 0), kind="stable")]
