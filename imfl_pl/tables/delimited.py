"""CSV, TSV and plain lines."""

import contextlib
import csv
import io
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from charset_normalizer import from_bytes

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.grid import Cells, filled, from_grid, header_index
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_MOST_CHAOS = 0.5  # charset-normalizer's measure; Cyrillic read as Windows-1252 gives about 0.9
_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_text(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {shown(encoding)} ({error}). Correct `encoding`.") from error
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    best = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if best is None or (best.chaos > _MOST_CHAOS and not best.encoding.startswith("utf")):
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8, or set `encoding`.")
    return str(best).removeprefix("\ufeff")


def lines_of(text: str) -> Iterator[str]:
    """Each with its ending. `io.StringIO` would copy the text at four bytes a character."""
    return (found[0] for found in _LINE.finditer(text))


def read_delimited(path: Path, needed: Mapping[str, str], stated: FileFormat) -> LongTable:
    text = read_text(path, stated.encoding)
    if "\0" in text[:4].strip("\n") or text.startswith("PK\x03\x04"):
        raise InputError(f"{path} is not plain text in a known encoding. Save it as UTF-8 CSV, or set `encoding`.")
    csv.field_size_limit(sys.maxsize >> 32 or sys.maxsize)  # the table refuses a long cell, with its row
    separator = "\t" if stated.separator in ("\\t", "tab") else stated.separator
    if separator and len(separator) != 1:
        raise InputError(f"`separator` is {shown(separator)}. Give one character, or the word tab.")
    if path.suffix.lower() not in (".csv", ".tsv") and not (separator or stated.columns) and len(needed) <= 1:
        separator = _sniff(path, text, list(needed), has_header=True, or_first=False) if needed else _ONE_COLUMN
        if separator == _ONE_COLUMN:
            return _lines(path, text, next(iter(needed), "text"))
    separator = separator or _sniff(
        path, text, list(stated.columns or needed), has_header=not stated.columns, or_first=True
    )
    try:
        return from_grid(str(path), _rows(path, text, separator, csv.QUOTE_MINIMAL), needed, stated)
    except _BadQuote:
        if separator in ",;":
            raise
    # Files with other separators are often written with no quoting at all.
    return from_grid(str(path), _rows(path, text, separator, csv.QUOTE_NONE), needed, stated)


class _BadQuote(InputError):
    pass


def _rows(path: Path, text: str, separator: str, quoting: int) -> Iterator[Cells]:
    reader = csv.reader(
        lines_of(text),
        delimiter=separator,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=separator != " ",
        strict=True,
    )
    count = 0
    try:
        for cells in reader:
            count += 1
            yield cells
    except csv.Error as error:
        raise _BadQuote(
            f"{path}, row {count + 1}: a quotation mark is out of place ({error}). "
            'Close the quoted cell, and double any " inside it.'
        ) from error


def _sniff(path: Path, text: str, columns: list[str], has_header: bool, or_first: bool) -> str:
    """The library's reading of the header line. Over a whole file, commas in the texts and titles mislead it."""
    lines = [line[:20_000] for line in itertools.islice(io.StringIO(text[:1_000_000], newline=None), HEADER_WITHIN)]
    seen = []
    for line in [*lines, "".join(lines)]:
        with contextlib.suppress(csv.Error):
            seen.append(csv.Sniffer().sniff(line.replace('"', "").replace("'", ""), _SEPARATORS).delimiter)
    if not has_header and len(columns) > 1:
        counts = {one: [len(row) for row in csv.reader(lines, delimiter=one) if filled(row)] for one in seen}
        fitting = [one for one in counts if counts[one].count(len(columns)) > 0.9 * len(counts[one])]
        if len(fitting) != 1:
            raise InputError(f"{path}: no one separator gives its rows {len(columns)} `columns`. Set `separator`.")
        return fitting[0]
    widths = {}
    for separator in dict.fromkeys([_ONE_COLUMN, *seen]):
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        if (header := header_index(rows, columns)) is not None:
            widths[separator] = (filled(rows[header]), len(rows[header])) if columns else (seen.count(separator), 0)
    if not widths:
        return seen[0] if seen and or_first and has_header else _ONE_COLUMN
    return max(widths, key=lambda separator: widths[separator])


def _lines(path: Path, text: str, column: str) -> LongTable:
    table = LongTable(str(path), [column])
    for number, line in enumerate(lines_of(text), 1):
        if not line.strip():
            table.blank_rows += 1
        elif table.count or line.strip().casefold() != column.casefold():
            table.add(number, {column: line.rstrip("\r\n")})
    return table
