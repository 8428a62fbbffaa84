"""The LLMs' answers that a file brings along, in the columns that its run names as `data.llm_columns`."""

from collections.abc import Sequence

from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.llm_columns import CellAnswer, read_cell, saved_formats
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Table
from imfl_pl.tasks import Task

SaidByAuthor = dict[str, list[CellAnswer | None]]  # with an entry for each text


class LLMColumnReader:
    """Reads those of the run's columns that the `table` has, as the run read the pool's."""

    def __init__(self, task: Task, ledger: Ledger, table: Table | LongTable) -> None:
        self._task = task
        self._formats = {column: how for column, how in saved_formats(ledger).items() if table.find(column)}
        saved = ledger.state.llm_columns
        self.authors = {column: saved[column]["author"] for column in self._formats}

    def read(self, table: Table, texts: Sequence[str], rows: Sequence[int]) -> SaidByAuthor:
        """Give each column's answers in some of the table's `rows`. `texts` are those of all its rows."""
        said = {}
        for column, how in self._formats.items():
            cells = table.values(column)
            said[self.authors[column]] = [read_cell(self._task, cells[row], texts[row], how) for row in rows]
        return said
