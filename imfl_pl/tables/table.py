"""A file's rows as text, and the limits on what is read."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from imfl_pl.errors import InputError, MissingColumn, listed, shown
from imfl_pl.tables.typed import typed
from imfl_pl.words import cell_text, is_list_of_strings

MOST_BYTES = 2**30  # of a file, and of its contents once unpacked
MOST_CELL_CHARACTERS = 1_000_000
MOST_ROW_CHARACTERS = 10_000_000  # as the file spells them, and JSON may take six for one
MOST_ROWS = 20_000_000
MOST_COLUMNS = 2000
MOST_JSON_VALUES = 20_000_000  # in one document, which is parsed whole
MOST_NESTING = 50
HEADER_WITHIN = 50  # rows

PAST_THE_HEADER = "column (unnamed)"
_UNNAMED = re.compile(r"column \((\d+|unnamed)\)")
HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can spell half an emoji, which no file can then hold
_MAY_REPEAT = ("data.label_column", "--label_column", None)
_NESTED = (list, dict)

Quotes = Literal["standard", "none"]
# The columns that a file must have, each with the setting that names it or else an empty string. One with None may be
# missing. All of them help to find the separator, the header and the worksheet.
Needed = Mapping[str, str | None]


class InDoubt(InputError):
    """The file could be read if the user said more of its format, which the page then asks."""


class OverLimit(InputError):
    """The input is too large. No other columns or settings could mend that, so it is not read again with them."""


@dataclass(frozen=True)
class FileFormat:
    """What the user says about a file. Whatever is None is worked out.

    Args:
        separator: Overrules the detected separator: one character, tab, or none for a text on each line.
        encoding: Overrules the detected encoding.
        columns: Names for the columns of a file with no header.
        worksheet: Which worksheet of a workbook to read, or which list of a JSON file.
        header_row: The number of the row that names the columns, or 0 if none does.
        first_row: The number of the first row of texts, where the header takes several.
        quotes: standard if quotation marks enclose cells, and none if they are all part of the texts.
    """

    separator: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    worksheet: str | None = None
    header_row: int | None = None
    first_row: int | None = None
    quotes: Quotes | None = None
    unnamed_cells: bool = False  # whether cells past the header's end are kept, as a person's comments, or refused

    def __post_init__(self) -> None:
        if not 0 <= (self.header_row or 0) <= HEADER_WITHIN:
            raise InputError(f"`header_row` is {self.header_row}. Set it from 0 to {HEADER_WITHIN}.")

    def for_other_files(self) -> "FileFormat":
        """Keep what is likely to hold for any file of this user's. The columns' names depend on a `header_row`."""
        return replace(self, worksheet=None, first_row=None if self.header_row is None else self.first_row)


# The fields that a user sets, by a key or a flag.
FORMAT_KEYS = tuple(one.name for one in fields(FileFormat) if one.name != "unnamed_cells")


@dataclass
class Reading:
    """How a file was understood."""

    notes: list[str] = field(default_factory=list)  # for the user: what was assumed, and what was not read
    is_encoding_assumed: bool = False
    aliases: dict[str, str] = field(default_factory=dict)  # from a `column_key` to the column that it stands for
    tool: str = ""  # whose export it is
    stated: FileFormat = FileFormat()  # with which it can be read again
    fields: list[str] = field(default_factory=list)  # read like columns: nested ones, and repeated ones as a list
    repeated: dict[str, list[str]] = field(default_factory=dict)  # by such a name, its columns
    text_columns: Sequence[str] = ()  # where the kind of file says which they are
    worksheet: str | None = None  # of several
    worksheets: Sequence[str] = ()  # all of those
    header_row: int = 0  # its number, or 0 if there is none
    last_short_row: int = 0  # the number of the last row with fewer cells than the header
    # These three are for writing the file out again.
    separator: str = ""
    parquet: tuple[Path, Any] | None = None  # its path, and its footer
    links: dict[tuple[int, int], str] = field(default_factory=dict)  # of a worksheet, by row and column


@dataclass
class TableHead:
    """What a table has beside its rows."""

    name: str
    columns: list[str]
    reading: Reading = field(default_factory=Reading)

    @property
    def names(self) -> list[str]:
        """List all that can be read as a column."""
        return self.columns + self.reading.fields

    def find(self, column: str) -> str | None:
        """Give the file's own spelling of a column's name, or None if it has no such column."""
        if not column:  # no column is asked for, and one named "_" would match
            return None
        key = column_key(column)
        if key in self.reading.aliases:
            return self.reading.aliases[key]
        if column in self.names:
            return column
        matches = [name for name in self.names if column_key(name) == key]
        if len(matches) > 1:
            raise self._several_named(column)
        return matches[0] if matches else None

    def require(self, needed: Needed) -> None:
        """Refuse a table that lacks a needed column, or has several of its name. Only labels may come so."""
        for column, setting in needed.items():
            name = self.find(column)
            if name in self.reading.repeated and setting not in _MAY_REPEAT:
                raise self._several_named(column)
            if setting is not None and not name:
                fix = f"Set `{setting}` to one of them" if setting else "Add it, or rename one of them"
                more = " If the file has no header, name its columns with `columns`." if self.reading.header_row else ""
                raise MissingColumn(
                    f"{self.name} has no column {shown(column)}. Its columns are {listed(self.names)}. {fix}.{more}"
                )

    def _several_named(self, column: str) -> InputError:
        return InputError(f"{self.name} has several columns named {shown(column)}. Rename all but one.")


@dataclass
class Table(TableHead):
    """Rows of text by column name. A row may lack a column, which is then empty."""

    rows: list[dict[str, str]] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # of each row, as the user's editor counts
    # By column and row, the values of the cells that are not just their text.
    _originals: dict[str | None, dict[int, Any]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def unnamed(self) -> list[str]:
        """List the columns that have no header."""
        return list(filter(_UNNAMED.fullmatch, self.columns))

    def unnamed_cells(self, index: int) -> list[str]:
        """List what a row holds under no header. The first column is left out: pandas writes its row numbers there."""
        cells = (self.rows[index].get(name, "").strip() for name in self.unnamed if name != self.columns[0])
        return list(filter(None, cells))

    def place(self, index: int) -> str:
        """Name a row for a message."""
        return f"{self.name}, row {self.numbers[index]}"

    def values(self, column: str) -> list[str]:
        """Give a column's cells, trimmed. They are all empty if there is no such column."""
        name = self.find(column)
        return [row.get(name, "").strip() if name else "" for row in self.rows]

    def parts(self, index: int, column: str) -> list[str]:
        """Give the list that a cell held, or else its lines."""
        held = self.held(column).get(index)
        if held and is_list_of_strings(held):
            return [HALF_CHARACTER.sub("\ufffd", part) for part in held]
        return self.rows[index].get(self.find(column) or "", "").strip().split("\n")

    def held(self, column: str) -> dict[int, Any]:
        """Give the values of a column's cells that are not just their text, such as lists, by their rows."""
        return self._originals[self.find(column)]

    def holds_records(self, column: str) -> bool:
        """Say whether a column's cells are objects with fields of their own."""
        return any(isinstance(value, dict) for value in self.held(column).values())

    def rows_as_given(self) -> Iterator[list[str]]:
        """Give each row's cells to be written out again, with their own types, line endings and links."""
        for index, number in enumerate(self.numbers):
            row = self.rows[index]
            texts = ((name, row.get(name, "")) for name in self.columns)
            yield [
                typed(self._originals[name].get(index, text), text, self.reading.links.get((number, place)))
                for place, (name, text) in enumerate(texts, 1)
            ]

    def add(self, number: int, row: Mapping[str, Any]) -> int:
        """Add a row, and return the number of its characters."""
        index = len(self.rows)
        self.numbers.append(number)
        cells = {}
        for column, value in row.items():
            text = value
            if type(value) is not str:
                if isinstance(value, _NESTED) and _is_too_deep(value):
                    raise too_deep(self.place(index))
                text = cell_text(value)
                self._originals[column][index] = value
            if len(text) > MOST_CELL_CHARACTERS:
                raise too_long(f"{self.place(index)}: column {shown(column)}", text)
            if not text.isascii():
                text = HALF_CHARACTER.sub("\ufffd", text)
            if "\r" in text:
                self._originals[column].setdefault(index, text)
                text = with_line_feeds(text)
            cells[column] = text
        self.rows.append(cells)
        return sum(map(len, cells.values()))

    def extend(self, other: "Table") -> None:
        """Add another table's rows below these."""
        for name, held in other._originals.items():
            self._originals[name].update((len(self.rows) + row, value) for row, value in held.items())
        self.rows += other.rows
        self.numbers += other.numbers


def lone_column(needed: Iterable[str]) -> str:
    """Name the column that holds the texts, or would in a file that has nothing else."""
    return next(iter(needed), "text")


def column_key(name: str) -> str:
    """Reduce a column's name to what counts when names are compared: not case, spacing or underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").strip("\ufeff").casefold().split())


def with_line_feeds(text: str) -> str:
    """End each line of a text as Unix does."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def too_deep(place: str | Path) -> OverLimit:
    return OverLimit(f"{place} is nested more than {MOST_NESTING} levels deep. Save it as one flat record a row.")


def too_long(place: str, cell: str) -> OverLimit:
    return OverLimit(
        f"{place} holds {len(cell):,} characters, over the limit of {MOST_CELL_CHARACTERS:,}. Shorten or split it."
    )


def check_size(name: str | Path, size: int) -> None:
    if size > MOST_BYTES:
        raise OverLimit(
            f"{name} holds at least {size:,} bytes, over the limit of {MOST_BYTES:,}. "
            "Use a sample, or drop unused columns."
        )


def check_rows(name: str | Path, count: int, what: str = "rows") -> None:
    if count > MOST_ROWS:
        raise OverLimit(f"{name} has {count:,} {what}, over the limit of {MOST_ROWS:,}. Use a sample, or split it.")


def check_width(name: str | Path, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise OverLimit(f"{name} has over {MOST_COLUMNS:,} columns, which is the limit. Drop the unused ones.")


def _is_too_deep(value: list[Any] | dict[Any, Any], depth: int = 1) -> bool:
    parts = value.values() if isinstance(value, dict) else value
    return depth > MOST_NESTING or any(_is_too_deep(part, depth + 1) for part in parts if isinstance(part, _NESTED))


def require_no_flags_of_a_file(names_columns: bool, stated: FileFormat | None) -> None:
    """Refuse the columns and the format of an input, where none was given."""
    if names_columns or stated not in (None, FileFormat()):
        raise InputError("The flags for a file's columns and format are for --input. Give that too, or leave them out.")
