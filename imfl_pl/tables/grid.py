"""Rows of cells, as CSV and xlsx hold them: finding the header, and naming the cells below it."""

import itertools
import re
from collections import Counter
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
from imfl_pl.tables.typed import Typed

Cells = Sequence[str]
_WIDEST_ROW = 16_384  # a spreadsheet may write so many cells, nearly all of them empty
_LABEL_SETTINGS = ("data.label_column", "--label_column")
# Cells by which the further rows of Qualtrics' and SurveyMonkey's headers are known.
_FURTHER_HEADER = re.compile(r"\{.ImportId.:|(?:Response ?ID|ResponseSet|Open-Ended Response)$")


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


def find_header(head: Sequence[Cells], needed: Needed, stated: FileFormat) -> tuple[list[str], int]:
    """Give the columns' names, or none, and the number of their row, which is 0 if the file does not name them."""
    number = stated.header_row
    if number is None:
        found = header_index(head, stated.columns or needed)
        if found is None:  # another tool's columns may stand for the needed ones
            found = next((index for index, cells in enumerate(head) if tool_of(cells)), -1)
        number = found + 1
    if number:
        return list(*head[number - 1 : number]), number
    if stated.columns or stated.header_row is None:
        return list(stated.columns or ()), 0
    return [f"column {place + 1}" for place in range(max(map(_width, head), default=0))], 0


def from_grid(path: Path, grid: Iterable[Cells], needed: Needed, stated: FileFormat) -> LongTable:
    """Make a table of a file's rows, from the first to the last, blank ones too."""
    rows = _checked(path, grid)
    head = list(itertools.islice(rows, HEADER_WITHIN))
    header, start = find_header(head, needed, stated)
    header = [cell.strip("\ufeff").strip() for cell in header[: _width(header)]]
    if not header:
        raise _without_a_header(path, head, needed, stated)
    width = len(header)
    check_width(path, width)
    table = LongTable(path, _distinct(path, header, needed))
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if stated.unnamed_cells:
        table.columns.append(PAST_THE_HEADER)
    reading = table.reading
    reading.header_row = start
    reading.fields = repeated
    below = enumerate(head[start : start + 2], start + 2)
    after_headers = (after for after, cells in below if any(map(_FURTHER_HEADER.match, cells)))
    first = max(start + 1, stated.first_row or max(after_headers, default=0))
    unread = [cells for number, cells in enumerate(head[: first - 1], 1) if number != start and filled(cells)]
    lines = [" ".join(filter(None, cells)) for cells in unread if not cells[0].startswith("sep=")]
    if lines:
        reading.notes.append(
            f"{path}: row {start} is taken for the header, and the texts begin in row {first}. "
            f"So these rows are left out: {listed(lines, 2)}."
        )
    tool_rows = ToolRows(table) if tool_of(header) else None
    gained: dict[str, Any] = {}
    for number, cells in itertools.islice(enumerate(itertools.chain(head, rows), 1), first - 1, None):
        if not filled(cells) and not len(cells) == width == 1:  # a lone empty cell is a row with no text
            table.blank_rows += 1
            continue
        if len(cells) < width:
            reading.last_short_row = number
        row: dict[str, Any] = dict(zip(table.columns, cells, strict=False))
        for name in repeated:
            row[name] = [cell for own, cell in zip(header, cells, strict=False) if own == name and cell.strip()] or ""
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


def _without_a_header(path: Path, head: Sequence[Cells], needed: Needed, stated: FileFormat) -> InputError:
    if not any(map(filled, head)):
        return InputError(f"{path} is empty. Give a file with a header and a row for each text.")
    if stated.header_row:
        return InputError(f"{path} has no names in row {stated.header_row}. Set `header_row` to one of its first rows.")
    likeliest = max(head, key=filled)
    return missing_columns(path, needed, likeliest, " If the file has no header, name its columns with `columns`.")


def _width(cells: Cells) -> int:
    """Count the cells up to the last that is not blank."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _starts_with_a_header(rows: Sequence[Cells]) -> bool:
    """Say whether the first row has several names, or is as pandas writes it, with no name over its row numbers."""
    first, second = [*rows, ()][:2]
    heads_an_index = _width(first) == _width(second) > 1 and not first[0].strip() and bool(second[0].strip())
    return filled(first) > 1 or heads_an_index


def _distinct(path: Path, header: Cells, needed: Needed) -> list[str]:
    """Give each column a name of its own. One with no name, or with another's, is known by its number.

    Only labels may come in several columns of one name.
    """
    keys = list(map(column_key, header))
    for column, setting in needed.items():
        if keys.count(column_key(column)) > 1 and header.count(column) != 1 and setting not in _LABEL_SETTINGS:
            raise InputError(f"{path} has several columns named {shown(column)}. Rename all but one.")
    return [
        name if name and header.count(name) == 1 else Typed(f"{name or 'column'} ({number})", name)
        for number, name in enumerate(header, 1)
    ]
