"""CSV, TSV and their kin: finding the separator, and reading the rows."""

import csv
from pathlib import Path
from statistics import fmean

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.grid import filled, find_header, from_grid, held
from imfl_pl.tables.quotes import IN_PROSE, StrayQuote, quoted_rows, unquoted_rows
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import MOST_ROW_CHARACTERS, FileFormat, Needed
from imfl_pl.tables.text_files import lines_of

ONE_COLUMN = "\x1f"
_SEPARATORS = "\t;|,"  # of two that fit as well, the one that is rarer in texts
_NAMED = {"tab": "\t", "\\t": "\t", "none": ONE_COLUMN}
_NEARLY_ALL = 0.85


def separator_of(path: Path, text: str, needed: Needed, stated: FileFormat, is_a_table: bool) -> str:
    """Give the separator under which the first rows are as wide as their header, or else `ONE_COLUMN`.

    Unless its name says that the file `is_a_table`, nearly all those rows must be.
    """
    csv.field_size_limit(MOST_ROW_CHARACTERS)  # past which a quotation mark was surely never closed
    if stated.separator:
        separator = _NAMED.get(stated.separator, stated.separator)
        if len(separator) != 1:
            raise InputError(f"`separator` is {shown(separator)}. Give one character, or the word tab or none.")
        return separator
    start = text[:1_000_000]

    def fit(separator: str) -> tuple[int, float]:
        """Count the needed columns in the header, and give the share of the first rows that are as wide as it."""
        rows, header, number = find_header(csv.reader(lines_of(start), delimiter=separator), needed, stated)
        count = held(header, needed)
        if (len(header) if is_a_table else filled(header)) < 2:  # pandas' row numbers have no name
            return count, 0
        share = fmean([filled(row) <= len(header) <= len(row) for row in rows if filled(row)] or [0])
        if is_a_table and (number == 1 or count):
            return count, share
        is_a_sentence = number and separator in IN_PROSE and any(cell.startswith(" ") for cell in rows[number - 1])
        least = 0.5 if is_a_table and number else _NEARLY_ALL
        return (count, share) if share >= least and not is_a_sentence else (0, 0)

    best = max(ONE_COLUMN + _SEPARATORS, key=fit)
    if best == ONE_COLUMN and len(stated.columns or ()) > 1:
        raise InputError(f"{path}: no one separator gives its rows those `columns`. Set `separator`.")
    return best


def read_delimited(path: Path, text: str, separator: str, needed: Needed, stated: FileFormat) -> LongTable:
    """Read a text as a table."""
    unquoted = unquoted_rows(text, separator)
    rows = unquoted if stated.quotes == "none" else quoted_rows(path, text, separator, stated.quotes)
    try:
        table = from_grid(path, rows, needed, stated)
    except StrayQuote:
        # Files with other separators are often written with no quoting at all. Each line is then a whole row.
        if stated.quotes or separator in IN_PROSE + ONE_COLUMN:
            raise
        table = from_grid(path, unquoted, needed, stated)
        if table.reading.last_short_row:
            raise
        table.reading.notes.append(f"{path} has a stray quotation mark, so all such marks are read as text.")
    table.reading.separator = separator
    row = table.reading.last_short_row
    if row and not stated.unnamed_cells:
        table.reading.notes.append(
            f"{path}, row {row} has fewer cells than the header, so the rest are read as empty. "
            "If a line break has split a text in two, put quotes around that text."
        )
    return table
