"""Hashes of ids and texts, and finding a row by one."""

import hashlib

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
