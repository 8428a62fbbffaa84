"""Finding a run's files again after its project was moved or copied. `home` is the run folder's own path."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

_PATH_KEYS = {"pool", "test", "initial_labels", "encoder", "name", "path", "model", "policy", "other_tasks"}
_USERS_WORDS = {"task", "label_map"}
_LEVELS_UP = 3


def found_again(path: str, home_then: str | None, home: Path | None) -> str:
    """Find the file that stands to the run folder now as `path` did then, if there is one."""
    if home is None or home_then == str(home) or not Path(path).is_absolute():
        return path
    return str(next(filter(os.path.exists, _places(Path(path), home_then, home)), path))


def with_paths_found(value: Any, home_then: str | None, home: Path | None) -> Any:
    """Give a config, or a student's description, with each of its paths found again."""
    return _map_paths(value, lambda path: found_again(path, home_then, home))


def with_absolute_paths(config: Any) -> Any:
    """Give a config in which each file or folder that can be found from here has its whole path."""
    return _map_paths(config, lambda path: str(Path(path).absolute()) if path and Path(path).exists() else path)


def paths_in(config: Any) -> list[str]:
    """List the files and folders that a saved config names. There they are all absolute."""
    paths: list[str] = []
    _map_paths(config, paths.append)
    return [path for path in paths if Path(path).is_absolute()]


def _map_paths(value: Any, change: Callable[[str], object], key: str = "") -> Any:
    """Apply a function to each string that a nested value holds under a key for paths."""
    if key in _USERS_WORDS:
        return value
    if isinstance(value, Mapping):
        return {name: _map_paths(part, change, name) for name, part in value.items()}
    if isinstance(value, list):
        return [_map_paths(part, change, key) for part in value]
    return change(value) if isinstance(value, str) and key in _PATH_KEYS else value


def _places(path: Path, home_then: str | None, home: Path) -> Iterator[Path]:
    if home_then:
        with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
            yield Path(os.path.normpath(home / os.path.relpath(os.path.realpath(path), home_then)))
    yield path
    # Format 1 did not record its home. A file that has gone is looked for by the longest end of its path.
    for start in range(1, len(path.parts)):
        yield from (folder.joinpath(*path.parts[start:]) for folder in home.parents[:_LEVELS_UP])
