"""The rows of a delimited text, where a quotation mark may enclose a cell or be just a character."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.table import MOST_ROW_CHARACTERS, OverLimit
from imfl_pl.tables.text_files import lines_of

_LINES_COMPARED = 1000
_IF_ROWS = 'If they are rows, put quotes around each of their texts, and double any " inside one.'
_ADVICE = 'Put quotes around the whole cell, and double any " inside it.'


class StrayQuote(InputError):
    def __init__(self, path: Path, row: int, finding: str) -> None:
        super().__init__(f"{path}, row {row}: a quotation mark is out of place ({finding}). {_ADVICE}")
        self.row = row


class LongRow(StrayQuote, OverLimit):
    """Quotation marks join too many lines, which may be meant or a slip."""

    def __init__(self, path: Path, row: int) -> None:
        OverLimit.__init__(
            self,
            f"{path}, row {row}: quotation marks join lines into a row that is over the limit of "
            f"{MOST_ROW_CHARACTERS:,} characters. Close the quotes where the cell ends, or shorten it.",
        )
        self.row = row


class QuotedRows:
    """As the CSV standard reads them. A cell that seems to have swallowed rows is refused or noted."""

    def __init__(self, path: Path, text: str, separator: str, notes: list[str]) -> None:
        self._path = path
        self._text = text
        self._separator = separator
        self._notes = notes

    def __iter__(self) -> Iterator[Cells]:
        lines: list[str] = []

        def remembering() -> Iterator[str]:
            characters = 0
            for line in lines_of(self._text):
                if not lines:
                    characters = 0
                elif characters > MOST_ROW_CHARACTERS:
                    raise LongRow(self._path, count + 1)
                characters += len(line)
                lines.append(line)
                yield line

        count = 0
        is_noted = False
        try:
            for count, cells in enumerate(_reader(remembering(), self._separator, csv.QUOTE_MINIMAL), 1):
                if len(lines) > 1 and not is_noted:
                    is_noted = self._check(count, cells, lines)
                lines.clear()
                yield cells
        except csv.Error as error:
            raise StrayQuote(self._path, count + 1, str(error)) from error

    def _check(self, row: int, cells: Cells, lines: list[str]) -> bool:
        """Lines that each have a whole row's cells, of which the others look like their columns', are rows."""
        split = [line.rstrip("\r\n").split(self._separator) for line in lines if line.strip()]
        note = f"{self._path}, row {row}: quotation marks join {len(split)} lines into one cell. {_IF_ROWS}"
        if len(cells) < 2 or len(split) < 2 or any(len(parts) != len(cells) for parts in split):
            has_tabs = self._separator == "\t" and any("\t" in cell for cell in cells)
            is_suspect = has_tabs or (len(cells) == 1 and self._path.suffix.lower() == ".tsv")
            self._notes += [note] * is_suspect
            return is_suspect
        quoted = next(place for place, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
        others = [(place, _shape(part)) for parts in split for place, part in enumerate(parts) if place != quoted]
        own = {(place, _shape(cell)) for place, cell in enumerate(cells)}
        are_rows = all(other in own or self._shapes[other] > others.count(other) for other in set(others))
        if are_rows and self._separator not in ",;":
            raise StrayQuote(self._path, row, f"it joins {len(split)} lines that look like rows into one cell")
        is_suspect = are_rows or self._separator not in ",;"
        self._notes += [note] * is_suspect
        return is_suspect

    @functools.cached_property
    def _shapes(self) -> Counter[tuple[int, str]]:
        lines = itertools.islice(lines_of(self._text), _LINES_COMPARED)
        return Counter(pair for line in lines for pair in enumerate(map(_shape, line.split(self._separator))))


def unquoted_rows(text: str, separator: str) -> Iterator[Cells]:
    return _reader(lines_of(text), separator, csv.QUOTE_NONE)


def may_be_unquoted(text: str, separator: str, width: int) -> bool:
    """Not if a line with a quotation mark is short of a row, as the ends of a cell of several lines are."""
    return not any('"' in line and line.count(separator) + 1 < width for line in lines_of(text))


def _reader(lines: Iterator[str], separator: str, quoting: int) -> Iterator[list[str]]:
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=separator != " ",
        strict=True,
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell.strip()[:200])
