"""Looking at a file that is to be certified. It is an errand, so that a large file cannot hold up the server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imfl_pl.checks.certification.request import MOST_GROUPS
from imfl_pl.console import unsaid
from imfl_pl.errors import InputError, listed, plainly, shown
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.read import read_input
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, InDoubt, column_key

_LIKE_THE_FIRST = "Save it in the same way as your first file, or as a workbook with one worksheet, and add that."


@dataclass(frozen=True)
class Expected:
    """What the run knows of its own file, and so expects of another."""

    columns: list[str]  # of which a text is made
    gold_columns: list[str]
    stated: FileFormat
    is_own: bool


def look_at(source: str, expected: Expected) -> dict[str, Any]:
    """Say how a file is read, and by which of its columns the shares can be given."""
    table = _read(source, expected)
    lacking = [column for column in expected.columns if not table.find(column)]
    if lacking:
        raise InputError(
            f"The file has no column {shown(lacking[0])}, from which the run reads its texts. Its columns are "
            f"{listed(table.names)}. Name them as in your first file, and add it again."
        )
    texts = (text for batch in table.batches() for column in expected.columns for text in labels_in(batch, column))
    first = next(filter(None, texts), None)
    if first is None:
        raise InputError(f"The file has no text in {listed(expected.columns)}. Choose another file.")
    barred = set(map(table.find, [*expected.columns, *expected.gold_columns]))
    return {
        "rows": table.count,
        "first_text": first[:200],
        "notes": list(map(plainly, table.reading.notes)),
        "columns": _with_few_values(table, [column for column in table.columns if column not in barred]),
    }


def _read(source: str, expected: Expected) -> LongTable:
    """Read it as a certificate will. A refusal names the file without the run's folder."""
    stated = expected.stated if expected.is_own else None
    try:
        with unsaid():
            return read_input(source, dict.fromkeys(expected.columns), stated, expected.stated.for_other_files())
    except InputError as error:
        words = plainly(error).replace(source, Path(source).name)
        raise InputError(f"{words} {_LIKE_THE_FIRST}" if isinstance(error, InDoubt) else words) from None


def _with_few_values(table: LongTable, columns: list[str]) -> list[dict[str, Any]]:
    values: dict[str, set[str]] = {column: set() for column in columns}
    for batch in table.batches():
        for column, found in values.items():
            if len(found) <= MOST_GROUPS:
                found.update(map(column_key, set(labels_in(batch, column))))
    return [{"name": name, "groups": len(found)} for name, found in values.items() if 1 < len(found) <= MOST_GROUPS]
