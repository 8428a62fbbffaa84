"""Where a run keeps its files, and the lock that lets one process work there."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from imfl_pl.errors import InputError, RunStopped
from imfl_pl.ledger import Ledger
from imfl_pl.tables import write_whole


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.ledger_path = self.path / "ledger.sqlite"
        self.pool_path = self.path / "pool.jsonl"
        self.config_path = self.path / "config.yaml"
        self.sheets = self.path / "sheets"
        self.curves = self.path / "tensorboard"
        self._lock_path = self.path / ".lock"

    @contextlib.contextmanager
    def reading(self) -> Iterator[Ledger]:
        """The ledger of a run that exists, whether or not another process is working on it."""
        self.require()
        with contextlib.closing(Ledger(self.ledger_path)) as ledger:
            yield ledger

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The folder, for this process alone."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{self.path} cannot be a run folder: {error.strerror}. Choose another.") from error
        lock = FileLock(self._lock_path)
        try:
            lock.acquire(timeout=1)  # `status` holds it for an instant
        except Timeout:
            raise RunStopped(
                f"Another process is working in {self.path}. Wait for it to end, or choose another run folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def working(self) -> Iterator[Ledger]:
        """The ledger, for this process alone. A new folder in which nothing gets recorded is taken away again."""
        is_new, is_unused = not self.path.exists(), False
        try:
            with self.locked():
                try:
                    with contextlib.closing(Ledger(self.ledger_path)) as ledger:
                        try:
                            yield ledger
                        finally:
                            is_unused = is_new and ledger.is_empty()
                finally:
                    if is_unused:
                        self.ledger_path.unlink(missing_ok=True)
        finally:
            if is_unused:
                with contextlib.suppress(OSError):
                    self._lock_path.unlink(missing_ok=True)
                    self.path.rmdir()

    def save_config(self, text: str) -> None:
        with write_whole(self.config_path) as partial:
            partial.write_text(text, encoding="utf-8")

    def require(self) -> None:
        if not self.ledger_path.is_file():
            raise InputError(
                f"{self.path} holds no run. Give the folder that `imfl fit` or `imfl select` had as --run_dir."
            )

    def refuse_to_overwrite(self, output: Path) -> None:
        """A result must not replace the run's own files, a sheet that a person is filling in, or the run's data."""
        with self.reading() as ledger:
            sources = ledger.get("sources", [])
        target = output.expanduser().resolve()
        if target.parent == self.sheets.resolve() or target == self.pool_path.resolve() or str(target) in sources:
            raise InputError(f"{output} is a file that this run reads. Write to another path.")

    def is_busy(self) -> bool:
        """Whether a live process holds the lock. The system frees a killed one's."""
        try:
            with FileLock(self._lock_path, timeout=0.1):
                return False
        except Timeout:
            return True
        except OSError:  # a folder that cannot be written has no process writing in it
            return False
