"""Whether an import has taken all that a person changed in an output, so that a new one may replace it."""

from collections.abc import Sequence
from pathlib import Path

from imfl_pl.label_files.edited_file import EditedFile
from imfl_pl.ledger.written_files import WrittenFiles
from imfl_pl.tables.fingerprint import Fingerprint
from imfl_pl.tables.workbook import holds_more_than_rows


def is_wholly_taken(path: Path, file: EditedFile, are_notes_saved: bool) -> bool:
    """Say whether the file is an output in all but the cells that the import has just saved."""
    table = file.table
    labels = table.find(file.output or "label")
    if not labels or file.has_skips:
        return False
    if path.suffix.lower() == ".xlsx" and holds_more_than_rows(path):
        return False
    for others in _other_columns_read(file, are_notes_saved):
        fingerprint = Fingerprint(table.columns, labels, others)
        keys = list(map(fingerprint.add, table.rows_as_given()))
        gaps = WrittenFiles(file.folder).gaps_of(fingerprint)
        if gaps is not None:
            return _are_labels_saved(file, table.values(labels), [key in gaps for key in keys])
    return False


def _other_columns_read(file: EditedFile, are_notes_saved: bool) -> list[list[str]]:
    """List the sets of columns that the output may have lacked: the person may have added notes, or a `label`."""
    table = file.table
    options: list[list[str]] = [[]]
    if are_notes_saved and not file.has_notes_without_labels:
        options.append([table.find("note") or "", *(name for name in table.unnamed if name != table.columns[0])])
    if file.output and any(file.typed):
        options += [[*option, table.find("label") or ""] for option in options]
    return options


def _are_labels_saved(file: EditedFile, cells: Sequence[str], were_empty: Sequence[bool]) -> bool:
    """Say whether each label that may be a person's is in the ledger. An import never takes an emptied cell."""
    histories = file.ledger.with_split().histories()
    saved = set[str]()
    for row in file.rows:
        if any(answer.is_human and answer.label == row.label for answer in histories.get(row.item.id, [])):
            saved.add(row.place)
        elif row.is_edited or row.is_in_doubt:
            return False
    for index, (cell, was_empty) in enumerate(zip(cells, were_empty, strict=True)):
        if not cell and not was_empty:
            return False
        if cell and was_empty and file.table.place(index) not in saved:
            return False
    return True
