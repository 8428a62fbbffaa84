"""Who labels, where several people do: whose an answer is, and who gets a question."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import BUDGETED, CHECKS, HELD_OUT, Answer, Question

MOST_PEOPLE = 100
DEFAULT_OVERLAP = 0.1
FOR_THE_EXPERT = (*HELD_OUT, *CHECKS)  # what measures the result
_NAME = re.compile(r"\w(?:[\w .@+'-]{0,58}\w)?")  # it becomes part of a file's name


@dataclass(frozen=True)
class People:
    """With no `names` there is one person, who goes by "" unless the run has had names before."""

    names: list[str] = field(default_factory=list)
    overlap: float = 0.0
    known: list[str] = field(default_factory=list)  # all who were ever named, the expert first
    first: str = ""  # the first expert, who gave the answers from before anyone was named

    @property
    def expert(self) -> str:
        return self.known[0] if self.known else ""

    @property
    def present(self) -> list[str]:
        return self.names or [self.expert]

    def changed_to(self, names: Sequence[str], overlap: float) -> "People":
        """A name keeps its first spelling, under which its answers were saved."""
        names = [self.named(name) or name for name in names]
        known = list(dict.fromkeys([*names, *self.known]))
        return People(names, overlap, known, self.first or next(iter(known), ""))

    def named(self, spelling: str) -> str | None:
        return next((name for name in self.known if name.casefold() == spelling.strip().casefold()), None)

    def who(self, answer: Answer) -> str:
        """A label that comes from nobody named, and was asked of nobody, stays the first expert's."""
        return self.named(answer.annotator) or answer.question.person or self.first or self.expert

    def votes(self, answers: Iterable[Answer]) -> dict[str, dict[str, Answer]]:
        """By item id and person, the last of these labels."""
        votes: dict[str, dict[str, Answer]] = {}
        for answer in answers:
            if answer.source == "human" and answer.label is not None:
                votes.setdefault(answer.item.id, {})[self.who(answer)] = answer
        return votes

    def second_opinions_due(self, asked: Sequence[Question], more: int) -> int:
        """How many of `more` questions go to a text that someone else gets too, so that the run keeps its overlap."""
        budgeted = [question for question in asked if question.purpose in BUDGETED and question.ask]
        wanted = round((len(budgeted) + more) * self.overlap / (1 + self.overlap))
        return max(0, min(more // 2, wanted - sum(question.purpose == "overlap" for question in budgeted)))

    def least_busy(self, load: Counter[str | None], among: Sequence[str] | None = None) -> str | None:
        """Adds a question to their `load`."""
        person = min(self.names if among is None else among, key=load.__getitem__, default=None)
        load[person] += 1
        return person

    def handed_on(self, questions: Sequence[Question], answers: Iterable[Answer]) -> list[Question]:
        """Open questions with whom each is for now. One that nobody is left to answer is dropped."""
        taken = {(answer.item.id, self.who(answer)) for answer in answers}
        found = {}
        for question in sorted(questions, key=lambda one: one.person not in self.present):
            key = question.item.id
            free = [name for name in self.present if (key, name) not in taken]
            if question.purpose in FOR_THE_EXPERT:
                person = self.expert
            elif free:
                person = question.person if question.person in free else free[question.id % len(free)]
            else:
                continue
            taken.add((key, person))
            found[question.id] = replace(question, person=person)
        return [found[question.id] for question in questions if question.id in found]


def checked_overlap(names: Sequence[str], overlap: float | None) -> float:
    """Refuses names and shares that cannot work."""
    if len(names) > MOST_PEOPLE:
        raise InputError(f"`annotation.people` has {len(names):,} names. Give up to {MOST_PEOPLE}.")
    if bad := [name for name in names if not _NAME.fullmatch(name)]:
        raise InputError(
            f"`annotation.people` has {listed(bad)}. A name is part of a sheet's name: write up to 60 letters and "
            "digits, with spaces or . @ + ' - between them."
        )
    if twice := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"`annotation.people` has {shown(twice[0])} twice. Give each person a name of their own.")
    if overlap is None:
        return DEFAULT_OVERLAP if len(names) > 1 else 0.0
    if not 0 <= overlap <= 1:
        raise InputError(f"`annotation.overlap` is {overlap}. It is a share of the texts: set it from 0 to 1.")
    if overlap and len(names) < 2:
        raise InputError(
            f"`annotation.overlap` is {overlap}, which takes two people. Name them in `annotation.people`, or unset it."
        )
    return overlap
