"""The rows of a delimited text, as the CSV standard reads its quotation marks."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.text_files import lines_of

IN_PROSE = ",;"  # the separators that sentences have too
_FEW_LINES = 5


class StrayQuote(InputError):
    """A quotation mark stands where the CSV standard allows none, or may not be meant as the standard reads it."""


def quoted_rows(path: Path, text: str, separator: str, is_meant: bool) -> Iterator[Cells]:
    """Split a text into rows. Two stray marks make one cell of all the rows between them, and that is valid CSV.

    So unless the user says that the quoting `is_meant`, a file is refused if it can be read in both ways: if it has
    a few rows of several lines, and every one of those lines could be a row by itself.
    """
    joined = []  # the number of each row of several lines
    number = 0
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            lines = () if is_meant or reader.line_num == number else list(lines_of(separator.join(cells)))
            if len(lines) > 1:
                joined.append(number)
                is_meant = not _could_be_rows(lines, separator, len(cells))
            yield cells
    except csv.Error as error:
        raise StrayQuote(
            f"{path}, row {number + 1}: a quotation mark is out of place ({error}). Put quotes around the whole cell, "
            'and double any " inside it. If no cell of the file is in quotes, set `quotes` to none.'
        ) from error
    if not is_meant and 0 < len(joined) <= 1 + number / 10:
        raise StrayQuote(
            f"{path}, row {joined[0]}: quotation marks join lines into one cell, and each could be a row. "
            "Set `quotes` to none if they are rows, or to standard if they are one text."
        )


def _could_be_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Say whether each line has a row's separators. In a few lines, a comma that ends a clause is not one."""
    if len(lines) <= _FEW_LINES and separator in IN_PROSE:
        return all(len(re.findall(rf"{separator}(?!\s)", line)) == width - 1 > 0 for line in lines)
    return all(line.strip() and line.count(separator) >= width - 1 for line in lines)
