"""Where a run keeps its files, and the lock that lets one process work there."""

import contextlib
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from imfl_pl.errors import InputError
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.locks import holding, is_held, why_locks_are_local
from imfl_pl.ledger.migrations import FORMAT_VERSION
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.tables.whole import write_whole

_HOME = "# Saved in "


class RunFolder:
    """The paths of a run's files, and the ways to open its ledger."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.ledger_path = self.path / "ledger.sqlite"
        self.config_path = self.path / "config.yaml"
        self.sheets = self.path / "sheets"
        self.curves = self.path / "tensorboard"
        self.tables = self.path / "tables"
        self.downloads = self.path / "downloads"
        self.uploads = self.path / "uploads"
        self.page = self.path / "page"
        self.page_pool = self.page / "pool.arrow"
        self.page_upload = self.page / "upload"  # a file that is still arriving
        self._lock_path = self.path / ".lock"

    @property
    def pool_path(self) -> Path:
        """Give the path of the run's copy of the pool's rows."""
        return upgrade.pool_path(self.path / "pool.arrow")

    @property
    def has_a_ledger(self) -> bool:
        return self.ledger_path.is_file()

    @contextlib.contextmanager
    def reading(self) -> Iterator[Ledger]:
        """Open the ledger of a run that exists, whether or not another process is working on it."""
        self.require()
        self._require_a_record()
        with contextlib.ExitStack() as stack:
            ledger = self._open_in_place() or self._open_a_copy(stack.enter_context(tempfile.TemporaryDirectory()))
            ledger.home = self.path.resolve()
            yield stack.enter_context(contextlib.closing(ledger))

    def reading_or_blank(self) -> contextlib.AbstractContextManager[Ledger]:
        """Open the ledger to read it, or else an empty one in memory, where the folder holds no run."""
        return self.reading() if self.has_a_ledger else contextlib.closing(Ledger(":memory:"))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for this process alone."""
        self._make(self.path)
        busy = f"Another process is working in {self.path}. Wait for it to end, or choose another run folder."
        with holding(self._lock_path, busy, seconds=1):  # `status` holds it for an instant
            yield

    @contextlib.contextmanager
    def working(self) -> Iterator[Ledger]:
        """Open the ledger for this process alone. A new folder in which nothing gets recorded is taken away again."""
        is_new = not self.path.exists()
        is_unused = False
        try:
            with self.locked():
                self._require_a_record()
                with contextlib.closing(Ledger(self.ledger_path)) as ledger:
                    ledger.home = self.path.resolve()
                    try:
                        yield ledger
                    finally:
                        is_unused = is_new and ledger.is_empty()
                        if is_unused:
                            ledger.close()  # Windows deletes no open file
                            self.ledger_path.unlink(missing_ok=True)
        finally:
            if is_unused:
                self._remove()

    @contextlib.contextmanager
    def hosting(self) -> Iterator[None]:
        """Make the folder ready for the page. A new one in which nothing gets recorded is taken away again."""
        is_new = not self.path.exists()
        self._require_a_record()
        self._make(self.page)
        try:
            yield
        finally:
            if is_new and self._is_unused():
                shutil.rmtree(self.page)
                self.ledger_path.unlink(missing_ok=True)
                self._remove()

    def save_config(self, text: str) -> None:
        """Save the run's settings, under a head that says where the run lies and what its format is."""
        home = json.dumps(str(self.path.resolve()))
        with write_whole(self.config_path) as partial:
            partial.write_text(f"{_HOME}{home}\n# Format {FORMAT_VERSION}\n{text}", encoding="utf-8")

    def has_the_users_config(self) -> bool:
        """Say whether `config.yaml` is there and was not saved by a run, so that it must not be replaced."""
        return self.config_path.is_file() and self.config_home() is None

    def saved_config(self) -> Any:
        """Give the saved settings. A run from Python has none, and a damaged config must not stop a command."""
        import yaml

        try:
            return yaml.safe_load(self.config_path.read_bytes())
        except (FileNotFoundError, yaml.YAMLError):
            return None

    def config_home(self) -> str | None:
        """Say where the run was when its config was saved. Format 1 does not say."""
        line = self.config_path.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        with contextlib.suppress(ValueError):
            return json.loads(line.removeprefix(_HOME)) if line.startswith(_HOME) else None
        return None

    def with_paths_found(self, config: Any) -> Any:
        """Give the run's saved config with each of its paths found again, in case the project has moved."""
        return with_paths_found(config, self.config_home(), self.path.resolve())

    def require(self) -> None:
        """Raise `InputError` unless the folder holds a run."""
        if not self.has_a_ledger:
            self._require_a_record()
            raise InputError(
                f"{self.path} holds no run. Give the folder that `imfl fit` or `imfl select` had as --run_dir."
            )

    def is_busy(self) -> bool:
        """Say whether a live process holds the lock. The system frees a killed one's."""
        return is_held(self._lock_path)

    def _open_in_place(self) -> Ledger | None:
        """Open the ledger to read it. Returns None where SQLite cannot do that, or could do harm."""
        if why_locks_are_local(self.path):  # it would take another machine's journal for a killed run's, and undo it
            return None
        # A connection that may write undoes a killed run's half-made write, as it must. But it would also fold in the
        # log of an earlier release, whose folder is to stay as it is.
        mode: Literal["ro", "rw"] = "ro" if Path(f"{self.ledger_path}-wal").exists() else "rw"
        try:
            return Ledger(self.ledger_path.resolve(), mode)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:  # a copy made during a write would be torn
                raise
            return None

    def _open_a_copy(self, scratch: str) -> Ledger:
        """Read a copy, for instance where a killed run's journal lies in a read-only folder."""
        copy = Path(scratch, self.ledger_path.name)
        for suffix in ("", "-journal", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{self.ledger_path}{suffix}", f"{copy}{suffix}")
        return Ledger(copy)

    def _make(self, path: Path) -> None:
        try:
            path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{self.path} cannot be a run folder: {error.strerror}. Choose another.") from error

    def _remove(self) -> None:
        """Take the folder away, if it holds nothing but its lock."""
        with contextlib.suppress(OSError):
            self._lock_path.unlink(missing_ok=True)
            self.path.rmdir()

    def _is_unused(self) -> bool:
        if not self.ledger_path.exists():
            return True
        with self.reading() as ledger:
            return ledger.is_empty() and not self.is_busy()

    def _require_a_record(self) -> None:
        """Refuse a run that has lost its ledger. To begin again without a word would buy every label twice."""
        is_lost = not (self.has_a_ledger and self.ledger_path.stat().st_size)
        if is_lost and (any(self.path.glob("checkpoints/fit-*.pt")) or any(self.sheets.glob("round-*"))):
            raise InputError(
                f"{self.ledger_path} is missing or empty, and it is the run's only record. Restore it from a copy of "
                "the run, or begin again in another folder."
            )
