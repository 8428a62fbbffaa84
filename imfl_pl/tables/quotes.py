"""The rows of a delimited text, where a quotation mark may enclose a cell or be just a character."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.table import MOST_ROW_CHARACTERS, OverLimit
from imfl_pl.tables.text_files import lines_of

_LINES_COMPARED = 1000


class StrayQuote(InputError):
    """A quotation mark stands where the CSV standard allows none."""

    def __init__(self, path: Path, row: int, finding: str) -> None:
        super().__init__(
            f"{path}, row {row}: a quotation mark is out of place ({finding}). "
            'Put quotes around the whole cell, and double any " inside it.'
        )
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


@dataclass
class QuotedRows:
    """A text's rows as the CSV standard reads them. A cell that seems to have swallowed rows is refused or noted."""

    path: Path
    text: str
    separator: str
    notes: list[str]

    def __iter__(self) -> Iterator[Cells]:
        lines: list[str] = []

        def remembering() -> Iterator[str]:
            characters = 0
            for line in lines_of(self.text):
                if not lines:
                    characters = 0
                elif characters > MOST_ROW_CHARACTERS:
                    raise LongRow(self.path, count + 1)
                characters += len(line)
                lines.append(line)
                yield line

        count = 0
        try:
            for count, cells in enumerate(_reader(remembering(), self.separator, csv.QUOTE_MINIMAL), 1):
                if len(lines) > 1 and not self.notes:
                    self._check(count, cells, lines)
                lines.clear()
                yield cells
        except csv.Error as error:
            raise StrayQuote(self.path, count + 1, str(error)) from error

    def _check(self, row: int, cells: Cells, lines: list[str]) -> None:
        """Refuse or note a row of several lines that may be rows of their own."""
        split = [line.rstrip("\r\n").split(self.separator) for line in lines if line.strip()]
        if len(cells) < 2 or len(split) < 2 or any(len(parts) != len(cells) for parts in split):
            has_tabs = self.separator == "\t" and any("\t" in cell for cell in cells)
            is_suspect = has_tabs or (len(cells) == 1 and self.path.suffix.lower() == ".tsv")
        elif self.separator in ",;":
            is_suspect = self._look_like_rows(split, cells)
        elif self._look_like_rows(split, cells):
            raise StrayQuote(self.path, row, f"it joins {len(split)} lines that look like rows into one cell")
        else:
            is_suspect = True
        if is_suspect:
            self.notes.append(
                f"{self.path}, row {row}: quotation marks join {len(split)} lines into one cell. If they are rows, "
                'put quotes around each of their texts, and double any " inside one.'
            )

    def _look_like_rows(self, split: list[list[str]], cells: Cells) -> bool:
        """Say whether, beside the quoted cell, each part of these lines has a shape that its column has elsewhere."""
        quoted = next(place for place, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
        others = Counter(pair for parts in split for pair in _shapes(parts))
        own = set(_shapes(cells))
        return all(pair[0] == quoted or pair in own or self._usual_shapes[pair] > others[pair] for pair in others)

    @functools.cached_property
    def _usual_shapes(self) -> Counter[tuple[int, str]]:
        lines = itertools.islice(lines_of(self.text), _LINES_COMPARED)
        return Counter(pair for line in lines for pair in _shapes(line.split(self.separator)))


def unquoted_rows(text: str, separator: str) -> Iterator[Cells]:
    """Split a text into rows, with quotation marks as plain characters."""
    return _reader(lines_of(text), separator, csv.QUOTE_NONE)


def may_be_unquoted(text: str, separator: str, width: int) -> bool:
    """Say whether each line with a quotation mark is a whole row, as the ends of a cell of several lines are not."""
    return not any('"' in line and line.count(separator) + 1 < width for line in lines_of(text))


def _reader(lines: Iterator[str], separator: str, quoting: int) -> Iterator[list[str]]:
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=separator != " ",
        strict=True,
    )


def _shapes(cells: Cells) -> Iterator[tuple[int, str]]:
    """Give each cell's place, and its start with every number as 0."""
    return enumerate(re.sub(r"\d+", "0", cell.strip()[:200]) for cell in cells)
