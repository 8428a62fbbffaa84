"""Saving what a person has changed, in a place where they answered earlier."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import shown
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.ledger import Ledger

PAGE = "page"  # the `via` of an answer that was given there


def asked_again(questions: Iterable[Question], ledger: Ledger) -> dict[str, list[Question]]:
    """By item id, the questions that put a text to the expert anew.

    Either the task had changed since the last, or an earlier expert had overruled their answer.
    """
    tasks = ledger.tasks
    versions = dict[str, int]()
    again = dict[str, list[Question]]()
    overruled = _overruled(ledger)
    for question in questions if tasks.now or overruled else ():
        if question.is_human and question.ask:
            key = question.item.id
            version = tasks.version_of("questions", question.id)
            was_overruled = overruled.get((key, question.person), question.id) < question.id
            if (versions.get(key, version) < version or was_overruled) and question.is_for_the_expert:
                again.setdefault(key, []).append(question)
            versions[key] = version
    return again


def _overruled(ledger: Ledger) -> dict[tuple[str, str | None], int]:
    """By item id and person, the id of the question with which an expert first settled a text that they answered."""
    people = ledger.state.people
    answered: dict[str, set[str]] = {}
    found: dict[tuple[str, str | None], int] = {}
    for answer in ledger.by_people() if people.terms else ():
        key = answer.item.id
        answered.setdefault(key, set()).add(people.who(answer))
        if answer.question.is_a_second_look and people.is_an_experts(answer):
            for other in answered[key] - {people.who(answer)}:
                found.setdefault((key, other), answer.question.id)
    return found


class _PageAnswers:
    """The answers on the page that are their person's newest to a text."""

    def __init__(self, ledger: Ledger) -> None:
        self._people = ledger.state.people
        self._times = ledger.times_via(PAGE)
        given = (a for a in ledger.by_people() if a.question.ask or not a.question.is_held_out)  # no copies
        self._newest = {(answer.item.id, self._people.who(answer)): answer for answer in given}

    def newer_than(self, row: Answer, last_reading: Answer | None, saved_at: float | None) -> Answer | None:
        """Find the answer on the page that a row must not replace. `saved_at` is the time of the row's file.

        A row that is read for the first time may have been filled in at any time since it was asked, however new its
        file is. An edit of one that has been read is as old as its file.
        """
        newest = self._newest.get((row.item.id, self._people.who(row)))
        if newest is None or newest.via != PAGE:
            return None
        is_same_ask = (newest.question.round, newest.question.ask) == (row.question.round, row.question.ask)
        if newest.question.id < row.question.id and not is_same_ask:
            return None
        if last_reading is None:
            return newest
        is_older = saved_at is not None and saved_at < self._times[newest.question.id]
        return newest if is_older and row.label != last_reading.label else None


class _Readings:
    """What a place has said so far. A text that was asked anew has two rows there, each with readings of its own."""

    def __init__(self, ledger: Ledger, place: str) -> None:
        self._people = ledger.state.people
        self._again = asked_again(ledger.questions(), ledger)
        self._last = {self._row_of(answer): answer for answer in ledger.answers_via(place)}

    def last_of(self, answer: Answer) -> Answer | None:
        return self._last.get(self._row_of(answer))

    def is_replaced(self, answer: Answer) -> bool:
        return any(later > answer.question.id for later in self._askings(answer))

    def _askings(self, answer: Answer) -> list[int]:
        is_the_experts = self._people.who(answer) == self._people.expert
        return [question.id for question in self._again.get(answer.item.id, []) if is_the_experts]

    def _row_of(self, answer: Answer) -> tuple[str, str, int]:
        return answer.item.id, self._people.who(answer), bisect(self._askings(answer), answer.question.id)


def edited(
    answers: Iterable[Answer], ledger: Ledger, place: str, saved_at: Mapping[str, float] | None = None
) -> Iterator[Answer]:
    """Those that differ from what the `place` said last time, so that an old one never undoes a later correction.

    An answer to a question that is someone else's is saved here, beside theirs and at no cost to the budget.
    `saved_at` has the time of each file, by the `via` of its answers.
    """
    people = ledger.state.people
    readings = _Readings(ledger, place)
    on_the_page = _PageAnswers(ledger)
    saved = {answer.question.id: answer for answer in ledger.by_people()}
    votes = people.votes(ledger.by_people())
    for answer in answers:
        item = answer.item
        question = answer.question
        who = people.who(answer)
        asked_under = ledger.tasks.version_of("questions", question.id)
        owner = people.expert if question.is_for_the_expert else who
        owner = people.who(saved[question.id]) if question.id in saved else owner
        theirs = votes.get(item.id, {}).get(who)
        before = readings.last_of(answer) or (saved.get(question.id) if owner == who else theirs)
        if before and answer.label and ledger.says_the_same(answer.label, replace(before, task_version=asked_under)):
            answer = replace(answer, label=before.label)
        if before and readings.is_replaced(answer):
            if answer.label != before.label:
                say(f"{answer.via}: {shown(item.text)} has since been asked again, so change it in the newer sheet.")
            continue
        newer = on_the_page.newer_than(answer, readings.last_of(answer), (saved_at or {}).get(answer.via))
        if newer and not readings.is_replaced(answer) and not _only_adds_a_note(answer, newer):
            _pass_over(answer, newer, ledger)
            continue
        if before and answer.label == before.label:
            if answer.note in ("", before.note):
                continue
            if answer.label is not None and not (theirs and theirs.label == answer.label):
                say(
                    f"{answer.via}: the new note on {shown(item.text)} is not saved, since its label has changed since."
                )
                continue
        if owner == who:
            saved[question.id] = answer
            yield answer
        else:
            ledger.add_unasked(
                replace(answer, question=replace(question, purpose="overlap", chance=None, person=who)), asked_under
            )


def _only_adds_a_note(answer: Answer, standing: Answer) -> bool:
    return answer.label == standing.label and answer.note not in ("", standing.note)


def _pass_over(answer: Answer, newer: Answer, ledger: Ledger) -> None:
    """The row is recorded all the same, so that a later edit of it is known for one."""
    ledger.add_overtaken(answer)
    if answer.label != newer.label:
        say(
            f"{answer.via} has {shown(answer.label or 'skip')} for {shown(answer.item.text)}. The answer on the page, "
            f"{shown(newer.label or 'skip')}, may be newer, and stays. Change it under History if it is wrong."
        )


def save_revisions(
    answers: Iterable[Answer], ledger: Ledger, place: str, saved_at: Mapping[str, float] | None = None
) -> None:
    """In a finished round they are corrections, and cost no budget."""
    closed = ledger.closed_rounds()
    people = ledger.state.people
    changed = 0
    votes = people.votes(ledger.by_people())
    labelled = {answer.question.id for answer in ledger.by_people() if answer.label is not None}
    try:
        for answer in edited(answers, ledger, place, saved_at):
            is_first = answer.question.id not in labelled
            old = votes.get(answer.item.id, {}).get(people.who(answer))
            if answer.question.round > closed or (answer.question.is_a_check and is_first):
                ledger.add_answer(answer)
            elif answer.label is not None:
                was = old.label if old else None
                question = replace(answer.question, round=closed, purpose="correction", chance=None, shown=was)
                noted = old if answer.label == was else None  # a note is no new answer
                ledger.add_unasked(replace(answer, question=question), noted.task_version if noted else None)
                changed += answer.label != was
            elif old:
                say(
                    f"{answer.via}: {shown(old.item.text)} is now skipped, but a finished round's label can "
                    f"only be changed. It stays {shown(old.label)}."
                )
    finally:
        if changed:
            say(f"Labels changed in finished rounds: {changed}. They are saved as corrections.")
