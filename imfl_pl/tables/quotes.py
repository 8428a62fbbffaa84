"""The rows of a delimited text, with or without the meaning that the CSV standard gives its quotation marks."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from imfl_pl.errors import Message
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.table import InDoubt, Quotes
from imfl_pl.tables.text_files import lines_of

IN_PROSE = ",;"  # the separators that sentences have too
_FEW_LINES = 5
_BY_CHANCE = 3  # other rows of several lines, for each that is doubtful


class StrayQuote(InDoubt):
    """A quotation mark stands where the CSV standard allows none, or may not be meant as the standard reads it."""


def unquoted_rows(text: str, separator: str) -> Iterator[Cells]:
    """Split a text into rows, with its quotation marks as part of the cells."""
    return (line.rstrip("\r\n").split(separator) if line.strip() else [] for line in lines_of(text))


def quoted_rows(path: Path, text: str, separator: str, stated: Quotes | None) -> Iterator[Cells]:
    """Split a text into rows. Two stray marks make one cell of all the rows between them, and that is valid CSV.

    So unless the user has `stated` the quoting, a file is refused if it has a few rows of several lines, each
    of which could be a row by itself. Among many other rows of several lines, such a one is taken for chance.
    """
    doubtful: list[int] = []  # the numbers of those rows
    others: list[int] = []
    number = 0
    last_line = 0
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            if reader.line_num > last_line + 1 and not stated:
                (doubtful if _could_be_rows(cells, separator) else others).append(number)
            last_line = reader.line_num
            yield cells
    except csv.Error as error:
        fault = f"{path}, row {number + 1}: a quotation mark is out of place"
        raise StrayQuote(
            Message(
                f"{fault} ({error}). Put quotes around the whole cell, "
                'and double any " inside it. If no cell of the file is in quotes, set `quotes` to none.',
                f"{fault}. Say that such marks are part of the texts, or correct that row in the file.",
            )
        ) from error
    if len(others) / _BY_CHANCE < len(doubtful) <= 1 + number / 10:
        fault = f"{path}, row {doubtful[0]}: quotation marks join lines into one cell, and each could be a row."
        raise StrayQuote(
            Message(
                f"{fault} Set `quotes` to none if they are rows, or to standard if they are one text.",
                f"{fault} Say whether such marks enclose cells, or are part of the texts.",
            )
        )


def _could_be_rows(cells: Cells, separator: str) -> bool:
    """Say whether each of a row's lines has a row's separators. With one column, they must be many and close."""
    lines = list(filter(str.strip, lines_of(separator.join(cells))))
    if len(cells) == 1:
        return len(lines) > max(_FEW_LINES, 0.9 * cells[0].count("\n"))
    # In a few lines, a comma that ends one or stands in a number is no separator. Nor is any before a space.
    unlike_prose = r"(?! )" if len(lines) > _FEW_LINES else r"(?!\s|\d{3}\b)"
    pattern = re.escape(separator) + (unlike_prose if separator in IN_PROSE else "")
    return len(lines) > 1 and all(len(re.findall(pattern, line)) >= len(cells) - 1 for line in lines)
