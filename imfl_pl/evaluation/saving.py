"""What follows the marking, whichever texts were marked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imfl_pl.evaluation import wording
from imfl_pl.evaluation.figures import Evaluation, Marked
from imfl_pl.evaluation.page import write_page
from imfl_pl.run import Ledger
from imfl_pl.run.evaluated import Evaluated
from imfl_pl.tasks import Task


def save(evaluation: Evaluation, task: Task, marked: Sequence[Marked], ledger: Ledger, page: Path, **kept: Any) -> None:
    """In the ledger, tied to the newest fit, and as a page. `kept` are more fields of `Evaluated`."""
    fits = ledger.fits()
    evaluation.notes[:0], evaluation.html = wording.what_is_right(task), str(page)
    ledger.outputs.evaluation = Evaluated(
        fit=len(fits),
        finding=wording.finding(evaluation),
        confidences=[one.confidence for one in marked],
        right=[one.is_right(task) for one in marked],
        warnings=evaluation.warnings,
        notes=evaluation.notes,
        by_label=[[name, str(x.precision), str(x.recall), f"{x.support:,}"] for name, x in evaluation.labels.items()],
        **kept,
    )
    student = f"{fits[-1].student['class_path'].rpartition('.')[2]} after round {fits[-1].round}"
    write_page(page, evaluation, task, marked, student)
