"""Rows of cells, as CSV and xlsx hold them: finding the header, and naming the cells below it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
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
    Needed,
    check_width,
    column_key,
    missing_columns,
    too_long,
)

Cells = Sequence[str]
_WIDEST_ROW = 16_384  # a spreadsheet may write so many cells, nearly all of them empty


def filled(cells: Cells) -> int:
    """Count the cells that are not blank."""
    return sum(map(bool, map(str.strip, cells)))


def header_index(rows: Sequence[Cells], needed: Iterable[str]) -> int | None:
    """Find the first row that holds the needed columns and is no title. A title is narrower than the rows below it."""
    keys = set(map(column_key, needed))
    holding = [index for index, cells in enumerate(rows) if filled(cells) and keys <= set(map(column_key, cells))]
    if not holding:
        return None
    widths = list(map(_width, rows))
    if not keys:
        first = next((index for index in holding if _starts_with_a_header(rows[index:])), holding[0])
        # If a row after a gap is wider than all before it, those are lines about the file.
        after_gaps = (index for index in holding if index > first and not widths[index - 1])
        return next((index for index in after_gaps if filled(rows[index]) > max(widths[:index])), first)
    if not _starts_with_a_header(rows[holding[0] :]):
        return max(holding, key=widths.__getitem__)
    for index in holding:
        below = [width for width in widths[index + 1 :] if width]
        if not below or widths[index] >= median_low(below):
            return index
    return holding[0]


def from_grid(path: Path, grid: Iterable[Cells], needed: Needed, stated: FileFormat) -> LongTable:
    """Make a table of a file's rows, from the first to the last, blank ones too."""
    rows = _checked(path, grid)
    head = list(itertools.islice(rows, HEADER_WITHIN))
    header, start = _find_header(path, head, needed, stated)
    while header and not header[-1]:
        header.pop()
    width = len(header)
    check_width(path, width)
    table = LongTable(path, _distinct(path, header, needed))
    if stated.unnamed_cells:
        table.columns.append(PAST_THE_HEADER)
    reading = table.reading
    reading.header_row = start
    reading.width = width
    above = [cells for cells in head[:start][:-1] if filled(cells) and not cells[0].startswith("sep=")]
    if above:
        lines = (" ".join(filter(None, cells)) for cells in above)
        reading.notes.append(
            f"{path}: row {start} is taken for the header, so what stands above it is not read ({listed(lines, 2)})."
        )
    tool_rows = ToolRows(table) if tool_of(header) else None
    gained: dict[str, Any] = {}
    for number, cells in enumerate(itertools.chain(head[start:], rows), start + 1):
        if not filled(cells) and not len(cells) == width == 1:  # a lone empty cell is a row with no text
            table.blank_rows += 1
            continue
        if len(cells) < width:
            reading.last_short_row = number
        row: dict[str, Any] = dict(zip(table.columns, cells, strict=False))
        past = "; ".join(filter(None, map(str.strip, cells[width:])))
        if past and not stated.unnamed_cells:
            raise InputError(
                f"{path}, row {number} has {len(cells)} cells, but the header names {width} columns. Name the "
                "extra column, put quotes around text that holds the separator, or set `separator`."
            )
        if past:
            row[PAST_THE_HEADER] = past
        elif width != 1 and cells == header:  # joined files repeat their header
            continue
        elif tool_rows:
            more = tool_rows.gained(dict.fromkeys(header, "") | row, number)
            row |= more
            gained |= more
        table.add(number, row)
    table.columns += gained
    if tool_rows:
        tool_rows.finish()
    return table


def _checked(path: Path, grid: Iterable[Cells]) -> Iterator[Cells]:
    """Refuse a row that is too large, before anything is made of it. Above the header, no column has a name yet."""
    for number, cells in enumerate(grid, 1):
        if len(cells) > _WIDEST_ROW:
            check_width(f"{path}, row {number}", len(cells))
        for place, cell in enumerate(cells, 1):
            if len(cell) > MOST_CELL_CHARACTERS:
                raise too_long(f"{path}, row {number}: cell {place}", cell)
        yield cells


def _find_header(path: Path, head: Sequence[Cells], needed: Needed, stated: FileFormat) -> tuple[list[str], int]:
    """Give the columns' names and the number of their row, which is 0 if only the user has named them."""
    found = header_index(head, stated.columns or needed)
    if found is None and stated.columns:
        return list(stated.columns), 0
    if found is None:  # another tool's columns may stand for the needed ones
        found = next((index for index, cells in enumerate(head) if tool_of(cells)), None)
    if found is not None:
        return [cell.strip("\ufeff").strip() for cell in head[found]], found + 1
    if not any(map(filled, head)):
        raise InputError(f"{path} is empty. Give a file with a header and a row for each text.")
    likeliest = max(head, key=filled)
    raise missing_columns(path, needed, likeliest, " If the file has no header, name its columns with `columns`.")


def _width(cells: Cells) -> int:
    """Count the cells up to the last that is not blank."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _starts_with_a_header(rows: Sequence[Cells]) -> bool:
    """Say whether the first row has several names, or is as pandas writes it, with no name over its row numbers."""
    first, second = [*rows, ()][:2]
    heads_an_index = _width(first) == _width(second) > 1 and not first[0].strip() and bool(second[0].strip())
    return filled(first) > 1 or heads_an_index


def _distinct(path: Path, header: Cells, needed: Needed) -> list[str]:
    """Give each column a name of its own. One with no name, or with another's, is known by its number."""
    keys = list(map(column_key, header))
    for column in needed:
        if keys.count(column_key(column)) > 1 and header.count(column) != 1:
            raise InputError(f"{path} has several columns named {shown(column)}. Rename all but one.")
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        names[f"{cell or 'column'} ({number})" if not cell or cell in names else cell] = None
    return list(names)
