"""The key variables in configs that earlier releases saved, where a default was spelt out as if the user had set it."""

from pathlib import Path
from typing import Any

from imfl_pl.ledger.folder import RunFolder

_OLD_DEFAULTS = {"llm": "OPENAI_API_KEY", "human": "LABEL_STUDIO_API_KEY"}


def without_default_keys(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """Take those defaults out of the config that was read from `path`, so that they name no key for any host."""
    annotation = config.get("annotation")
    if not (isinstance(annotation, dict) and _was_saved_before_format_7(path)):
        return config
    for part, default in _OLD_DEFAULTS.items():
        match annotation.get(part):
            case {"init_args": {"api_key_env": variable} as arguments} if variable == default:
                del arguments["api_key_env"]
    return config


def _was_saved_before_format_7(path: Path) -> bool:
    """A copy of a saved config is known by its first line, which format 1 does not have."""
    head = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()[:2]
    folder = RunFolder(path.parent)
    is_in_a_run = path.name == folder.config_path.name and folder.ledger_path.is_file()
    was_saved = is_in_a_run or any(line.startswith("# Saved in ") for line in head)
    return was_saved and not any(line.startswith("# Format ") for line in head)
