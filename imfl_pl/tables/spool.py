"""Rows that wait on the disk, so that a long file takes no more memory than a short one."""

import itertools
import os
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, TypeVar
from uuid import UUID

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.table import Reading, Table, TableHead

ROWS_AT_ONCE = 4096
_CHARACTERS_AT_ONCE = 2**25
_BYTES_IN_MEMORY = 1024  # so that a short file needs no temporary one
# What is pickled as it is, beside Python's own plain types.
_PICKLED = (str, Decimal, UUID, date, time, timedelta, tzinfo, Table, Reading, defaultdict)
Kind = TypeVar("Kind")


def batched(values: Iterable[Kind]) -> Iterator[list[Kind]]:
    """Cut values into lists of `ROWS_AT_ONCE`."""
    remaining = iter(values)
    while batch := list(itertools.islice(remaining, ROWS_AT_ONCE)):
        yield batch


class _CellPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Keep only the text of a cell that no file could hold, such as a data set's picture or sound."""
        if callable(value) or isinstance(value, _PICKLED):
            return NotImplemented
        return str, (str(value),)


class Batches(Generic[Kind]):
    """A series of batches, of which only the `last` is in memory.

    The others are pickled into a temporary file that has no name, so nobody else writes to it and no kill leaves it.
    """

    def __init__(self, first: Kind) -> None:
        self.last = first
        self._starts: list[int] = []
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, batch: Kind) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        _CellPickler(self._file).dump(self.last)
        self.last = batch

    def __iter__(self) -> Iterator[Kind]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
        yield self.last


class Spool:
    """Rows of cells, to go through any number of times."""

    def __init__(self, rows: Iterable[Sequence[Any]]) -> None:
        self._batches: Batches[list[Sequence[Any]]] = Batches([])
        self._count = 0
        for batch in batched(rows):
            self._batches.append(batch)
            self._count += len(batch)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sequence[Any]]:
        return itertools.chain.from_iterable(self._batches)


class LongTable(TableHead):
    """The rows of a file or a data set, as one `Table` after another.

    If its `source` is a file, it refuses rows that come to far more than the file's size.
    """

    def __init__(self, source: Path | str, columns: list[str]) -> None:
        super().__init__(str(source), columns)
        self.count = 0
        self.blank_rows = 0
        self.is_long = False  # whether it has several batches
        self._batches = Batches(Table(self.name, []))
        self._expansion = Expansion(source) if isinstance(source, Path) else None

    def add(self, rows: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
        """Take in all the rows, each with its number in the user's editor."""
        characters = 0  # of the last batch
        for number, row in rows:
            held = len(self._batches.last.rows)
            if held >= ROWS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
                if self._expansion:
                    # A cell that a row leaves out counts too, since every column is gone through and written in full.
                    self._expansion.add(characters, held * len(self.columns), held)
                self._batches.append(Table(self.name, []))
                characters = 0
                self.is_long = True
            characters += self._batches.last.add(number, row)
            self.count += 1

    def batches(self) -> Iterator[Table]:
        """Give the rows in parts, each with all the columns."""
        for batch in self._batches:
            batch.columns = self.columns
            batch.reading = self.reading
            yield batch

    def whole(self) -> Table:
        """Load all the rows into memory."""
        table = Table(self.name, self.columns, self.reading)
        for batch in self._batches:
            table.extend(batch)
        return table
