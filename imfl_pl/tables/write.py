"""Writing rows as CSV, TSV, xlsx, JSON, JSON Lines or Parquet."""

import csv
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.workbook import write_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def check_output(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"The output {path} must be a file that ends in one of {', '.join(SUFFIXES)}.")


@contextmanager
def write_whole(path: Path) -> Iterator[Path]:
    """Yield a place to write. It becomes `path` only once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_table(
    path: Path, columns: Sequence[str], rows: Sequence[Sequence[Any]], choices: Sequence[str] = (), notes: str = ""
) -> None:
    """Write in the format that the suffix names. `choices` and `notes` are for xlsx only."""
    check_output(path)
    suffix = path.suffix.lower()
    with write_whole(path) as partial:
        if suffix == ".xlsx":
            write_workbook(partial, columns, rows, choices, notes)
        elif suffix == ".parquet":
            import pyarrow
            from pyarrow import parquet

            cells = {column: [row[index] for row in rows] for index, column in enumerate(columns)}
            parquet.write_table(pyarrow.table(cells), partial)
        elif suffix in (".json", ".jsonl"):
            lines = [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]
            text = "[\n" + ",\n".join(lines) + "\n]\n" if suffix == ".json" else "".join(f"{line}\n" for line in lines)
            partial.write_text(text, encoding="utf-8")
        else:
            _write_delimited(partial, [columns, *rows], "\t" if suffix == ".tsv" else ",")


def guarded(value: Any) -> Any:
    """Lead with an apostrophe any text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def _write_delimited(path: Path, rows: Sequence[Sequence[Any]], separator: str) -> None:
    plain = all(str(value).isascii() for row in rows for value in row)
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:  # Excel needs the mark
        csv.writer(file, delimiter=separator).writerows([guarded(value) for value in row] for row in rows)
