"""Telling whether a file of the user's is still the one that a run read or wrote."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from imfl_pl.ledger.moved_paths import found_again


def as_file(source: object) -> Path | None:
    """Give the path of a source that is a file. A source may also be a data set's name, or an object."""
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    return path if path and path.is_file() else None


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Stamp:
    """A file as it was. `home` is where the run then lay, so that the file is found again after a move."""

    path: str
    home: str | None
    digest: str | None  # None where only the path is known
    written: str = ""  # its size and time, which spare reading a long file that nobody has touched

    @classmethod
    def of(cls, source: object, home: Path | None, earlier: "Stamp | None" = None) -> "Stamp | None":
        """Stamp a source that is a file. An `earlier` stamp of it lends its digest if the file is untouched."""
        path = as_file(source)
        if path is None:
            return None
        path = path.resolve()
        written = _written(path)
        if earlier and earlier.path == str(path) and earlier.written == written:
            digest = earlier.digest
        else:
            digest = file_digest(path)
        return cls(str(path), str(home) if home else None, digest, written)

    def place(self, home: Path | None) -> Path:
        """Find the file, now that the run lies at `home`."""
        return Path(found_again(self.path, self.home, home))

    def state(self, home: Path | None) -> Literal["same", "edited", "gone"]:
        """Say what has become of the file."""
        path = self.place(home)
        if not path.is_file():
            return "gone"
        is_same = self.digest is None or _written(path) == self.written or file_digest(path) == self.digest
        return "same" if is_same else "edited"


def _written(path: Path) -> str:
    found = path.stat()
    return f"{found.st_size} {found.st_mtime_ns}"
