"""Refusing a wrong key, a wrong column or too large an input before torch loads.

Whatever is not certainly wrong is left to the full checks.
"""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from imfl_pl import tasks
from imfl_pl.console import unsaid
from imfl_pl.errors import InputError, MissingColumn, nearest
from imfl_pl.launch import was_launched
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.dataset import read_dataset
from imfl_pl.pool.sources import Sources
from imfl_pl.project.config_files import is_text_key, load_yaml
from imfl_pl.project.config_stack import expanded, located
from imfl_pl.project.parser_errors import as_input_error
from imfl_pl.project.signatures import arguments_of
from imfl_pl.tables.read import read_long
from imfl_pl.tables.table import FileFormat, OverLimit

SECTIONS = {
    "data": "ActiveDataModule", "trainer": "Trainer", "icl": "Prompting",
    "budget": "BudgetStep", "acquisition": "AcquisitionStep", "annotation": "AnnotationStep",
}  # fmt: skip
TOP_KEYS = {*SECTIONS, "model", "method", "count", "labeller", "run_dir", "reworded", "seed_everything", "config"}
_PARTS = ["model", "method", "data.task", "data.targets", "annotation.human", "annotation.llm"]  # that name a class
_PARTS += ["acquisition.strategy", "acquisition.warm_start_strategy"]
_PARSERS_OWN = {"class_path", "init_args", "dict_kwargs", "help", "print_config", "print_shtab"}
_FORMAT = ("separator", "encoding", "columns", "worksheet")
_FILES = ("pool", "test", "initial_labels")


def quick_check(command: str, arguments: Sequence[str]) -> dict[str, Any]:
    """Takes the arguments of `imfl fit`. Returns what they set, by dotted key."""
    if any(word == "-h" or word.startswith("--print_") or word.split("=")[0].endswith("help") for word in arguments):
        return {}
    given, folders = given_settings(arguments, command)
    if "torch" not in sys.modules and not was_launched():  # or there is no wait to spare, or it may be a helper
        _check_data(given, folders)
        _check_recording(given, folders)
    return given


def given_settings(arguments: Sequence[str], command: str = "fit") -> tuple[dict[str, Any], list[Path]]:
    """By dotted key. Also the configs' folders."""
    (words, folders) = expanded(arguments)
    given = dict[str, Any]()
    for key, value, is_a_flag in settings_in(words):
        if key.endswith("+"):  # which adds to a list
            key = key.rstrip("+")
            value = [*_as_list(given.get(key)), *_as_list(value)]
        wrong = _wrong_key(key, given, is_a_flag)
        if wrong:
            raise as_input_error(ValueError(wrong), command)
        if key in _PARTS and value != given.get(key):  # another class has other arguments
            given = {other: kept for other, kept in given.items() if not other.startswith(f"{key}.")}
        given[key] = value
    return given, folders


def format_of_pool(given: dict[str, Any]) -> FileFormat:
    separator, encoding, columns, worksheet = (given.get(f"data.{key}") for key in _FORMAT)
    return FileFormat(separator, encoding, columns, worksheet)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def settings_in(words: Sequence[str]) -> Iterator[tuple[str, Any, bool]]:
    """Each key with its value, in order, and whether a flag set it."""
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        flag, has_value, value = word.partition("=")
        if flag in ("--config", "-c") and has_value:
            yield from ((*pair, False) for pair in flat("", json.loads(value)))
        elif flag.startswith("--") and flag[2:3].isalpha():
            value = value if has_value else following
            if value[:1] in ("[", "{") or value == "null" or not is_text_key(flag.rpartition(".")[2]):
                with contextlib.suppress(InputError):
                    value = load_yaml(value, flag, flag.rpartition(".")[2])
            yield from ((*pair, True) for pair in flat(flag[2:], value))


def flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A part's class stands under the part's own key, and its arguments directly below that."""
    key = ".".join(name for name in key.split(".") if name not in ("", "class_path", "init_args"))
    if not (isinstance(value, dict) and key in ("", *SECTIONS, *_PARTS)):
        yield key, value
        return
    for name in sorted(value, key=lambda name: name != "class_path"):
        if value[name] is not None or name != "init_args":
            yield from flat(f"{key}.{name}", value[name])


def _wrong_key(key: str, given: dict[str, Any], is_a_flag: bool) -> str | None:
    owner = max((one for one in (*SECTIONS, *_PARTS) if key.startswith(f"{one}.")), key=len, default="")
    name = key.removeprefix(owner).strip(".").partition(".")[0]
    module, _, kind = str(SECTIONS.get(owner) or given.get(owner)).rpartition(".")
    known = TOP_KEYS if not owner else arguments_of(kind) if f"{module or 'imfl_pl'}.".startswith("imfl_pl.") else None
    if known is None or any(one == name or (is_a_flag and one.startswith(name)) for one in known | _PARSERS_OWN):
        return None
    wrong, *likely = (f"{owner}.{one}".strip(".") for one in [name, *([nearest(name, sorted(known))] if known else [])])
    of_class = f" of {kind}" * (owner in _PARTS)
    return "\n".join([f"`{wrong}` is not a key{of_class}.", *(f"Did you mean `{one}`?" for one in likely)])


def _check_data(given: dict[str, Any], folders: Sequence[Path]) -> None:
    """A long pool is then in the cache, so it is not read twice."""
    data = {key.removeprefix("data."): value for key, value in given.items() if key.startswith("data.")}
    pool, test, initial = (data.get(key) and located(str(data[key]), folders, True) for key in _FILES)
    kind = str(data.get("task")).removeprefix("imfl_pl.").removeprefix("tasks.").rpartition(".")
    if kind[2] not in tasks.__all__ or (kind[0] and not data["task"].startswith("imfl_pl.")):
        return
    with _refusing_only(MissingColumn, OverLimit), contextlib.closing(Ledger(":memory:")) as ledger:
        task = getattr(tasks, kind[2])(**{key[5:]: one for key, one in data.items() if key.startswith("task.")})
        if not pool or not all(Path(name).exists() for name in (pool, test, initial) if name):
            return
        texts = data.get("text_column", "text")
        stated = format_of_pool(given)
        columns = ([texts] if isinstance(texts, str) else texts, data.get("label_column"), data.get("id_column"))
        files = (pool, test, data.get("test_fraction"), initial)
        llms = (_as_list(data.get("llm_columns")), data.get("llm_probability_of"))
        read_dataset(Sources(*files, *columns, data.get("context_columns") or [], stated, *llms), task, ledger, 0)


def _check_recording(given: dict[str, Any], folders: Sequence[Path]) -> None:
    if str(given.get("annotation.llm")).rpartition(".")[2] != "ReplayAnnotator":
        return
    with _refusing_only(OverLimit):
        path = located(given["annotation.llm.path"], folders, True)
        if Path(path).is_file():
            stated = FileFormat(given.get("annotation.llm.separator"), given.get("annotation.llm.encoding"))
            read_long(path, {}, stated)


@contextlib.contextmanager
def _refusing_only(*certain: type[InputError]) -> Iterator[None]:
    try:
        with unsaid():
            yield
    except certain:
        raise
    except Exception:  # no value's type has been checked yet, and the run's own ledger may excuse a fault
        return
