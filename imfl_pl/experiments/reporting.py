"""What the reports share. Tables are padded, so that they read well in a terminal too."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.tables.write import write_in_format

Row = Mapping[str, Any]


def markdown_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table whose cells may hold any text."""
    cells = [list(map(escaped, row)) for row in (columns, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def escaped(text: str) -> str:
    """Put a text on one line, with nothing in it that Markdown would obey."""
    return re.sub(r"[\\|<>\[\]*`]", r"\\\g<0>", " ".join(text.split()))


def figure_cell(value: float | None, spec: str, missing: str = "") -> str:
    """Format a figure that may be missing."""
    return missing if value is None else format(value, spec)


def points_cell(row: Row, key: str, spec: str = ".1f") -> str:
    """Word a share in percentage points, with its interval if the row has one in `KEY_low` and `KEY_high`."""
    shares = map(row.get, (key, f"{key}_low", f"{key}_high"))
    figure, low, high = (figure_cell(share and 100 * share, spec) for share in shares)
    return f"{figure} ({low} to {high})" if low else figure


def paid(usd: float, parts: Sequence[Any]) -> str:
    """Say what a study has cost, unless the `usd` of one of its parts is not known."""
    if any(part.usd is None for part in parts):
        return "What was paid is not known, because `annotation.llm` has no prices."
    return f"Paid in all: ${usd:.4f}."


def report_file(path: Path) -> OutputFile:
    """Give the way to write one of the files that a study keeps in its folder."""
    return OutputFile(RunFolder(path.parent), path, is_named_by_run=True)


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """Write a column for every key that any row has."""
    columns = list(dict.fromkeys(chain(*rows)))
    cells = [[round(cell, 6) if isinstance(cell, float) else cell for cell in map(row.get, columns)] for row in rows]
    with report_file(path).writing() as partial:
        write_in_format(partial, path.suffix, columns, cells)
