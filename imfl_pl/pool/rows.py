"""Every row of the pool's file: its id, its gold label, and whether it is left out."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id
from imfl_pl.pool import Pool
from imfl_pl.pool.arrow_rows import cells_of, make_batch
from imfl_pl.pool.keys import NO_TEXT, Lookup, id_key, text_key
from imfl_pl.pool.pool import PoolRow
from imfl_pl.pool.same_text import id_with_context, ids_of_variants
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.table import Table

_LEFT_OUT = ("", "empty", "duplicate", "test")
_KEPT, _EMPTY, _DUPLICATE, _TEST = range(4)
_MANY_ROWS, _LEAST_ROWS, _LEAST_SHARE = 20, 3, 0.02  # a text of many rows is named, and in a short file one of a few


def batch_of(
    table: Table,
    texts: Sequence[str],
    id_column: str | None,
    gold: Sequence[str | None] | None = None,
    context_columns: Sequence[str] = (),
    llm_columns: Sequence[str] = (),
) -> pyarrow.RecordBatch:
    ids = table.values(id_column or "")
    for index, text in enumerate(texts if id_column else ()):
        if text and not ids[index]:
            raise InputError(f"{table.place(index)} has no id in {shown(id_column)}. Give it one.")
    context = {column: table.values(column) for column in context_columns}
    contexts = [{column: cells[index] for column, cells in context.items()} for index in range(len(texts))]
    batch = make_batch(ids, texts, contexts, [label or None for label in gold or ()], table.numbers)
    for place, column in enumerate(llm_columns):
        batch = batch.append_column(f"llm {place}", pyarrow.array(labels_in(table, column), pyarrow.large_string()))
    return batch


class Rows(Sequence[PoolRow]):
    """The rows that look the same to the person are one item, which the first of them names.

    `version` tells the columns from any others, where that is known. `item_keys` has a hash of each row's item: that of
    its text, unless the text has several.
    """

    def __init__(self, columns: pyarrow.Table, name: str, blank_rows: int, version: str = "") -> None:
        self.name = name
        self.blank_rows = blank_rows
        self._columns = columns
        self._version = version
        self._ids, self._texts, self._labels = (columns[column] for column in ("id", "text", "gold"))
        self.text_keys = columns["text_key"].to_numpy()
        id_keys = columns["id_key"].to_numpy()
        filled = np.flatnonzero(self.text_keys != NO_TEXT)
        self._by_text = Lookup(self.text_keys, filled)
        self._by_id = Lookup(id_keys, filled)
        earlier = self._by_id.of(id_keys[filled])
        clashes = np.flatnonzero(self.text_keys[earlier] != self.text_keys[filled])
        if len(clashes):
            raise self._clash(int(filled[clashes[0]]), int(earlier[clashes[0]]))
        self._firsts = np.arange(len(columns))
        self._firsts[filled] = self._by_text.of(self.text_keys[filled])
        self._variants: dict[int, list[int]] = {}  # by the key of a text that has several items, their rows
        self.edited: dict[str, str] = {}  # from the id of an item whose text has been edited, to the user's id
        self._find_items()

    def _find_items(self) -> None:
        filled = np.flatnonzero(self.text_keys != NO_TEXT)
        self._left_out = np.full(len(self), _EMPTY, np.int8)
        self._left_out[filled] = np.where(self._firsts[filled] == filled, _KEPT, _DUPLICATE)
        self._gold_rows = self.first_rows_with(self._labels.is_valid().to_numpy())
        is_variant = np.isin(self.text_keys, np.array(list(self._variants), np.int64))
        self.item_keys = np.where(is_variant, self._columns["id_key"].to_numpy()[self._firsts], self.text_keys)

    def set_apart_edited(self, asked: Mapping[str, Item]) -> None:
        """Make a new item of each row whose text has changed since it was `asked` about, so an id means one text."""
        ids = None
        id_keys = self._columns["id_key"].to_numpy().copy()
        for row_id, item in asked.items():
            row = self._by_id.get(id_key(row_id))
            if row is None or self.text_keys[row] == text_key(item.text):
                continue
            if ids is None:
                ids = np.array(self._ids.to_pylist(), object)
            item_id = f"{row_id}~{content_id(self._texts[row].as_py())[-6:]}"
            self.edited[item_id] = row_id
            rows = id_keys == id_key(row_id)
            ids[rows] = item_id
            id_keys[rows] = id_key(item_id)
        if ids is not None:
            self._replace_ids(ids, id_keys)

    def tell_apart(self, asked: Mapping[str, Item], has_ids: bool) -> None:
        """Make an item of each context that a text appears in. Rows to which the user gave one id stay one item."""
        contexts = self._columns["context"].combine_chunks().dictionary_encode().indices.to_numpy()
        keys = set(self.text_keys[(contexts != contexts[self._firsts])].tolist())
        keys.update(text_key(item.text) for key, item in asked.items() if item.context and key == id_with_context(item))
        firsts: dict[int, dict[int, int]] = {}  # by a text's key and a context
        for row in np.flatnonzero(np.isin(self.text_keys, np.array(list(keys), np.int64))).tolist():
            named = self._by_id.get(id_key(self._ids[row].as_py())) if has_ids else row
            self._firsts[row] = firsts.setdefault(int(self.text_keys[row]), {}).setdefault(contexts[named], row)
        if not firsts:
            return
        self._variants = {key: list(rows.values()) for key, rows in firsts.items()}
        if not has_ids:
            self._name_variants(asked)
        self._find_items()

    def _name_variants(self, asked: Mapping[str, Item]) -> None:
        ids = np.array(self._ids.to_pylist(), object)
        id_keys = self._columns["id_key"].to_numpy().copy()
        for rows in self._variants.values():
            ids[rows] = ids_of_variants([self._with_context(row) for row in rows], asked)
            id_keys[rows] = list(map(id_key, ids[rows]))
        self._replace_ids(ids[self._firsts], id_keys[self._firsts])

    def _replace_ids(self, ids: np.ndarray, id_keys: np.ndarray) -> None:
        for name, cells in {"id": ids, "id_key": id_keys}.items():
            place = self._columns.column_names.index(name)
            self._columns = self._columns.set_column(place, name, pyarrow.array(cells, self._columns[name].type))
        self._ids = self._columns["id"]
        self._by_id = Lookup(id_keys, np.flatnonzero(self.text_keys != NO_TEXT))

    def keep_ids(self, asked: Collection[str]) -> None:
        """Of an item's rows, let the one that was `asked` about name it, wherever that now stands in the file."""
        rows = [row for row in map(self._by_id.get, map(id_key, asked)) if row is not None]
        repeats = [row for row in rows if self._ids[int(self._firsts[row])].as_py() not in asked]
        if not repeats:
            return
        moved = np.arange(len(self))
        moved[self._firsts[repeats]] = repeats
        self._firsts = moved[self._firsts]
        self._variants = {key: moved[variants].tolist() for key, variants in self._variants.items()}
        self._find_items()

    @property
    def has_variants(self) -> bool:
        """Whether any text has several items."""
        return bool(self._variants)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        return self._row(row, self._ids[row].as_py(), self._texts[row].as_py())

    def __iter__(self) -> Iterator[PoolRow]:
        return map(self._row, range(len(self)), cells_of(self._ids), cells_of(self._texts))

    def items_with_text(self, text: str) -> list[Item]:
        return [self._with_context(row) for row in self._items_of(text_key(text))]

    def _items_of(self, key: int) -> list[int]:
        """Give the rows that name the items of a text."""
        row = self._by_text.get(key)
        return [] if row is None else self._variants.get(key, [int(self._firsts[row])])

    def item_with_id(self, row_id: str) -> Item | None:
        """It bears the id of its item's first row."""
        row = self._by_id.get(id_key(row_id))
        if row is None:
            item_id = next((ours for ours, theirs in self.edited.items() if theirs == row_id), row_id)
            row = self._by_id.get(id_key(item_id))
        return self._item(row)

    def row_of_item(self, item_id: str) -> int | None:
        """Give the row that names an item."""
        row = self._by_id.get(id_key(item_id))
        return None if row is None else int(self._firsts[row])

    def llm_cells(self, place: int) -> pyarrow.ChunkedArray:
        """Give every row's cell in one of `data.llm_columns`."""
        return self._columns[f"llm {place}"]

    def first_rows_with(self, is_marked: np.ndarray) -> np.ndarray:
        """For each row that names an item, give the first of the item's rows that is marked. Others get -1."""
        marked = np.flatnonzero(is_marked & (self.text_keys != NO_TEXT))
        items, firsts = np.unique(self._firsts[marked], return_index=True)
        rows = np.full(len(self), -1)
        rows[items] = marked[firsts]
        return rows

    def labelled_item(self, key: int) -> tuple[Item, str] | None:
        """By the key of its text."""
        row = next((row for row in self._items_of(key) if self._gold_rows[row] >= 0), None)
        if row is None:
            return None
        return Item(self._ids[row].as_py(), self._texts[row].as_py()), self._labels[int(self._gold_rows[row])].as_py()

    def labelled_keys(self) -> np.ndarray:
        return np.unique(self.text_keys[self._gold_rows >= 0])

    def label_counts(self) -> dict[str, int]:
        """Of the distinct texts that have a gold label."""
        codes, names = self._label_codes
        counts = np.bincount(codes[self._gold_rows[self._gold_rows >= 0]], minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))

    def disputed(self) -> int:
        """How many texts have two gold labels."""
        repeats = np.flatnonzero(self._firsts != np.arange(len(self)))
        if not len(repeats):
            return 0
        codes = self._label_codes[0]
        firsts = self._firsts[repeats]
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
        pool = self._pool_of(kept)
        return pool, _Gold(pool, self._labels, self._gold_rows[kept])

    def all_items(self) -> tuple[Pool, np.ndarray]:
        """Give the items of the whole file, those in the test set too, and the key of each."""
        rows = np.flatnonzero((self._firsts == np.arange(len(self))) & (self._left_out != _EMPTY))
        return self._pool_of(rows), self.item_keys[rows]

    def tested_items(self) -> Iterator[tuple[Item, str | None]]:
        """Give each item that is in the test set, with its gold label in this file."""
        for row in np.flatnonzero((self._firsts == np.arange(len(self))) & (self._left_out == _TEST)).tolist():
            gold = int(self._gold_rows[row])
            yield self._with_context(row), self._labels[gold].as_py() if gold >= 0 else None

    def _pool_of(self, rows: np.ndarray) -> Pool:
        counts = np.bincount(self._firsts, minlength=len(self))
        return Pool.of_rows(self._columns.drop_columns("gold"), rows, counts[rows])

    def much_repeated(self) -> str | None:
        """Name the text with the most rows, if it has so many that it may be a placeholder."""
        counts = np.bincount(self._firsts, minlength=1)
        row = int(counts.argmax())
        if counts[row] < min(_MANY_ROWS, max(_LEAST_ROWS, _LEAST_SHARE * len(self))):
            return None
        return (
            f"{counts[row]:,} rows have the text {shown(self._texts[row].as_py())} and look the same to the person, so "
            "one answer labels them all. If they are different things, add a column that tells them apart, such as a "
            "title, to `data.context_columns`, or in a new run to `data.text_column`."
        )

    @property
    def version(self) -> str:
        items = self._left_out.tobytes() + self.item_keys.tobytes() + "".join(self.edited).encode()
        return self._version and hashlib.sha256(self._version.encode() + items).hexdigest()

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
        is_variant = self._variants and int(self.text_keys[row]) in self._variants
        context = self._columns["context"][first].as_py() if is_variant else ""
        return PoolRow(self.edited.get(row_id, row_id), text, item, _LEFT_OUT[self._left_out[row]], context)

    def _with_context(self, row: int) -> Item:
        context = json.loads(self._columns["context"][row].as_py() or "{}")
        return Item(self._ids[row].as_py(), self._texts[row].as_py(), context)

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
        self._pool = pool
        self._labels = labels
        self._rows = rows

    def __len__(self) -> int:
        return int((self._rows >= 0).sum())

    def __getitem__(self, item_id: str) -> str:
        row = int(self._rows[self._pool.positions[item_id]])
        if row < 0:
            raise KeyError(item_id)
        return self._labels[row].as_py()

    def __iter__(self) -> Iterator[str]:
        return (item_id for item_id, row in zip(self._pool.ids, self._rows, strict=True) if row >= 0)
