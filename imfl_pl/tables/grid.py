"""Rows of cells, as CSV and xlsx hold them: finding the header, and naming the cells below it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import median_high

from imfl_pl.errors import InputError, Message, listed
from imfl_pl.sequences import grouped
from imfl_pl.tables.other_tools import Numbered, Record, tool_of, with_answers
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import (
    HEADER_WITHIN,
    MOST_CELL_CHARACTERS,
    PAST_THE_HEADER,
    FileFormat,
    InDoubt,
    Needed,
    check_width,
    column_key,
    too_long,
)
from imfl_pl.tables.typed import Typed

Cells = Sequence[str]
_WIDEST_ROW = 16_384  # a spreadsheet may write so many cells, nearly all of them empty
_MOST_TITLES = 3  # rows, above a header that most rows leave partly empty
# The further rows of Qualtrics' and SurveyMonkey's headers, with a cell on each line below the first column's name.
_FURTHER_HEADER = re.compile(
    r"\AStartDate\n[^\d\n]+$|^\{.ImportId.:|^(?:Response ?ID|ResponseSet|Open-Ended Response)$", re.MULTILINE
)


def filled(cells: Cells) -> int:
    """Count the cells that are not blank."""
    return sum(map(bool, map(str.strip, cells)))


def held(cells: Iterable[str], columns: Iterable[str]) -> int:
    """Count the columns whose names are among these cells."""
    return len(set(map(column_key, columns)).intersection(map(column_key, cells)))


def find_header(grid: Iterable[Cells], needed: Needed, stated: FileFormat) -> tuple[list[Cells], list[str], int]:
    """Take the first rows. Give them, the columns' names, and the number of their row, which is 0 if they have none."""
    head = list(islice(grid, HEADER_WITHIN))
    number = _header_row(head, needed, stated.columns or ()) if stated.header_row is None else stated.header_row
    if number:
        names: Cells = list(*head[number - 1 : number])
    else:
        names = stated.columns or [f"column {place + 1}" for place in range(max(map(len, head), default=0))]
    return head, [name.strip("\ufeff").strip() for name in names[: _width(names)]], number


def _header_row(head: Sequence[Cells], needed: Needed, given: Collection[str]) -> int:
    """Give the number of the first row that holds all the `given` columns, or else most of those `needed`.

    A wider row is taken in its place if this one is a short title. So it is if this one is narrower than most, and
    either the file begins with a title or a gap lies above the wider row.
    """
    rows = {number: cells for number, cells in enumerate(head, 1) if filled(cells)}
    by_count = grouped(rows, lambda number: held(rows[number], given or needed))
    holding = by_count.get(len(given) or max(by_count, default=0))
    if not holding:
        return 0
    start = holding[0]
    has_a_title = filled(rows[start]) < max(2, _width(rows[start]))  # or headings that span several columns
    usual = median_high(map(_width, rows.values()))
    for place, number in enumerate(holding):
        width = _width(rows[start])
        is_a_title = filled(rows[start]) == 1 and place <= _MOST_TITLES
        is_an_aside = width < usual and (has_a_title or number - 1 not in rows)
        if _width(rows[number]) > width and (is_a_title or is_an_aside):
            start = number
    return start


def from_grid(path: Path, grid: Iterable[Cells], needed: Needed, stated: FileFormat) -> LongTable:
    """Make a table of a file's rows, from the first to the last, blank ones too."""
    rows = _checked(path, grid)
    head, header, start = find_header(rows, needed, stated)
    if not header:
        words = f"{path} is empty, or its `header_row` is. Give a file with a header and a row for each text."
        raise InputError(Message(words, "That part or row of the file is empty. Choose another."))
    check_width(path, len(header))
    table = LongTable(path, [])
    reading = table.reading
    reading.header_row = start
    for number, name in enumerate(header, 1):
        if len(name) > MOST_CELL_CHARACTERS:
            raise too_long(f"{path}, row {start}: the header", name)
        column = name
        if not name:
            column = Typed(f"column ({number})", name)
        elif header.count(name) > 1:
            column = Typed(f"{name} ({number})", name)
            reading.repeated.setdefault(name, []).append(column)
        table.columns.append(column)
    reading.fields += reading.repeated
    if not tool_of(header):  # whose rows gain columns
        table.require(needed)
    above = max(start, stated.first_row - 1) if stated.first_row else _end_of_header(head, start)
    left_out = [" ".join(cells).strip() for cells in filter(filled, head[:above])]
    if len(left_out) > bool(start):
        reading.notes.append(
            f"{path}: row {start} is taken for the header. The texts begin in row {above + 1}, "
            f"below {listed(left_out, 3)}."
        )
    numbered = islice(enumerate(chain(head, rows), 1), above, None)
    table.add(with_answers(table, _named(table, header, numbered, stated)))
    if stated.unnamed_cells:
        table.columns.append(PAST_THE_HEADER)
    return table


def _end_of_header(head: Sequence[Cells], start: int) -> int:
    """Give the number of the last row of the header that begins in row `start`. A survey's has up to two more."""
    below = [(number, cells) for number, cells in enumerate(head[start:], start + 1) if start and filled(cells)]
    end = start
    for number, cells in below[:2]:
        if _FURTHER_HEADER.search("\n".join([head[start - 1][0], *cells])):
            end = number
    return end


def _named(table: LongTable, header: Cells, rows: Numbered, stated: FileFormat) -> Numbered:
    """Give each row's cells by their columns' names. Columns of one name are also read together, as a list."""
    width = len(header)
    for number, cells in rows:
        if not "".join(cells).strip() and not len(cells) == width == 1:  # a lone empty cell is a row with no text
            table.blank_rows += 1
            continue
        row: Record = dict(zip(table.columns, cells, strict=False))
        for name, columns in table.reading.repeated.items():
            row[name] = list(filter(None, map(row.get, columns))) or ""
        if len(cells) < width:
            table.reading.last_short_row = number
        past = len(cells) > width and "; ".join(filter(None, map(str.strip, cells[width:])))
        if past:
            if not stated.unnamed_cells:
                fault = f"{table.name}, row {number} has {len(cells)} cells, but the header names {width} columns."
                raise InDoubt(
                    Message(
                        f"{fault} Name the extra column, put quotes around text that holds the separator, or set "
                        "`separator` or `header_row`.",
                        f"{fault} Say how the file is to be read, or correct that row in the file.",
                    )
                )
            row[PAST_THE_HEADER] = past
        if width == 1 or cells != header:  # joined files repeat their header
            yield number, row


def _checked(path: Path, grid: Iterable[Cells]) -> Iterator[Cells]:
    """Refuse a row that is too wide, before anything is made of it."""
    for number, cells in enumerate(grid, 1):
        if len(cells) > _WIDEST_ROW:
            check_width(f"{path}, row {number}", len(cells))
        yield cells


def _width(cells: Cells) -> int:
    """Count the cells up to the last that is not blank."""
    return len(list(dropwhile(lambda cell: not cell.strip(), reversed(cells))))
