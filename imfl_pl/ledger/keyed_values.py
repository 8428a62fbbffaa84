"""The ledger's two tables of values by key, `settings` and `outputs`. `state.py` lists the keys."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from imfl_pl.ledger.migrations import OUTPUT_KEYS
from imfl_pl.ledger.store import Store


@dataclass(frozen=True)
class SavedRow:
    """One of the values that a key has had."""

    id: int
    at: str
    value: Any

    @property
    def timestamp(self) -> float:
        """Give the time at which it was saved, cut to the second, as the times of files are given."""
        return datetime.fromisoformat(self.at).replace(tzinfo=UTC).timestamp()


class KeyedValues(Store):
    """The part of the ledger that keeps JSON values by key. The newest row of a key counts."""

    def get(self, key: str, default: Any = None) -> Any:
        """Give the value of a key of your own. The package's keys are read through `state` and `outputs`."""
        newest = self._rows(f"SELECT value FROM {_table_of(key)} WHERE key = ? ORDER BY id DESC LIMIT 1", key)
        return self._document(newest[0][0]) if newest else default

    def set(self, key: str, value: Any) -> None:
        """Save a value that JSON can hold, unless the key has it already."""
        text = json.dumps(value)
        if self.get(key) != json.loads(text):
            self._add(_table_of(key), key, text)

    def saved_rows(self, key: str) -> list[SavedRow]:
        """List every value that a key has had, oldest first."""
        rows = self._rows(f"SELECT id, at, value FROM {_table_of(key)} WHERE key = ? ORDER BY id", key)
        return [SavedRow(row, at, self._document(value)) for row, at, value in rows]


def _table_of(key: str) -> str:
    return "outputs" if key.partition("/")[0] in OUTPUT_KEYS else "settings"
