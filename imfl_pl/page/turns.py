"""Which text each person gets next."""

import contextlib
import functools
import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

from imfl_pl.items import Answer, Item, Question, item_ids
from imfl_pl.ledger.budget import open_round, waiting_questions
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page.worker import News
from imfl_pl.pool import Pool

_AWAY_AFTER = 90  # seconds with no word from a person's page. A browser wakes a hidden tab once a minute


class Standing:
    """What the people have answered, and what is still wanted of them, at one moment."""

    def __init__(self, ledger: Ledger, news: News) -> None:
        self._ledger = ledger
        state = ledger.state
        first = open_round(ledger)
        self.people = state.people
        self.answers = ledger.with_split().by_people()
        self.budget = state.budget.human
        charged = (answer.question for answer in self.answers if answer.label is not None)
        self.charged = [question for question in charged if question.is_budgeted and question.ask]
        self.rounds = range(first, len(state.quotas) + 1) if first else range(0)
        by_round = (waiting_questions(ledger, number, "human") for number in self.rounds)
        self.waiting = list(chain(*by_round))[: max(0, self.budget - len(self.charged))]
        used = Counter(question.round for question in [*self.charged, *self.waiting])
        quotas = state.quotas
        self.room = {number: max(0, quotas[number - 1]["human"] - used[number]) for number in self.rounds}
        self.all_room = min(sum(self.room.values()), self.budget - used.total())
        asking = set(news.asking)
        if asking and not first:
            self.waiting = [q for q in ledger.unanswered(ledger.closed_rounds(), "human") if q.id in asking]

    def answers_of(self, person: str) -> dict[str, Answer]:
        """Give by item id their last label, or else their skip. The newest comes last."""
        theirs: dict[str, Answer] = {}
        for answer in (answer for answer in self.answers if self.people.who(answer) == person):
            before = theirs.pop(answer.item.id, None)
            stands = before and before.label and not answer.label and before.task_version == answer.task_version
            theirs[answer.item.id] = before if before and stands else answer
        return theirs

    def own(self, person: str) -> list[Question]:
        return [question for question in self.waiting if (question.person or self.people.expert) == person]

    def open_to(self, person: str) -> list[Question]:
        """List, round by round, their own questions, and then from the end those of others that they can take."""
        own = self.own(person)
        seen = item_ids(own) | self.answers_of(person).keys()
        others = [q for q in reversed(self.waiting) if q.item.id not in seen and not q.is_for_the_expert]
        others = [q for q in others if q.purpose != "overlap" or (q.item.id, person) not in self._undone_ahead]
        return sorted([*own, *others], key=lambda question: question.round)

    def waiting_by_person(self) -> Counter[str]:
        return Counter(question.person or self.people.expert for question in self.waiting)

    def is_free(self, key: str, person: str) -> bool:
        """Say whether a person can label a text ahead. A second opinion on it does not stand in the way."""
        asked = [*(answer.question for answer in self.answers), *self.waiting]
        is_taken = any(question.item.id == key and question.purpose != "overlap" for question in asked)
        return not is_taken and key not in self.answers_of(person)

    @functools.cached_property
    def _undone_ahead(self) -> set[tuple[str, str]]:
        """Give the item id and the person of each answer that was given ahead and undone."""
        unanswered = chain(*(self._ledger.unanswered(number, "human") for number in self.rounds))
        return {(q.item.id, q.person or self.people.first) for q in unanswered if q.purpose == "ahead"}

    def round_to_charge(self) -> int | None:
        """Choose the round that pays for a text labelled ahead. With all the rest asked for, it displaces the last.

        Room in a round that has asked already is a skipped text's, which the round would rather fill itself.
        """
        asked = [*(answer.question for answer in self.answers), *self.waiting]
        begun = {q.round for q in asked if q.ask and q.purpose not in ("ahead", "overlap")}
        rounds = (number for number, room in self.room.items() if room and self.all_room > 0)
        last = (question.round for question in reversed(self.waiting) if question.purpose in ("train", "warm_start"))
        return min(rounds, key=lambda number: number in begun, default=next(last, None))


@dataclass(frozen=True)
class Turn:
    """The text on a person's screen."""

    item: Item
    question: Question | None  # None for a text that is labelled ahead of the rounds

    @property
    def is_for_the_expert(self) -> bool:
        return bool(self.question and self.question.is_for_the_expert)


class Turns:
    """Remembers what is on each person's screen, so that a reload shows the same text and nobody else gets it."""

    def __init__(self, ledger: Ledger, news: News, path: Path) -> None:
        """Read the texts that were last noted at `path`, so that each person has the same one after a restart."""
        self.ledger = ledger
        self.news = news
        self._path = path
        self._noted: dict[str, Item] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # then they get their next text
            self._noted = {name: Item(**item) for name, item in json.loads(path.read_bytes()).items()}
        self._shown = {name: (Turn(item, None), -math.inf) for name, item in self._noted.items()}

    def next_for(self, person: str, now: Standing, pool: Pool | None) -> Turn | None:
        others = self.of_others(person, now).values()
        held = {turn.question.id for turn in others if turn.question}
        turns = [Turn(question.item, question) for question in now.open_to(person) if question.id not in held]
        has_room = now.all_room > sum(turn.question is None for turn in others)
        last = self._shown.pop(person, (None,))[0]
        turn = next((one for one in turns if last and one.item.id == last.item.id), None)
        if not turn and last and not last.question and _can_stay(last.item, person, now, pool):
            turn = last
        turn = turn or next(iter(turns), None)
        if not turn and has_room and pool is not None:
            taken = item_ids([*now.answers, *now.waiting]) | {other.item.id for other in others}
            turn = next((Turn(item, None) for item in self._ahead(pool, taken)), None)
        if turn:
            self.show(person, turn)
        return turn

    def of_others(self, person: str, now: Standing) -> dict[str, Turn]:
        """Give by name what is on the screens of the others, unless they are away."""
        # Someone may have taken a name since, or had theirs corrected.
        self._shown = {now.people.today(name or now.people.first): one for name, one in self._shown.items()}
        here = {name: turn for name, (turn, at) in self._shown.items() if time.monotonic() - at < _AWAY_AFTER}
        return {name: turn for name, turn in here.items() if name != person and name in now.people.present}

    def show(self, person: str, turn: Turn) -> None:
        self._shown[person] = (turn, time.monotonic())
        items = {name: one.item for name, (one, _) in self._shown.items() if not one.is_for_the_expert}
        if items != self._noted:
            self._noted = items
            with contextlib.suppress(OSError):  # it holds no answer, so it is not worth a wait for the disk either
                self._path.write_text(json.dumps({name: asdict(item) for name, item in items.items()}), "utf-8")

    def _ahead(self, pool: Pool, taken: set[str]) -> Iterator[Item]:
        """Yield the judge's picks, and when those are used up, random texts that nobody was asked about."""
        picks = self.news.ahead
        if picks is None:
            return
        for key in picks:
            if key not in taken and key in pool.positions:
                yield from pool.take([pool.positions[key]])
        asked = self.ledger.questions()
        held = item_ids(question for question in asked if question.is_held_out)
        for barred in (taken | item_ids(asked), taken | held):
            yield from (pool.take([place])[0] for place in range(len(pool)) if pool.ids[place] not in barred)


def _can_stay(item: Item, person: str, now: Standing, pool: Pool | None) -> bool:
    """Say whether a text that was picked ahead is still wanted. The file may have changed before a restart."""
    if pool is not None and not (item.id in pool.positions and pool.take([pool.positions[item.id]]) == [item]):
        return False
    return bool(now.round_to_charge()) and now.is_free(item.id, person)
