"""Changing one value in the text of a user's config, and leaving their comments as they are."""

import contextlib
import io
from typing import Any

from ruamel.yaml import YAML, YAMLError

from imfl_pl.errors import InputError
from imfl_pl.project.config import flat, plain_key
from imfl_pl.project.config_files import load_yaml

_NEVER_WRAPPED = 10**6  # characters in a line


def with_value(text: str, key: str, value: Any) -> str | None:
    """Set a `plain_key`. Returns None if the edit would not give just that change, as with an alias."""
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = _NEVER_WRAPPED
    edited = io.StringIO()
    with contextlib.suppress(InputError, YAMLError):
        before = dict(flat(load_yaml(text, "")))
        document = editor.load(text) or {}
        block, name = _place(document, key)
        if isinstance(value, list) and before.get(key) == value[:-1]:
            block[name].append(value[-1])  # the other entries may have comments
        else:
            block[name] = value
        editor.dump(document, edited)
        if dict(flat(load_yaml(edited.getvalue(), ""))) == before | {key: value}:
            return edited.getvalue()
    return None


def _place(block: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """Find the block that holds a key, or should hold it, and the key's name there."""
    for name, child in block.items():
        own = plain_key(str(name))
        if own == key:
            return block, name
        if isinstance(child, dict) and (not own or key.startswith(f"{own}.")):
            return _place(child, key.removeprefix(own).lstrip("."))
    section, _, rest = key.partition(".")
    if not rest:
        return block, key
    block[section] = {}
    return _place(block[section], rest)
