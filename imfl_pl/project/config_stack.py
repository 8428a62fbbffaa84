"""The configs that a command line names, read into it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.ledger.saved_keys import without_default_keys
from imfl_pl.project.config_files import find_config, is_text_key, load_yaml, read_config


def expanded(arguments: Sequence[str]) -> tuple[list[str], list[Path]]:
    """With configs and label lists as JSON, in which nothing is open to guessing; and the configs' folders."""
    printing = [word for word in arguments if word.startswith("--print_config")]  # last, to print the whole stack
    plain = (word for word in arguments if word not in printing)
    split = [part for word in plain for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if "--run_dir" in split[:-1] and not {"--config", "-c"} & set(split):
        saved = RunFolder(split[split.index("--run_dir") + 1]).config_path
        split = ["--config", str(saved), *split] if saved.is_file() else split
    words: list[str] = []
    folders: list[Path] = []
    for flag, word in zip(["", *split], split, strict=False):
        key = flag.rpartition(".")[2]
        if flag in ("--config", "-c"):
            path = find_config(word)
            folders.append(path.parent)
            word = _as_json(_config_at(path))
        elif flag.startswith("--") and is_text_key(key) and word[:1] in ("[", "{"):
            word = json.dumps(load_yaml(word, flag, key), ensure_ascii=False)
        else:
            words.append(word)
            continue
        words[-1] = f"{flag}={word}"
    return words + printing, folders


def located(name: str, config_folders: Sequence[Path], may_be_a_file: bool) -> str:
    """As an absolute path. One that is not found from here is looked for beside the configs."""
    places = (folder / Path(name).expanduser() for folder in [Path(), *reversed(config_folders)])
    found = next((place for place in places if place.is_dir() or (may_be_a_file and place.exists())), None)
    return str(found.absolute()) if found else name


def saved_arguments(command: str, run_dir: str, overrides: Sequence[str], if_none: str = "") -> list[str]:
    """Those of the run's last `imfl fit`, with any more configs and `--KEY VALUE` pairs on top.

    `if_none` is the message for a run with no config, where the usual one would mislead.
    """
    folder = RunFolder(run_dir)
    folder.require()
    if not folder.config_path.is_file() and not {"--config", "-c"} & set(overrides):
        raise InputError(
            if_none
            or f"{run_dir} has no config.yaml to say who labels, as a run that was made from Python has none. "
            f"Give a config with --config, or call `imfl_pl.{command}` from Python."
        )
    return [*["--config", str(folder.config_path)] * folder.config_path.is_file(), *overrides, "--run_dir", run_dir]


def _as_json(config: dict[str, Any]) -> str:
    """JSON has no infinity, so YAML's `.inf` becomes a number that is too large for a float."""
    plain = json.loads(json.dumps(config, default=str), parse_constant=lambda name: name.replace("Infinity", "1e999"))
    return json.dumps(plain, ensure_ascii=False)


def _config_at(path: Path) -> dict[str, Any]:
    """A run's own config follows its project when that moves."""
    config = without_default_keys(read_config(path), path)
    folder = RunFolder(path.parent)
    if path.name != folder.config_path.name or not folder.ledger_path.is_file():
        return config
    home = folder.config_home()
    trainer = config.get("trainer") or {}
    if home is None and {"strategy", "barebones"} <= trainer.keys():
        from imfl_pl.project.trainer_defaults import without_lightnings_defaults  # which loads torch

        config["trainer"] = without_lightnings_defaults(trainer)
    return with_paths_found(config, home, folder.path.resolve())
