"""Rows that wait on the disk, so that a long file takes no more memory than a short one."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.table import Reading, Table

if TYPE_CHECKING:
    from imfl_pl.tables.spilled import Spilled

ROWS_AT_ONCE = 4096
_CHARACTERS_AT_ONCE = 2**25
Kind = TypeVar("Kind")


def batched(values: Iterable[Kind]) -> Iterator[list[Kind]]:
    remaining = iter(values)
    while batch := list(itertools.islice(remaining, ROWS_AT_ONCE)):
        yield batch


def _spilled() -> "Spilled":
    from imfl_pl.tables.spilled import Spilled  # which loads Arrow, and a short file has no need of it

    return Spilled()


class Spool:
    """Rows of cells, to go through any number of times."""

    def __init__(self, rows: Iterable[Sequence[Any]]) -> None:
        self._full: Spilled | None = None
        self._last = list[Sequence[Any]]()
        self._count = 0
        for batch in batched(rows):
            if self._last:
                self._full = self._full or _spilled()
                self._full.append(list(itertools.zip_longest(*self._last)))
            self._last, self._count = batch, self._count + len(batch)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sequence[Any]]:
        for columns in self._full or ():
            yield from zip(*columns, strict=True)
        yield from self._last


class LongTable:
    """A file's rows, as one `Table` after another.

    With the number of bytes that the file has `stored`, it refuses rows that come to far more than that.
    """

    def __init__(self, name: str, columns: list[str], stored: int | None = None) -> None:
        self.name = name
        self.columns = columns
        self.count = self.blank_rows = 0
        self.reading = Reading()
        self._full: Spilled | None = None
        self._open = Table(name, [])
        self._open_characters = 0
        self._expansion = None if stored is None else Expansion(name, stored)

    def add(self, number: int, row: Mapping[str, Any]) -> None:
        if len(self._open.rows) >= ROWS_AT_ONCE or self._open_characters >= _CHARACTERS_AT_ONCE:
            self._spill()
        self._open_characters += self._open.add(number, row)
        self.count += 1

    def _spill(self) -> None:
        if self._expansion:
            rows = len(self._open.rows)
            # A cell that a row leaves out counts too, since every column is gone through and written in full.
            self._expansion.add(self._open_characters, rows * len(self.columns), rows)
        self._full = self._full or _spilled()
        self._full.append(self._open.by_column())
        self._open = Table(self.name, [])
        self._open_characters = 0

    @property
    def is_long(self) -> bool:
        return bool(self._full)

    def find(self, column: str) -> str | None:
        return Table(self.name, self.columns, reading=self.reading).find(column)

    def batches(self) -> Iterator[Table]:
        for batch in itertools.chain((Table.of_columns(self.name, *saved) for saved in self._full or ()), [self._open]):
            batch.columns = self.columns
            batch.reading = self.reading
            yield batch

    def whole(self) -> Table:
        table = Table(self.name, self.columns, blank_rows=self.blank_rows, reading=self.reading)
        for batch in self.batches():
            table.extend(batch)
        return table
