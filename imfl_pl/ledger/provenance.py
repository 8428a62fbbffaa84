"""How a person's label came to be, from the item's history in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from imfl_pl.items import BUDGETED, CHECKS, Answer
from imfl_pl.ledger.people import People


@dataclass(frozen=True)
class Provenance:
    """How a label came to be. `kind` says who chose the item, and so what its label can say about other items."""

    kind: Literal["asked", "initial", "reviewed", "volunteered"]
    is_firm: bool  # the person corrected it, or it was given twice
    shown: str | None = None  # the model's label that was reviewed
    file: str = ""


def provenance(history: Sequence[Answer], people: People | None = None) -> Provenance:
    """Trace a label from the `history` of the item's labels, oldest first, of which at least one is a person's."""
    theirs = [answer for answer in history if answer.is_human]
    last = theirs[-1]
    purposes = {answer.purpose for answer in theirs}
    if people and len(people.known) > 1:  # the judge weighs a colleague's answers, and only an expert's can be final
        is_firm = any(people.is_an_experts(a) and _is_insisted_on(a, len(theirs)) for a in theirs)
    else:
        agreeing = {answer.annotator for answer in theirs if answer.label == last.label}
        is_firm = _is_insisted_on(last, len(theirs)) or len(agreeing) > 1
    if purposes & {*BUDGETED, *CHECKS}:
        return Provenance("asked", is_firm)
    review = next((answer for answer in theirs if answer.purpose in ("review", "bulk")), None)
    by_llm = [answer.label for answer in history if answer.is_llm]
    shown = theirs[0].question.shown or next(reversed(by_llm), None)
    if purposes & {"initial", "found"} or (review and not shown):
        return Provenance("initial", is_firm)
    return Provenance("reviewed", is_firm, shown, review.via) if review else Provenance("volunteered", is_firm)


def _is_insisted_on(answer: Answer, labels_by_people: int) -> bool:
    """Say whether it comes of a second look that changed the label, or that confirmed an earlier one of a person's."""
    question = answer.question
    is_confirmed = question.purpose not in ("correction", "bulk") and labels_by_people > 1
    return question.is_a_second_look and (answer.label != question.shown or is_confirmed)
