"""Who labels, where several people do: whose an answer is, and who gets a question."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.items import Answer, Question, by_item

MOST_PEOPLE = 100
DEFAULT_OVERLAP = 0.1
_MOST_CHARACTERS = 60  # of a name, which becomes part of a file's
_SIGNS = " .@+'-_,\u2019\u00b7\u30fb\u200c\u200d"  # with a curly apostrophe, middle dots and the joiners of Persian


@dataclass(frozen=True)
class LoneLabeller:
    """The person who labelled before anyone was named, under a `signature`, up to the row `last_answer`."""

    signature: str
    name: str
    last_answer: int


@dataclass(frozen=True)
class People:
    """The people who label in a run, and who have.

    With no `names` there is one person, who goes by "" unless the run has had names before.
    A person keeps every name that they have had in the run, since sheets that are signed with it may still come back.
    """

    names: list[str] = field(default_factory=list)
    overlap: float = 0.0
    known: list[str] = field(default_factory=list)  # all who were ever named, the expert first
    first: str = ""  # the first expert, who gave the answers from before anyone was named
    former: dict[str, str] = field(default_factory=dict)  # from a name that a person has had, to today's
    terms: list[tuple[str, int]] = field(default_factory=list)  # each earlier expert, and their time's last question

    @property
    def expert(self) -> str:
        return self.known[0] if self.known else ""

    @property
    def present(self) -> list[str]:
        """List those who label now."""
        return self.names or [self.expert]

    def changed_to(self, names: Sequence[str], overlap: float, last_question: int = 0) -> "People":
        """Make these the people who label. If the expert changes, the old one's time ends at `last_question`."""
        people = self
        for name in names:
            people = people.renamed(people.named(name) or name, name)
        known = list(dict.fromkeys([*names, *people.known]))
        terms = people.terms
        if people.known and known[0] != people.expert:
            terms = [*terms, (people.expert, last_question)]
        first = people.first or next(iter(known), "")
        return replace(people, names=list(names), overlap=overlap, known=known, first=first, terms=terms)

    def renamed(self, old: str, new: str) -> "People":
        """Call the person `old` by the name `new`. If that is known too, the two become one person."""
        if old == new:
            return self

        def today(name: str) -> str:
            return new if name == old else name

        former = {name: today(now) for name, now in self.former.items() if name != new}
        return replace(
            self,
            names=list(dict.fromkeys(map(today, self.names))),
            known=list(dict.fromkeys(map(today, self.known))),
            first=today(self.first),
            former=former | {old: new},
            terms=[(today(name), last_question) for name, last_question in self.terms],
        )

    def today(self, name: str) -> str:
        """Give today's form of a name that the run has saved."""
        return self.former.get(name, name)

    def spellings(self, person: str) -> list[str]:
        """List the names that a person has had, today's first."""
        return [person, *(name for name, now in self.former.items() if now == person)]

    def named(self, spelling: str) -> str | None:
        """Find the person who has this name, or has had it, whatever its case."""
        wanted = folded(spelling.strip())
        return next((self.today(name) for name in [*self.known, *self.former] if folded(name) == wanted), None)

    def who(self, answer: Answer) -> str:
        """Say whose an answer is. One from nobody named, which was asked of nobody, stays the first expert's."""
        return self.named(answer.annotator) or answer.question.person or self.first or self.expert

    def is_an_experts(self, answer: Answer) -> bool:
        """Say whether the person who gave it was the expert at the time."""
        question = answer.question
        then = next((name for name, last_question in self.terms if question.id <= last_question), self.expert)
        who = self.who(answer)
        is_handed_on = question.is_for_the_expert and who == self.expert
        return who == then or is_handed_on

    def settled_earlier(self, answers: Iterable[Answer]) -> dict[str, Answer]:
        """Give by item id the label that an earlier expert settled on. It stands until a later expert gives another."""
        if not self.terms:
            return {}
        last: dict[str, Answer] = {}
        for answer in filter(self.is_an_experts, _peoples_labels(answers)):
            before = last.get(answer.item.id)
            is_on_their_settling = before and before.question.is_a_second_look and self.who(before) == self.who(answer)
            if not answer.is_a_note or is_on_their_settling:
                last[answer.item.id] = answer
        return by_item(one for one in last.values() if one.question.is_a_second_look and self.who(one) != self.expert)

    def without_overtaken_notes(self, answers: Sequence[Answer]) -> list[Answer]:
        """Leave out a colleague's note on a label that another has answered after, or it would be the newest again."""
        newest = by_item(answer for answer in _peoples_labels(answers) if not answer.is_a_note)

        def is_overtaken(note: Answer) -> bool:
            return self.who(note) not in (self.expert, self.who(newest.get(note.item.id, note)))

        return [answer for answer in answers if not (answer.is_a_note and is_overtaken(answer))]

    def votes(self, answers: Iterable[Answer]) -> dict[str, dict[str, Answer]]:
        """Give by item id and person the last of these answers that is a person's label."""
        votes: dict[str, dict[str, Answer]] = {}
        for answer in _peoples_labels(answers):
            votes.setdefault(answer.item.id, {})[self.who(answer)] = answer
        return votes

    def second_opinions_due(self, asked: Sequence[Question], more: int) -> int:
        """Count those of `more` questions that go to a text which someone else gets too, to keep the run's overlap."""
        budgeted = [question for question in asked if question.is_budgeted and question.ask]
        wanted = round((len(budgeted) + more) * self.overlap / (1 + self.overlap))
        times = Counter(question.item.id for question in budgeted)
        given = len(budgeted) - len(times)
        possible = (more + list(times.values()).count(1)) // 2
        return max(0, min(more, possible, wanted - given))

    def load_in(self, round: int, answers: Iterable[Answer]) -> Counter[str | None]:
        """Count the questions that each has answered in a round, and one more for those who are ahead of the others.

        So a round is shared evenly whatever came before it, and its odd texts go to the people in turn.
        """
        asked = [answer for answer in answers if answer.question.ask]
        load = Counter[str | None](self.who(answer) for answer in asked if answer.question.round == round)
        earlier = Counter(self.who(answer) for answer in asked if answer.question.round < round)
        fewest = min(earlier[name] for name in self.present)
        load.update(name for name in self.present if earlier[name] > fewest)
        return load

    def least_busy(self, load: Counter[str | None], among: Sequence[str] | None = None) -> str | None:
        """Choose the person with the fewest questions, and add one to their `load`."""
        person = min(self.names if among is None else among, key=load.__getitem__, default=None)
        load[person] += 1
        return person

    def handed_on(self, questions: Sequence[Question], answers: Iterable[Answer]) -> list[Question]:
        """Give open questions to the people who are there now. One that nobody is left to answer is dropped."""
        taken = {(answer.item.id, self.who(answer)) for answer in answers}
        found = {}
        for question in sorted(questions, key=lambda one: one.person not in self.present):
            key = question.item.id
            free = [name for name in self.present if (key, name) not in taken]
            if question.is_for_the_expert:
                person = self.expert
            elif question.person in free:
                person = question.person
            elif free:
                person = free[question.id % len(free)]
            else:
                continue
            taken.add((key, person))
            found[question.id] = replace(question, person=person)
        return [found[question.id] for question in questions if question.id in found]


def checked_overlap(names: Sequence[str], overlap: float | None) -> float:
    """Give the share of the texts that two people label, after refusing names and shares that cannot work."""
    if len(names) > MOST_PEOPLE:
        words = f"`annotation.people` has {len(names):,} names. Give up to {MOST_PEOPLE}."
        raise InputError(Message(words, f"Up to {MOST_PEOPLE} people can label. Remove someone first."))
    bad = [name for name in names if not _is_a_name(name)]
    if bad:
        advice = (
            f"up to {_MOST_CHARACTERS} letters and digits of any script, with spaces or . , @ + ' - after the first."
        )
        words = f"`annotation.people` has {listed(bad)}. A name is part of a sheet's name: write {advice}"
        raise InputError(Message(words, f"{listed(bad)} cannot be a name here. Write {advice}"))
    twice = [name for name, count in Counter(map(folded, names)).items() if count > 1]
    if twice:
        advice = "Give each person a name of their own."
        words = f"`annotation.people` has {shown(twice[0])} twice. {advice}"
        raise InputError(Message(words, f"Somebody has that name already. {advice}"))
    if overlap is None:
        return DEFAULT_OVERLAP if len(names) > 1 else 0.0
    if not 0 <= overlap <= 1:
        raise InputError(f"`annotation.overlap` is {overlap}. It is a share of the texts: set it from 0 to 1.")
    if overlap and len(names) < 2:
        raise InputError(
            f"`annotation.overlap` is {overlap}, which takes two people. Name them in `annotation.people`, or unset it."
        )
    return overlap


def folded(name: str) -> str:
    """Give a form of a name that is the same whatever its case, its apostrophe and the way its accents are stored."""
    return unicodedata.normalize("NFC", name.casefold()).replace("\u2019", "'")


def _is_a_name(name: str) -> bool:
    """Say whether it has only letters, their marks, digits, and signs that every system allows in a file's name."""
    if not (name[:1].isalnum() or name.startswith("_")) or name.endswith(" ") or len(name) > _MOST_CHARACTERS:
        return False
    return all(unicodedata.category(one)[0] in "LMN" or one in _SIGNS for one in name)


def _peoples_labels(answers: Iterable[Answer]) -> list[Answer]:
    return [answer for answer in answers if answer.is_human and answer.label is not None]
