"""The cells of the pool's `data.llm_columns`, by item. Each is read only when it is asked for."""

import functools
import hashlib
import math
from collections.abc import Iterable, Iterator

import numpy as np
from pyarrow import compute

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Item
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.pool.arrow_rows import cells_of
from imfl_pl.pool.llm_columns import CellAnswer, CellFormat, format_of, read_cell, two_answers
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.sources import Sources
from imfl_pl.sequences import grouped
from imfl_pl.tasks import Task

_MOST_CHECKED = 3000  # cells of each column, from all over the file


class ColumnCells:
    """The LLMs' columns, each of which is checked when this is made. An item's first filled cell counts."""

    def __init__(self, rows: Rows, task: Task, sources: Sources, history: TaskHistory) -> None:
        task = task.accepting_split_labels()
        self._history = history
        self._split: dict[str, dict[str, str]] = {}  # by column, what its split labels have become
        self._rows = rows
        self._task = task
        self._cells = {column: rows.columns[f"llm {place}"] for place, column in enumerate(sources.llm_columns)}
        self._filled_rows: dict[str, np.ndarray] = {}  # for the row that names each item, the row of its cell, or -1
        self._read_once = functools.cache(functools.partial(read_cell, task))
        self._unread: list[str] = []  # a line on each column that has unusable cells
        self.formats: dict[str, CellFormat] = {}  # by column, in the order that the user gave
        probability_of = _named_label(task, sources.llm_probability_of)
        for column in self._cells:
            self._check(column, probability_of)

    def __bool__(self) -> bool:
        return bool(self._cells)

    def cells_about(self, item: Item, columns: Iterable[str]) -> Iterator[str]:
        """Give an item's cell in each of these columns, in their order."""
        first = self._rows.row_of_item(item.id)
        for column in columns:
            row = -1 if first is None else self._filled_rows[column][first]
            yield self._cells[column][row].as_py() if row >= 0 else ""

    def read(self, column: str, cell: str, item: Item, how: CellFormat) -> CellAnswer | None:
        """Give the answer that one of an item's cells holds. A split label is given as `TaskHistory.today` does."""
        if not self._task.suits_a_probe:
            return read_cell(self._task, cell, item.text, how)
        said = self._read_once(cell, "", how)  # a cell means the same beside any text
        split = self._split.get(column)
        if not (said and split):
            return said
        stated = {name: chance for name, chance in (said.probabilities or {}).items() if name not in split}
        return CellAnswer(split.get(said.label, said.label), stated or None)

    @property
    def undirected(self) -> list[str]:
        """List the columns of probabilities of which neither the task nor the user says what label they are of."""
        return [column for column, how in self.formats.items() if how.holds_numbers and not how.probability_of]

    @property
    def digest(self) -> str:
        """Give a hash that changes with any cell, and with how the cells are read."""
        digest = hashlib.sha256(repr(self.formats).encode())
        for cells in self._cells.values():
            for cell in cells_of(cells):
                digest.update(cell.encode() + b"\0")
        return digest.hexdigest()

    def describe(self) -> Iterator[str]:
        """Say how the columns are read."""
        by_content = grouped(self.formats, lambda column: _content(self.formats[column]))
        for content, columns in by_content.items():
            yield f"LLM columns that hold {content}: {listed(columns, 5)}."
        yield from self._unread[:5]

    def _check(self, column: str, probability_of: str | None) -> None:
        """Find each item's cell in a column, and work out the column's format from a sample of those."""
        cells = self._cells[column]
        rows = self._rows.first_rows_with(compute.not_equal(cells, "").to_numpy())
        self._filled_rows[column] = rows
        filled = rows[rows >= 0]
        checked = filled[:: math.ceil(len(filled) / _MOST_CHECKED) or 1]
        sample = [cells[row].as_py() for row in checked]
        texts = ["" if self._task.suits_a_probe else self._rows.cell("text", row) for row in checked]
        self.formats[column], unread = format_of(self._task, column, sample, texts, probability_of)
        if self._history.splits:
            self._split[column] = self._split_labels(sample, self.formats[column])
        if unread:
            self._unread.append(
                f"  {shown(column)}: {len(unread):,} of {len(sample):,} filled cells give no label, and count as empty "
                f"({listed(dict.fromkeys(unread), 3)})."
            )

    def _split_labels(self, sample: Iterable[str], how: CellFormat) -> dict[str, str]:
        """Give what a column's split labels have become. The `sample` shows what a name means that a part has kept."""
        history = self._history
        said = filter(None, (self._read_once(cell, "", how) for cell in sample))
        named = {name for one in said for name in one.probabilities or [one.label]}
        gone = {name: key for name, key in history.names(history.now).items() if key in history.splits}
        return gone | history.split_in_a_file(named)


def _named_label(task: Task, name: str | None) -> str | None:
    """Give the label that `data.llm_probability_of` names."""
    if name is None:
        return None
    if task.has_tags or not two_answers(task):
        raise InputError("`data.llm_probability_of` is for a Classification with two labels. Leave it unset.")
    return task.require(name, "`data.llm_probability_of`")


def _content(how: CellFormat) -> str:
    if not how.holds_numbers:
        return "answers"
    numbers = "percentages" if how.in_percent else "probabilities"
    if how.probability_of:
        return f"{numbers} of {shown(how.probability_of)}"
    return f"{numbers} (the person's answers will show of which label, unless `data.llm_probability_of` says)"
