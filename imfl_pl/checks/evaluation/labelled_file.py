"""Evaluating a run's student on a file that has its labels already."""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imfl_pl.checks.evaluation.figures import Marked, MarkedSample, confidence_of, measure
from imfl_pl.checks.evaluation.page import page_request
from imfl_pl.checks.evaluation.saving import count_look, save
from imfl_pl.checks.evaluation.shown import ShownEvaluation
from imfl_pl.checks.evaluation.wording import advice
from imfl_pl.errors import STUDENT, InputError, Message, filled, listed, shown
from imfl_pl.items import Item, content_id
from imfl_pl.label_files.predictions import AS_PREDICTED, PREDICTION
from imfl_pl.launch import stopping_when_killed
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now, changes_to_learn, in_words
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.pool.labelled_files import true_labels
from imfl_pl.pool.near_copies import originals
from imfl_pl.pool.pool import draw
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.pool.text_limits import MOST_CHECKED
from imfl_pl.predict.file_columns import LLMColumnReader
from imfl_pl.predict.predictor import Predictor
from imfl_pl.sequences import take
from imfl_pl.stats.intervals import require_share
from imfl_pl.tables.spool import batched
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tasks.form import Unmarked

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule

    from imfl_pl.students.prediction import Prediction

_FEW_LEFTOVERS = 0.05  # of a file's texts, which could move no figure by much
_MODELS_COLUMNS = (PREDICTION, AS_PREDICTED, "final_label", "fused_label", "llm_label")
_SAME_CONFIDENCE = 0.01  # which allows for another machine's arithmetic
_MOSTLY = 0.9  # of the rows
_WANTED = "Give a file whose labels a person gave without seeing the model's."


def evaluate_file(
    run_dir: str | Path,
    source: Any,
    model: "LightningModule | None" = None,
    *,
    confidence: float = 0.9,
    html: str | Path | None = None,
    with_texts: bool = False,
    text_columns: Sequence[str] = (),
    label_column: str = "",
    stated: FileFormat | None = None,
    unmarked: Unmarked | None = None,
    ask_llm: bool | None = None,
    callbacks: Sequence[object] = (),
) -> ShownEvaluation:
    """Measure the run's student on a labelled file, and write the page. The run need not be finished.

    Args:
        run_dir: The run's folder.
        source: A random sample of the texts that the student is for, with their labels.
        model: For a run with your own LightningModule: an instance, into which the weights are loaded.
        confidence: The level of the intervals.
        html: Where the page goes. The default is `evaluation.html` in the run's folder.
        with_texts: Whether the page lists the texts that the student got wrong. Otherwise it holds none.
        text_columns: The default is the run's.
        label_column: The default is the run's, or else `label`.
        stated: Overrules the detected format.
        unmarked: For `Tags`: what a row of this file with no tag is.
        ask_llm: Whether the run's LLM is asked about the texts, to measure it too. Unset: only one that is free.
        callbacks: As for `Predictor`.
    """
    require_share("--confidence", confidence)
    folder = RunFolder(run_dir)
    page = page_request(folder, html, with_texts, [source])
    with stopping_when_killed(), folder.working() as ledger:
        basis = basis_now(ledger, Stamp.of(source, ledger.home), is_of_the_pool=False)
        student = Predictor(run_dir, model, callbacks=callbacks)
        _require_todays_labels(student, ledger)
        table, columns, label = student.read_labelled(source, text_columns, label_column, stated)
        if column_key(label or "") in map(column_key, _MODELS_COLUMNS):
            raise InputError(f"{table.name}: {shown(label)} holds a model's labels, which measure nothing. {_WANTED}")
        task = student.task
        texts = task.words_in(table, columns)
        labels = true_labels(task.for_input_file(unmarked), table, label, texts)
        _require_labels_of_todays_task(source, table, labels, ledger)
        rows, left_out = _usable_rows(texts, labels, ledger.learnt_texts(student.fit.last_answer))
        reasons = [f"{count:,} rows {reason}" for reason, count in left_out.items()]
        if not rows:
            raise InputError(f"{table.name} has no row to measure on: {', and '.join(reasons) or 'it is empty'}.")
        from imfl_pl.checks.evaluation.llm_side import MOST_COMPARED, LLMSide  # which loads torch
        from imfl_pl.predict.runs_llm import RunsLLM

        if ask_llm:
            RunsLLM(student, ledger, callbacks, "evaluate")  # which refuses a wrong LLM before the student loads
        drawn = set(draw(set(take(texts, rows)), MOST_COMPARED, 0))
        by_row = {}
        compared: dict[int, Any] = {}  # by row, the student's probabilities for the texts that the LLM is measured on
        for row, given in _predicted(student, texts, rows):
            place = f"row {table.numbers[row]}"
            by_row[row] = Marked(place, texts[row], str(labels[row]), given.label, confidence_of(given), rows[row])
            if texts[row] in drawn:
                compared[row] = given.distributions
        passed_over = [row for row in range(max(rows)) if texts[row] and not labels[row]]
        skipped = [confidence_of(given) for _, given in _predicted(student, texts, passed_over)]
        marked = MarkedSample(task, by_row.values(), skipped)
        _refuse_own_predictions(table, label, rows, marked)

        evaluation = measure(marked, confidence, count_look(marked, ledger))
        evaluation.source = f"{evaluation.items:,} texts of {Path(table.name).name}"
        evaluation.warnings += _about_leftovers(folder, ledger, marked.texts)
        if evaluation.warnings:
            evaluation.stands_for = "the pool's texts that were not picked, and it may do worse on new ones"
        evaluation.notes += _notes(reasons, len(skipped), evaluation.items - len(rows))
        ids = table.values((ledger.state.reading or {}).get("id_column") or "")
        cells = LLMColumnReader(task, ledger, table).read(table, texts, list(compared))
        side = LLMSide(student, ledger, [Item(ids[row], texts[row]) for row in compared], cells, ask_llm)
        side.add_to(evaluation, MarkedSample(task, take(by_row, compared)), list(compared.values()))
        evaluation.advice += advice(evaluation, str(run_dir), None)
        words = _packed_words(marked)
        is_of_leftovers = bool(evaluation.warnings)
        return save(evaluation, marked, ledger, page, basis=basis, words=words, is_of_leftovers=is_of_leftovers)


def _predicted(student: Predictor, texts: Sequence[str], rows: Iterable[int]) -> Iterator[tuple[int, "Prediction"]]:
    """Yield each of these rows with its prediction, a batch at a time so that memory stays bounded."""
    for batch in batched(rows):
        yield from zip(batch, student.predictions(take(texts, batch)), strict=True)


def _notes(left_out: Sequence[str], skipped: int, repeats: int) -> Iterator[str]:
    for reason in left_out:
        yield f"Left out: {reason}."
    if skipped:
        yield Message(
            f"{skipped:,} rows between labelled ones have no label. They are taken as skipped, which --min_precision "
            "counts as wrong. If nobody has looked at them, delete them.",
            f"Rows with no label, between labelled ones, are taken as skipped ({skipped:,} in all).",
        )
    if repeats:
        yield f"{repeats:,} rows repeat an earlier one. They count, and narrow no interval."
    yield filled("The figures take the file for a random sample of the texts that the {} is for.", STUDENT)


def _require_todays_labels(student: Predictor, ledger: Ledger) -> None:
    changes = changes_to_learn(student.fit, ledger)
    if changes:
        raise InputError(
            f"Since the student was trained, {in_words(changes)}. Train it again with `imfl fit` before you measure it."
        )


def _require_labels_of_todays_task(source: Any, table: Table, labels: Sequence[str | None], ledger: Ledger) -> None:
    added = ledger.tasks.changes_since(ledger.tasks.version_of_file(source)).added
    unknown = [name for name in added if name not in labels]
    if unknown:
        raise InputError(
            f"{table.name} was last saved before {listed(unknown)} joined the labels, so its labels answer an earlier "
            "task. Go through it with today's labels and save it, or run `imfl evaluate` with no --input."
        )
    split = ledger.tasks.split_in_a_file(set(filter(None, labels)))
    if split:
        raise InputError(
            f"{table.name} has {listed(split)} and none of the labels that were split from it, so its labels answer an "
            "earlier task. Give those rows their parts, or run `imfl evaluate` with no --input."
        )


def _usable_rows(
    texts: Sequence[str], labels: Sequence[str | None], learnt: Mapping[str, str]
) -> tuple[Counter[int], Counter[str]]:
    """Count the rows of each text and label under the first of them, and the other rows by why they are left out."""
    distinct = tuple(dict.fromkeys(text for text, label in zip(texts, labels, strict=True) if text and label))
    copied = dict(zip(distinct, originals(distinct, tuple(learnt.values())), strict=True))
    firsts: dict[tuple[str, str], int] = {}
    rows: Counter[int] = Counter()
    left_out: Counter[str] = Counter()
    for row, (text, label) in enumerate(zip(texts, labels, strict=True)):
        if not (text and label):
            left_out["lack a text or a label"] += 1
        elif content_id(text) in learnt:
            left_out["hold a text that the student was trained on"] += 1
        elif copied[text]:
            left_out["hold a near-copy of a text that the student was trained on"] += 1
        else:
            rows[firsts.setdefault((content_id(text), label), row)] += 1
    return rows, left_out


def _refuse_own_predictions(table: Table, label: str | None, rows: Collection[int], marked: MarkedSample) -> None:
    """Refuse a file that `predict` wrote, unless its labels came before the predictions and are not written over.

    Such a file is known by its copy of the predictions, or by its confidences whatever its columns are called now.
    """
    written = table.values("confidence")
    gaps = np.subtract([_number_in(written[row]) for row in rows], marked.confidences)
    if (abs(gaps) < _SAME_CONFIDENCE).sum() < _MOSTLY * len(rows) and not table.find(AS_PREDICTED):
        return
    predicted = table.find(PREDICTION)
    before = table.columns[: table.columns.index(predicted)] if predicted else []
    came_first = all(table.find(column) in before for column in marked.task.gold_columns(label))
    if not came_first or marked.right.all():
        raise InputError(f"{table.name} has labels that were made from the student's own predictions. {_WANTED}")


def _number_in(cell: str) -> float:
    """Read a confidence as a spreadsheet may have saved it. NaN if the cell has none."""
    try:
        return float(cell.rstrip("% ").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan


def _packed_words(marked: MarkedSample) -> str:
    """Pack the words of a sample of the rows, by which `predict` tells texts that are unlike them."""
    from imfl_pl.predict.unlike import Reference  # which loads scikit-learn, and a refusal should not wait for that

    texts = [one.text for one in marked.texts]
    rows = marked.rows.tolist()
    return Reference.of(random.Random(0).sample(texts, min(sum(rows), MOST_CHECKED), counts=rows)).packed()


def _about_leftovers(folder: RunFolder, ledger: Ledger, marked: Sequence[Marked]) -> Iterator[str]:
    """Warn if many of the texts are those of the pool that picking passed over."""
    texts = {content_id(one.text) for one in marked}
    in_pool = {content_id(row.text) for row in pool_rows(folder, ledger) if not row.left_out} & texts
    if len(in_pool) > _FEW_LEFTOVERS * len(texts):
        yield Message(
            f"{len(in_pool):,} of the {len(texts):,} texts that it was measured on are in the pool, and were not "
            "picked for training. Picking leaves the easy texts, so --min_precision can use this only for the pool's "
            "own rows. `imfl evaluate` with no --input draws a fair sample.",
            f"{len(in_pool):,} of the {len(texts):,} texts that it was measured on are in your own file, and were not "
            "picked for training. Picking leaves the easy texts, so it may do worse on new ones.",
        )
