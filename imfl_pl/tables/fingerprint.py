"""A hash of a table's cells that survives a spreadsheet: saving, sorting, and respelling numbers leave it as it is."""

import hashlib
import re
from array import array
from collections.abc import Collection, Sequence
from typing import Any

from imfl_pl.tables.table import column_key, with_line_feeds

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_TRUTH_VALUES = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}


class Fingerprint:
    """The hash of every column but the one for `labels` and the `others` that a person is meant to edit.

    `gaps` has the key of each row that has no label.
    """

    def __init__(self, columns: Sequence[str], labels: str, others: Collection[str] = ()) -> None:
        edited = [labels, *others]
        self._covered = sorted((column_key(name), columns.index(name)) for name in columns if name not in edited)
        self._labels = columns.index(labels)
        self._sum = 0
        self.gaps = array("Q")

    def add(self, row: Sequence[Any]) -> int:
        """Count a row in, and return its key. A blank row has the key 0."""
        cells = ((name, _plain(row[place])) for name, place in self._covered)
        text = "\0".join(f"{name}\0{cell}" for name, cell in cells if cell)
        if not text:
            return 0
        key = int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())
        self._sum += key
        if not row[self._labels]:
            self.gaps.append(key)
        return key

    @property
    def digest(self) -> str:
        return f"{self._sum:x}"


def _plain(cell: Any) -> str:
    """Spell a cell in one way, whichever program has saved it."""
    if cell is None:
        return ""
    text = str(cell).strip().removeprefix("'").lstrip()  # the guard before a formula, which not every format has
    if _NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')):.15g}"
    return _TRUTH_VALUES.get(text) or with_line_feeds(text)
