"""Every row of the pool's file: its id, its gold label, and whether it is left out."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item
from imfl_pl.pool import Pool, PoolRow
from imfl_pl.pool.arrow_rows import cells_of, make_batch
from imfl_pl.pool.keys import NO_TEXT, Lookup, id_key, text_key
from imfl_pl.tables import Table

_LEFT_OUT = ("", "empty", "duplicate", "test")
_KEPT, _EMPTY, _DUPLICATE, _TEST = range(4)


def batch_of(
    table: Table,
    texts: Sequence[str],
    id_column: str | None,
    gold: Sequence[str | None] | None = None,
    context_columns: Sequence[str] = (),
) -> pyarrow.RecordBatch:
    ids = table.values(id_column or "")
    for index, text in enumerate(texts if id_column else ()):
        if text and not ids[index]:
            raise InputError(f"{table.place(index)} has no id in {shown(id_column)}. Give it one.")
    context = {column: table.values(column) for column in context_columns}
    contexts = [{column: cells[index] for column, cells in context.items()} for index in range(len(texts))]
    return make_batch(ids, texts, contexts, [label or None for label in gold or ()], table.numbers)


class Rows(Sequence[PoolRow]):
    """A text's item is its first row. `version` tells the columns from any others, where that is known."""

    def __init__(self, columns: pyarrow.Table, name: str, blank_rows: int, version: str = "") -> None:
        self.name, self.blank_rows, self._columns, self._version = name, blank_rows, columns, version
        self._ids, self._texts, self._labels = (columns[column] for column in ("id", "text", "gold"))
        self.text_keys, id_keys = columns["text_key"].to_numpy(), columns["id_key"].to_numpy()
        filled = np.flatnonzero(self.text_keys != NO_TEXT)
        self._by_text, self._by_id = Lookup(self.text_keys, filled), Lookup(id_keys, filled)
        earlier = self._by_id.of(id_keys[filled])
        if len(clashes := np.flatnonzero(self.text_keys[earlier] != self.text_keys[filled])):
            raise self._clash(int(filled[clashes[0]]), int(earlier[clashes[0]]))
        self._firsts = np.arange(len(columns))
        self._firsts[filled] = self._by_text.of(self.text_keys[filled])
        self._left_out = np.full(len(columns), _EMPTY, np.int8)
        self._left_out[filled] = np.where(self._firsts[filled] == filled, _KEPT, _DUPLICATE)
        labelled = filled[self._labels.is_valid().to_numpy()[filled]]
        items, firsts = np.unique(self._firsts[labelled], return_index=True)
        self._gold_rows = np.full(len(columns), -1)
        self._gold_rows[items] = labelled[firsts]

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        return self._row(row, self._ids[row].as_py(), self._texts[row].as_py())

    def __iter__(self) -> Iterator[PoolRow]:
        return map(self._row, range(len(self)), cells_of(self._ids), cells_of(self._texts))

    def item_with_text(self, text: str) -> Item | None:
        return self._item(self._by_text.get(text_key(text)))

    def item_with_id(self, row_id: str) -> Item | None:
        """It bears the id of its text's first row."""
        return self._item(self._by_id.get(id_key(row_id)))

    def labelled_item(self, key: int) -> tuple[Item, str] | None:
        """By the key of its text."""
        row = self._by_text.get(key)
        if row is None or self._gold_rows[row] < 0:
            return None
        return Item(self._ids[row].as_py(), self._texts[row].as_py()), self._labels[int(self._gold_rows[row])].as_py()

    def labelled_keys(self) -> np.ndarray:
        return self.text_keys[self._gold_rows >= 0]

    def label_counts(self) -> dict[str, int]:
        """Of the distinct texts that have a gold label."""
        codes, names = self._label_codes
        counts = np.bincount(codes[self._gold_rows[self._gold_rows >= 0]], minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))

    def disputed(self) -> int:
        """How many texts have two gold labels."""
        if not len(repeats := np.flatnonzero(self._firsts != np.arange(len(self)))):
            return 0
        codes, firsts = self._label_codes[0], self._firsts[repeats]
        return len(np.unique(firsts[(codes[repeats] >= 0) & (codes[repeats] != codes[self._gold_rows[firsts]])]))

    @property
    def _label_codes(self) -> tuple[np.ndarray, list[str]]:
        encoded = self._labels.combine_chunks().dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()

    def leave_out_for_testing(self, items: Iterable[Item]) -> None:
        self._left_out[np.isin(self.text_keys, np.array([text_key(item.text) for item in items], np.int64))] = _TEST

    def pool(self) -> tuple[Pool, Mapping[str, str]]:
        """The items that are not left out, and their gold labels by id."""
        kept = np.flatnonzero(self._left_out == _KEPT)
        pool = Pool.of_rows(self._columns.drop_columns("gold"), kept)
        return pool, _Gold(pool, self._labels, self._gold_rows[kept])

    @property
    def version(self) -> str:
        return self._version and hashlib.sha256(self._version.encode() + self._left_out.tobytes()).hexdigest()

    def describe(self, title: str = "") -> str:
        counts = np.bincount(self._left_out, minlength=len(_LEFT_OUT))
        counts[_EMPTY] += self.blank_rows
        kinds = {_EMPTY: "empty", _DUPLICATE: "duplicate", _TEST: "in the test set"}
        left_out = ", ".join(f"{counts[kind]:,} {words}" for kind, words in kinds.items() if counts[kind])
        kept = f"{title or self.name}: {counts[_KEPT]:,} texts in the pool"
        return kept + (f"; left out: {left_out}." if left_out else ".")

    def _row(self, row: int, row_id: str, text: str) -> PoolRow:
        first = int(self._firsts[row])
        item = (row_id if first == row else self._ids[first].as_py()) if text else ""
        return PoolRow(row_id, text, item, _LEFT_OUT[self._left_out[row]])

    def _item(self, row: int | None) -> Item | None:
        return None if row is None else Item(self._ids[int(self._firsts[row])].as_py(), self._texts[row].as_py())

    def _clash(self, row: int, earlier: int) -> InputError:
        numbers = self._columns["number"]
        return InputError(
            f"{self.name}, row {numbers[row]} has the id {shown(self._ids[row])}, as row {numbers[earlier]} does with "
            "another text. Make the ids distinct, or leave out `data.id_column`."
        )


class _Gold(Mapping[str, str]):
    def __init__(self, pool: Pool, labels: pyarrow.ChunkedArray, rows: np.ndarray) -> None:
        self._pool, self._labels, self._rows = pool, labels, rows

    def __len__(self) -> int:
        return int((self._rows >= 0).sum())

    def __getitem__(self, item_id: str) -> str:
        if (row := int(self._rows[self._pool.positions[item_id]])) < 0:
            raise KeyError(item_id)
        return self._labels[row].as_py()

    def __iter__(self) -> Iterator[str]:
        return (item_id for item_id, row in zip(self._pool.ids, self._rows, strict=True) if row >= 0)
