"""The rows of a delimited text, as the CSV standard reads its quotation marks."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.table import MOST_ROW_CHARACTERS, OverLimit
from imfl_pl.tables.text_files import lines_of

IN_PROSE = ",;"  # the separators that sentences have too
_FEW_LINES = 5


class StrayQuote(InputError):
    """A quotation mark stands where the CSV standard allows none, or may not be meant as the standard reads it."""


class LongRow(StrayQuote, OverLimit):
    """Quotation marks join too many lines, which may be meant or a slip."""


def quoted_rows(path: Path, text: str, separator: str, is_meant: bool) -> Iterator[Cells]:
    """Split a text into rows. Two stray marks make one cell of all the rows between them, and that is valid CSV.

    So unless the user says that the quoting `is_meant`, a file is refused if it can be read in both ways: if it has
    a few rows of several lines, and every one of those lines could be a row by itself.
    """
    lines: list[str] = []  # of the row that is being read
    joined: list[tuple[int, int]] = []  # the number of each row of several lines, and how many it has
    number = 0

    def remembering() -> Iterator[str]:
        characters = 0
        for line in lines_of(text):
            characters = characters + len(line) if lines else 0
            if characters > MOST_ROW_CHARACTERS:
                raise LongRow(
                    f"{path}, row {number + 1}: quotation marks join lines into a row that is over the limit of "
                    f"{MOST_ROW_CHARACTERS:,} characters. Close the quotes where the cell ends, or shorten it."
                )
            lines.append(line)
            yield line

    reader = csv.reader(remembering(), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            if len(lines) > 1 and not is_meant:
                joined.append((number, len(lines)))
                is_meant = not _could_be_rows(lines, separator, len(cells))
            lines.clear()
            yield cells
    except csv.Error as error:
        raise StrayQuote(
            f"{path}, row {number + 1}: a quotation mark is out of place ({error}). Put quotes around the whole cell, "
            'and double any " inside it. If no cell of the file is in quotes, set `quotes` to none.'
        ) from error
    if not is_meant and 0 < len(joined) <= 1 + number / 10:
        row, count = joined[0]
        raise StrayQuote(
            f"{path}, row {row}: quotation marks join {count:,} lines into one cell, and each could be a row. "
            "Set `quotes` to none if they are rows, or to standard if they are one text."
        )


def _could_be_rows(lines: list[str], separator: str, width: int) -> bool:
    """Say whether each line has a row's separators. In a few lines, a comma that ends a clause is not one."""
    if len(lines) <= _FEW_LINES and separator in IN_PROSE:
        return all(len(re.findall(rf"{separator}(?!\s)", line)) == width - 1 > 0 for line in lines)
    return all(line.strip() and line.count(separator) >= width - 1 for line in lines)
