"""Every row of the pool's file: its id, its gold label, and whether it is left out."""

import functools
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from imfl_pl.errors import InputError, Message, counted, shown
from imfl_pl.items import (
    NO_TEXT,
    Item,
    content_id,
    id_key,
    id_with_context,
    is_bound_to_its_context,
    key_of_content,
    text_key,
)
from imfl_pl.pool.arrow_rows import ById, Ids, cells_of, item_at
from imfl_pl.pool.cache import StoredRows
from imfl_pl.pool.keys import Lookup
from imfl_pl.pool.pool import Pool, PoolRow
from imfl_pl.pool.same_text import ids_of_variants, same_items
from imfl_pl.pool.sources import Sources

_LEFT_OUT = ("", "empty", "duplicate", "test")
_KEPT, _EMPTY, _DUPLICATE, _TEST = range(4)
_MANY_ROWS = 20  # a text of so many is named
_LEAST_ROWS = 3  # and in a short file, one of so many
_LEAST_SHARE = 0.02  # that are such a share of it


class Rows:
    """The rows of the pool's file, by their place. Those that look the same to the person are one item.

    An item is named by the first of its rows, or by the one under whose id the run has `asked` about it.
    `item_keys` has a hash of each row's item: that of its text, unless the text has several items.
    """

    def __init__(self, stored: StoredRows, sources: Sources, asked: Mapping[str, Item]) -> None:
        self.name = stored.name
        self.blank_rows = stored.blank_rows
        self.columns = {name: stored.columns[name] for name in stored.columns.column_names}  # quicker to look up
        self._version = stored.version
        self.text_keys = self.columns["text_key"].to_numpy()
        self._has_text = self.text_keys != NO_TEXT
        self._by_text = Lookup(self.text_keys)
        self._index_ids()
        self._check_ids()
        # For each row, the row that names its item.
        self._firsts = np.where(self._has_text, self._by_text.of(self.text_keys), np.arange(len(self)))
        self._variants: dict[int, list[int]] = {}  # by the key of a text that has several items, their rows
        self.edited: dict[str, str] = {}  # from the id of an edited or `take_over` item, to the user's id
        self._edited_ids: dict[str, str] = {}  # the reverse
        if sources.id_column:
            self._set_apart_edited(asked)
        if sources.context_columns:
            self._tell_apart(asked, bool(sources.id_column))
        if sources.id_column:
            self._keep_ids(asked)

        self._is_first = self._firsts == np.arange(len(self))
        self._left_out = np.select([~self._has_text, self._is_first], [_EMPTY, _KEPT], _DUPLICATE).astype(np.int8)
        self._gold_rows = self.first_rows_with(self.columns["gold"].is_valid().to_numpy())
        self._is_keyed_by_id = self._have_texts(self._variants)

    @functools.cached_property
    def item_keys(self) -> np.ndarray:
        return np.where(self._is_keyed_by_id, self._id_keys[self._firsts], self.text_keys)

    def key_items_by_id(self) -> None:
        """Tell every item by its id, where another file may have its text in another context."""
        self._is_keyed_by_id = self._has_text

    def rename_items(self, ids: Mapping[str, str]) -> None:
        """Give some items other ids, in all their rows."""
        new_ids = {id_key(old): new for old, new in ids.items() if old != new}
        keys = self._id_keys[self._firsts]
        self._replace_ids({row: new_ids[keys[row]] for row in np.flatnonzero(np.isin(keys, list(new_ids)))})

    def take_over(self, of_inputs: Iterable[Item], asked: Mapping[str, Item]) -> None:
        """Let the rows that the user has since added from another file keep the ids under which they were asked."""
        taken: dict[str, Item] = {}  # by the id that the row has here
        items_with_text = functools.cache(self.items_with_text)  # a text may be here in thousands of contexts
        for item in of_inputs:
            if self._row_with_id(item.id) is None:
                (same,) = same_items([item], items_with_text(item.text))
                if same and same.id not in asked:
                    taken[same.id] = item
        if not taken:
            return
        for row_id, item in taken.items():
            self.edited[item.id] = self.edited.pop(row_id, row_id)
            self._edited_ids[self.edited[item.id]] = item.id
        self._replace_ids({self._row_with_id(row_id): item.id for row_id, item in taken.items()})
        bound = filter(is_bound_to_its_context, taken.values())
        self._is_keyed_by_id |= self._have_texts(text_key(item.text) for item in bound)

    def _index_ids(self) -> None:
        self._id_keys = np.where(self._has_text, self.columns["id_key"], NO_TEXT)
        self._by_id = Lookup(self._id_keys)

    def _check_ids(self) -> None:
        earlier = self._by_id.of(self._id_keys)
        clashes = self.text_keys[earlier] != self.text_keys
        if clashes.any():
            row = clashes.argmax()
            numbers = self.columns["number"]
            words = (
                f"{self.name}, row {numbers[row]} has the id {shown(self.cell('id', row))}, as row "
                f"{numbers[earlier[row]]} does with another text. Make the ids distinct, or"
            )
            raise InputError(Message(f"{words} leave out `data.id_column`.", f"{words} take no column for the ids."))

    def _set_apart_edited(self, asked: Mapping[str, Item]) -> None:
        """Make a new item of each row whose text has changed since it was `asked` about, so an id means one text."""
        new_ids: dict[Any, str] = {}
        for row_id, item in asked.items():
            row = self._row_with_id(row_id)
            if row is not None and self.text_keys[row] != text_key(item.text):
                item_id = f"{row_id}~{content_id(self.cell('text', row))[-6:]}"
                self.edited[item_id] = row_id
                self._edited_ids[row_id] = item_id
                new_ids |= dict.fromkeys(np.flatnonzero(self._id_keys == id_key(row_id)), item_id)
        self._replace_ids(new_ids)

    def _tell_apart(self, asked: Mapping[str, Item], has_ids: bool) -> None:
        """Make an item of each context that a text appears in. Rows to which the user gave one id stay one item."""
        contexts = self._codes("context")[0]
        keys = set(self.text_keys[contexts != contexts[self._firsts]])
        keys.update(text_key(item.text) for key, item in asked.items() if item.context and key == id_with_context(item))
        rows = np.flatnonzero(self._have_texts(keys)).tolist()
        if has_ids:
            contexts = contexts[self._by_id.of(self._id_keys)]
        firsts: dict[int, dict[int, int]] = {}  # by a text's key and a context
        for row in rows:
            self._firsts[row] = firsts.setdefault(self.text_keys[row], {}).setdefault(contexts[row], row)
        self._variants = {key: list(by_context.values()) for key, by_context in firsts.items()}
        if not has_ids:
            ids: dict[int, str] = {}
            for key, variants in self._variants.items():
                ids.update(zip(variants, ids_of_variants(self.items_with_key(key), asked), strict=True))
            self._replace_ids({row: ids[self._firsts[row]] for row in rows})

    def _replace_ids(self, new_ids: Mapping[Any, str]) -> None:
        if not new_ids:
            return
        ids = self.columns["id"].to_pylist()
        for row, new_id in new_ids.items():
            ids[row] = new_id
            self._id_keys[row] = id_key(new_id)
        self.columns["id"] = pyarrow.chunked_array([ids])
        self.columns["id_key"] = pyarrow.array(self._id_keys)
        self._index_ids()

    def _keep_ids(self, asked: Mapping[str, Item]) -> None:
        """Of an item's rows, let the one that was `asked` about name it, wherever that now stands in the file."""
        moved = np.arange(len(self))
        for row in map(self._row_with_id, asked):
            if row is not None and self.cell("id", self._firsts[row]) not in asked:
                moved[self._firsts[row]] = row
        self._firsts = moved[self._firsts]
        self._variants = {key: moved[variants].tolist() for key, variants in self._variants.items()}

    @property
    def has_variants(self) -> bool:
        """Say whether any text has several items, here or in another file."""
        return bool(self._is_keyed_by_id.any())

    @property
    def keys_with_variants(self) -> set[int]:
        """Give the keys of the texts that have several items."""
        return set(self._variants)

    @functools.cached_property
    def has_context(self) -> bool:
        return bool(np.count_nonzero(compute.binary_length(self.columns["context"])))

    @functools.cached_property
    def with_html(self) -> int:
        """Count the rows whose HTML is read as its words."""
        return int(np.count_nonzero(compute.binary_length(self.columns["cell"])))

    def cell(self, column: str, row: int | np.integer) -> str:
        """Give one row's cell in one of the `columns`."""
        return self.columns[column][row].as_py()

    def __len__(self) -> int:
        return len(self.text_keys)

    def __iter__(self) -> Iterator[PoolRow]:
        columns = (cells_of(self.columns[name]) for name in ("id", "text", "cell"))
        for row, (row_id, text, cell) in enumerate(zip(*columns, strict=True)):
            first = self._firsts[row]
            item = row_id if first == row else self.cell("id", first)
            context = self.cell("context", first) if self.has_context else ""
            yield PoolRow(
                self.edited.get(row_id, row_id), text, text and item, _LEFT_OUT[self._left_out[row]], context, cell
            )

    def items_with_text(self, text: str) -> list[Item]:
        """Give the items that have this text, each with its context."""
        return self.items_with_key(text_key(text)) if text else []

    def items_with_key(self, key: int) -> list[Item]:
        """Give the items whose text has this key."""
        return [item_at(self.columns, row) for row in self._rows_of(key)]

    def item_with_id(self, row_id: str) -> Item | None:
        """Give the item of the row with this id. It bears the id of the row that names it, and no context."""
        row = self._row_with_id(self._edited_ids.get(row_id, row_id))
        return None if row is None else Item(self.cell("id", self._firsts[row]), self.cell("text", row))

    def row_of_item(self, item_id: str) -> int | None:
        """Give the row that names an item."""
        row = self._row_with_id(item_id)
        return None if row is None else self._firsts[row]

    def first_rows_with(self, is_marked: np.ndarray) -> np.ndarray:
        """For each row that names an item, give the first of the item's rows that is marked. Others get -1."""
        marked = np.flatnonzero(is_marked & self._has_text)
        items, firsts = np.unique(self._firsts[marked], return_index=True)
        rows = np.full_like(self._firsts, -1)
        rows[items] = marked[firsts]
        return rows

    def labelled_item(self, content: str) -> tuple[Item, str] | None:
        """Give the first item that has a gold label and the text with this content id, and that label."""
        for row in self._rows_of(key_of_content(content)):
            label = self._gold_label(row)
            if label:
                return Item(self.cell("id", row), self.cell("text", row)), label
        return None

    def labelled_keys(self) -> np.ndarray:
        """Give the keys of the texts that have a gold label."""
        return np.unique(self.text_keys[self._gold_rows >= 0])

    def label_counts(self) -> dict[str, int]:
        """Count the items that have each gold label."""
        codes, names = self._codes("gold")
        counts = np.bincount(codes[self._gold_rows[self._gold_rows >= 0]], minlength=len(names))
        return dict(zip(names.to_pylist(), counts.tolist(), strict=True))

    def disputed(self) -> int:
        """Count the items whose rows have different gold labels."""
        codes = self._codes("gold")[0]
        differs = ~self._is_first & (codes >= 0) & (codes != codes[self._gold_rows[self._firsts]])
        return len(np.unique(self._firsts[differs]))

    def leave_out_for_testing(self, items: Iterable[Item]) -> None:
        self._left_out[self._have_texts(text_key(item.text) for item in items)] = _TEST

    def pool(self, without_gold: Collection[str] = ()) -> tuple[Pool, Mapping[str, str]]:
        """Give the items that are not left out, and by id their gold labels other than those named."""
        is_kept = self._left_out == _KEPT
        rows = np.flatnonzero(is_kept & (self._gold_rows >= 0))
        if without_gold:
            codes, names = self._codes("gold")
            is_wanted = np.array([name not in without_gold for name in names.to_pylist()])
            rows = rows[is_wanted[codes[self._gold_rows[rows]]]]
        gold = ById(Ids(self.columns["id"], rows), Lookup(self._id_keys[rows]), lambda at: self._gold_label(rows[at]))
        return self._pool_of(is_kept), gold

    def all_items(self) -> tuple[Pool, np.ndarray]:
        """Give the items of the whole file, those in the test set too, and the key of each."""
        is_an_item = self._is_first & self._has_text
        return self._pool_of(is_an_item), self.item_keys[is_an_item]

    def tested_items(self) -> Iterator[tuple[Item, str | None]]:
        """Give each item that is in the test set, with its gold label in this file."""
        for row in np.flatnonzero(self._is_first & (self._left_out == _TEST)).tolist():
            yield item_at(self.columns, row), self._gold_label(row)

    def much_repeated(self) -> str | None:
        """Name the text with the most rows, if it has so many that it may be a placeholder."""
        counts = np.bincount(self._firsts)
        row = counts.argmax()
        if counts[row] < min(_MANY_ROWS, max(_LEAST_ROWS, _LEAST_SHARE * len(self))):
            return None
        found = f"{counts[row]:,} rows have the text {shown(self.cell('text', row))}"
        return Message(
            f"{found} and look the same to the person, so one answer labels them all. If they are different things, "
            "add a column that tells them apart, such as a title, to `data.context_columns`, or in a new run to "
            "`data.text_column`.",
            f"{found}, so one answer labels them all. If they are different things, start a new run that also shows a "
            "column which tells them apart, such as a title.",
        )

    @property
    def version(self) -> str:
        """Give a hash that tells these rows and their items from any others, or an empty string if none is known."""
        items = self._left_out.tobytes() + self.item_keys.tobytes() + "".join(self.edited).encode()
        return self._version and hashlib.sha256(self._version.encode() + items).hexdigest()

    def describe(self, title: str = "") -> str:
        """Say how many texts are in the pool, and how many rows are left out."""
        counts = np.bincount(self._left_out, minlength=len(_LEFT_OUT))
        counts[_EMPTY] += self.blank_rows
        kinds = {_EMPTY: "empty", _DUPLICATE: "duplicate", _TEST: "in the test set"}
        left_out = ", ".join(f"{counts[kind]:,} {words}" for kind, words in kinds.items() if counts[kind])
        kept = f"{title or self.name}: {counts[_KEPT]:,} texts in the pool"
        plain = f"Your file has {counted(counts[_KEPT], 'text')} to label."
        if not left_out:
            return Message(f"{kept}.", plain)
        return Message(f"{kept}; left out: {left_out}.", f"{plain} Rows that are not asked about: {left_out}.")

    def _row_with_id(self, row_id: str) -> int | None:
        return self._by_id.get(id_key(row_id))

    def _rows_of(self, key: int) -> list[int]:
        """Give the rows that name the items of a text."""
        row = self._by_text.get(key)
        return [] if row is None else self._variants.get(key, [self._firsts[row]])

    def _have_texts(self, keys: Iterable[int]) -> np.ndarray:
        """Say for each row whether its text has one of these keys."""
        return np.isin(self.text_keys, list(keys))

    def _gold_label(self, row: int) -> str | None:
        gold = self._gold_rows[row]
        return self.cell("gold", gold) if gold >= 0 else None

    def _codes(self, column: str) -> tuple[np.ndarray, pyarrow.Array]:
        """Give each row's place among a column's distinct cells, or -1 if it has none, and those cells."""
        encoded = self.columns[column].combine_chunks().dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary

    def _pool_of(self, is_taken: np.ndarray) -> Pool:
        rows = np.flatnonzero(is_taken)
        return Pool.of_rows(self.columns, rows, np.bincount(self._firsts)[rows])
