"""Which files a run reads, and which of their columns."""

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

    def __post_init__(self) -> None:
        if not self.text_columns:
            raise InputError("`data.text_column` is empty. Name the column that holds the texts.")
        if self.test_fraction and self.test is not None:
            raise InputError("`data.test` and `data.test_fraction` are both set. Keep one.")
        if not 0 <= (self.test_fraction or 0) < 1:
            raise InputError(f"`data.test_fraction` is {self.test_fraction}. Set it between 0 and 1, such as 0.2.")

    def check_gold(self, task: Task) -> None:
        gold = task.gold_columns(self.label_column)
        if self.test_fraction and not gold:
            raise InputError(
                "`data.test_fraction` needs gold labels, but `data.label_column` is not set. Set it, or use "
                "`budget.holdout` to have the person label a test set."
            )
        shown_columns = [*self.text_columns, *task.input_columns, *self.context_columns, self.id_column or ""]
        seen = set(map(column_key, shown_columns))
        for column, setting in (gold | dict.fromkeys(task.sheet_columns, "data.task.tags")).items():
            if any(f"{column_key(column)}.".startswith(f"{name}.") for name in seen):
                raise InputError(
                    f"`{setting}` names {shown(column)}, which is also a text, id or context column, or part of one. "
                    "Gold labels must stay hidden: take it out of those."
                )

    def check_llm_columns(self, task: Task, find: Callable[[str], str | None] = lambda column: None) -> None:
        """`find` gives the file's own name for a column, where the file has been read."""

        def key(column: str) -> str:
            return column_key(find(column) or column)

        gold = task.gold_columns(self.label_column) | dict.fromkeys(task.sheet_columns, "data.task.tags")
        if self.pool_is_initial and not self.label_column:
            gold["label"] = "data.initial_labels"
        taken = gold | dict.fromkeys(self.text_columns, "data.text_column") | task.input_columns
        if self.id_column:
            taken[self.id_column] = "data.id_column"
        named = set()
        for column in self.llm_columns:
            if key(column) in named or not key(column):
                raise InputError(f"`data.llm_columns` has {shown(column)} twice, or an empty name. Name each once.")
            named.add(key(column))
            for other, setting in taken.items():
                if f"{key(other)}.".startswith(f"{key(column)}.") or key(column).startswith(f"{key(other)}."):
                    raise InputError(
                        f"`data.llm_columns` has {shown(column)}, which `{setting}` reads too. People's labels and "
                        "the texts must not pass for an LLM's answers: take it out of `data.llm_columns`."
                    )

    @property
    def paths(self) -> list[str]:
        named = (source for source in (self.pool, self.test, self.initial_labels) if isinstance(source, str | Path))
        return [str(Path(source).expanduser().resolve()) for source in named]

    @property
    def pool_is_initial(self) -> bool:
        """Say whether the pool's own labels are the initial ones, so that it is meant to be partly labelled."""
        if isinstance(self.pool, str | Path) and isinstance(self.initial_labels, str | Path):
            return Path(self.pool).expanduser().resolve() == Path(self.initial_labels).expanduser().resolve()
        return self.pool is self.initial_labels
