"""Rows of cells, as CSV and xlsx hold them: finding the header, and naming the cells below it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import (
    HEADER_WITHIN,
    PAST_THE_HEADER,
    FileFormat,
    Table,
    check_width,
    column_key,
    missing_columns,
)

Cells = Sequence[str]


def filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_index(rows: Sequence[Cells], needed: Iterable[str]) -> int | None:
    """The row that holds the needed columns. The fullest such row wins, so that a title is passed over."""
    keys = set(map(column_key, needed))
    holding = [index for index, cells in enumerate(rows) if filled(cells) and keys <= set(map(column_key, cells))]
    if not keys:
        return next((index for index in holding if filled(rows[index]) > 1), next(iter(holding), None))
    return max(holding, key=lambda index: filled(rows[index]), default=None)


def from_grid(name: str, grid: Iterable[Cells], needed: Mapping[str, str], stated: FileFormat) -> LongTable:
    rows, columns = iter(grid), stated.columns
    head = list(itertools.islice(rows, HEADER_WITHIN))
    found = header_index(head, columns or needed)
    if found is None and not columns:
        raise _no_header(name, head, needed)
    header = list(columns or ()) if found is None else [cell.strip("\ufeff").strip() for cell in head[found]]
    while header and not header[-1]:
        header.pop()
    check_width(name, len(header))
    table = LongTable(name, [*_distinct(name, header, needed), *[PAST_THE_HEADER] * stated.unnamed_cells])
    start = 0 if found is None else found + 1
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
            table.add(number, dict(zip(table.columns, cells, strict=False)))
    return table


def unnamed_cells(table: Table, index: int) -> list[str]:
    """What a row holds under no header. The first column is left out: pandas writes its row numbers there."""
    cells = (table.rows[index].get(name, "").strip() for name in table.unnamed if name != table.columns[0])
    return list(filter(None, cells))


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
