"""Evaluating a run's student on a file that has its labels already."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.errors import InputError
from imfl_pl.evaluation import wording
from imfl_pl.evaluation.figures import Evaluation, Marked, measure
from imfl_pl.evaluation.page import page_path
from imfl_pl.evaluation.saving import save
from imfl_pl.intervals import require_share
from imfl_pl.items import content_id
from imfl_pl.pool.keys import file_digest
from imfl_pl.pool.labelled_files import given_labels
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.results.predictor import Predictor
from imfl_pl.results.threshold import DIGITS
from imfl_pl.run import Ledger, RunFolder
from imfl_pl.tables import FileFormat
from imfl_pl.tables.spool import batched

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule

_FEW_LEFTOVERS = 0.05  # of a file's texts, which could move no figure by much


def evaluate_file(
    run_dir: str | Path,
    source: Any,
    model: "LightningModule | None" = None,
    *,
    confidence: float = 0.9,
    html: str | Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str = "",
    stated: FileFormat | None = None,
) -> Evaluation:
    """Measure the run's newest student on a labelled file, and write the page. The run need not be finished.

    Args:
        run_dir: The run's folder.
        source: A random sample of the texts that the student is for, with their labels.
        model: For a run with your own LightningModule: an instance, into which the weights are loaded.
        confidence: The level of the intervals.
        html: Where the page goes. The default is `evaluation.html` in the run's folder.
        text_columns: The default is the run's.
        label_column: The default is the run's, or else `label`.
        stated: Overrules the detected format.
    """
    require_share("--confidence", confidence)
    folder = RunFolder(run_dir)
    page, path = page_path(folder, html, source), Path(str(source)).expanduser()
    digest = file_digest(path) if isinstance(source, str | Path) else None
    with folder.working() as ledger:
        student = Predictor(run_dir, model)
        table, columns, label = student.read_labelled(source, text_columns, label_column, stated)
        task, learnt, left_out = student.task, ledger.trained_texts(ledger.fits()[-1]), Counter[str]()
        texts, rows = task.texts(table, columns), dict[str, tuple[int, str, str]]()
        for number, text, truth in zip(table.numbers, texts, given_labels(task, table, label, texts), strict=True):
            if not (text and truth):
                left_out["lack a text or a label"] += 1
            elif (key := content_id(text)) in learnt:
                left_out["hold a text that the student was trained on"] += 1
            elif key in rows:  # which would narrow the intervals, and show nothing new
                left_out["repeat the text of an earlier row"] += 1
            else:
                rows[key] = (number, text, truth)
        reasons = [f"{count:,} rows {reason}" for reason, count in left_out.items()]
        if not rows:
            raise InputError(f"{table.name} has no row to measure on: {', and '.join(reasons) or 'it is empty'}.")
        warnings = _about_leftovers(folder, ledger, rows)
        marked = [
            Marked(f"row {number}", text, truth, given.label, round(given.probability, DIGITS))
            for batch in batched(rows.values())
            for (number, text, truth), given in zip(
                batch, student.predictions([text for _, text, _ in batch]), strict=True
            )
        ]
        evaluation = measure(task, marked, confidence)
        evaluation.source, evaluation.warnings = f"{len(marked):,} texts of {Path(table.name).name}", warnings
        evaluation.notes = [f"Left out: {reason}." for reason in reasons]
        evaluation.notes.append("The figures take the file for a random sample of the texts that the student is for.")
        evaluation.advice = list(wording.advice(evaluation, str(run_dir), None))
        save(evaluation, task, marked, ledger, page, file=str(path.resolve()) if digest else "", file_digest=digest)
    return evaluation


def _about_leftovers(folder: RunFolder, ledger: Ledger, texts: Collection[str]) -> list[str]:
    count = sum(not row.left_out and content_id(row.text) in texts for row in pool_rows(folder, ledger))
    if count <= _FEW_LEFTOVERS * len(texts):
        return []
    return [
        f"{count:,} of the {len(texts):,} texts that it was measured on are in the pool, and were not picked for "
        "training. Picking leaves the easy texts, so the figures are likely to be too high for new ones. "
        "`imfl evaluate` with no --input draws a fair sample."
    ]
