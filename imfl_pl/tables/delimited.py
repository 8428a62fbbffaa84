"""CSV, TSV and plain lines."""

import contextlib
import csv
import io
import itertools
import re
import sys
from pathlib import Path

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.grid import filled, from_grid, header_index
from imfl_pl.tables.quotes import QuotedRows, StrayQuote, may_be_unquoted, unquoted_rows
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat, Needed
from imfl_pl.tables.text_files import check_lines, lines_of, read_text

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"
_MARKUP_SUFFIXES = {".html": "HTML", ".htm": "HTML", ".xml": "XML"}
_DOCUMENT = re.compile(
    r"\s*(?:(?P<RTF>\{\\rtf)|(?P<PDF>%PDF-)|(?P<XML><\?xml )|(?P<HTML><!doctype html|<html\b[^<]*\n))", re.I
)


def read_delimited(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read a text file as a table, or as a text on each line if nothing says that it has columns."""
    notes: list[str] = []
    text = read_text(path, stated.encoding, notes)
    if "\0" in text[:4].strip("\n") or text.startswith("PK\x03\x04"):
        raise InputError(f"{path} is not plain text in a known encoding. Save it as UTF-8 CSV, or set `encoding`.")
    document = _DOCUMENT.match(text[:1000])
    kind = document.lastgroup if document else _MARKUP_SUFFIXES.get(path.suffix.lower())
    if kind:
        raise InputError(f"{path} holds {kind}, whose markup is no text. Save it as plain text, CSV or xlsx.")
    check_lines(path, text)
    csv.field_size_limit(sys.maxsize >> 32 or sys.maxsize)  # `from_grid` refuses a long cell, with its row
    separator = "\t" if stated.separator in ("\\t", "tab") else stated.separator
    if separator and len(separator) != 1:
        raise InputError(f"`separator` is {shown(separator)}. Give one character, or the word tab.")
    names_columns = separator or stated.columns or len(needed) > 1
    may_be_lines = path.suffix.lower() not in (".csv", ".tsv") and not names_columns
    if may_be_lines and not needed:
        separator = _ONE_COLUMN
    separator = separator or _sniff(path, text, list(stated.columns or needed), not stated.columns, may_be_lines)
    if may_be_lines and separator == _ONE_COLUMN:
        table = _lines(path, text, next(iter(needed), "text"))
    else:
        table = _table(path, text, separator, needed, stated)
    table.reading.assumed_encoding = notes
    return table


def _table(path: Path, text: str, separator: str, needed: Needed, stated: FileFormat) -> LongTable:
    notes: list[str] = []
    try:
        table = from_grid(path, QuotedRows(path, text, separator, notes), needed, stated)
    except StrayQuote as stray:
        if separator in ",;":  # files with other separators are often written with no quoting at all
            raise
        try:
            table = from_grid(path, unquoted_rows(text, separator), needed, stated)
        except InputError:
            raise stray from None
        if not may_be_unquoted(text, separator, table.reading.width):
            raise
        notes = [f"{path}, row {stray.row} has a stray quotation mark, so all such marks are read as part of the text."]
    row = table.reading.last_short_row
    if row and not stated.unnamed_cells:
        notes.append(
            f"{path}, row {row} has fewer cells than the header, so the rest are read as empty. "
            "If a line break has split a text in two, put quotes around that text."
        )
    table.reading.notes += notes
    return table


def _sniff(path: Path, text: str, columns: list[str], has_header: bool, may_be_lines: bool) -> str:
    """Guess the separator from the header line. Over a whole file, commas in texts and titles mislead the library.

    If no separator shows the `columns`, the first that was seen is taken, unless the text `may_be_lines`.
    """
    lines = [line[:20_000] for line in itertools.islice(io.StringIO(text[:1_000_000], newline=None), HEADER_WITHIN)]
    seen = []
    for line in [*lines, "".join(lines)]:
        with contextlib.suppress(csv.Error):
            seen.append(csv.Sniffer().sniff(line.replace('"', "").replace("'", ""), _SEPARATORS).delimiter)
    if not has_header and len(columns) > 1:
        fitting = []
        for separator in set(seen):
            counts = [len(row) for row in csv.reader(lines, delimiter=separator) if filled(row)]
            if counts.count(len(columns)) > 0.9 * len(counts):
                fitting.append(separator)
        if len(fitting) != 1:
            raise InputError(f"{path}: no one separator gives its rows {len(columns)} `columns`. Set `separator`.")
        return fitting[0]
    widths = {}
    for separator in dict.fromkeys([_ONE_COLUMN, *seen]):
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        header = header_index(rows, columns)
        if header is not None:
            widths[separator] = (filled(rows[header]), len(rows[header])) if columns else (seen.count(separator), 0)
    if not widths:
        return seen[0] if seen and has_header and not may_be_lines else _ONE_COLUMN
    return max(widths, key=widths.__getitem__)


def _lines(path: Path, text: str, column: str) -> LongTable:
    table = LongTable(path, [column])
    for number, line in enumerate(lines_of(text), 1):
        if not line.strip():
            table.blank_rows += 1
        elif table.count or line.strip().casefold() != column.casefold():
            table.add(number, {column: line.rstrip("\r\n")})
    return table
