"""A first look at a file: its rows as they were read, and what each column is taken for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.project import guessing
from imfl_pl.sequences import as_list
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat
from imfl_pl.words import html_as_text

_ROWS_SHOWN = 3
_CHARACTERS_SHOWN = 300
_COLUMNS_LISTED = 20  # in a terminal, beside those that are used


@dataclass
class ColumnChoices:
    """What the user says of a file's columns. Whatever is left out is guessed.

    Args:
        task: Classification, Tags, MultipleChoice or FreeText. Unset: what the file's columns show.
        text_column: The column, or columns, of the texts.
        id_column: The column of your own ids, or "" if there is none.
        label_column: The labels that the file already has, or "" if it has none.
        options_column: For MultipleChoice, the column or columns that hold the options.
        context_columns: Columns that only the person sees.
    """

    task: str | None = None
    text_column: Sequence[str] = ()
    id_column: str | None = None
    label_column: str | None = None
    options_column: Sequence[str] = ()
    context_columns: Sequence[str] = ()

    @property
    def named_columns(self) -> dict[str, str]:
        """Each column that is named, with the flag that names it."""
        keys = ("text_column", "options_column", "context_columns", "label_column", "id_column")
        return {name: f"--{key}" for key in keys for name in as_list(getattr(self, key) or None)}


class FirstLook:
    """A table, with the columns that the user has chosen or else the likeliest.

    `text_columns` is empty where any of the `could_be_the_text` could be meant. `id_column` and `label_column` are
    empty where the table has none.
    """

    def __init__(self, source: Any, chosen: ColumnChoices, stated: FileFormat) -> None:
        named = chosen.named_columns
        self.table = table = read_table(source, named if chosen.text_column else {}, stated)
        table.require(named)
        self.could_be_the_text = guessing.could_be_the_text(table, named)
        self.text_columns = list(chosen.text_column) or guessing.text_columns(table, self.could_be_the_text)
        for name in self.text_columns:
            if table.holds_records(name):
                raise InputError(
                    f"{table.name}: {shown(name)} holds fields, and no words. Name the one that is the text, such as "
                    f"{listed(self.could_be_the_text, 3)}."
                )
        self.texts = texts_of(table, self.text_columns or self.could_be_the_text[:1])
        self.id_column = guessing.id_column(table, self.texts) if chosen.id_column is None else chosen.id_column
        self.taken = list(map(table.find, [*self.text_columns, self.id_column, *chosen.context_columns]))
        has_options = table.find("options") and not table.reading.tool
        kind = chosen.task or ("MultipleChoice" if has_options else "")
        label = chosen.label_column
        self.label_column = guessing.label_column(table, kind, self.taken) if label is None else label
        self.kind = kind or guessing.kind_of_labels(table, self.label_column)

    def first_cells(self) -> dict[str, list[str]]:
        """Give the first cells of each column that a person would read, and of each that is used."""
        table = self.table
        worth_showing = {*guessing.plain_columns(table), *self.taken, table.find(self.label_column)}
        return {
            name: [html_as_text(row.get(name, ""))[:_CHARACTERS_SHOWN] for row in table.rows[:_ROWS_SHOWN]]
            for name in table.names
            if name in worth_showing
        }

    def lines(self) -> Iterator[str]:
        """Describe it for a terminal. Each column has a line, since a row of a wide table would not fit one."""
        table = self.table
        reading = table.reading
        part = f", {shown(reading.worksheet)}" if reading.worksheet else ""
        header = f" The header is row {reading.header_row}." if reading.header_row else ""
        yield f"{table.name}{part}: {len(table.rows):,} rows, from row {table.numbers[0]}.{header} Its columns:"
        roles = dict.fromkeys(self.text_columns, "text") or dict.fromkeys(self.could_be_the_text, "text?")
        roles |= {self.id_column: "id", self.label_column: "label"}
        marks = {table.find(name): role for name, role in roles.items()}
        for place, (name, cells) in enumerate(self.first_cells().items()):
            if place < _COLUMNS_LISTED or name in marks:
                yield f"  {marks.get(name, ''):5}  {shown(name, 30):22}  {', '.join(shown(cell, 28) for cell in cells)}"
