"""Writing rows as CSV, TSV, xlsx, JSON, JSON Lines or Parquet."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.spool import Spool
from imfl_pl.tables.table import Reading
from imfl_pl.tables.typed import Typed, portable
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.workbook import Choices, Rows, write_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def check_output(path: Path) -> None:
    """Refuse a path to which no table can be written."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"The output {path} must be a file that ends in one of {', '.join(SUFFIXES)}.")


def write_table(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], choices: Choices = (), notes: str = ""
) -> int:
    """Write in the format that the suffix names, and return the row count. The last two are for xlsx only."""
    check_output(path)
    with write_whole(path) as partial:
        return write_in_format(partial, path.suffix, columns, rows, choices, notes)


def write_in_format(
    path: Path,
    suffix: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    choices: Choices = (),
    notes: str = "",
    column: str = "label",
    like: Reading | None = None,
) -> int:
    """Write as `write_table` does, but straight to a `path` whose name need not say the format.

    `like` is how the file was read that the rows come from. Its separator or its types are kept.
    """
    like = like or Reading()
    header = list(map(portable, columns))  # where a name may be empty or repeated, as it was
    suffix = suffix.lower()
    held = rows if isinstance(rows, Sequence) else Spool(rows)  # most formats need a look at every row first
    if suffix == ".xlsx":
        write_workbook(path, header, held, choices, notes, column)
    elif suffix == ".parquet":
        from imfl_pl.tables.parquet_writer import write_parquet  # which loads Arrow

        write_parquet(path, columns, held, like)
    elif suffix in (".json", ".jsonl"):
        _write_json(path, columns, held, as_list=suffix == ".json")
    else:
        separator = like.separator if like.separator in (";", "|", "\t") else ","
        _write_delimited(path, header, held, "\t" if suffix == ".tsv" else separator)
    return len(held)


def guarded(value: Any) -> Any:
    """Lead with an apostrophe any text that a spreadsheet would run as a formula."""
    if isinstance(value, Typed) and not isinstance(value.value, str):  # a number, such as -1e-05
        return value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def unguarded(text: str) -> str:
    """Take away the apostrophe that `guarded` has added."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def _write_delimited(path: Path, columns: Sequence[str], rows: Rows, separator: str) -> None:
    plain = all(str(value).isascii() for row in itertools.chain([columns], rows) for value in row)
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:  # Excel needs the mark
        spelt = _with_decimal_comma if separator == ";" else guarded
        csv.writer(file, delimiter=separator).writerows(map(spelt, row) for row in itertools.chain([columns], rows))


def _with_decimal_comma(cell: Any) -> Any:
    """Spell our own figures for a spreadsheet that writes semicolons, and would take 0.95 for a text."""
    return str(cell).replace(".", ",") if isinstance(cell, float) else guarded(cell)


def _write_json(path: Path, columns: Sequence[str], rows: Rows, as_list: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        if as_list:
            file.write("[\n")
        for number, row in enumerate(rows, 1):
            record = dict(zip(columns, map(_for_json, row), strict=True))
            ending = ",\n" if as_list and number < len(rows) else "\n"
            file.write(json.dumps(record, ensure_ascii=False, default=str) + ending)
        if as_list:
            file.write("]\n")


def _for_json(cell: Any) -> Any:
    """Give a cell's value if JSON has its type, and else its text."""
    value = portable(cell)
    return value if isinstance(value, int | float | list | dict | None) else cell
