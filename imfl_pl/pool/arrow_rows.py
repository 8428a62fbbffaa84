"""Rows as Arrow columns, which take no Python object for each, and the files that hold them.

Arrow is imported late here, because `export` must start quickly.
"""

import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imfl_pl.items import Item, content_of_key, id_key, text_key
from imfl_pl.pool.keys import Lookup


def make_batch(
    ids: Sequence[str], texts: Sequence[str], contexts: Sequence[Mapping[str, str]], **others: Sequence[str | None]
) -> Any:
    """Put rows into columns, with a hash of each id and text. A row with a text and no id is known by its content."""
    import pyarrow

    keys = list(map(text_key, texts))
    ids = [given or (text and content_of_key(key)) for given, text, key in zip(ids, texts, keys, strict=True)]
    strings = {"id": ids, "text": texts, "context": [json.dumps(dict(one)) if one else "" for one in contexts]} | others
    hashes = {"id_key": list(map(id_key, ids)), "text_key": keys}
    kinds = dict.fromkeys(strings, pyarrow.large_string()) | dict.fromkeys(hashes, pyarrow.int64())
    return pyarrow.record_batch(strings | hashes, pyarrow.schema(kinds))


def write_arrow(path: Path, schema: Any, batches: Iterable[Any]) -> None:
    """Write batches of rows, or tables, as one Arrow file."""
    import pyarrow

    # Given only the path, Arrow leaves the file open, and Windows could not rename it.
    with pyarrow.OSFile(str(path), "wb") as file, pyarrow.ipc.new_file(file, schema) as writer:
        for batch in batches:
            writer.write(batch)


def read_arrow(path: Path) -> Any:
    """Map an Arrow file's table. Windows cannot replace or delete a mapped file, so there it is read into memory."""
    import pyarrow

    open_file = pyarrow.OSFile if sys.platform == "win32" else pyarrow.memory_map
    with open_file(str(path)) as file:
        return pyarrow.ipc.open_file(file).read_all()


def cells_of(column: Any) -> Iterator[Any]:
    """Go through a column's cells, with only one chunk of them as Python objects at a time."""
    return itertools.chain.from_iterable(chunk.to_pylist() for chunk in column.chunks)


def item_at(columns: Any, row: int) -> Item:
    """Read one row of some Arrow columns as an item, with its context."""
    context = json.loads(columns["context"][row].as_py() or "{}")
    return Item(columns["id"][row].as_py(), columns["text"][row].as_py(), context)


@dataclass(eq=False)
class Ids(Sequence[str]):
    """The ids that a column has in some `rows`, which must be in the column's order."""

    column: Any
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: Any) -> Any:
        return self.column[self.rows[position]].as_py()

    def __iter__(self) -> Iterator[str]:
        return itertools.compress(cells_of(self.column), np.bincount(self.rows))


@dataclass(eq=False)
class ById(Mapping[str, Any]):
    """A mapping from each of some `ids` to the `value_at` its position, which a `lookup` of their keys finds."""

    ids: Sequence[str]
    lookup: Lookup
    value_at: Callable[[int], Any]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, item_id: str) -> Any:
        position = self.lookup.get(id_key(item_id))
        if position is None:
            raise KeyError(item_id)
        return self.value_at(position)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)
