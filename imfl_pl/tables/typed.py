"""A cell that was not text in the user's file, so that it can be written back as it was."""

import json
import math
from typing import Any, Self


class Number(str):
    """A JSON number as it was spelt: 1.10 stays that."""

    __slots__ = ()


class Typed(str):
    """A cell that reads as its text. A format that has its type is given its `value`."""

    value: Any
    number_format: str | None
    link: str | None = None

    def __new__(cls, text: str, value: Any = None, number_format: str | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        cell.number_format = number_format
        return cell


def typed(value: Any, text: str, link: str | None) -> str:
    """Join a cell's value to the `text` that it was read as. A list is spelt as JSON, in which its items stay apart."""
    if type(value) is str and not link:
        return value
    if not isinstance(value, Typed):
        plain = _with_numbers(value)
        value = Typed(
            json.dumps(plain, ensure_ascii=False, default=str) if isinstance(plain, list | dict) else text, plain
        )
    value.link = link
    return value


def portable(cell: Any) -> Any:
    """Give the value of a cell for a format with no number formats: 007 must stay text there."""
    if not isinstance(cell, Typed):
        return cell
    is_padded = type(cell.value) in (int, float) and cell[:1] == "0" and cell[1:2].isdecimal()
    return str(cell) if is_padded else cell.value


def storable(text: str) -> str:
    """Give a text as UTF-8 can hold it. JSON and Python can spell half an emoji, which it cannot."""
    return text.encode(errors="replace").decode()


def _with_numbers(value: Any) -> Any:
    """Turn a value into what any format can write, with its JSON numbers parsed."""
    match value:
        case Number():
            return json.loads(value) if len(value) < 100 and math.isfinite(float(value)) else str(value)
        case str():
            return storable(value)
        case list():
            return list(map(_with_numbers, value))
        case dict():
            return {key: _with_numbers(part) for key, part in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
