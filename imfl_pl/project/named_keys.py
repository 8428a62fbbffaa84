"""Keeping a key to the server that a config named it for, when a later config or flag names another server."""

from collections.abc import Iterator
from typing import Any

from imfl_pl.console import remark
from imfl_pl.project.config import Config
from imfl_pl.servers import origin

_ADDRESSES = {"annotation.llm": "annotation.llm.base_url", "annotation.human": "annotation.human.url"}


def keys_of_other_servers(config: Config) -> Iterator[str]:
    """Give each `api_key_env` that must be unset, by its place in the parsed config."""
    for part, address in _ADDRESSES.items():
        if is_named_for_another_server(config, part):
            remark(f"`{part}.api_key_env` was set for another server than `{address}` now names, so it is left unset.")
            yield f"{part}.init_args.api_key_env"


def is_named_for_another_server(config: Config, part: str) -> bool:
    """Say whether the address of an annotator has been moved since its `api_key_env` was set."""
    key = f"{part}.api_key_env"
    if is_named_by_a_flag(config, part):
        return False
    variable = server = named_for = None
    for layer in config.layers:
        server = layer.values.get(_ADDRESSES[part], server)
        if key in layer.values:
            variable = layer.values[key]
            named_for = server
    return bool(variable) and _origin(named_for) != _origin(server)


def is_named_by_a_flag(config: Config, part: str) -> bool:
    """Say whether this very command names an annotator's `api_key_env`, which then goes to whatever address it has."""
    return any(f"{part}.api_key_env" in layer.values and layer.folder is None for layer in config.layers)


def _origin(url: Any) -> str | None:
    try:
        return origin(str(url or ""))
    except ValueError:  # the annotator says what is wrong with it
        return None
