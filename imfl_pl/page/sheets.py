"""Reading the run's sheets while the page is open: before its first text, and whenever one is saved."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable

from imfl_pl import console
from imfl_pl.errors import InputError, plainly
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.sheet_reader import SheetReader, sheet_paths

_LOOKS_EVERY = 0.5  # seconds
_MOST_LINES = 5


class SheetWatcher:
    """Reads the sheets in the server, since the process behind it may be loading, training or stopped."""

    def __init__(
        self, folder: RunFolder, ledger: Ledger, lock: threading.RLock, new_reader: Callable[[], SheetReader]
    ) -> None:
        self._folder = folder
        self._ledger = ledger
        self._lock = lock
        self._new_reader = new_reader
        self._last_read: object = None
        self.lines: list[str] = []  # for the expert, on what the last reading did not save
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        self.read_changes()
        self._thread.start()

    def close(self) -> None:
        self._is_over.set()
        self._thread.join()

    def read_changes(self) -> None:
        """Save what the sheets say, unless they are as they were. A reading that fails is tried again."""
        with self._lock, contextlib.suppress(OSError, sqlite3.OperationalError):
            files = self._files()
            present = (files, self._ledger.tasks.now, self._ledger.state.people)
            if present != self._last_read:
                self.lines = self._read()[:_MOST_LINES] if files and self._ledger.state.task else []
                self._last_read = present

    def _read(self) -> list[str]:
        said: list[str] = []
        console.listeners.append(said.append)
        try:
            with self._ledger.transaction():
                reader = self._new_reader()
                reader.save(self._folder, self._ledger)
        except InputError as error:
            return [f"The sheets are not read. {plainly(error)}"]
        finally:
            console.listeners.remove(said.append)
        return [*(f"Not saved: {plainly(fault)}" for fault in reader.faults), *map(plainly, said)]

    def _watch(self) -> None:
        before = None
        while not self._is_over.wait(_LOOKS_EVERY):
            with contextlib.suppress(OSError):  # a file went while it was looked at
                files = self._files()
                if files == before:  # or one may be half written
                    self.read_changes()
                before = files

    def _files(self) -> list[tuple[str, int, int]]:
        found = [(path.name, path.stat()) for path in sheet_paths(self._folder)]
        return [(name, stat.st_mtime_ns, stat.st_size) for name, stat in found]
