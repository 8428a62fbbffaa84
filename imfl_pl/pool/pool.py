"""The items that a run can ask about, and the labelled texts that it is measured on."""

import functools
import hashlib
import heapq
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from imfl_pl.items import Item
from imfl_pl.pool.arrow_rows import arrow_writer, cells_of, make_batch, mapped
from imfl_pl.pool.keys import Lookup, id_key, text_key
from imfl_pl.tables.whole import write_whole

_MOST_DRAWN_BY_ID = 50_000  # beyond it, a hash of every id would take longer than a round
MUCH_REPEATED = 5  # times a usual text's rows


@dataclass(frozen=True)
class PoolRow:
    """A row of the user's file. `item` is the id under which it is labelled: a duplicate names its first."""

    id: str
    text: str
    item: str
    left_out: str  # "", "empty", "duplicate" or "test"
    context: str = ""  # as JSON, and only where it tells the row from another of the same text


@dataclass
class LabelledSet:
    items: list[Item] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    copies: int = 0  # further texts, which were left out for being all but the same as a learnt one


class Pool:
    """The items that can be asked about, by position. They carry no gold labels.

    `ids` gives a position's id, `positions` an id's position, and `row_counts` how many rows of the file each is.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        import pyarrow

        batch = make_batch(*([getattr(item, name) for item in items] for name in ("id", "text", "context")))
        self._hold(pyarrow.table(batch), np.arange(len(items)))

    @classmethod
    def of_rows(cls, columns: Any, rows: np.ndarray, row_counts: np.ndarray | None = None) -> Self:
        """Some rows of an Arrow table, which is not copied."""
        pool = cls.__new__(cls)
        pool._hold(columns, rows)
        if row_counts is not None:
            pool.row_counts = row_counts
        return pool

    @classmethod
    def load(cls, path: Path) -> Self:
        """What `save` wrote, in its order."""
        columns = mapped(path)
        return cls.of_rows(columns, np.arange(len(columns)))

    def save(self, path: Path, order: np.ndarray) -> None:
        """These positions, with their context and no gold label."""
        columns = self._columns.select(["id", "text", "context", "id_key", "text_key"])
        with write_whole(path) as partial, arrow_writer(partial, columns.schema) as writer:
            writer.write_table(columns.take(self._rows[order]))

    def search(self, words: Sequence[str]) -> np.ndarray:
        """The positions of the texts that hold all these words, in any case."""
        from pyarrow import compute

        found = (compute.match_substring(self._texts, word, ignore_case=True).to_numpy() for word in words)
        return np.flatnonzero(functools.reduce(np.logical_and, found)[self._rows])

    def _hold(self, columns: Any, rows: np.ndarray) -> None:
        self._texts, self._contexts, self._text_keys = (columns[name] for name in ("text", "context", "text_key"))
        self._columns = columns
        self._rows = rows
        self._id_keys = columns["id_key"].to_numpy()[rows]
        self.row_counts = np.ones(len(rows), int)
        self._orders: dict[int, np.ndarray] = {}
        self.ids: Sequence[str] = _Ids(columns["id"], rows)
        self.positions: Mapping[str, int] = _Positions(self.ids, Lookup(self._id_keys))

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Iterable[int]) -> list[Item]:
        items = []
        for position in map(int, positions):
            row = int(self._rows[position])  # cell by cell, since Arrow's own `take` first joins all the chunks
            context = json.loads(self._contexts[row].as_py() or "{}")
            items.append(Item(self.ids[position], self._texts[row].as_py(), context))
        return items

    def position_of_text(self, text: str) -> int | None:
        return self._by_text.get(text_key(text))

    @property
    def text_keys(self) -> np.ndarray:
        """A hash of each position's text."""
        return self._text_keys.to_numpy()[self._rows]

    @property
    def digest(self) -> int:
        """The same for the same ids in any order."""
        return int(np.bitwise_xor.reduce(self._id_keys))

    @property
    def digest_of_rows(self) -> int:
        """As `digest`, but it changes with a text, and with the number of its repeats."""
        keys = _mixed(self._id_keys.view(np.uint64) + _mixed(self.text_keys.view(np.uint64)))
        return int((keys * self.row_counts.astype(np.uint64)).sum())

    @functools.cached_property
    def is_first_of_its_text(self) -> np.ndarray:
        """For each position. Only context tells the others apart, and no model reads that."""
        return self._by_text.of(self.text_keys) == np.arange(len(self))

    def is_much_repeated(self, item: Item) -> bool:
        return bool(self.row_counts[self.positions[item.id]] >= MUCH_REPEATED * self._usual_rows)

    @functools.cached_property
    def _usual_rows(self) -> float:
        return float(np.median(self.row_counts))

    def count_without(self, ids: Iterable[str]) -> int:
        return len(self) - sum(item_id in self.positions for item_id in set(ids))

    def shuffled(self, seed: int) -> np.ndarray:
        """All the positions in a random order of their ids, whatever the order of the file."""
        if seed not in self._orders:
            self._orders[seed] = np.argsort(self._lots(seed))
        return self._orders[seed]

    def shuffled_rows(self, seed: int) -> np.ndarray:
        """As `shuffled`, but a position comes up once for each of its rows, so the start is a random sample of rows."""
        if self.row_counts.max() == 1:
            return self.shuffled(seed)
        positions = np.repeat(np.arange(len(self)), self.row_counts)
        starts = np.repeat(self.row_counts.cumsum() - self.row_counts, self.row_counts)
        repeat = (np.arange(len(positions)) - starts).astype(np.uint64)
        lots = self._lots(seed)[positions]
        return positions[np.argsort(np.where(repeat == 0, lots, _mixed(lots + _mixed(repeat))))]

    def _lots(self, seed: int) -> np.ndarray:
        """A random number for each position, which depends only on its id."""
        if len(self) <= _MOST_DRAWN_BY_ID:
            return np.array([int.from_bytes(_lot(key, seed)[:8]) for key in self.ids], np.uint64)
        # This is multiply-shift hashing, of keys that are hashes already.
        odd, offset = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64) | 1
        return self._id_keys.view(np.uint64) * odd + offset

    def sample(self, count: int, seed: int) -> list[Item]:
        return self.take(self.shuffled(seed)[:count])

    @functools.cached_property
    def _by_text(self) -> Lookup:
        return Lookup(self.text_keys)


class _Ids(Sequence[str]):
    def __init__(self, column: Any, rows: np.ndarray) -> None:
        self._column = column
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[one] for one in range(len(self))[position]]
        return self._column[int(self._rows[position])].as_py()

    def __iter__(self) -> Iterator[str]:
        return itertools.compress(cells_of(self._column), np.bincount(self._rows))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class _Positions(Mapping[str, int]):
    def __init__(self, ids: Sequence[str], lookup: Lookup) -> None:
        self._ids = ids
        self._lookup = lookup

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, item_id: str) -> int:
        position = self._lookup.get(id_key(item_id))
        if position is None:
            raise KeyError(item_id)
        return position

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)


def draw(keys: Iterable[str], count: int, seed: int) -> list[str]:
    """A random few of the keys, the same whatever their order."""
    return heapq.nsmallest(count, keys, key=lambda key: _lot(key, seed))


def _lot(key: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}:{key}".encode()).digest()


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scatter 64-bit numbers, by the last step of the generator SplitMix64."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)
