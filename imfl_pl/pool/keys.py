"""Finding a row by the hash of its id or text."""

import numpy as np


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
