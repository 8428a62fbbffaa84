"""How a person's label came to be, from the item's history in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from imfl_pl.items import BUDGETED, CHECKS, SECOND_LOOKS, Answer
from imfl_pl.ledger.people import People


@dataclass(frozen=True)
class Provenance:
    """`kind` says who chose the item, and so what its label can say about other items."""

    kind: Literal["asked", "initial", "reviewed", "volunteered"]
    is_firm: bool  # the person corrected it, or it was given twice
    shown: str | None = None  # the model's label that was reviewed
    file: str = ""


def provenance(history: Sequence[Answer], people: People | None = None) -> Provenance:
    """`history` has the item's labels, oldest first, with at least one of a person's."""
    theirs = [answer for answer in history if answer.is_human]
    first = theirs[0]
    last = theirs[-1]
    purposes = {answer.question.purpose for answer in theirs}
    if people and len(people.known) > 1:  # the judge weighs a colleague's answers, and only an expert's can be final
        is_firm = any(people.is_an_experts(a) and _is_insisted_on(a, len(theirs)) for a in theirs)
    else:
        is_firm = _is_insisted_on(last, len(theirs)) or len({a.annotator for a in theirs if a.label == last.label}) > 1
    if purposes & {*BUDGETED, *CHECKS}:
        return Provenance("asked", is_firm)
    review = next((answer for answer in theirs if answer.question.purpose == "review"), None)
    by_llm = [answer.label for answer in history if answer.is_llm]
    shown = first.question.shown or next(reversed(by_llm), None)
    if purposes & {"initial", "found"} or (review and not shown):
        return Provenance("initial", is_firm)
    return Provenance("reviewed", is_firm, shown, review.via) if review else Provenance("volunteered", is_firm)


def _is_insisted_on(answer: Answer, labels_by_people: int) -> bool:
    purpose = answer.question.purpose
    is_changed = answer.label != answer.question.shown
    return purpose in SECOND_LOOKS and (is_changed or (purpose != "correction" and labels_by_people > 1))
