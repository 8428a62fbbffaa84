"""The student that a run hands over: its last, unless that fit found another to be clearly better.

The choice is saved in the last fit's own row, so it changes only when a student is trained, and never under a result.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from imfl_pl.ledger.ledger import Fit, Ledger

_KEY = "displaced_by"


class Better(TypedDict):
    """A student that is clearly better than a fit's own. A probe has no row of its own, and so is described here."""

    checkpoint: str
    notice: str  # which says so to the user
    student: NotRequired[dict[str, Any]]
    metrics: NotRequired[dict[str, float]]


def displaced(fit: Fit, better: Better) -> Fit:
    return replace(fit, student=fit.student | {_KEY: better})


def handed_over(ledger: Ledger) -> Fit:
    """Give the student that predicts, and that is measured, certified with and exported. The run must have a fit."""
    return student_after(ledger.fits())


def student_after(fits: Sequence[Fit]) -> Fit:
    """Give the student that was handed over when these were all of the run's fits."""
    last = fits[-1]
    better: Better | None = last.student.get(_KEY)
    if better is None:
        return last
    if "student" not in better:
        return next(fit for fit in fits if fit.checkpoint == better["checkpoint"])
    of_the_fit = {key: value for key, value in last.student.items() if key != _KEY}
    student = of_the_fit | better["student"]
    return replace(last, checkpoint=better["checkpoint"], student=student, metrics=better["metrics"])


def every_student(fits: Sequence[Fit]) -> list[Fit]:
    """List each fit's own student and each probe that displaced one, oldest first."""
    students = {}
    for count, fit in enumerate(fits, 1):
        for student in (fit, student_after(fits[:count])):
            students[student.checkpoint] = student
    return list(students.values())


def notice_of(last: Fit) -> str | None:
    """Give the sentences that say why the student of this fit is not handed over, if it is not."""
    return last.student.get(_KEY, {}).get("notice")


def summary(ledger: Ledger) -> dict[str, Any] | None:
    """Describe the handed-over student for `Status`."""
    fits = ledger.fits()
    if not fits:
        return None
    student = student_after(fits)
    return {
        "model": student.student["class_path"].rpartition(".")[2],
        "round": student.round,
        "is_last": student == fits[-1],
        "metrics": student.metrics,
    }
