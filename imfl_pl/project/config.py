"""A stack of settings: config files, a program's keys and flags, of which the later overrule the earlier.

Nothing here loads torch, so a command can look at its settings before `Settings` builds the parts that they name.
"""

import contextlib
import functools
import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.upgrade import current_config
from imfl_pl.project.config_files import find_config, is_text_key, load_yaml, read_config
from imfl_pl.sequences import as_list
from imfl_pl.tables.table import FORMAT_KEYS, FileFormat

CONFIG = "--config"
CAP = "budget.max_usd"
SECTIONS = ("data", "trainer", "icl", "budget", "acquisition", "annotation")
PARTS = (  # the keys that name a class
    "model",
    "method",
    "data.task",
    "data.targets",
    "annotation.human",
    "annotation.llm",
    "acquisition.strategy",
    "acquisition.warm_start_strategy",
)
_WITHOUT_A_VALUE = ("--help", "--print_config")
_PATH_KEYS = ("run_dir", "pool")


@dataclass(frozen=True)
class Layer:
    """One config or one flag of a stack, as it has been read."""

    words: list[str]  # for jsonargparse. A config or a list of labels is JSON, in which nothing is open to guessing
    values: dict[str, Any]  # by dotted key
    folder: Path | None = None  # that of a config; a flag has none


@dataclass(frozen=True)
class Config:
    """The settings of one command. Its files are read on first use, and every copy reads them anew."""

    entries: tuple[tuple[str, str | None], ...] = ()  # each flag with its value
    command: str = "fit"  # which messages name

    @classmethod
    def of_arguments(cls, arguments: Sequence[str], command: str = "fit") -> Self:
        """Take the arguments of `imfl fit`. With a run's folder and no config, the run's own is the first."""
        config = cls(tuple(_entries(arguments)), command)
        flags = dict(config.entries)
        run_dir = flags.get("--run_dir")
        if run_dir and CONFIG not in flags:
            return config.on_top_of(RunFolder(run_dir).config_path)
        return config

    @classmethod
    def of_run(cls, run_dir: str | Path, arguments: Sequence[str] = (), command: str = "fit") -> Self:
        """Take the config that a run has saved, with any more configs and flags on top."""
        folder = RunFolder(run_dir)
        folder.require()
        return cls(tuple(_entries(arguments)), command).on_top_of(folder.config_path).with_flag("run_dir", str(run_dir))

    def on_top_of(self, path: Path) -> Self:
        """Put a config file at the bottom of the stack, if there is such a file."""
        if not path.is_file():
            return self
        return replace(self, entries=((CONFIG, str(path)), *self.entries))

    def with_flag(self, key: str, value: str) -> Self:
        return replace(self, entries=(*self.entries, (f"--{key}", value)))

    def with_keys(self, keys: Mapping[str, Any]) -> Self:
        """Add settings as a config file would hold them, dotted or nested."""
        return self.with_flag("config", _as_json(dict(flat(keys))))

    @property
    def files(self) -> list[str]:
        """The config files that it names, the first at the bottom."""
        return [value for flag, value in self.entries if flag == CONFIG and value and not value.startswith("{")]

    @property
    def asks_for_help(self) -> bool:
        return any(flag.endswith("help") or flag.startswith("--print_") for flag, _ in self.entries)

    @functools.cached_property
    def layers(self) -> list[Layer]:
        in_order = sorted(self.entries, key=lambda entry: entry[0] == "--print_config")  # to print the whole stack
        return [_layer(*entry) for entry in in_order]

    @functools.cached_property
    def given(self) -> dict[str, Any]:
        """What the whole stack sets, by dotted key. No value's type has been checked."""
        given: dict[str, Any] = {}
        for layer in self.layers:
            for key, value in layer.values.items():
                if key.endswith("+"):  # which adds to a list
                    key = key.rstrip("+")
                    value = as_list(given.get(key)) + as_list(value)
                if key in PARTS and value != given.get(key):  # another class has other arguments
                    given = {other: kept for other, kept in given.items() if not other.startswith(f"{key}.")}
                given[key] = value
        return given

    def section(self, name: str) -> dict[str, Any]:
        """Give what is set below a key, by the rest of each key."""
        prefix = f"{name}."
        return {key.removeprefix(prefix): value for key, value in self.given.items() if key.startswith(prefix)}

    def file_format(self, name: str = "data") -> FileFormat:
        """Give the format that a section states: that of the pool, or of an annotator's files."""
        return FileFormat(**{key: value for key, value in self.section(name).items() if key in FORMAT_KEYS})

    @property
    def run_dir(self) -> Path:
        """The run's folder. Where a flag names it, no file is read, so a damaged one stops no command needlessly."""
        named = dict(self.entries).get("--run_dir")
        if named:
            return Path(named)
        return run_dir_for(self.given.get("run_dir"), self.given.get("data.pool"))

    def located(self, name: object, may_be_a_file: bool = True) -> str:
        """Make a path absolute. One that is not found from here is looked for beside the configs."""
        folders = [layer.folder for layer in reversed(self.layers) if layer.folder]
        for folder in [Path(), *folders]:
            place = folder / Path(str(name)).expanduser()
            if place.is_dir() or (may_be_a_file and place.exists()):
                return str(place.absolute())
        return str(name)


def run_dir_for(named: object, pool: object) -> Path:
    """Give the folder that the user has named for a run, or else one named after its pool."""
    return Path(str(named)) if named else Path("lightning_logs", Path(str(pool)).stem)


def plain_key(key: str) -> str:
    """Spell a dotted key so that a part's class stands under the part's own key, and its arguments directly below."""
    return ".".join(name for name in key.split(".") if name not in ("", "class_path", "init_args"))


def flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting of a nested block with its `plain_key`. A class comes before its arguments."""
    key = plain_key(key)
    if not (isinstance(value, Mapping) and key in ("", *SECTIONS, *PARTS)):
        yield key, value
        return
    for name in sorted(value, key=lambda name: name != "class_path"):
        if value[name] is not None or name != "init_args":
            yield from flat(value[name], f"{key}.{name}")


def _entries(arguments: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    words = iter(arguments)
    for word in words:
        flag, has_value, value = word.partition("=")
        flag = {"-c": CONFIG, "-h": "--help"}.get(flag, flag)
        if has_value:
            yield flag, value
        elif flag.startswith("--") and flag not in _WITHOUT_A_VALUE:
            yield flag, next(words, None)
        else:
            yield flag, None


def _layer(flag: str, text: str | None) -> Layer:
    if text is None:
        return Layer([flag], {})
    if flag == CONFIG:
        return _config_layer(text)
    key = flag.removeprefix("--")
    name = key.rpartition(".")[2]
    if key == CAP and text.lower() in ("null", "none", "inf"):
        text = ".inf"  # a null in a config only says that it has no cap; after the flag, it takes the run's away
    value = text
    is_a_block = text.startswith(("[", "{"))
    if is_a_block and is_text_key(name):
        value = load_yaml(text, flag, name)
        text = _as_json(value)
    elif text == "null" or not (is_text_key(name) or name in _PATH_KEYS):
        with contextlib.suppress(InputError):  # jsonargparse has the last word on it
            value = load_yaml(text, flag, name)
    return Layer([f"{flag}={text}"], dict(flat(value, key)))


def _config_layer(text: str) -> Layer:
    """Read a config that is named by `text`, or that is `text` itself, as JSON."""
    if text.startswith("{"):
        values = dict(flat(json.loads(text)))
        # jsonargparse is given a key at a time, since one config cannot hold both `model` and `model.name`.
        return Layer([f"{CONFIG}={_as_json({key: value})}" for key, value in values.items()], values, Path())
    path = find_config(text)
    text = _as_json(_config_at(path))
    return Layer([f"{CONFIG}={text}"], dict(flat(json.loads(text))), path.parent)


def _as_json(config: object) -> str:
    """Write a config as JSON. That has no infinity, so YAML's `.inf` becomes a number too large for a float."""
    plain = json.loads(json.dumps(config, default=str), parse_constant=lambda name: name.replace("Infinity", "1e999"))
    return json.dumps(plain, ensure_ascii=False)


def _config_at(path: Path) -> dict[str, Any]:
    """Read a config file. The paths in a run's own follow its project when that moves."""
    config = current_config(read_config(path), path)
    folder = RunFolder(path.parent)
    is_a_runs_own = path.name == folder.config_path.name and folder.ledger_path.is_file()
    return _without_what_is_elsewhere(folder.with_paths_found(config)) if is_a_runs_own else config


def _without_what_is_elsewhere(config: dict[str, Any]) -> dict[str, Any]:
    """Leave out the student and its training if their code is not found from here, since `certify` can do without."""
    data = config.get("data")
    if not isinstance(data, dict):
        return config
    named = re.findall(r'"class_path": "(\w+)\.', _as_json([config.get("model"), config.get("trainer")]))
    named += re.findall(r"^(\w+)\.", str(data.get("collate")))
    if all(name in sys.modules or importlib.util.find_spec(name) for name in named):
        return config
    data.pop("collate", None)
    return {key: value for key, value in config.items() if key not in ("model", "trainer")}
