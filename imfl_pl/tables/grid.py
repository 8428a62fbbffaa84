"""Rows of cells, as CSV and xlsx hold them: finding the header, and naming the cells below it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.other_tools import ToolRows, tool_of
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import (
    HEADER_WITHIN,
    MOST_CELL_CHARACTERS,
    PAST_THE_HEADER,
    FileFormat,
    check_width,
    column_key,
    missing_columns,
    too_long,
)

Cells = Sequence[str]
_WIDEST_ROW = 16_384  # a spreadsheet may write so many cells, nearly all of them empty


def filled(cells: Cells) -> int:
    return sum(map(bool, map(str.strip, cells)))


def check_cells(name: str, number: int, cells: Cells) -> None:
    """Refuse a row that is too large, before anything is made of it. Above the header, no column has a name yet."""
    if len(cells) > _WIDEST_ROW:
        check_width(f"{name}, row {number}", len(cells))
    for place, cell in enumerate(cells, 1):
        if len(cell) > MOST_CELL_CHARACTERS:
            raise too_long(f"{name}, row {number}: cell {place}", cell)


def header_index(rows: Sequence[Cells], needed: Iterable[str]) -> int | None:
    """The first row that holds the needed columns and is no title: one that is narrower than the rows below it."""
    keys = set(map(column_key, needed))
    holding = [index for index, cells in enumerate(rows) if filled(cells) and keys <= set(map(column_key, cells))]
    if not keys:
        headers = (index for index in holding if filled(rows[index]) > 1 or _heads_an_index(rows[index : index + 2]))
        first = next(headers, next(iter(holding), None))
        return next((index for index in holding if _spans_more(rows, index, first or 0)), first)
    widths = list(map(_width, rows))
    fitting = (index for index in holding if widths[index] >= median_low([*filter(None, widths[index + 1 :])] or [0]))
    first = next(iter(holding), None)
    if first is not None and (filled(rows[first]) > 1 or _heads_an_index(rows[first : first + 2])):
        return next(fitting, first)
    return max(holding, key=widths.__getitem__, default=None)


def from_grid(path: Path, grid: Iterable[Cells], needed: Mapping[str, str], stated: FileFormat) -> LongTable:
    name = str(path)
    rows = iter(grid)
    columns = stated.columns
    head = list(itertools.islice(rows, HEADER_WITHIN))
    found = header_index(head, columns or needed)
    if found is None and not columns:  # another tool's columns may stand for the needed ones
        found = next((index for index, cells in enumerate(head) if tool_of(cells)), None)
    if found is None and not columns:
        raise _no_header(name, head, needed)
    header = list(columns or ()) if found is None else [cell.strip("\ufeff").strip() for cell in head[found]]
    while header and not header[-1]:
        header.pop()
    check_width(name, len(header))
    names = [*_distinct(name, header, needed), *[PAST_THE_HEADER] * stated.unnamed_cells]
    table = LongTable(name, names, path.stat().st_size)
    start = 0 if found is None else found + 1
    tool_rows = ToolRows(name, table.reading) if tool_of(header) else None
    above = [cells for cells in head[: found or 0] if filled(cells) and not cells[0].startswith("sep=")]
    if above:
        table.reading.notes.append(
            f"{name}: row {start} is taken for the header, so what stands above it is not read "
            f"({listed((' '.join(filter(None, cells)) for cells in above), 2)})."
        )
    table.reading.header_row = start
    table.reading.width = len(header)
    gained = dict[str, None]()
    for number, cells in enumerate(itertools.chain(head[start:], rows), start + 1):
        if not filled(cells) and not len(cells) == len(header) == 1:  # a lone empty cell is a row with no text
            table.blank_rows += 1
        elif filled(extra := cells[len(header) :]) and stated.unnamed_cells:
            past = "; ".join(cell.strip() for cell in extra if cell.strip())
            table.add(number, dict(zip(table.columns, [*cells[: len(header)], past], strict=True)))
        elif filled(extra):
            raise InputError(
                f"{name}, row {number} has {len(cells)} cells, but the header names {len(header)} columns. Name the "
                "extra column, put quotes around text that holds the separator, or set `separator`."
            )
        elif len(header) == 1 or list(cells) != header:  # joined files repeat their header
            row: dict[str, Any] = dict(zip(table.columns, cells, strict=False))
            if tool_rows:
                row |= (more := tool_rows.gained(dict.fromkeys(header, "") | row, number))
                gained |= dict.fromkeys(more)
            table.add(number, row)
    table.columns += gained
    if tool_rows:
        tool_rows.finish(table.columns)
    return table


def _width(cells: Cells) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _heads_an_index(rows: Sequence[Cells]) -> bool:
    """Whether the first of two rows is a header as pandas writes it, with no name over its row numbers."""
    first, second = [*rows, ()][:2]
    return _width(first) == _width(second) > 1 and not first[0].strip() and bool(second[0].strip())


def _spans_more(rows: Sequence[Cells], index: int, first: int) -> bool:
    """Whether a row after a gap is wider than all before it, which are then lines about the file."""
    return first < index and not filled(rows[index - 1]) and filled(rows[index]) > max(map(_width, rows[:index]))


def _distinct(name: str, header: Cells, needed: Iterable[str]) -> list[str]:
    for column in needed:
        if sum(column_key(cell) == column_key(column) for cell in header) > 1 and header.count(column) != 1:
            raise InputError(f"{name} has several columns named {shown(column)}. Rename all but one.")
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        names[f"{cell or 'column'} ({number})" if not cell or cell in names else cell] = None
    return list(names)


def _no_header(name: str, head: Sequence[Cells], needed: Mapping[str, str]) -> InputError:
    if not any(map(filled, head)):
        return InputError(f"{name} is empty. Give a file with a header and a row for each text.")
    likeliest = max(head, key=filled)
    return missing_columns(name, needed, likeliest, " If the file has no header, name its columns with `columns`.")
