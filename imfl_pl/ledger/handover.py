"""The student that a run hands over: its last, unless that fit found another to be clearly better.

The choice is saved in the last fit's own row, so it changes only when a student is trained, and never under a result.
"""

from collections.abc import Sequence
from dataclasses import replace

from imfl_pl.ledger.fits import Better, Fit
from imfl_pl.ledger.ledger import Ledger


def displaced(fit: Fit, better: Better) -> Fit:
    """Give the fit with the note that a `better` student is handed over in place of its own."""
    return replace(fit, student=replace(fit.student, displaced_by=better))


def handed_over(ledger: Ledger) -> Fit:
    """Give the student that predicts, and that is measured, certified with and exported. The run must have a fit."""
    return student_after(ledger.fits())


def student_after(fits: Sequence[Fit]) -> Fit:
    """Give the student that was handed over when these were all of the run's fits."""
    last = fits[-1]
    better = last.student.displaced_by
    if better is None:
        return last
    if "student" not in better:
        return next(fit for fit in fits if fit.checkpoint == better["checkpoint"])
    student = replace(last.student, displaced_by=None, **better["student"])
    return replace(last, checkpoint=better["checkpoint"], student=student, metrics=better["metrics"])


def notice_of(last: Fit) -> str | None:
    """Give the sentences that say why the student of this fit is not handed over, if it is not."""
    better = last.student.displaced_by
    return better["notice"] if better else None
