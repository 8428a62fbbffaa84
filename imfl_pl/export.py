"""A run's labels as a table."""

from pathlib import Path
from typing import Any

from imfl_pl.items import Answer
from imfl_pl.pool import load_rows
from imfl_pl.run_folder import RunFolder
from imfl_pl.tables import check_output, write_table

COLUMNS = ["id", "text", "label", "source", "round", "annotator", "note"]


def export_labels(run_dir: str | Path, output: str | Path, all_rows: bool = False) -> int:
    """Write each labelled item, or with `all_rows` every row of the pool's file in order. Returns the row count."""
    folder = RunFolder(run_dir)
    check_output(Path(output))
    folder.refuse_to_overwrite(Path(output))
    with folder.reading() as ledger:
        labels = ledger.labels()
    if all_rows:
        columns = [*COLUMNS, "left_out"]
        pool = load_rows(folder.pool_path) if folder.pool_path.exists() else []
        rows = [[row.id, row.text, *_label_cells(labels.get(row.item)), row.left_out or None] for row in pool]
    else:
        columns = COLUMNS
        rows = [[item_id, answer.question.item.text, *_label_cells(answer)] for item_id, answer in labels.items()]
    write_table(Path(output), columns, rows)
    return len(rows)


def _label_cells(answer: Answer | None) -> list[Any]:
    if answer is None:
        return [None] * 5
    return [answer.label, answer.question.source, answer.question.round, answer.annotator, answer.note]
