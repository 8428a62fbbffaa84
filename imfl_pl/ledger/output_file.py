"""The one way in which a result is written. It replaces no input of the run, and nobody's work."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.moved_paths import found_again, paths_in
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.ledger.written_files import FOLDER, WrittenFiles
from imfl_pl.tables.fingerprint import Fingerprint
from imfl_pl.tables.table import Reading
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.workbook import Choices
from imfl_pl.tables.write import write_in_format


class OutputFile:
    """A path for a result. Making one checks it, so make it before a model loads or money is spent.

    A file that is there is replaced only if this program wrote exactly that, or an import has taken all its edits.
    Any other is refused. But where the run chose the name, the user cannot give another, so the file is set aside.

    Args:
        folder: The run's.
        path: Where the result goes. A link is followed.
        sources: What this command reads, beside the run's own inputs. Those that are no paths are passed over.
        is_named_by_run: The page's downloads are so in any case.
    """

    def __init__(
        self, folder: RunFolder, path: str | Path, sources: Iterable[object] = (), is_named_by_run: bool = False
    ) -> None:
        self.folder = folder
        self.path = Path(path).expanduser()
        self._target = _real(self.path)
        self._sources = [source for source in sources if isinstance(source, str | Path)]
        self._is_named_by_run = is_named_by_run or self._target.parent == _real(folder.downloads)
        self._written = WrittenFiles(folder)
        self.check()

    def check(self) -> None:
        """Raise `InputError` if the path may not be written as things now stand."""
        parent = next(filter(os.path.exists, self._target.parents))
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"{self.path} cannot be written, since {parent} is no folder that you can write to.")
        if any(map(self._lies_in, [*_own_files(self.folder), *_inputs(self.folder)])):
            raise InputError(f"{self.path} is a file that this run reads. Write to another path.")
        if any(map(self._lies_in, self._sources)):
            raise InputError(f"{self.path} is the input file. Write to another path.")
        if not self._is_named_by_run and self._holds_work():
            raise InputError(
                f"{self.path} has been edited, or there is no record that imfl wrote it, so it is not replaced. "
                f"`imfl import {self.folder.path} --input {self.path}` takes in corrected labels. If it holds nothing "
                "else of yours, it can then be replaced. Otherwise move or delete it, or write to another path."
            )
        self._require_the_right_to_write()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a place to write, as `write_whole` does."""
        with write_whole(self._target) as partial:
            yield partial
            # The note comes first, so that no kill leaves a file in place that a rerun would take for a stranger's.
            self._written.add(str(file_digest(partial)))
            self.check()  # again, since the work may have taken hours
            if self._is_named_by_run and self._holds_work():
                self._set_aside()

    def write_text(self, text: str) -> None:
        with self.writing() as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")

    def write_table(
        self,
        columns: Sequence[str],
        rows: Iterable[Sequence[Any]],
        choices: Choices = (),
        notes: str = "",
        column: str = "label",
        also_read_back: Collection[str] = (),
        like: Reading | None = None,
    ) -> int:
        """Write rows whose `column` a person may correct, as `write_table` does. Returns the row count.

        `also_read_back` are the other columns whose edits an import takes. `like` is how the user's file was read.
        """
        fingerprint = Fingerprint(columns, column, also_read_back)

        def counted_in() -> Iterator[Sequence[Any]]:
            for row in rows:
                fingerprint.add(row)
                yield row

        with self.writing() as partial:
            count = write_in_format(partial, self.path.suffix, columns, counted_in(), choices, notes, column, like)
            self._written.add_table(fingerprint)
        return count

    def _lies_in(self, place: str | Path) -> bool:
        """Say whether the path is that file or is in that folder, by any link or spelling."""
        other = _real(place)
        if self._target.is_relative_to(other):
            return True
        own_places = filter(os.path.exists, [self._target, *self._target.parents])
        return os.path.exists(other) and any(own.samefile(other) for own in own_places)  # noqa: PTH110

    def _holds_work(self) -> bool:
        """Say whether something is at the path that is not known to be an untouched output of ours."""
        if not os.path.lexists(self._target):
            return False
        digest = file_digest(self._target)
        if digest is None:
            return True
        if not self._target.stat().st_size or self._written.has(digest):
            return False
        if not self.folder.has_a_ledger:
            return True
        with self.folder.reading() as ledger:
            return not (digest in ledger.state.imported_files or upgrade.is_untouched_result(self._target, ledger))

    def _require_the_right_to_write(self) -> None:
        try:
            with suppress(FileNotFoundError):
                self._target.open("rb+").close()
        except PermissionError:
            raise InputError(
                f"{self.path} cannot be written. If it is open in Excel or another program, close it. If it is "
                "read-only, write to another path."
            ) from None

    def _set_aside(self) -> None:
        # A counted name could be chosen by two writers at once, and the second would replace what the first had kept.
        kept = self._target.with_stem(f"{self._target.stem}-kept-{secrets.token_hex(3)}")
        with suppress(FileNotFoundError):
            self._target.rename(kept)
            say(f"{self.path} had been edited, or there is no record that imfl wrote it. It is kept as {kept.name}.")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111  # pathlib raises at a loop of links


def _own_files(folder: RunFolder) -> list[Path]:
    return [
        folder.ledger_path,
        folder.config_path,
        folder.pool_path,
        folder.sheets,
        folder.page,
        folder.curves,
        folder.path / "checkpoints",
        folder.path / FOLDER,
    ]


def _inputs(folder: RunFolder) -> list[str | Path]:
    """List the files that the run reads, and those that it has read and that are still there."""
    if not folder.has_a_ledger:
        return []
    with folder.reading() as ledger:
        state = ledger.state
        data = [found_again(path, state.home, ledger.home) for path in state.source_paths]
        recordings = [found_again(path, state.home, ledger.home) for path in state.recordings]
        evaluated = [str(one.basis.file.place(ledger.home)) for one in ledger.evaluations() if one.basis.file]
        inputs = [str(one.file.place(ledger.home)) for one in state.inputs if one.file]
    config = folder.saved_config()
    configured = paths_in(folder.with_paths_found(config)) if config else []
    return [*data, *configured, *filter(os.path.exists, recordings + evaluated + inputs)]
