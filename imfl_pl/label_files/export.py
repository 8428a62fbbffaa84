"""A run's labels as a table."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.items import Answer
from imfl_pl.label_files.own_columns import OwnColumns
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.status.advice import fixed_labels
from imfl_pl.status.agreement import disagreements
from imfl_pl.tables.write import check_output

COLUMNS = ["id", "text", "label", "source", "round", "annotator", "note"]
FUSED_COLUMNS = ["llm_label", "fused_label", "fused_confidence"]
AS_EXPORTED = "exported_label"  # by which an import tells the edited rows from the others
_NUMBERED = re.compile(r" \(\d+\)$")  # how the run tells apart two LLMs that sign alike
HOW_TO_REVIEW = (
    "Change what is wrong in the column `{}`, and leave the other columns as they are. Then give the file to "
    "`imfl import`, with --reviewed if you have checked every row in it."
)


def export_labels(run_dir: str | Path, output: str | Path, all_rows: bool = False, disputed: bool = False) -> int:
    """Write each labelled item, or a selection's picks; with `all_rows`, every row of the pool's file in order.

    Those keep the user's own columns. With `disputed`, it writes only the unsettled disagreements.
    Returns the row count.
    """
    folder = RunFolder(run_dir)
    check_output(Path(output))
    if all_rows and disputed:
        raise InputError("--all writes every row, and --disagreements only some. Leave one out.")
    folder.require()
    file = OutputFile(folder, output)
    with folder.reading() as ledger, ledger.snapshot():
        labels = ledger.picks() if ledger.state.selection and not all_rows else ledger.labels()
        fused = _fused_cells(ledger)
        choices = fixed_labels(ledger)
        task = ledger.state.task
        if not ledger.state.selection:
            labels = {key: _as_the_run_believes(answer, fused) for key, answer in labels.items()}
        columns = [*COLUMNS, *["left_out"] * all_rows, *FUSED_COLUMNS, AS_EXPORTED]
        votes = disagreements(ledger) if disputed else {}
        if disputed:
            labels = {key: labels[key] for key in votes}
            columns = [*columns, "answers"]
        pool, own = (pool_rows(folder, ledger), OwnColumns(ledger, columns)) if all_rows and task else ((), None)

    def last_cells(key: str) -> list[Any]:
        each = ["\n".join(f"{name}: {answer.label}" for name, answer in votes[key].items())] if disputed else []
        return [*fused.get(key, [None] * len(FUSED_COLUMNS)), labels[key].label if key in labels else None, *each]

    def every_row(own: OwnColumns) -> Iterator[list[Any]]:
        for row in pool:
            label_cells = _label_cells(labels.get(row.item))
            yield [row.id, row.text, *label_cells, row.left_out or None, *last_cells(row.item), *own.cells(row)]
        own.require_the_same_file()

    if own:
        columns += own.names
        rows = every_row(own)
    else:
        rows = ([key, one.item.text, *_label_cells(one), *last_cells(key)] for key, one in labels.items())
    notes = f"{task.get('instruction', '')}\n{HOW_TO_REVIEW.format('label')}"
    count = file.write_table(columns, rows, choices, notes, also_read_back=["note"])
    if own:
        own.say_what_has_changed()
    return count


def _as_the_run_believes(answer: Answer, fused: dict[str, list[Any]]) -> Answer:
    """The judge may overrule an LLM, and never a person."""
    verdict = fused.get(answer.item.id, [None, None])[1]
    return replace(answer, label=verdict) if answer.is_llm and verdict else answer


def _label_cells(answer: Answer | None) -> list[Any]:
    if answer is None:
        return [None] * 5
    number = _NUMBERED.search(answer.author) if answer.author != answer.annotator else None
    annotator = answer.annotator + number[0] if number else answer.annotator
    return [answer.label, answer.source, answer.question.round, annotator, answer.note]


def _fused_cells(ledger: Ledger) -> dict[str, list[Any]]:
    """By item id. A fused label is left out once a newer answer has outdated it."""
    cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(FUSED_COLUMNS))
    for key, answer in ledger.best_llm_answers().items():
        cells[key][0] = answer.label
    fused = ledger.outputs.fused
    fit = ledger.last_fit()
    outdated = {answer.item.id for answer in ledger.answers(after=fused["last_answer"]) if answer.label}
    tasks = ledger.tasks
    for key, (label, confidence) in fused["by_item"].items():
        if key not in outdated:
            cells[key][1:] = [tasks.today(label, fit.task_version if fit else 0), confidence]
    return cells
