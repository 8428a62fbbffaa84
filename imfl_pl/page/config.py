"""The settings of `imfl label`: finding a file's config, asking for one on the page, and changing it from there."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.page.setup import FileSetup
from imfl_pl.pool.sources import resolved
from imfl_pl.project.config import Config, run_dir_for
from imfl_pl.project.config_edit import with_values
from imfl_pl.project.config_files import find_config, is_shipped
from imfl_pl.project.quick_check import quick_check
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.text_files import read_text
from imfl_pl.tables.whole import write_whole


class PageConfig:
    """A command line's settings, which the page can change. A `file` that has no config yet gets `questions`."""

    def __init__(self, file: str | None, overrides: Sequence[str], run_dir: str | None, stated: FileFormat) -> None:
        self._words = list(overrides)
        self._changed: dict[str, Any] = {}  # on the page
        self._on_top: dict[str, Any] = {}  # those of them that no file of the user's could take
        self._to_write: Path | None = None  # the config that the page's questions are for
        self._setup: FileSetup | None = None
        self.run_dir = run_dir_for(run_dir, file)
        if file:
            if Config.of_arguments(overrides).files:
                raise InputError("Give a FILE or --config, and not both. A config names its file as `data.pool`.")
            self._words.insert(0, f"--config={self._config_of(file, stated)}")
        elif stated != FileFormat():
            raise InputError("The flags for a file's format are for a FILE. A config has them under `data`.")
        if self._to_write:
            return
        config = self.current() if run_dir else Config.of_arguments(self._words)
        quick_check(config)
        if not config.given.get("data.pool"):
            raise InputError(
                "Give the file of texts first, as in `imfl label tickets.xlsx`, or a --config that sets `data.pool`."
            )
        self.run_dir = config.run_dir

    @property
    def setup(self) -> FileSetup | None:
        """The set-up that asks for a config, while there is none."""
        return self._setup if self._to_write and not self._to_write.exists() else None

    @property
    def questions(self) -> dict[str, Any] | None:
        setup = self.setup
        return setup.questions if setup else None

    def init_arguments(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Turn the answers to the `questions` into the arguments of `write_config`."""
        assert self._setup and self._to_write
        return self._setup.init_arguments(answers, self._to_write, self.get("data.encoder"))

    def current(self) -> Config:
        """Give the settings as they now stand, in the files too."""
        words = self._words[1:] if self.questions else self._words  # the first names the config that is to come
        config = Config.of_arguments([*words, f"--run_dir={self.run_dir}"], "label")
        return config.with_keys(self._on_top) if self._on_top else config

    def get(self, key: str) -> Any:
        return self.current().given.get(key)

    def change(self, settings: Mapping[str, Any]) -> str:
        """Set some keys in the last of the user's configs, and in the run's own.

        Returns "", or what the user must know to get them back at the next start.
        """
        saved = RunFolder(self.run_dir).config_path
        path = next((path for path in map(find_config, reversed(self.current().files)) if not is_shipped(path)), None)
        if path:
            _write(path, settings)
        is_the_runs_own = bool(path and path.resolve() == saved.resolve())  # which a job under way may write over
        counts = _has(self.current(), settings)
        if is_the_runs_own or not counts or not self._on_top.keys().isdisjoint(settings):
            self._on_top |= settings
        self._changed |= settings
        self.save_in_the_runs_own()
        if counts or is_the_runs_own:
            return ""
        return f"This is only in the run's own config, so next time start with `imfl label --run_dir {self.run_dir}`."

    def save_in_the_runs_own(self) -> None:
        """Put the page's changes where the other commands read them, but for those since changed again by hand.

        Only the rounds save that config, and a job that began before a change may write over it.
        """
        folder = RunFolder(self.run_dir)
        if self._changed and folder.config_path.is_file() and not folder.has_the_users_config():
            with contextlib.suppress(InputError):  # the user's own is being edited, and cannot be read
                current = self.current()
                _write(
                    folder.config_path, {key: one for key, one in self._changed.items() if _has(current, {key: one})}
                )

    def _config_of(self, file: str, stated: FileFormat) -> Path:
        """Find a config that names this file as its pool, or else the place for a new one."""
        places = [Path("imfl.yaml"), Path(f"imfl-{Path(file).stem}.yaml")]
        saved = RunFolder(self.run_dir).config_path
        for path in filter(Path.is_file, [*places, saved]):
            config = Config().on_top_of(path)
            if resolved(config.located(config.given.get("data.pool"))) == resolved(file):
                say(f"The settings for {file} are those in {path}.")
                return path
        self._setup = FileSetup(file, stated)
        if saved.is_file():
            raise InputError(f"{self.run_dir} holds a run on another file. Give another --run_dir.")
        self._to_write = next((path for path in places if not path.exists()), None)
        if not self._to_write:
            raise InputError(f"{places[0]} and {places[1]} are for other files. Run `imfl init --output` first.")
        return self._to_write


def _has(config: Config, settings: Mapping[str, Any]) -> bool:
    return config.given == config.with_keys(settings).given


def _write(path: Path, settings: Mapping[str, Any]) -> None:
    text = with_values(read_text(path)[0], settings)
    if text:
        with contextlib.suppress(PermissionError), write_whole(path.resolve()) as partial:
            partial.write_text(text, encoding="utf-8")
