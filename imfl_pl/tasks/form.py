"""What a task asks of a person, and how it reads the files that people make."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Self

from imfl_pl.errors import InputError
from imfl_pl.tables.cells import labels_in, listed_in, texts_of
from imfl_pl.tables.table import Table
from imfl_pl.tasks.label_space import LabelSpace
from imfl_pl.words import html_as_text

Unmarked = Literal["untagged", "unlabelled"]


class Form(LabelSpace):
    """What a person is given to fill in."""

    @property
    @abstractmethod
    def how_to_fill_in(self) -> str:
        """A sentence about a sheet's cells."""

    @property
    def sheet_columns(self) -> list[str]:
        """Columns to answer in beside `label`."""
        return []

    def sheet_cell(self, table: Table, index: int, cell: str) -> str:
        """Read what a sheet's row says in all, given its `label` cell."""
        return cell

    @property
    def meanings(self) -> Mapping[str, str]:
        """What some of the choices mean."""
        return {}


class FileColumns(LabelSpace):
    """How a row of a file becomes a text and a gold label."""

    keeps_html = False

    @property
    def input_columns(self) -> dict[str, str]:
        """Columns that the task reads beside the text's, each to the setting that names it."""
        return {}

    def gold_columns(self, label_column: str | None) -> dict[str, str]:
        """Give the columns that hold the gold labels, each to the setting that names it."""
        return {label_column: "data.label_column"} if label_column else {}

    def texts(self, table: Table, columns: Sequence[str]) -> list[str]:
        """Read each row's text. It is empty where a row has none."""
        return texts_of(table, columns)

    def words_of(self, text: str) -> str:
        """Give a text as the person and the models get it."""
        return text if self.keeps_html else html_as_text(text)

    def words_in(self, table: Table, columns: Sequence[str]) -> list[str]:
        """Read each row's text, as the person and the models get it."""
        return list(map(self.words_of, self.texts(table, columns)))

    def keeping_html(self, keeps_html: bool) -> Self:
        """Give this task as one that leaves the markup in its texts, or reads only their words."""
        if keeps_html == self.keeps_html:
            return self
        task = copy.copy(self)
        task.keeps_html = keeps_html
        return task

    def gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        """Read each row's label, or None where it has none."""
        return self._labels_of(labels_in(table, label_column or ""), table, texts)

    def gathered(self, table: Table, column: str, items: Sequence[Hashable], labels: list[str | None]) -> None:
        """Change the `labels` where each of an item's rows gives a part of one. `items` has a key for each row."""

    def check_left_out(
        self, table: Table, label_column: str | None, texts: Sequence[str], labels: Sequence[str | None]
    ) -> None:
        """Raise `InputError` if measuring on the rows that have `labels` could leave out rows that someone answered."""

    def for_input_file(self, unmarked: Unmarked | None) -> Self:
        """Return the task as it reads a file that is none of the run's. `unmarked` is what the user says of it."""
        if unmarked:
            raise InputError(f"--unmarked is for Tags, and this run's task is {type(self).__name__}. Leave it out.")
        return self

    # The methods that read each row by itself, so that a long file can go through in parts. An override is not listed.
    row_by_row: tuple[Callable[..., Any], ...] = (texts, gold)

    def _labels_of(self, cells: Sequence[str], table: Table, texts: Sequence[str]) -> list[str | None]:
        labels: list[str | None] = []
        for index, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            names = listed_in(cell)  # other tools write even one label as a list
            if names is not None and len(names) < 2 and not self.match(cell, text):
                cell = "".join(names)
            labels.append(self.require(cell, table.place(index), text) if cell else None)
        return labels
