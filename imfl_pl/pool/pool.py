"""The items that a run can ask about, and the labelled texts that it is measured on."""

import functools
import hashlib
import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from imfl_pl.items import Item, content_id, text_key
from imfl_pl.pool.arrow_rows import ById, Ids, item_at, make_batch, read_arrow, write_arrow
from imfl_pl.pool.keys import Lookup
from imfl_pl.pool.search import pattern_of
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
    cell: str = ""  # the text as the file has it, and only where that is HTML


@dataclass
class LabelledSet:
    """Items with their true labels, on which a model is measured."""

    items: list[Item] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    copies: int = 0  # further texts, which were left out for being all but the same as a learnt one

    @classmethod
    def of(cls, pairs: Sequence[tuple[Item, str]], copies: int = 0) -> Self:
        return cls([item for item, _ in pairs], [label for _, label in pairs], copies)

    def pairs(self) -> Iterator[tuple[Item, str]]:
        return zip(self.items, self.labels, strict=True)

    def by_content(self) -> dict[str, str]:
        """Map the content id of each text to its label."""
        return {content_id(item.text): label for item, label in self.pairs()}


class Pool:
    """The items that can be asked about, by position. They carry no gold labels.

    `ids` gives a position's id, `positions` an id's position, and `row_counts` how many rows of the file each is.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        import pyarrow

        batch = make_batch([x.id for x in items], [x.text for x in items], [x.context for x in items])
        self._set_rows(pyarrow.table(batch), np.arange(len(items)))

    @classmethod
    def of_rows(cls, columns: Any, rows: np.ndarray, row_counts: np.ndarray | None = None) -> Self:
        """Make a pool of some rows of Arrow columns, in their order. The columns are not copied."""
        pool = cls.__new__(cls)
        pool._set_rows(columns, rows, row_counts)
        return pool

    def _set_rows(self, columns: Any, rows: np.ndarray, row_counts: np.ndarray | None = None) -> None:
        self._columns = {
            name: columns[name] for name in ("id", "text", "context", "id_key", "text_key")
        }  # not the gold
        self._rows = rows
        self._id_keys = columns["id_key"].to_numpy()[rows]
        self._orders: dict[int, np.ndarray] = {}
        self.row_counts = np.ones_like(rows) if row_counts is None else row_counts
        self.ids: Sequence[str] = Ids(columns["id"], rows)
        self.positions: Mapping[str, int] = ById(self.ids, Lookup(self._id_keys), int)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Open what `save` wrote."""
        columns = read_arrow(path)
        return cls.of_rows(columns, np.arange(len(columns)))

    def save(self, path: Path, order: np.ndarray) -> None:
        """Write the items at these positions, in this order, for another process."""
        import pyarrow

        table = pyarrow.table(self._columns).take(self._rows[order])
        with write_whole(path) as partial:
            write_arrow(partial, table.schema, [table])

    def search(self, words: Sequence[str]) -> np.ndarray:
        """Give the positions of the texts that hold all these words or phrases, as `search.pattern_of` reads them."""
        from pyarrow import compute

        texts = self._columns["text"]
        found = (compute.match_substring_regex(texts, pattern_of(word), ignore_case=True).to_numpy() for word in words)
        return np.flatnonzero(functools.reduce(np.logical_and, found)[self._rows])

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Iterable[int]) -> list[Item]:
        """Give the items at these positions."""
        # It goes cell by cell, since Arrow's own `take` first joins all the chunks.
        return [item_at(self._columns, self._rows[position]) for position in map(int, positions)]

    def position_of_text(self, text: str) -> int | None:
        return self._by_text.get(text_key(text))

    @property
    def text_keys(self) -> np.ndarray:
        """Give a hash of each position's text."""
        return self._columns["text_key"].to_numpy()[self._rows]

    @property
    def digest(self) -> int:
        """Give a hash that is the same for the same ids in any order."""
        return int(np.bitwise_xor.reduce(self._id_keys))

    @property
    def digest_of_rows(self) -> int:
        """Give a hash like `digest`, which also changes with a text, and with the number of its repeats."""
        keys = _mixed(self._id_keys.view(np.uint64) + _mixed(self.text_keys.view(np.uint64)))
        return int((keys * self.row_counts.astype(np.uint64)).sum())

    @functools.cached_property
    def is_first_of_its_text(self) -> np.ndarray:
        """Say for each position whether no earlier one has its text. No model reads the context that differs."""
        return self._by_text.of(self.text_keys) == np.arange(len(self))

    def is_much_repeated(self, item: Item) -> bool:
        """Say whether an item has several times the rows of a usual one."""
        return bool(self.row_counts[self.positions[item.id]] >= MUCH_REPEATED * self._usual_rows)

    @functools.cached_property
    def _usual_rows(self) -> float:
        return float(np.median(self.row_counts))

    def count_without(self, ids: Iterable[str]) -> int:
        """Count the items that have none of these ids."""
        return len(self) - sum(item_id in self.positions for item_id in set(ids))

    def shuffled(self, seed: int) -> np.ndarray:
        """Give all the positions in a random order of their ids, whatever the order of the file."""
        if seed not in self._orders:
            self._orders[seed] = np.argsort(self._lots(seed))
        return self._orders[seed]

    def shuffled_rows(self, seed: int) -> np.ndarray:
        """Shuffle so that a position comes up once for each of its rows. The start is then a random sample of rows."""
        if self.row_counts.max() == 1:
            return self.shuffled(seed)
        positions = np.repeat(np.arange(len(self)), self.row_counts)
        repeat = (np.arange(len(positions)) - positions.searchsorted(positions)).astype(np.uint64)
        lots = self._lots(seed)[positions]
        return positions[np.argsort(np.where(repeat == 0, lots, _mixed(lots + _mixed(repeat))))]

    def _lots(self, seed: int) -> np.ndarray:
        """Give a random number for each position, which depends only on its id."""
        if len(self) <= _MOST_DRAWN_BY_ID:
            return np.array([int.from_bytes(_lot(key, seed)[:8]) for key in self.ids], np.uint64)
        # This is multiply-shift hashing, of keys that are hashes already.
        odd, offset = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64) | 1
        return self._id_keys.view(np.uint64) * odd + offset

    def sample(self, count: int, seed: int) -> list[Item]:
        """Give a random few items. A larger sample with the same seed starts with a smaller one."""
        return self.take(self.shuffled(seed)[:count])

    @functools.cached_property
    def _by_text(self) -> Lookup:
        return Lookup(self.text_keys)


def draw(keys: Iterable[str], count: int, seed: int) -> list[str]:
    """Give a random few of the keys, which are the same whatever their order."""
    return heapq.nsmallest(count, keys, key=lambda key: _lot(key, seed))


def _lot(key: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}:{key}".encode()).digest()


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scatter 64-bit numbers, by the last step of the generator SplitMix64."""
    numbers = (numbers ^ (numbers >> 30)) * 0xBF58476D1CE4E5B9
    numbers = (numbers ^ (numbers >> 27)) * 0x94D049BB133111EB
    return numbers ^ (numbers >> 31)
