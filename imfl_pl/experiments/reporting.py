"""What the reports share. Tables are padded, so that they read well in a terminal too."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.tables.write import write_in_format


def markdown_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[escaped(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def report_file(path: Path) -> OutputFile:
    """Give the way to write one of the files that a study keeps in its folder."""
    return OutputFile(RunFolder(path.parent), path, is_named_by_run=True)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a column for every key that any row has."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[round(cell, 6) if isinstance(cell, float) else cell for cell in map(row.get, columns)] for row in rows]
    with report_file(path).writing() as partial:
        write_in_format(partial, path.suffix, columns, cells)


def paid(usd: float, parts: Sequence[Any]) -> str:
    if any(part.usd is None for part in parts):
        return "What was paid is not known, because `annotation.llm` has no prices."
    return f"Paid in all: ${usd:.4f}."


def escaped(text: str) -> str:
    return re.sub(r"[\\|<>\[\]*`]", r"\\\g<0>", " ".join(text.split()))
