"""What the methods paragraph says of the people, and of how their texts were drawn before the certificate."""

from collections import Counter
from collections.abc import Iterator, Sequence

from imfl_pl.checks.certification.methods.codebook import in_a_row
from imfl_pl.errors import counted
from imfl_pl.items import Answer, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.stats.intervals import LEVEL
from imfl_pl.status.agreement import read_agreement

_SIMULATED = "simulated"  # with which `GoldLabels` signs
_OCCASIONS = {"evaluation": "to evaluate the student", "certificate": "to certify"}


def about_the_people(ledger: Ledger) -> Iterator[str]:
    """Count the people and their answers. An answer that was undone, or replaced in its sheet, does not count."""
    answers = ledger.with_split().by_people()
    given = [
        answer
        for answer in answers
        if answer.purpose != "initial" and not (answer.is_a_copy or answer.is_a_note or answer.is_in_bulk)
    ]
    in_bulk = [answer for answer in answers if answer.is_in_bulk]
    yield from _who_answered(ledger, given)
    outdated = sum(ledger.tasks.changes_since(answer.task_version).outdates_answers for answer in given)
    if outdated:
        yield f"The {counted(outdated, 'answer')} given under an earlier codebook did not count as the truth."
    if in_bulk:
        confirmed = sum(answer.is_left_as_suggested for answer in in_bulk)
        yield (
            f"In bulk, with a suggestion in view, the expert also confirmed {counted(confirmed, 'label')} and "
            f"changed {len(in_bulk) - confirmed:,}."
        )
    initial = item_ids(answer for answer in answers if answer.purpose == "initial")
    if initial:
        yield f"Existing labels of {counted(len(initial), 'text')} were learnt from, and did not count as the truth."
    swayed = sum(answer.had_seen_a_label for answer in ledger.truths().values())
    if swayed:
        yield f"The expert answered {counted(swayed, 'text')} after a model's or a colleague's label had been in view."
    yield _agreement(ledger)
    yield from _about_the_rounds(ledger, given)


def _who_answered(ledger: Ledger, given: Sequence[Answer]) -> Iterator[str]:
    people = ledger.state.people
    others = set(map(people.who, given)) - {people.expert}
    simulated = sum(answer.annotator == _SIMULATED for answer in given)
    is_simulated = bool(given) and simulated == len(given)
    who = "One expert"
    if others:
        who += f" and {counted(len(others), 'other annotator')}"
    if is_simulated:
        who += ", simulated from the data's own labels,"
    occasions = Counter(map(_occasion, given))
    parts = [f"{count:,} {occasion}" for occasion, count in occasions.items()]
    skips = sum(answer.label is None for answer in given)
    words = f"{who} gave {counted(len(given), 'answer')}"
    if parts:
        words += f" ({in_a_row(parts)})"
    if skips:
        words += f", including {counted(skips, 'skip')}"
    yield f"{words}."
    if others:
        own = sum(people.who(answer) == people.expert for answer in given)
        yield f"The expert gave {own:,} of them, and only those counted as the truth."
    if simulated and not is_simulated:
        yield f"Of all these answers, {simulated:,} were simulated from the data's own labels."
    programs = set(ledger.state.expert_programs) - {_SIMULATED}
    by_programs = sum(answer.annotator in programs for answer in given)
    if by_programs:
        yield f"The run received {by_programs:,} of the expert's answers through a program or from a recording."


def _occasion(answer: Answer) -> str:
    if _is_of_the_rounds(answer):
        return "in the training rounds"
    return _OCCASIONS.get(answer.purpose, "in review or by searching")


def _is_of_the_rounds(answer: Answer) -> bool:
    return answer.question.is_budgeted and bool(answer.question.ask)


def _agreement(ledger: Ledger) -> str:
    agreement = read_agreement(ledger)
    if not (agreement and agreement.items):
        return "No text was labelled independently by two people, so inter-annotator agreement was not measured."
    shared = f"the {counted(agreement.items, 'text')} that two or more people labelled independently"
    if agreement.alpha is None:
        return f"Only one label was given to {shared}, so Krippendorff's alpha is undefined."
    return (
        f"On {shared}, Krippendorff's alpha was {agreement.alpha:.2f} ({LEVEL:.0%} interval {agreement.low:.2f} to "
        f"{agreement.high:.2f})."
    )


def _about_the_rounds(ledger: Ledger, given: Sequence[Answer]) -> Iterator[str]:
    theirs = list(filter(_is_of_the_rounds, given))
    if not theirs:
        return
    drawn = item_ids(answer for answer in theirs if answer.question.chance)
    picked = item_ids(theirs) - drawn
    parts = []
    if drawn:
        parts.append(f"{counted(len(drawn), 'text')} drawn at random")
    if picked:
        strategies = ledger.state.strategies
        named = f" (strategy {in_a_row(strategies)})" if strategies else ""
        parts.append(f"{counted(len(picked), 'text')} picked by active learning{named}")
    rounds = len({answer.question.round for answer in theirs})
    yield f"The {counted(rounds, 'training round')} with such answers covered {in_a_row(parts)}."
    if any(row.value for row in ledger.saved_rows("suggests")):
        yield "An LLM's suggestion could be in view in those rounds, but never in the checks."
