"""Keeping a key to the server that a config named it for, when a later config or flag names another server."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from imfl_pl.console import remark
from imfl_pl.project.quick_check import settings_in

_ADDRESSES = {"annotation.llm": "annotation.llm.base_url", "annotation.human": "annotation.human.url"}


def keys_of_other_servers(words: Sequence[str]) -> Iterator[str]:
    """Give each `api_key_env` that must be unset, by its place in the parsed config. `words` are `expanded` ones."""
    for part, address in _ADDRESSES.items():
        key = f"{part}.api_key_env"
        if any(name == key and is_a_flag for name, _, is_a_flag in settings_in(words)):
            continue  # the user has named it in this very command
        naming = [place for place, word in enumerate(words) if key in _set_by([word])]
        if not naming:
            continue
        then = _set_by(words[: naming[-1] + 1])
        if then[key] and _origin(then.get(address)) != _origin(_set_by(words).get(address)):
            remark(f"`{key}` was set for another server than `{address}` now names, so it is left unset.")
            yield f"{part}.init_args.api_key_env"


def _set_by(words: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value, _ in settings_in(words)}


def _origin(url: Any) -> tuple[str, str] | None:
    try:
        parts = urlsplit(str(url or ""))
    except ValueError:  # the annotator says what is wrong with it
        return None
    return parts.scheme, parts.netloc.lower()
