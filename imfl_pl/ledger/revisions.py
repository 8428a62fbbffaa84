"""Saving what a person has changed, in a place where they answered earlier."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import shown
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.sequences import grouped

PAGE = "page"  # the `via` of an answer that was given there


def asked_again(ledger: Ledger) -> list[Question]:
    """List the questions that put a text to a person anew.

    For a check, the task had changed since the last, or an earlier expert had overruled the expert's answer. In the
    rounds, a label had been split.
    """
    tasks = ledger.tasks
    overruled = _overruled(ledger)
    if not (tasks.now or overruled):
        return []
    versions: dict[str, int] = {}
    first_versions: dict[str, int] = {}
    again = []
    for question in ledger.asked_of_people():
        key = question.item.id
        version = tasks.version_of("questions", question.id)
        was_overruled = overruled.get((key, question.person), math.inf) < question.id
        is_from_an_earlier_task = first_versions.setdefault(key, version) < version
        if question.is_for_the_expert:
            is_again = versions.get(key, version) < version or was_overruled
        else:
            is_again = is_from_an_earlier_task and bool(tasks.versions[version].splits)
        if is_again:
            again.append(question)
        versions[key] = version
    return again


def _overruled(ledger: Ledger) -> dict[tuple[str, str | None], int]:
    """Give by item id and person the id of the question with which an expert first settled a text of theirs."""
    people = ledger.state.people
    if not people.terms:
        return {}
    answered_by: dict[str, set[str]] = defaultdict(set)
    found: dict[tuple[str, str | None], int] = {}
    for answer in ledger.by_people():
        key = answer.item.id
        who = people.who(answer)
        answered_by[key].add(who)
        if answer.question.is_a_second_look and not answer.is_a_note and people.is_an_experts(answer):
            for other in answered_by[key] - {who}:
                found.setdefault((key, other), answer.question.id)
    return found


class _Earlier:
    """What the rows of a place are compared with: its last reading, and the answers on the page.

    A text that was asked anew has two rows in the place, each with readings of its own.
    """

    def __init__(self, ledger: Ledger, place: str) -> None:
        self._people = ledger.state.people
        self._again = grouped(asked_again(ledger), lambda question: question.item.id)
        self._times_on_the_page = ledger.times_via(PAGE)
        given = ledger.with_split().by_people()
        self._newest = {self._key_of(answer): answer for answer in given if not answer.is_a_copy}
        self._answered_by = {answer.question.id: self._people.who(answer) for answer in given}
        self._readings = {self._row_of(answer): answer for answer in ledger.answers_via(place)}

    def last_reading(self, row: Answer) -> Answer | None:
        return self._readings.get(self._row_of(row))

    def is_replaced(self, row: Answer) -> bool:
        """Say whether the row's text has since been asked anew."""
        return any(later > row.question.id for later in self._askings(row))

    def newer_on_the_page(self, row: Answer, saved_at: float) -> Answer | None:
        """Find the answer on the page that a row must not replace. `saved_at` is the time of the row's file.

        A row that is read for the first time may have been filled in at any time since it was asked, however new its
        file is. An edit of one that has been read is as old as its file.
        """
        newest = self._newest.get(self._key_of(row))
        if newest is None or newest.via != PAGE or self.is_replaced(row):
            return None
        on_the_page = newest.question
        question = row.question
        if on_the_page.id < question.id and (on_the_page.round, on_the_page.ask) != (question.round, question.ask):
            return None
        reading = self.last_reading(row)
        if reading is None or (row.label != reading.label and saved_at < self._times_on_the_page[on_the_page.id]):
            return newest
        return None

    def _askings(self, answer: Answer) -> list[int]:
        who = self._people.who(answer)
        return [question.id for question in self._again.get(answer.item.id, []) if who in self._askees(question)]

    def _askees(self, question: Question) -> list[str | None]:
        """List the people in whose sheets a question may have a row."""
        people = self._people
        if question.is_for_the_expert:
            return [people.expert]
        return [question.person or people.first, self._answered_by.get(question.id)]

    def _key_of(self, answer: Answer) -> tuple[str, str]:
        return answer.item.id, self._people.who(answer)

    def _row_of(self, answer: Answer) -> tuple[object, int]:
        return self._key_of(answer), bisect(self._askings(answer), answer.question.id)


def edited(
    answers: Iterable[Answer], ledger: Ledger, place: str, saved_at: Mapping[str, float] | None = None
) -> Iterator[Answer]:
    """Yield the answers that differ from what the `place` last said, so that an old one never undoes a correction.

    An answer to a question that is someone else's is saved here, beside theirs and at no cost to the budget.
    `saved_at` has the time of each file, by the `via` of its answers.
    """
    people = ledger.state.people
    earlier = _Earlier(ledger, place)
    given = ledger.with_split().by_people()
    saved = {answer.question.id: answer for answer in given}
    votes = people.votes(given)
    for answer in answers:
        question = answer.question
        text = shown(question.item.text)
        who = people.who(answer)
        asked_under = ledger.tasks.version_of("questions", question.id)
        standing = saved.get(question.id)
        may_take_it = who == people.expert or not question.is_for_the_expert
        is_own = who == people.who(standing) if standing else may_take_it
        vote = votes.get(question.item.id, {}).get(who)
        before = earlier.last_reading(answer) or (standing if is_own else vote)
        if before and answer.label and ledger.says_the_same(answer.label, replace(before, task_version=asked_under)):
            answer = replace(answer, label=before.label)
        if before and earlier.is_replaced(answer):
            if answer.label != before.label:
                say(f"{answer.via}: {text} has since been asked again, so change it in the newer sheet.")
            continue
        newer = earlier.newer_on_the_page(answer, (saved_at or {}).get(answer.via, math.inf))
        if newer and not _only_adds_a_note(answer, newer):
            ledger.add_overtaken(answer)  # so that a later edit of the row is known for one
            if answer.label != newer.label:
                say(
                    f"{answer.via} has {shown(answer.label or 'skip')} for {text}. The answer on the page, "
                    f"{shown(newer.label or 'skip')}, may be newer, and stays. Change it under History if it is wrong."
                )
            continue
        if before and answer.label == before.label:
            if not _only_adds_a_note(answer, before):
                continue
            if answer.label is not None and not (vote and vote.label == answer.label):
                say(f"{answer.via}: the new note on {text} is not saved, since its label has changed since.")
                continue
        if is_own:
            saved[question.id] = answer
            yield answer
        else:
            ledger.add_unasked(answer, asked_under, purpose="overlap", chance=None, person=who)


def _only_adds_a_note(answer: Answer, standing: Answer) -> bool:
    return answer.label == standing.label and answer.note not in ("", standing.note)


def save_revisions(
    answers: Iterable[Answer], ledger: Ledger, place: str, saved_at: Mapping[str, float] | None = None
) -> None:
    """Save the answers that are `edited`. In a finished round they are corrections, and cost no budget."""
    closed = ledger.closed_rounds()
    people = ledger.state.people
    usable = ledger.with_split().usable_by_people()
    votes = people.votes(usable)
    labelled = {answer.question.id for answer in usable}
    changed = 0
    try:
        for answer in edited(answers, ledger, place, saved_at):
            question = answer.question
            old = votes.get(question.item.id, {}).get(people.who(answer))
            if question.round > closed or (question.is_a_check and question.id not in labelled):
                ledger.add_answer(answer)
            elif answer.label is not None:
                was = old.label if old else None
                version = old.task_version if old and answer.label == was else None  # a note is no new answer
                ledger.add_unasked(answer, version, round=closed, purpose="correction", chance=None, shown=was)
                changed += answer.label != was
            elif old:
                say(
                    f"{answer.via}: {shown(old.item.text)} is now skipped, but a finished round's label can "
                    f"only be changed. It stays {shown(old.label)}."
                )
    finally:
        if changed:
            say(f"Labels changed in finished rounds: {changed}. They are saved as corrections.")
