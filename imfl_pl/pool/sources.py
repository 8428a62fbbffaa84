"""Which files a run reads, and which of their columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.table import FileFormat, column_key
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Sources:
    """The data settings of `ActiveDataModule`, which describes them."""

    pool: Any
    test: Any
    test_fraction: float | None
    initial_labels: Any
    text_columns: Sequence[str]
    label_column: str | None
    id_column: str | None
    context_columns: Sequence[str]
    stated: FileFormat
    llm_columns: Sequence[str] = ()
    llm_probability_of: str | None = None
    keep_html: bool | None = None

    def __post_init__(self) -> None:
        if not self.text_columns:
            raise InputError("`data.text_column` is empty. Name the column that holds the texts.")
        if self.test_fraction and self.test is not None:
            raise InputError("`data.test` and `data.test_fraction` are both set. Keep one.")
        if not 0 <= (self.test_fraction or 0) < 1:
            raise InputError(f"`data.test_fraction` is {self.test_fraction}. Set it between 0 and 1, such as 0.2.")

    @property
    def files(self) -> dict[str, Any]:
        """Give the three sources of rows by their names. Each is a path, a hub id, a data set or None."""
        return {"pool": self.pool, "test": self.test, "initial_labels": self.initial_labels}

    @property
    def paths(self) -> list[str]:
        """List the whole paths of the sources that are named by one."""
        return [str(path) for path in map(resolved, self.files.values()) if path]

    @property
    def pool_is_initial(self) -> bool:
        """Say whether the pool's own labels are the initial ones, so that it is meant to be partly labelled."""
        path = resolved(self.pool)
        return path == resolved(self.initial_labels) if path else self.pool is self.initial_labels

    @property
    def needed_for_texts(self) -> dict[str, str]:
        """Map the text columns to the setting that names them."""
        return dict.fromkeys(self.text_columns, "data.text_column")

    def needed_in_pool(self, task: Task) -> dict[str, str]:
        """Map each column that the pool's file must have to the setting that names it."""
        needed = self._input_columns(task) | dict.fromkeys(self.context_columns, "data.context_columns")
        needed |= dict.fromkeys(self.llm_columns, "data.llm_columns")
        if self.test_fraction or (self.label_column and self.test is None and self.initial_labels is None):
            needed |= task.gold_columns(self.label_column)
        return needed

    def check_gold(self, task: Task) -> None:
        """Refuse settings that need gold labels and name none, or that would show them to a person or a model."""
        if self.test_fraction and not task.gold_columns(self.label_column):
            raise InputError(
                "`data.test_fraction` needs gold labels, but `data.label_column` is not set. Set it, or use "
                "`budget.holdout` to have the person label a test set."
            )
        seen = [*self._input_columns(task), *self.context_columns]
        for column, setting in self.gold_columns(task).items():
            if any(overlap(column, other) for other in seen):
                raise InputError(
                    f"`{setting}` names {shown(column)}, which is also a text, id or context column, or part of one. "
                    "Gold labels must stay hidden: take it out of those."
                )

    def check_llm_columns(self, task: Task, find: Callable[[str], str | None] = lambda column: None) -> None:
        """Refuse an LLM's column that is named twice, or that another setting reads.

        `find` gives the file's own name for a column, where the file has been read.
        """
        taken = self.gold_columns(task) | self._input_columns(task)
        if self.pool_is_initial and not self.label_column:
            taken.setdefault("label", "data.initial_labels")
        keys = {""}
        for column in self.llm_columns:
            name = find(column) or column
            if column_key(name) in keys:
                raise InputError(f"`data.llm_columns` has {shown(column)} twice, or an empty name. Name each once.")
            keys.add(column_key(name))
            for other, setting in taken.items():
                if overlap(name, find(other) or other):
                    raise InputError(
                        f"`data.llm_columns` has {shown(column)}, which `{setting}` reads too. People's labels and "
                        "the texts must not pass for an LLM's answers: take it out of `data.llm_columns`."
                    )

    def _input_columns(self, task: Task) -> dict[str, str]:
        """Map the columns of the text and of the id to the settings that name them."""
        columns = self.needed_for_texts | task.input_columns
        if self.id_column:
            columns[self.id_column] = "data.id_column"
        return columns

    def gold_columns(self, task: Task) -> dict[str, str]:
        """Map the columns that hold the gold labels to the settings that name them."""
        return task.gold_columns(self.label_column) | dict.fromkeys(task.sheet_columns, "data.task.tags")


def resolved(source: Any) -> Path | None:
    """Give the whole path of a source, or None if it is not named by one."""
    return Path(source).expanduser().resolve() if isinstance(source, str | Path) else None


def overlap(one: str, other: str) -> bool:
    """Say whether two columns are one, or either is a nested field of the other or one of its repeats."""
    shorter, longer = sorted([column_key(one), column_key(other)], key=len)
    return bool(re.fullmatch(rf"{re.escape(shorter)}(\..*| \(\d+\))?", longer))
