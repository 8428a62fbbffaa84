"""Finding a run's files again after its project was moved or copied. `home` is the run folder's own path."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_PATH_KEYS = {"pool", "test", "initial_labels", "encoder", "name", "path", "model", "policy", "other_tasks"}
_USERS_WORDS = {"task", "label_map"}
_LEVELS_UP = 3


def found_again(path: str, home_then: str | None, home: Path | None) -> str:
    """The file that stands to the run folder now as `path` did then, if there is one."""
    if home is None or home_then == str(home) or not Path(path).is_absolute():
        return path
    return next((str(place) for place in _places(Path(path), home_then, home) if os.path.exists(place)), path)  # noqa: PTH110


def with_paths_found(value: Any, home_then: str | None, home: Path | None, key: str = "") -> Any:
    """A config, or a student's description, with each of its paths found again."""
    if isinstance(value, Mapping):
        return {k: v if k in _USERS_WORDS else with_paths_found(v, home_then, home, k) for k, v in value.items()}
    if isinstance(value, list):
        return [with_paths_found(part, home_then, home, key) for part in value]
    return found_again(value, home_then, home) if isinstance(value, str) and key in _PATH_KEYS else value


def paths_in(value: Any, key: str = "") -> Iterator[str]:
    """Yield each file and folder that a saved config names. There they are all absolute."""
    if isinstance(value, Mapping):
        for name in value.keys() - _USERS_WORDS:
            yield from paths_in(value[name], name)
    elif isinstance(value, list):
        for part in value:
            yield from paths_in(part, key)
    elif isinstance(value, str) and key in _PATH_KEYS and Path(value).is_absolute():
        yield value


def _places(path: Path, home_then: str | None, home: Path) -> Iterator[Path]:
    if home_then:
        with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
            yield Path(os.path.normpath(home / os.path.relpath(os.path.realpath(path), home_then)))
    yield path
    # Format 1 did not record its home. A file that has gone is looked for by the longest end of its path.
    for start in range(1, len(path.parts)):
        yield from (folder.joinpath(*path.parts[start:]) for folder in home.parents[:_LEVELS_UP])
