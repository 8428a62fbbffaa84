"""Rows in Arrow columns, and finding them by id or by text with no Python object for each."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from imfl_pl.items import content_id

NO_TEXT = -1


def id_key(item_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(item_id.encode(errors="replace"), digest_size=8).digest()) >> 1


def text_key(text: str) -> int:
    return key_of_content(content_id(text)) if text else NO_TEXT


def key_of_content(content: str) -> int:
    return int(content[1:], 16)


def content_of_key(key: int) -> str:
    return f"t{key:015x}"


def make_batch(
    ids: Sequence[str],
    texts: Sequence[str],
    contexts: Sequence[Mapping[str, str]],
    gold: Sequence[str | None] | None = None,
    numbers: Sequence[int] | None = None,
) -> Any:
    """A row that has a text and no id is known by its content. `numbers` are the rows' places in the user's file."""
    import pyarrow  # here, because `export` must start quickly

    keys = list(map(text_key, texts))
    ids = [given or (content_of_key(key) if key != NO_TEXT else "") for given, key in zip(ids, keys, strict=True)]
    words = {"id": ids, "text": texts, "context": [json.dumps(dict(one)) if one else "" for one in contexts]}
    whole = {"id_key": list(map(id_key, ids)), "text_key": keys, "number": numbers or range(len(ids))}
    return pyarrow.record_batch(
        {name: pyarrow.array(cells, pyarrow.large_string()) for name, cells in words.items()}
        | {"gold": pyarrow.array(gold or [None] * len(ids), pyarrow.large_string())}
        | {name: pyarrow.array(cells, pyarrow.int64()) for name, cells in whole.items()}
    )


def cells_of(column: Any) -> Iterator[Any]:
    return itertools.chain.from_iterable(chunk.to_pylist() for chunk in column.chunks)


class Lookup:
    """From a key to the first row that has it, of those `among`."""

    def __init__(self, keys: np.ndarray, among: np.ndarray | None = None) -> None:
        self._keys, firsts = np.unique(keys if among is None else keys[among], return_index=True)
        self._rows = firsts if among is None else among[firsts]

    def get(self, key: int) -> int | None:
        place = self._keys.searchsorted(key)
        return int(self._rows[place]) if place < len(self._keys) and self._keys[place] == key else None

    def of(self, keys: np.ndarray) -> np.ndarray:
        """For keys that are all there."""
        order = np.argsort(keys)  # searching in order stays in the cache
        rows = np.empty(len(keys), np.int64)
        rows[order] = self._rows[self._keys.searchsorted(keys[order])]
        return rows
