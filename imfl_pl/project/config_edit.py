"""Changing values in the text of a user's config, and leaving their comments as they are."""

import contextlib
import io
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML, YAMLError

from imfl_pl.errors import InputError
from imfl_pl.project.config import flat, plain_key
from imfl_pl.project.config_files import load_yaml

_NEVER_WRAPPED = 10**6  # characters in a line


def with_values(text: str, settings: Mapping[str, Any]) -> str | None:
    """Set some values, each by its `plain_key`. A part, such as `annotation.llm`, is replaced whole.

    Returns None if the edit would not give just those changes, as with an alias.
    """
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = _NEVER_WRAPPED
    edited = io.StringIO()
    with contextlib.suppress(InputError, YAMLError):
        before = dict(flat(load_yaml(text, "")))
        document = editor.load(text) or {}
        for key, value in settings.items():
            _put(*_place(document, key), value)
        editor.dump(document, edited)
        replaced = tuple(f"{key}." for key in settings)
        kept = {key: value for key, value in before.items() if not key.startswith(replaced)}
        if dict(flat(load_yaml(edited.getvalue(), ""))) == kept | dict(flat(settings)):
            return edited.getvalue()
    return None


def _put(block: dict[str, Any], name: str, value: Any) -> None:
    """Set a value. A list or a mapping is changed entry by entry, since the others may have comments."""
    old = block.get(name)
    if isinstance(old, list) and isinstance(value, list):
        for tag, start, end, new_start, new_end in reversed(SequenceMatcher(None, old, value).get_opcodes()):
            if tag != "equal":
                _splice(old, start, end, value[new_start:new_end])
    elif isinstance(old, dict) and isinstance(value, dict):
        for key in old.keys() - value.keys():
            del old[key]
        for key, entry in value.items():
            _put(old, key, entry)
    elif name not in block or old != value:
        block[name] = value


def _splice(entries: list[Any], start: int, end: int, new: list[Any]) -> None:
    for place, entry in enumerate(new, start):
        if place < end:
            entries[place] = entry
        else:
            entries.insert(place, entry)
    for _ in range(end - start - len(new)):
        del entries[start + len(new)]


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
