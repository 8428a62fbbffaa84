"""Saving what people do on the page. A request that comes twice is saved once."""

import hashlib
from collections import Counter
from dataclasses import replace
from typing import Literal

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Item, Purpose, Question, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.revisions import PAGE
from imfl_pl.ledger.sheet_reader import VIA as SHEETS
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.turns import Standing, Turn

MOST_NOTE_CHARACTERS = 8000
Outcome = Literal["saved", "repeated"]


class Conflict(Exception):
    """The person has since given this text another answer, which stays."""

    def __init__(self, standing: Answer) -> None:
        given = "skipped" if standing.label is None else f"labelled {shown(standing.label)}"
        super().__init__(f"You have already {given} this text, perhaps in another tab. That answer was kept.")
        self.standing = standing


class AnswerSaver:
    """Saves one person's answers. It serves for one request, inside a transaction."""

    def __init__(self, site: Site, person: str, ledger: Ledger | None = None) -> None:
        """Read the person's answers. A slow view brings its own `ledger`, so that it holds up nobody's answer."""
        self.site = site
        self.ledger = ledger or site.ledger
        self.person = person
        self.now = Standing(self.ledger, site.news)
        self.mine = self.now.answers_of(person)

    def answer(self, key: str, label: str | None, note: str, is_found: bool = False) -> Outcome:
        """Save a first answer. With no `label` the text is skipped. One that `is_found` by a search costs no budget."""
        questions = self.now.own(self.person) if is_found else self.now.open_to(self.person)
        question = next((question for question in questions if question.item.id == key), None)
        item = question.item if question else self.item(key)
        label = self.checked(label, note, item)
        question = question or self._open_check(key)
        earlier = self.mine.get(key)
        if earlier and not question:
            if earlier.label != label and earlier.via.startswith(SHEETS):
                return self._overrule_sheet(earlier, label, note)
            if earlier.label != label:
                raise Conflict(earlier)
            return self.change(key, label, note, label) if label and note else "repeated"
        if not question and is_found:
            question = self.unasked(item, "found")
        self.save(question or self._ahead(item, is_skipped=label is None), label, note)
        return "saved"

    def change(self, key: str, label: str | None, note: str, was: str | None) -> Outcome:
        """Change an earlier answer. `was` is that answer as the page showed it."""
        earlier = self.mine.get(key)
        if not earlier:
            raise InputError("You have no answer to this text to change. It may have been undone in another tab.")
        label = self.checked(label, note, earlier.item)
        if label is None:
            raise InputError("A label can be changed, but not taken away. Choose one.")
        if (label, note) == (earlier.label, earlier.note):
            return "repeated"
        if earlier.label not in (was, label):
            raise Conflict(earlier)
        version = earlier.task_version if label == earlier.label else None  # a note is no new answer
        self.save(self.unasked(earlier.item, "correction", earlier.label), label, note, version)
        return "saved"

    def revisit(self, key: str, label: str | None, note: str, fingerprint: str) -> Outcome:
        """Confirm or change a label that the run has put up for review. The `fingerprint` is of what was in view."""
        earlier = self.mine.get(key)
        standing = earlier
        if self.person == self.now.people.expert:
            standing = self.ledger.labels().get(key) or self.ledger.awaiting_a_part().get(key)
        label = self.checked(label, note, standing.item) if standing else None
        if not standing or label is None:
            raise InputError("This text has no label to review, or none was chosen. Reload the page.")
        newest = next((answer for answer in reversed(self.now.answers) if answer.item.id == key), None)
        if earlier and earlier == newest and (earlier.question.purpose, earlier.label) == ("revisit", label):
            return "repeated"
        if fingerprint != self.fingerprint(key):
            raise InputError("Not saved: this text's answers have changed meanwhile. Close it, and look at them again.")
        note = note or (earlier.note if earlier and earlier.label == label else "")
        self.save(self.unasked(standing.item, "revisit", standing.label), label, note)
        return "saved"

    def fingerprint(self, key: str) -> str:
        """Give a value that changes whenever a person's answer to a text does."""
        theirs = [(answer.question.id, answer.label) for answer in self.now.answers if answer.item.id == key]
        return hashlib.sha256(repr(theirs).encode()).hexdigest()[:12]

    def last_given(self) -> Answer | None:
        """Give the answer that Undo is about: their last, also if they gave it under Search or History."""
        theirs = (answer for answer in reversed(self.now.answers) if self.now.people.who(answer) == self.person)
        return next((answer for answer in theirs if answer.question.ask or answer.via == PAGE), None)

    def can_undo(self, answer: Answer) -> bool:
        """Say whether an answer can be taken back. Once its round has closed, it can only be changed."""
        question = answer.question
        if self.mine.get(answer.item.id) != answer or not question.ask:
            return False
        if question.is_a_check:
            return any((other.round, other.ask) == (question.round, question.ask) for other in self.now.waiting)
        return question.round in self.now.rounds

    def undo(self, key: str) -> Outcome:
        answer = self.mine.get(key)
        if not answer:
            return "repeated"
        if not self.can_undo(answer):
            raise InputError("That answer's round has closed, so it cannot be undone. Change it under History.")
        question = answer.question
        self.ledger.add_answer(Answer(question, None, self._name, undo=True, via=PAGE))
        if question.is_a_check:
            self.site.news.asking = [*self.site.news.asking, question.id]
        self.site.turns.show(self.person, Turn(answer.item, None if question.purpose == "ahead" else question))
        return "saved"

    def _overrule_sheet(self, earlier: Answer, label: str | None, note: str) -> Outcome:
        """Let the page's answer stand, since the sheet was read while the text was on the screen."""
        if self.can_undo(earlier) and earlier.label is not None:  # a skipped text may have been replaced by now
            self.save(earlier.question, label, note or earlier.note)
            return "saved"
        if label is None:
            raise Conflict(earlier)
        return self.change(earlier.item.id, label, note or earlier.note, earlier.label)

    @property
    def _name(self) -> str:
        return self.person or self.site.lone_name

    def save(self, question: Question, label: str | None, note: str, task_version: int | None = None) -> None:
        self.ledger.add_answer(Answer(question, label, self._name, note, via=PAGE), task_version)

    def checked(self, label: str | None, note: str, item: Item) -> str | None:
        if len(note) > MOST_NOTE_CHARACTERS:
            raise InputError(f"The note has {len(note):,} characters. Shorten it to {MOST_NOTE_CHARACTERS:,}.")
        return None if label is None else self.site.task.require(label, "Not saved", item.text)

    def item(self, key: str) -> Item:
        if key in self.mine:
            return self.mine[key].item
        pool = self.site.pool
        if pool is not None and key in pool.positions:
            return pool.take([pool.positions[key]])[0]
        item = next((question.item for question in self.ledger.questions() if question.item.id == key), None)
        if item:
            return item
        if pool is None:
            raise NotReady
        raise InputError("Not saved: this text is no longer in your file. Reload the page.")

    def _open_check(self, key: str) -> Question | None:
        """Find a check's open question, whose answer can arrive after a restart, before the check goes on."""
        if self.now.rounds or self.person != self.now.people.expert:
            return None
        unanswered = self.ledger.unanswered(self.ledger.closed_rounds(), "human")
        checks = [q for q in unanswered if q.item.id == key and q.is_a_check]
        return checks[-1] if checks and key not in self.ledger.truths() else None

    def unasked(self, item: Item, purpose: Purpose, shown: str | None = None) -> Question:
        closed = self.ledger.closed_rounds()
        return self.ledger.ask_like(Question(0, item, "human", closed, 0, purpose, None, shown, self.person or None))

    def _ahead(self, item: Item, is_skipped: bool) -> Question:
        """Record a question that no round has asked, and charge it to one with room, unless someone was quicker."""
        now = self.now
        people = now.people
        if any(answer.item.id == item.id and answer.purpose != "overlap" for answer in now.answers):
            return self.unasked(item, "overlap")
        number = now.round_to_charge()
        if number is None:
            return self.unasked(item, "ahead")
        question = self.ledger.ask_like(Question(0, item, "human", number, 1, "ahead", person=self.person or None))
        has_room = not is_skipped and min(now.room[number], now.all_room) > 1
        asked = [*now.charged, *now.waiting]
        has_a_second = item.id in item_ids(asked)  # from before an undo
        if has_room and not has_a_second and people.second_opinions_due(asked, 2):
            load = Counter[str | None](other.person for other in now.waiting)
            second = people.least_busy(load, [name for name in people.names if name != self.person])
            self.ledger.ask_like(replace(question, purpose="overlap", person=second))
        return question
