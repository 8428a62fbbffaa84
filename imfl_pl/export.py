"""A run's labels as a table."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from imfl_pl.items import Answer
from imfl_pl.ledger import Ledger
from imfl_pl.pool import load_rows
from imfl_pl.run_folder import RunFolder
from imfl_pl.tables import check_output, write_table

COLUMNS = ["id", "text", "label", "source", "round", "annotator", "note"]
FUSED_COLUMNS = ["llm_label", "fused_label", "fused_confidence"]


def export_labels(run_dir: str | Path, output: str | Path, all_rows: bool = False) -> int:
    """Write each labelled item, or a selection's picks; with `all_rows`, every row of the pool's file in order.

    Returns the row count.
    """
    folder = RunFolder(run_dir)
    check_output(Path(output))
    folder.refuse_to_overwrite(Path(output))
    with folder.reading() as ledger:
        labels = ledger.picks() if ledger.get("selection") and not all_rows else ledger.labels()
        fused = _fused_cells(ledger)
    if not all_rows:
        rows = ([key, answer.question.item.text, *_label_cells(answer), *fused[key]] for key, answer in labels.items())
        return write_table(Path(output), [*COLUMNS, *FUSED_COLUMNS], rows)
    unfused = [None] * len(FUSED_COLUMNS)
    every_row = (
        [row.id, row.text, *_label_cells(labels.get(row.item)), row.left_out or None, *fused.get(row.item, unfused)]
        for row in (load_rows(folder.pool_path) if folder.pool_path.exists() else [])
    )
    return write_table(Path(output), [*COLUMNS, "left_out", *FUSED_COLUMNS], every_row)


def _label_cells(answer: Answer | None) -> list[Any]:
    if answer is None:
        return [None] * 5
    return [answer.label, answer.question.source, answer.question.round, answer.annotator, answer.note]


def _fused_cells(ledger: Ledger) -> dict[str, list[Any]]:
    """By item id. A fused label is left out once a newer answer has outdated it."""
    cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(FUSED_COLUMNS))
    for answer in ledger.answers():
        if answer.question.source == "llm" and answer.label is not None:
            cells[answer.question.item.id][0] = answer.label
    if fused := ledger.get("fused"):
        outdated = {answer.question.item.id for answer in ledger.answers(after=fused["last_answer"]) if answer.label}
        renamed = ledger.get("renamed", {})
        for key, (label, confidence) in fused["by_item"].items():
            if key not in outdated:
                cells[key][1:] = [renamed.get(label, label), confidence]
    return cells
