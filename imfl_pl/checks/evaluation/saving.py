"""From marked predictions to a saved evaluation and its page, whichever texts were marked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from imfl_pl.checks.evaluation import wording
from imfl_pl.checks.evaluation.figures import Evaluation, Marked
from imfl_pl.checks.evaluation.page import OTHER_PAGE, PAGE, PageRequest, write_page
from imfl_pl.console import say
from imfl_pl.items import content_id
from imfl_pl.ledger.freshness import standing_evaluation, would_stand
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.results import Basis, Evaluated
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.tasks import Task

_MOSTLY = 0.95  # of the smaller of two evaluations' texts, with their labels, which makes them one sample


def count_look(marked: Sequence[Marked], ledger: Ledger) -> int:
    """Say which look at its sample this is. Each size that the sample has been given is one."""
    own = set(_marks(marked))
    sizes = [
        len(earlier.marks)
        for earlier in ledger.evaluations()
        if earlier.marks and len(own.intersection(earlier.marks)) >= _MOSTLY * min(len(own), len(set(earlier.marks)))
    ]
    return list(dict.fromkeys([*sizes, len(marked)])).index(len(marked)) + 1


def save(
    evaluation: Evaluation,
    task: Task,
    marked: Sequence[Marked],
    ledger: Ledger,
    page: PageRequest,
    basis: Basis,
    **kept: Any,
) -> None:
    """Write the page, and keep the evaluation in the ledger. `kept` are more fields of `Evaluated`."""
    evaluation.notes[:0] = [*wording.what_is_right(task), *wording.about_looks(evaluation)]
    saved = Evaluated(
        basis=basis,
        finding=wording.finding(evaluation),
        confidences=[one.confidence for one in marked],
        right=[one.is_right(task) for one in marked],
        rows=[one.rows for one in marked],
        marks=_marks(marked),
        look=evaluation.look,
        warnings=evaluation.warnings,
        notes=evaluation.notes,
        by_label=[[name, str(x.precision), str(x.recall), f"{x.support:,}"] for name, x in evaluation.labels.items()],
        **kept,
    )
    if not would_stand(saved, ledger) and (standing := standing_evaluation(ledger)):
        say(f"The run goes on quoting an evaluation that is stronger than this one. {standing.finding}")
        if ledger.home and page.file.path.resolve() == ledger.home / PAGE:
            other = OutputFile(page.file.folder, page.file.path.with_name(OTHER_PAGE), is_named_by_run=True)
            page = replace(page, file=other)
    evaluation.html = str(page.file.path)
    fit = handed_over(ledger)
    student = f"{fit.student.class_name} after round {fit.round}"
    write_page(page, evaluation, task, marked, student)
    ledger.add_result(replace(saved, page=Stamp.of(page.file.path, ledger.home)))


def _marks(marked: Sequence[Marked]) -> list[str]:
    return [content_id(f"{one.text} {one.label}") for one in marked]
