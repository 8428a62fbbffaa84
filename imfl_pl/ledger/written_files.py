"""The record of the outputs that this program has written, by what they hold and not by where they lie."""

from array import array
from contextlib import suppress
from pathlib import Path

from imfl_pl.cache import cache_folder
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.migrations import FORMAT_VERSION
from imfl_pl.tables.fingerprint import Fingerprint

FOLDER = "written"


class WrittenFiles:
    """The notes on what was written, by which an output of ours is told from somebody's work.

    Each note is a file of its own, named by a hash. So it needs no lock, and another process may work in the run.

    The notes are kept twice. Those in the run's folder travel with it. Those in the user's cache serve a run that
    cannot be written to, and a new run whose output has the name of an old one's.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._in_run = folder.path / FOLDER
        self._in_cache = cache_folder() / FOLDER

    def add(self, digest: str) -> None:
        """Note the hash of a whole file."""
        self._add(f"file-{digest}", b"")

    def has(self, digest: str) -> bool:
        return self._find(f"file-{digest}") is not None

    def add_table(self, fingerprint: Fingerprint) -> None:
        """Note what an import needs to tell whether more than the labels has been edited."""
        self._add(f"table-{fingerprint.digest}", fingerprint.gaps.tobytes())

    def gaps_of(self, fingerprint: Fingerprint) -> set[int] | None:
        """Give the keys of the rows that were written with no label, or None if no such table was written."""
        note = self._find(f"table-{fingerprint.digest}")
        if note is None:
            return None
        try:
            return set(array(fingerprint.gaps.typecode, note.read_bytes()))
        except ValueError:  # a full disk has cut it short
            return None

    def _add(self, name: str, content: bytes) -> None:
        for place in self._places_to_write():
            with suppress(OSError):  # without its note a file is only kept, which loses nothing
                place.mkdir(exist_ok=True)
                (place / name).write_bytes(content)

    def _places_to_write(self) -> list[Path]:
        """List where a note goes. A run of an older format stays as it is, as does a folder where none has begun."""
        if self._folder.has_a_ledger:
            with self._folder.reading() as ledger:
                if ledger.format == FORMAT_VERSION and not ledger.is_empty():
                    return [self._in_run, self._in_cache]
        return [self._in_cache]

    def _find(self, name: str) -> Path | None:
        return next(filter(Path.is_file, (self._in_run / name, self._in_cache / name)), None)
