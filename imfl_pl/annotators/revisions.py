"""Saving what a person has changed, in a place where they answered earlier."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import shown
from imfl_pl.items import CHECKS, Answer, Question
from imfl_pl.run import Ledger
from imfl_pl.run.people import FOR_THE_EXPERT


def asked_again(questions: Iterable[Question], ledger: Ledger) -> dict[str, list[Question]]:
    """By item id, the questions that put a text to the expert anew, because the task had changed since the last."""
    tasks, versions, again = ledger.tasks, dict[str, int](), dict[str, list[Question]]()
    for question in questions if tasks.now else ():
        if question.source == "human" and question.ask:
            key, version = question.item.id, tasks.version_of("questions", question.id)
            if versions.get(key, version) < version and question.purpose in FOR_THE_EXPERT:
                again.setdefault(key, []).append(question)
            versions[key] = version
    return again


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


def edited(answers: Iterable[Answer], ledger: Ledger, place: str) -> Iterator[Answer]:
    """Those that differ from what the `place` said last time, so that an old one never undoes a later correction.

    An answer to a question that is someone else's is saved here, beside theirs and at no cost to the budget.
    """
    people, readings = ledger.state.people, _Readings(ledger, place)
    saved, votes = {answer.question.id: answer for answer in ledger.by_people()}, people.votes(ledger.by_people())
    for answer in answers:
        item, question, who = answer.item, answer.question, people.who(answer)
        asked_under = ledger.tasks.version_of("questions", question.id)
        owner = people.expert if question.purpose in FOR_THE_EXPERT else who
        owner = people.who(saved[question.id]) if question.id in saved else owner
        theirs = votes.get(item.id, {}).get(who)
        before = readings.last_of(answer) or (saved.get(question.id) if owner == who else theirs)
        if before and answer.label and ledger.says_the_same(answer.label, replace(before, task_version=asked_under)):
            answer = replace(answer, label=before.label)
        if before and readings.is_replaced(answer):
            if answer.label != before.label:
                say(f"{answer.via}: {shown(item.text)} has since been asked again, so change it in the newer sheet.")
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


def save_revisions(answers: Iterable[Answer], ledger: Ledger, place: str) -> None:
    """In a finished round they are corrections, and cost no budget."""
    closed, people, changed = ledger.closed_rounds(), ledger.state.people, 0
    votes = people.votes(ledger.by_people())
    labelled = {answer.question.id for answer in ledger.by_people() if answer.label is not None}
    try:
        for answer in edited(answers, ledger, place):
            is_first = answer.question.id not in labelled
            old = votes.get(answer.item.id, {}).get(people.who(answer))
            if answer.question.round > closed or (answer.question.purpose in CHECKS and is_first):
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
