"""The settings of `imfl label`: finding a file's config, asking for one on the page, and changing it from there."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.sources import resolved
from imfl_pl.project import guessing
from imfl_pl.project.config import Config, run_dir_for
from imfl_pl.project.config_edit import with_values
from imfl_pl.project.config_files import find_config, is_shipped
from imfl_pl.project.first_look import ColumnChoices, FirstLook
from imfl_pl.project.init import InitOptions
from imfl_pl.project.quick_check import quick_check
from imfl_pl.tables.parts import SeveralParts
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.text_files import read_text
from imfl_pl.tables.whole import write_whole

_HOLDOUT = 40
_NAMED = ("Classification", "Tags")
_HOW_TO_READ = {"worksheet": str, "header_row": int, "first_row": int}
_ANSWERS = ("task", "instruction", "guidelines", "id_column", "label_column", "final_marker")
_LISTS = ("text_column", "labels", "context_columns", "options_column")


class PageConfig:
    """A command line's settings, which the page can change. A `file` that has no config yet gets `questions`."""

    def __init__(self, file: str | None, overrides: Sequence[str], run_dir: str | None, stated: FileFormat) -> None:
        self._file = file or ""
        self._stated = stated
        self._words = list(overrides)
        self._changed: dict[str, Any] = {}  # on the page, where no file of the user's could take it
        self._to_write: Path | None = None  # the config that the page's questions are for
        self._questions: dict[str, Any] = {}
        self.run_dir = run_dir_for(run_dir, file)
        if file:
            if Config.of_arguments(overrides).files:
                raise InputError("Give a FILE or --config, and not both. A config names its file as `data.pool`.")
            self._words.insert(0, f"--config={self._config_of(file)}")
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
    def questions(self) -> dict[str, Any] | None:
        """What the page needs to ask for a config, while there is none."""
        return self._questions if self._to_write and not self._to_write.exists() else None

    def init_arguments(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Check the answers to the `questions`, and turn them into the arguments of `write_config`."""
        given: dict[str, Any] = {}
        for key, answer in answers.items():
            if key in _ANSWERS and isinstance(answer, str):
                given[key] = answer.strip()
            elif key in _LISTS and isinstance(answer, list):
                given[key] = list(filter(None, (str(name).strip() for name in answer)))
        if given.get("task") not in guessing.KINDS or not (given.get("instruction") and given.get("text_column")):
            raise InputError("Choose the column of texts and the kind of answer, and write the question.")
        options = InitOptions(output=str(self._to_write), encoder=self.get("data.encoder"), **given)
        if options.task == "Classification" and len(options.labels) < 2:
            raise InputError("Write two labels or more, one on each line.")
        if options.task == "Tags" and not options.labels:
            raise InputError("Write one tag or more, one on each line.")
        if options.task == "MultipleChoice" and not options.options_column:
            raise InputError("Choose the column, or the columns, with each row's options.")
        if answers.get("holdout") is True:
            options.holdout = _HOLDOUT
        return {"file": self._file, "options": options, "stated": self._stated}

    def current(self) -> Config:
        """Give the settings as they now stand, in the files too."""
        words = self._words[1:] if self.questions else self._words  # the first names the config that is to come
        config = Config.of_arguments([*words, f"--run_dir={self.run_dir}"], "label")
        return config.with_keys(self._changed) if self._changed else config

    def get(self, key: str) -> Any:
        return self.current().given.get(key)

    def change(self, settings: Mapping[str, Any]) -> str:
        """Set some keys in the last of the user's configs, or else in the run's own.

        Returns "", or what the user must know to get them back at the next start.
        """
        saved = RunFolder(self.run_dir).config_path
        path = next((path for path in map(find_config, reversed(self.current().files)) if not is_shipped(path)), None)
        text = path and with_values(read_text(path)[0], settings)
        if path and text:
            with contextlib.suppress(PermissionError), write_whole(path.resolve()) as partial:
                partial.write_text(text, encoding="utf-8")
        current = self.current()
        is_the_runs_own = bool(path and path.resolve() == saved.resolve())  # which a job under way may write over
        counts = current.given == current.with_keys(settings).given
        if is_the_runs_own or not counts or not self._changed.keys().isdisjoint(settings):
            self._changed |= settings
        if counts or is_the_runs_own:
            return ""
        return f"This is only in the run's own config, so next time start with `imfl label --run_dir {self.run_dir}`."

    def _config_of(self, file: str) -> Path:
        """Find a config that names this file as its pool, or else the place for a new one."""
        places = [Path("imfl.yaml"), Path(f"imfl-{Path(file).stem}.yaml")]
        saved = RunFolder(self.run_dir).config_path
        for path in filter(Path.is_file, [*places, saved]):
            config = Config().on_top_of(path)
            if resolved(config.located(config.given.get("data.pool"))) == resolved(file):
                say(f"The settings for {file} are those in {path}.")
                return path
        self._look(self._stated)
        if saved.is_file():
            raise InputError(f"{self.run_dir} holds a run on another file. Give another --run_dir.")
        self._to_write = next((path for path in places if not path.exists()), None)
        if not self._to_write:
            raise InputError(f"{places[0]} and {places[1]} are for other files. Run `imfl init --output` first.")
        return self._to_write

    def read_again(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Read the file with another worksheet or other header rows, and give the `questions` about that."""
        given: dict[str, Any] = {key: answers.get(key) for key in _HOW_TO_READ}
        if not all(isinstance(given[key], kind | None) for key, kind in _HOW_TO_READ.items()):
            raise InputError("Choose a worksheet, and give each row by its number.")
        return self._look(replace(self._stated, **given))

    def _look(self, stated: FileFormat) -> dict[str, Any]:
        """Read the file as `stated`, and keep and give the questions about it."""
        try:
            look = FirstLook(self._file, ColumnChoices(), stated)
        except SeveralParts as doubt:  # the page shows which it is, beside the others
            return self._look(replace(stated, worksheet=doubt.names[0]))
        table = look.table
        reading = table.reading
        self._stated = stated
        self._questions = {
            "file": Path(self._file).name,
            "rows": len(table.rows),
            "columns": [{"name": name, "cells": cells} for name, cells in look.first_cells().items()],
            "worksheet": reading.worksheet,
            "worksheets": reading.worksheets,
            "has_header_rows": bool(reading.header_row) or stated.header_row == 0,
            "header_row": reading.header_row,
            "first_row": table.numbers[0],
            "notes": reading.notes,
            "text_column": look.text_columns,
            "id_column": look.id_column,
            "options_column": table.find("options"),
            "label_column": look.label_column,
            "task": look.kind,
            "holdout": _HOLDOUT if len(table.rows) >= 10 * _HOLDOUT else 0,
            "labels": guessing.labels_found(table, look.label_column, look.kind) if look.kind in _NAMED else [],
        }
        return self._questions
