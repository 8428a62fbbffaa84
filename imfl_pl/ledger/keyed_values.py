"""The ledger's two tables of values by key, `settings` and `outputs`. `state.py` lists the keys."""

import json
from dataclasses import dataclass
from typing import Any

from imfl_pl.ledger.migrations import OUTPUT_KEYS, in_this_format
from imfl_pl.ledger.store import Store
from imfl_pl.ledger.task_history import Table


@dataclass(frozen=True)
class SavedRow:
    """One of the values that a key has had."""

    id: int
    at: str
    value: Any


class KeyedValues(Store):
    def get(self, key: str, default: Any = None) -> Any:
        """For a key of your own. `state` and `outputs` own the package's."""
        table = in_this_format(_table_of(key), self.format)
        newest = self._rows(f"SELECT value FROM {table} WHERE key = ? ORDER BY id DESC LIMIT 1", key)
        return self._document(newest[0][0]) if newest else default

    def set(self, key: str, value: Any) -> None:
        if self.get(key) != json.loads(json.dumps(value)):
            self._add(_table_of(key), key, json.dumps(value))

    def saved_rows(self, key: str) -> list[SavedRow]:
        """List every value that a key has had, oldest first."""
        statement = f"SELECT id, at, value FROM {in_this_format(_table_of(key), self.format)} WHERE key = ? ORDER BY id"
        return [SavedRow(row, at, self._document(value)) for row, at, value in self._rows(statement, key)]

    def last_row(self, table: Table, until: str | None = None) -> int:
        """Give the id of a table's newest row, or of the newest that was written `until` some time."""
        rows = in_this_format(table, self.format)
        return self._rows(f"SELECT coalesce(max(id), 0) FROM {rows} WHERE at <= coalesce(?, at)", until)[0][0]


def _table_of(key: str) -> str:
    return "outputs" if key.partition("/")[0] in OUTPUT_KEYS else "settings"
