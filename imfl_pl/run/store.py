"""The ledger's SQLite file: opening it, its transactions, and bringing it to this format at the first write."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from imfl_pl.errors import InputError
from imfl_pl.run.migrations import FORMAT_VERSION, migration


class Store:
    def __init__(self, path: Path | str) -> None:
        """`path` may be a `file:` URI. A ledger of an older format stays as it is until the first write."""
        self._lock, self._is_a_snapshot = threading.RLock(), False
        self._name = unquote(urlsplit(path).path) if isinstance(path, str) and path.startswith("file:") else path
        self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level=None, uri=True)
        try:
            if (version := self.format) > FORMAT_VERSION:
                raise InputError(
                    f"{self._name} has format {version}; this release reads {FORMAT_VERSION}. Upgrade imfl_pl."
                )
            if (finding := self._rows("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise self._damaged(finding.splitlines()[-1])
            self._rows("PRAGMA synchronous = FULL")
            if version == 0:
                self._rows("PRAGMA journal_mode = WAL")  # readers never wait for the run, nor it for them
                with self.transaction():
                    self._migrate()
        except BaseException:
            self.close()
            raise

    @property
    def format(self) -> int:
        return self._rows("PRAGMA user_version")[0][0]

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The writes inside are saved together or not at all."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The reads inside are all of one moment, although the page goes on saving answers. Write nothing there."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN")
                self._is_a_snapshot = True
                try:
                    yield
                finally:
                    self._is_a_snapshot = False

    def _migrate(self) -> None:
        if (version := self.format) < FORMAT_VERSION:
            for statement in migration(version):
                self._rows(statement)

    def _add(self, table: str, *values: Any) -> int:
        storable = [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]
        statement = f"INSERT INTO {table} VALUES (NULL, CURRENT_TIMESTAMP{', ?' * len(values)})"
        with self.transaction():
            self._migrate()
            return self._connection.execute(statement, storable).lastrowid or 0

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError:  # its subclasses are about the disk, the lock or the statement
                raise self._damaged(error) from error
            raise

    def _document(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError as error:  # SQLite's own check does not look inside a long value
            raise self._damaged("a saved value is cut or blanked") from error

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self._name} is damaged or is not a ledger ({cause}). It is the run's only record, so nothing can "
            "rebuild it. Restore it from a copy of the run, or start a new run folder with an export as "
            "`data.initial_labels`."
        )
