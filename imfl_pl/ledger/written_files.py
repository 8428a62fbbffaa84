"""The record of the outputs that this program has written, by what they hold and not by where they lie."""

import hashlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from imfl_pl.cache import cache_folder
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.migrations import FORMAT_VERSION
from imfl_pl.tables.fingerprint import Fingerprint

FOLDER = "written"
_MOST_SECONDS_BEFORE = 5  # that a file was finished before the ledger recorded it


class WrittenFiles:
    """Each note is a file of its own, named by a hash. So it needs no lock, and another process may work in the run.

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

    def add_weighed(self, note: str) -> None:
        """Note the predictions of a file that an LLM had a say in."""
        self._add(f"{self._weighed_here}-{_hashed(note)}", note.encode())

    def weighed(self) -> Iterator[str]:
        """Give those notes, the newest first. Of the cache's, only this run's count."""
        notes = [*self._in_cache.glob(f"{self._weighed_here}-*"), *self._in_run.glob("weighed-*")]
        distinct = {note.name: note for note in notes}.values()
        for note in sorted(distinct, key=lambda note: -note.stat().st_mtime):
            yield note.read_text(encoding="ascii", errors="replace")

    @property
    def _weighed_here(self) -> str:
        return f"weighed-{_hashed(str(self._folder.path.resolve()))}"

    def _add(self, name: str, content: bytes) -> None:
        for place in self._places_to_write():
            with suppress(OSError):  # without its note a file is only kept, which loses nothing
                place.mkdir(exist_ok=True)
                (place / name).write_bytes(content)

    def _places_to_write(self) -> list[Path]:
        """A run of an older format stays as it is, and so does a folder in which no run has begun."""
        if self._folder.ledger_path.is_file():
            with self._folder.reading() as ledger:
                if ledger.format == FORMAT_VERSION and not ledger.is_empty():
                    return [self._in_run, self._in_cache]
        return [self._in_cache]

    def _find(self, name: str) -> Path | None:
        return next(filter(Path.is_file, (self._in_run / name, self._in_cache / name)), None)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def is_untouched_since_format_6(path: Path, ledger: Ledger) -> bool:
    """Say whether it is a certified file or an evaluation's page that an earlier format recorded, with no hash.

    It is known by its name, and by having last been saved as the record was made. That time is cut to the second.
    """
    for row in [*ledger.saved_rows("certificate"), *ledger.saved_rows("evaluation")]:
        name = Path(row.value.get("output", "evaluation.html")).name
        if "basis" in row.value or name != path.name:
            continue
        recorded = datetime.fromisoformat(row.at).replace(tzinfo=UTC).timestamp()
        if recorded - _MOST_SECONDS_BEFORE <= path.stat().st_mtime < recorded + 1:
            return True
    return False
