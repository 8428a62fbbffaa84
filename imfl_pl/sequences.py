"""Dividing a sequence into chunks or groups, and taking a part of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

Value = TypeVar("Value")


def chunked(values: Any, size: int) -> list[Any]:
    """Cut a sequence or an array into slices of `size`, of which the last may be shorter."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def grouped(values: Iterable[Value], key: Callable[[Value], Any]) -> dict[Any, list[Value]]:
    """Gather the values that have the same key. The groups and their members keep their order."""
    groups: dict[Any, list[Value]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


def take(values: Sequence[Value] | Mapping[Any, Value], indices: Iterable[Any]) -> list[Value]:
    """Give the values at some indices or keys, as `numpy.take` does for an array."""
    return [values[index] for index in indices]


def as_list(value: Any) -> list[Any]:
    """Give a setting that may be one value, several or None as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
