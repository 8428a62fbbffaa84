"""Saving what a person has changed, in a place where they answered earlier."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import shown
from imfl_pl.items import CHECKS, Answer
from imfl_pl.run import Ledger
from imfl_pl.run.people import FOR_THE_EXPERT


def edited(answers: Iterable[Answer], ledger: Ledger, place: str) -> Iterator[Answer]:
    """Those that differ from what the `place` said last time, so that an old one never undoes a later correction.

    An answer to a question that is someone else's is saved here, beside theirs and at no cost to the budget.
    """
    last_read, people = ledger.answers_via(place), ledger.state.people
    saved, votes = {answer.question.id: answer for answer in ledger.by_people()}, people.votes(ledger.by_people())
    for answer in answers:
        item, question, who = answer.item, answer.question, people.who(answer)
        owner = people.expert if question.purpose in FOR_THE_EXPERT else who
        owner = people.who(saved[question.id]) if question.id in saved else owner
        theirs = votes.get(item.id, {}).get(who)
        before = last_read.get((item.id, who)) or (saved.get(question.id) if owner == who else theirs)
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
            ledger.add_unasked(replace(answer, question=replace(question, purpose="overlap", chance=None, person=who)))


def save_revisions(answers: Iterable[Answer], ledger: Ledger, place: str) -> None:
    """In a finished round they are corrections, and cost no budget."""
    closed, people, changed = ledger.closed_rounds(), ledger.state.people, 0
    votes = people.votes(ledger.by_people())
    try:
        for answer in edited(answers, ledger, place):
            old = votes.get(answer.item.id, {}).get(people.who(answer))
            if answer.question.round > closed or (answer.question.purpose in CHECKS and not old):
                ledger.add_answer(answer)
            elif answer.label is not None:
                was = old.label if old else None
                question = replace(answer.question, round=closed, purpose="correction", chance=None, shown=was)
                ledger.add_unasked(replace(answer, question=question))
                changed += answer.label != was
            elif old:
                say(
                    f"{answer.via}: {shown(old.item.text)} is now skipped, but a finished round's label can "
                    f"only be changed. It stays {shown(old.label)}."
                )
    finally:
        if changed:
            say(f"Labels changed in finished rounds: {changed}. They are saved as corrections.")
