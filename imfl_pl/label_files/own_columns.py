"""The user's own columns of the pool, for an export. They are read from the user's file, since a run keeps no gold."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message
from imfl_pl.label_files.predictions import PREDICTION
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.labelled_files import batches_for
from imfl_pl.pool.pool import PoolRow
from imfl_pl.pool.saved_rows import recorded_sources
from imfl_pl.pool.sources import Sources
from imfl_pl.sequences import take
from imfl_pl.tables.read import read_long
from imfl_pl.tables.table import Table, column_key
from imfl_pl.tasks import Task

INPUT = " (input)"
_PUT_IT_BACK = "Your own columns come from there, so put the file back as it was. Every answer is still saved."


class OwnColumns:
    """Finds the user's own cells for each row of the pool.

    `taken` are the export's columns. One of the user's that could be read back as something else has its name marked.
    """

    def __init__(self, ledger: Ledger, taken: Collection[str]) -> None:
        self.names: list[str] = []
        self.separator = ""  # of the pool's file
        self._coming: Iterator[tuple[tuple[str, str], list[Any]]] = iter(())
        self._passed: dict[tuple[str, str], deque[list[Any]]] = defaultdict(deque)
        self._has_ids = False
        self._found = 0
        self._missed = 0
        sources = recorded_sources(ledger)
        if sources is None:
            say("Your own columns are not in the export, because the run has no record of a file that it came from.")
            return
        self._pool = sources.pool
        try:
            self._read(sources, ledger.state.build_task(), taken)
        except InputError as error:
            words = (
                f"--all takes your own columns from the pool's file, which could not be read again. {error} Put it "
                "back as it was, or give its new place to `imfl fit` as --data.pool. Without --all it is not needed."
            )
            raise InputError(Message(words, f"{self._pool} can no longer be read as it was. {_PUT_IT_BACK}")) from None

    def cells(self, row: PoolRow) -> list[Any]:
        """Give the user's cells of a row, reading on until it is found. In an unchanged file, it is the next."""
        key = (row.id if self._has_ids else "", row.text)
        if key not in self._passed:
            for other, cells in self._coming:
                self._passed[other].append(cells)
                if other == key:
                    break
            else:
                self._missed += bool(self.names)
                return [None] * len(self.names)
        self._found += bool(row.text)
        cells = self._passed[key].popleft()
        if not self._passed[key]:
            del self._passed[key]
        return cells

    def require_the_same_file(self) -> None:
        """After the last row, raise `InputError` if none was found, since another file has taken the pool's place."""
        if self._missed and not self._found:
            words = (
                f"--all takes your own columns from {self._pool}, which no longer has any of the run's rows. Put the "
                "pool's file back, or give its new place to `imfl fit` as --data.pool. Without --all it is not needed."
            )
            raise InputError(Message(words, f"{self._pool} no longer has any of the run's rows. {_PUT_IT_BACK}"))

    def say_what_has_changed(self) -> None:
        """Say how many rows the pool's file has lost and gained."""
        if self._missed:
            say(
                f"{self._missed:,} of the run's rows are no longer in the pool's file, so your columns are empty there."
            )
        added = sum(map(len, self._passed.values())) + sum(1 for _ in self._coming)
        if added:
            say(f"{added:,} rows of the pool's file are new since the last `imfl fit`, and are not in the export.")

    def _read(self, sources: Sources, task: Task, taken: Collection[str]) -> None:
        texts = sources.text_columns
        id_column = sources.id_column or ""
        of_the_text = [*texts, *task.input_columns]
        needed = dict.fromkeys(filter(None, [*of_the_text, id_column]), "")
        table = read_long(sources.pool, needed, sources.stated)
        for batch in batches_for(task, table):  # a fault shows before anything is written
            task.texts(batch, texts)
        made_of = {"id": [id_column], "text": of_the_text}
        repeated = {table.find(ours) for ours, theirs in made_of.items() if list(map(column_key, theirs)) == [ours]}
        if table.reading.links:  # which the export's own `id` and `text` do not have
            repeated = set()
        kept = [name for name in table.columns if name not in repeated]
        read_back = [*taken, PREDICTION, *task.gold_columns(sources.label_column), *task.input_columns]
        read_back += [name for name in kept if task.sheet_columns and task.match(name)] + Table("", kept).unnamed
        read_back += table.reading.repeated.get(table.find(sources.label_column or "") or "", [])
        marked = set(map(column_key, read_back))
        for name in kept:
            while column_key(name) in marked or name in self.names:
                name += INPUT
            self.names.append(str(name))
        self.separator = table.reading.separator
        self._has_ids = bool(id_column)
        places = list(map(table.columns.index, kept))

        def rows() -> Iterator[tuple[tuple[str, str], list[Any]]]:
            for batch in batches_for(task, table):
                keys = zip(batch.values(id_column), task.words_in(batch, texts), strict=True)
                for key, cells in zip(keys, batch.rows_as_given(), strict=True):
                    yield key, take(cells, places)

        self._coming = rows()
