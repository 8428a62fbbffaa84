"""The settings of `imfl label`: finding a file's config, asking for one on the page, and changing it from there."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project import guessing
from imfl_pl.project.config_edit import with_value
from imfl_pl.project.config_files import find_config, is_shipped
from imfl_pl.project.config_stack import located
from imfl_pl.project.quick_check import given_settings, quick_check
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.text_files import read_text
from imfl_pl.tables.whole import write_whole

_HOLDOUT = 40
_ROWS_SHOWN = 3
_CHARACTERS_SHOWN = 300
_ANSWERS = {"task": str, "instruction": str, "guidelines": str, "label_column": str, "final_marker": str}
_LISTS = ("text_column", "labels", "context_columns", "options_column")


class LabelConfig:
    def __init__(self, file: str | None, overrides: Sequence[str], run_dir: str | None, stated: FileFormat) -> None:
        self._file = file
        self._stated = stated
        self._words = list(overrides)
        self._unwritten: tuple[Path, dict[str, Any]] | None = None
        has_config = any(word.split("=")[0] in ("--config", "-c") for word in overrides)
        if file and has_config:
            raise InputError("Give a FILE or --config, and not both. A config names its file as `data.pool`.")
        if file:
            self.run_dir = Path(run_dir or Path("lightning_logs", Path(file).stem))
            self._words = ["--config", str(self._config_of(file)), *overrides]
        elif stated != FileFormat():
            raise InputError("The flags for a file's format are for a FILE. A config has them under `data`.")
        elif not has_config and not (run_dir and RunFolder(run_dir).config_path.is_file()):
            raise InputError("Give the file of texts first, as in `imfl label tickets.xlsx`, or give --config.")
        if self._unwritten is None:
            given = quick_check("label", [*self._words, *["--run_dir", run_dir or ""] * bool(run_dir)])
            if not given.get("data.pool"):
                raise InputError("`data.pool` is not set. Give the file that holds the texts.")
            self.run_dir = Path(given.get("run_dir") or Path("lightning_logs", Path(str(given["data.pool"])).stem))

    @property
    def questions(self) -> dict[str, Any] | None:
        return self._unwritten[1] if self._unwritten and not self._unwritten[0].exists() else None

    def init_options(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        assert self._unwritten
        options = {key: answers[key].strip() for key in _ANSWERS if isinstance(answers.get(key), str)}
        for key in (key for key in _LISTS if isinstance(answers.get(key), list)):
            options[key] = [name for name in (str(one).strip() for one in answers[key]) if name]
        if options.get("task") not in guessing.KINDS or not (options.get("instruction") and options.get("text_column")):
            raise InputError("Choose the column of texts and the kind of answer, and write the question.")
        least = {"Classification": 2, "Tags": 1}.get(options["task"], 0)
        if len(options.get("labels", [])) < least:
            raise InputError(f"Write {'two labels' if least > 1 else 'one tag'} or more, one on each line.")
        if options["task"] == "MultipleChoice" and not options.get("options_column"):
            raise InputError("Choose the column, or the columns, with each row's options.")
        options["holdout"] = _HOLDOUT * (answers.get("holdout") is True)
        given = {key: value for key, value in options.items() if value or key == "label_column"}  # "" says No
        where = {"file": self._file, "output": str(self._unwritten[0]), "encoder": self.get("data.encoder")}
        return given | where | asdict(self._stated)

    def arguments(self) -> list[str]:
        return [*self._words, "--run_dir", str(self.run_dir)]

    def get(self, key: str) -> Any:
        return given_settings(self._words[2:] if self.questions else self.arguments())[0].get(key)

    def change(self, key: str, value: Any) -> str:
        """In the last of the user's configs, if that is where it counts. Else it is added to the command."""
        pairs = zip(self._words, self._words[1:], strict=False)
        named = [word for flag, word in pairs if flag in ("--config", "-c")]
        named += [word.partition("=")[2] for word in self._words if word.startswith("--config=")]
        path = next((path for path in map(find_config, reversed(named)) if not is_shipped(path)), None)
        if path and (text := with_value(read_text(path, None, []), key, value)):
            with contextlib.suppress(PermissionError), write_whole(path.resolve()) as partial:
                partial.write_text(text, encoding="utf-8")
            if self.get(key) == value:
                return f"It is written in {path}."
        self._words += [f"--{key}", json.dumps(value, ensure_ascii=False)]
        if not named:
            return "It is written in the run's own config."
        return f"It is only in the run's own config, so next time start with `imfl label --run_dir {self.run_dir}`."

    def _config_of(self, file: str) -> Path:
        """One that names this file as its pool, or else the place for a new one."""
        places = [Path("imfl.yaml"), Path(f"imfl-{Path(file).stem}.yaml")]
        saved = RunFolder(self.run_dir).config_path
        for path in filter(Path.is_file, [*places, saved]):
            given, folders = given_settings(["--config", str(path)])
            if Path(located(str(given.get("data.pool")), folders, True)).resolve() == Path(file).expanduser().resolve():
                say(f"The settings for {file} are those in {path}.")
                return path
        questions = self._questions_about(file)
        if saved.is_file():
            raise InputError(f"{self.run_dir} holds a run on another file. Give another --run_dir.")
        free = next((path for path in places if not path.exists()), None)
        if not free:
            raise InputError(f"{' and '.join(map(str, places))} are for other files. Run `imfl init --output` first.")
        self._unwritten = (free, questions)
        return free

    def _questions_about(self, file: str) -> dict[str, Any]:
        table = read_table(file, {}, self._stated)
        text = guessing.named_text_column(table, []) or guessing.by_wordiness(table, [])[0][0]
        taken: list[str | None] = [text, guessing.id_column(table, texts_of(table, [text]))]
        column = guessing.label_column(table, None, taken)
        kind = guessing.task_kind(table, column)
        return {
            "file": Path(file).name,
            "rows": len(table.rows),
            "columns": [
                {"name": name, "cells": [cell[:_CHARACTERS_SHOWN] for cell in table.values(name)[:_ROWS_SHOWN]]}
                for name in guessing.plain_columns(table) or table.columns
            ],
            "text_column": text,
            "options_column": table.find("options"),
            "label_column": column,
            "task": kind,
            "holdout": _HOLDOUT if len(table.rows) >= 10 * _HOLDOUT else 0,
            "labels": guessing.labels_found(table, column, kind) if kind in guessing.KINDS[:2] else [],
        }
