"""The ledger's SQLite file: opening it, its transactions, and bringing it to this format at the first write.

It has a rollback journal, and no write-ahead log. A log needs shared memory, which NFS and Lustre do not give, and
before SQLite 3.51.3 two writers can corrupt it (https://sqlite.org/wal.html). The price is that a reader keeps writers
waiting, so no read here holds the file's lock for longer than one statement takes.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from imfl_pl.errors import InputError
from imfl_pl.ledger.migrations import ALL_TABLES, FORMAT_VERSION, migration, views_of
from imfl_pl.tables.typed import storable

SYNCHRONOUS = "EXTRA"  # a commit is the journal's removal, so that is synced too
_PATIENCE = 30  # seconds that a read or a write waits for another process's
_FEW_ROWS = 20
BEYOND_ANY_ROW = 2**62


class Store:
    """One connection to the ledger's file, which threads may share.

    A ledger of an older format reads as one of today's, and keeps its format until the first write. Earlier releases
    kept a write-ahead log. It is folded in as soon as the ledger is opened for work, since that can only be done while
    no other connection is open, and the page keeps several.

    Args:
        path: The file, which is made if need be, or ":memory:".
        reading_mode: SQLite's mode, for a ledger that exists and is opened to be read, and not for work.
    """

    home: Path | None = None  # the run folder, by which the paths in it are found again after a move

    def __init__(self, path: Path | str, reading_mode: Literal["ro", "rw"] | None = None) -> None:
        self._lock = threading.RLock()
        self._last_rows: Sequence[int] = ()  # of each table, during a snapshot
        self._path = path
        is_for_work = not reading_mode
        address = path if is_for_work else f"{_as_uri(Path(path))}?mode={reading_mode}"
        self._connection = sqlite3.connect(
            address, timeout=_PATIENCE, check_same_thread=False, isolation_level=None, uri=True
        )
        try:
            if is_for_work:
                self._rows("PRAGMA locking_mode = EXCLUSIVE")  # in which a log needs no shared memory
            self._check()
            self._rows(f"PRAGMA synchronous = {SYNCHRONOUS}")
            self._rows("PRAGMA cache_spill = OFF")  # or a long write would lock readers out before its commit
            self._rows("PRAGMA temp_store = MEMORY")  # reading needs no free space
            if is_for_work:
                self._rows("PRAGMA journal_mode = DELETE")
                self._rows("PRAGMA locking_mode = NORMAL")  # from the next read on
            if self.format == 0:
                with self.transaction():
                    self._migrate()
        except BaseException:
            self.close()
            raise

    @property
    def format(self) -> int:
        return self._value("PRAGMA user_version")

    def close(self) -> None:
        with self._lock:  # closing it under another thread's statement would crash the process
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Save the writes inside together or not at all."""
        with self._lock:
            assert not self._is_a_snapshot, "a snapshot would not see its own writes"
            if self._connection.in_transaction:
                yield
                return
            self._rows("PRAGMA journal_mode = DELETE")  # in case it was opened only to be read
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make the reads inside all of one moment, although the page goes on saving answers. Write nothing there.

        Rows are only ever added, so a moment is just the last row of each table. It holds no lock on the file, and
        keeps no writer waiting however long it lasts.
        """
        with self._lock:
            if self._connection.in_transaction or self._is_a_snapshot:
                yield
                return
            newest = ", ".join(f"(SELECT max(id) FROM {table})" for table in ALL_TABLES)
            try:
                (self._last_rows,) = self._rows(f"SELECT {newest}")
                yield
            finally:
                self._last_rows = ()

    def last_row(self, table: str, until: str | None = None) -> int:
        """Give the id of a table's newest row, or of the newest that was written `until` some time."""
        return self._value(f"SELECT coalesce(max(id), 0) FROM {table} WHERE at <= coalesce(?, at)", until)

    @property
    def _is_a_snapshot(self) -> bool:
        return bool(self._last_rows)

    def _check(self) -> None:
        version = self.format
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self._path} has format {version}; this release reads {FORMAT_VERSION}. Upgrade imfl_pl."
            )
        finding = self._value("PRAGMA quick_check(1)")
        if finding != "ok":
            raise self._damaged(finding.splitlines()[-1])

    def _migrate(self) -> None:
        version = self.format
        if version < FORMAT_VERSION:
            for statement in migration(version):
                self._rows(statement)

    def _add(self, table: str, *values: Any) -> int:
        cells = [storable(value) if isinstance(value, str) else value for value in values]
        statement = f"INSERT INTO {table} VALUES (NULL, CURRENT_TIMESTAMP{', ?' * len(values)})"
        with self.transaction():
            self._migrate()
            return self._connection.execute(statement, cells).lastrowid or 0

    def _value(self, statement: str, *values: Any) -> Any:
        """Run a statement whose result is a single value."""
        return self._rows(statement, *values)[0][0]

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement. A query sees the tables in today's format, and only the rows of the snapshot."""
        try:
            with self._lock:
                if statement.startswith("SELECT"):
                    version = self.format
                    if self._is_a_snapshot or version < FORMAT_VERSION:
                        last_rows = self._last_rows or [BEYOND_ANY_ROW] * len(ALL_TABLES)
                        return self._fetch(f"{views_of(version)} {statement}", [*last_rows, *values])
                return self._fetch(statement, values)
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError:  # its subclasses are about the disk, the lock or the statement
                raise self._damaged(error) from error
            raise

    def _fetch(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run a statement, and hold the file's lock for no longer than SQLite needs.

        Python hands over to other threads at every row, so beside a busy one a long result would hold it for seconds.
        That is why such a result is first put aside in one step.
        """
        execute = self._connection.execute
        if self._connection.in_transaction:
            return execute(statement, values).fetchall()
        with closing(execute(statement, values)) as cursor:
            rows = cursor.fetchmany(_FEW_ROWS)
        if len(rows) < _FEW_ROWS:
            return rows
        try:
            execute(f"CREATE TEMP TABLE result AS {statement}", values)
            return execute("SELECT * FROM temp.result ORDER BY rowid").fetchall()
        finally:
            execute("DROP TABLE IF EXISTS temp.result")

    def _document(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError as error:  # SQLite's own check does not look inside a long value
            raise self._damaged("a saved value is cut or blanked") from error

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self._path} is damaged or is not a ledger ({cause}). It is the run's only record, so nothing can "
            "rebuild it. Restore it from a copy of the run, or start a new run folder with an export as "
            "`data.initial_labels`."
        )


def _as_uri(path: Path) -> str:
    """Give the path as SQLite's URI. That may have no host, so the server of a Windows share is part of the path."""
    parts = urlsplit(path.as_uri())
    if parts.netloc:
        return f"file:////{parts.netloc}{parts.path}"
    return parts.geturl()
