"""Hashes of ids and texts, and finding a row by one."""

import hashlib

import numpy as np

from imfl_pl.items import content_id

NO_TEXT = -1


def id_key(item_id: str) -> int:
    """Hash an id to a number that fits a signed 64 bits."""
    return int.from_bytes(hashlib.blake2b(item_id.encode(errors="replace"), digest_size=8).digest()) >> 1


def text_key(text: str) -> int:
    """Give a text's content id as a number."""
    return key_of_content(content_id(text)) if text else NO_TEXT


def key_of_content(content: str) -> int:
    return int(content[1:], 16)


def content_of_key(key: int) -> str:
    return f"t{key:015x}"


class Lookup:
    """An index from a key to the first row that has it."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._rows = np.unique(keys, return_index=True)

    def get(self, key: int) -> int | None:
        place = self._keys.searchsorted(key)
        return int(self._rows[place]) if place < len(self._keys) and self._keys[place] == key else None

    def of(self, keys: np.ndarray) -> np.ndarray:
        """Give the first row of each of many keys, which must all be there."""
        order = keys.argsort()  # searching in order stays in the cache
        rows = np.empty_like(order)
        rows[order] = self._rows[self._keys.searchsorted(keys[order])]
        return rows
