"""Reading an edited export back into a run."""

import getpass
from dataclasses import dataclass
from pathlib import Path

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id
from imfl_pl.ledger import Ledger
from imfl_pl.pool import load_rows
from imfl_pl.run_folder import RunFolder
from imfl_pl.tables import FileFormat, Table, labels_in, read_table, texts_of
from imfl_pl.tasks import build_task


@dataclass(frozen=True)
class Correction:
    item: Item
    old: str | None
    new: str
    note: str


def import_corrections(
    run_dir: str | Path, source: str | Path, annotator: str | None = None, stated: FileFormat | None = None
) -> list[Correction]:
    """Record each label that the file changes as a person's answer, at no cost to the budget. All or none are saved."""
    folder = RunFolder(run_dir)
    folder.require()
    table = read_table(source, {"id": "", "label": ""}, stated)
    with folder.working() as ledger:
        corrections = _corrections(table, ledger, folder)
        labels = [(correction.item, correction.new, correction.note) for correction in corrections]
        ledger.add_labels(labels, "correction", ledger.closed_rounds(), annotator or getpass.getuser())
    return corrections


def _corrections(table: Table, ledger: Ledger, folder: RunFolder) -> list[Correction]:
    task = build_task(ledger.get("task"))
    current, notes_count = ledger.labels(), ledger.get("prompting", {}).get("reasoning")  # a prompt shows them
    # An export made before the person relabelled an item still shows the LLM's answer, which is then no edit.
    by_llm = {a.question.item.id: a.label for a in ledger.answers() if a.question.source == "llm"}
    named = {*table.values("id"), *map(content_id, texts_of(table, ["text"]))}
    rows = [row for row in load_rows(folder.pool_path) if row.text and {row.id, content_id(row.text)} & named]
    test_ids = {row.item for row in rows if row.left_out == "test"}
    by_id = {row.id: Item(row.item, row.text) for row in rows}
    by_id |= {item_id: answer.question.item for item_id, answer in current.items()}
    by_text = {content_id(item.text): item for item in by_id.values()}
    corrections: dict[str, Correction] = {}
    cells = (table.values("id"), texts_of(table, ["text"]), table.values("source"), table.values("note"))
    for index, (cell, row_id, text, source, note) in enumerate(zip(labels_in(table, "label"), *cells, strict=True)):
        if not cell:
            continue
        # The text goes first, because a spreadsheet may have turned the id 007 into another row's 7.
        item = by_text.get(content_id(text)) or by_id.get(row_id)
        if item is None or item.id in test_ids:
            problem = "is not in this run" if item is None else "is in the test set, which is never trained on"
            raise InputError(f"{table.place(index)}: the id {shown(row_id)} {problem}. Remove the row or its label.")
        label = task.require(cell, table.place(index), item.text)
        old = current[item.id].label if item.id in current else None
        has_reasoning = bool(notes_count and note and old and note != current[item.id].note)
        if (label == old and not has_reasoning) or (source.lower() == "llm" and label == by_llm.get(item.id)):
            continue
        if corrections.setdefault(item.id, Correction(item, old, label, note)).new != label:
            raise InputError(f"{table.place(index)} gives a repeated text a second new label. Make the rows agree.")
    return list(corrections.values())
