"""Cells in a temporary Arrow file. Each is a kind and a text, so that it comes back with the type that it had."""

import datetime
import decimal
import itertools
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow

from imfl_pl.tables.table import HALF_CHARACTER
from imfl_pl.tables.typed import Number, Typed

_SCHEMA = pyarrow.schema(dict.fromkeys(("kinds", "texts"), pyarrow.large_list(pyarrow.large_string())))
_MICROSECOND = datetime.timedelta(microseconds=1)
_PARSERS: dict[str, Callable[[str], Any]] = {
    **{kind.__name__: kind for kind in (str, Number, int, float, decimal.Decimal, uuid.UUID)},
    **{kind.__name__: kind.fromisoformat for kind in (datetime.date, datetime.time)},
    "NoneType": lambda text: None,
    "bool": "True".__eq__,
    "bytes": bytes.fromhex,
    "timedelta": lambda text: int(text) * _MICROSECOND,
}


class Spilled:
    """Lists and dicts of cells, in order. A cell of a type that no file holds comes back as its text."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._extents: list[tuple[int, int]] = []
        weakref.finalize(self, self._file.close)

    def append(self, value: Any) -> None:
        kinds = list[str]()
        texts = list[Any]()
        _flatten(value, kinds, texts)
        try:
            batch = pyarrow.record_batch([[kinds], [texts]], _SCHEMA)
        except UnicodeEncodeError:
            batch = pyarrow.record_batch([[kinds], [[t and HALF_CHARACTER.sub("\ufffd", t) for t in texts]]], _SCHEMA)
        self._extents.append((self._file.seek(0, 2), self._file.write(batch.serialize())))

    def __iter__(self) -> Iterator[Any]:
        for start, size in self._extents:
            self._file.seek(start)
            batch = pyarrow.ipc.read_record_batch(self._file.read(size), _SCHEMA)
            yield _rebuild(*(iter(column.flatten().to_numpy(False)) for column in batch.columns))


def _flatten(value: Any, kinds: list[str], texts: list[Any]) -> None:
    types = set(map(type, value)) - {type(None)} if isinstance(value, list | tuple) else None
    if types is not None and len(types) < 2 and types <= {str, int, float, Number}:  # most columns, and much quicker
        kinds += ["column", next(iter(types), str).__name__]
        texts += [str(len(value)), *(None if cell is None else str(cell) for cell in value)]
        return
    kind, text, parts = _described(value)
    kinds.append(kind)
    texts.append(text)
    for part in parts:
        _flatten(part, kinds, texts)


def _described(value: Any) -> tuple[str, str, Sequence[Any]]:
    """Its kind, its text, and the values that follow it."""
    if isinstance(value, list | tuple):
        return "list", str(len(value)), value
    if isinstance(value, dict):
        return "dict", "", (list(value), list(value.values()))
    if isinstance(value, Typed):
        return "Typed", str(value), (value.value, value.number_format)
    if isinstance(value, datetime.datetime):
        return "datetime", str(value), [value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None]
    if isinstance(value, datetime.timedelta):
        return "timedelta", str(value // _MICROSECOND), ()
    return type(value).__name__, value.hex() if isinstance(value, bytes) else str(value), ()


def _rebuild(kinds: Iterator[str], texts: Iterator[Any]) -> Any:
    kind = next(kinds)
    text = next(texts)
    if kind in _PARSERS:
        return _PARSERS[kind](text)
    if kind == "column":
        parse = _PARSERS[next(kinds)]
        return [None if cell is None else parse(cell) for cell in itertools.islice(texts, int(text))]
    if kind == "list":
        return [_rebuild(kinds, texts) for _ in range(int(text))]
    if kind == "dict":
        return dict(zip(_rebuild(kinds, texts), _rebuild(kinds, texts), strict=True))
    if kind == "Typed":
        return Typed(text, _rebuild(kinds, texts), _rebuild(kinds, texts))
    if kind == "datetime":
        moment = datetime.datetime.fromisoformat(text)
        zone = _rebuild(kinds, texts)
        return moment.astimezone(ZoneInfo(zone)) if zone else moment
    return text
