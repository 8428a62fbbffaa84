"""JSON and JSON Lines: finding the rows, in the shapes that programs give them."""

import json
import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.other_tools import tool_of
from imfl_pl.tables.parts import choose_part
from imfl_pl.tables.records import Numbered, from_records, nested_fields
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import HEADER_WITHIN, MOST_JSON_VALUES, FileFormat, Needed, OverLimit, column_key, too_deep
from imfl_pl.tables.text_files import check_lines, lines_of
from imfl_pl.tables.typed import Number

_ASSIGNMENT = r"\s*(?:(?:(?:var|let|const) )?[\w.$]+ ?= ?)?"  # as in a script that holds only data
STARTS_AS_JSON = re.compile(_ASSIGNMENT + r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)


def read_json(path: Path, text: str, needed: Needed, stated: FileFormat) -> LongTable:
    """Read JSON or JSON Lines, since either suffix is given to either."""
    records = iter(_records(path, text, needed, stated))
    head = list(islice(records, HEADER_WITHIN))
    records = chain(head, records)
    lists = _lists_of_rows([record for _, record in head], needed)
    if not lists:
        return from_records(path, records, needed)
    name, notes = choose_part(path, "list", lists, bool(needed), stated)
    table = from_records(
        path, enumerate((row for _, page in records for row in _flat(page).get(name) or ()), 1), needed
    )
    table.reading.notes += notes
    if len(lists) > 1:
        table.reading.worksheet = name
        table.reading.worksheets = list(lists)
    return table


def _lists_of_rows(head: list[Any], needed: Needed) -> dict[str, int]:
    """Measure the lists that could be the rows, where the first records are not rows but wrap them, as pages do."""
    fields = [pair for record in head for pair in _flat(record).items()]
    names = [name for name, _ in fields]
    wanted = column_key(next(iter(needed), "text"))
    if tool_of(names) or wanted in map(column_key, names):
        return {}
    sizes: dict[str, int] = {}
    holding = set()
    for name, value in fields:
        for row in value[:1000] if isinstance(value, list) else ():
            cells = _flat(row) or ({wanted: row} if len(head) == 1 else {})
            sizes[name] = sizes.get(name, 0) + sum(len(cell) for cell in cells.values() if isinstance(cell, str))
            if needed and isinstance(row, dict) and wanted in map(column_key, cells):
                holding.add(name)
    has_words = len(head) > 1 and any(isinstance(value, str) and " " in value for _, value in fields)
    return {name: size for name, size in sizes.items() if name in holding or (size and not holding and not has_words)}


def _flat(record: Any) -> dict[str, Any]:
    return record | dict(nested_fields(record)) if isinstance(record, dict) else {}


def _records(path: Path, text: str, needed: Needed, stated: FileFormat) -> Numbered:
    """Parse a text as one JSON document or, if more follows that, as one on each line."""
    if path.suffix.lower() not in (".jsonl", ".ndjson") or (text.lstrip().startswith("[") and not stated.columns):
        # A value of two characters takes about a hundred bytes once it is parsed. Each comes after one of these marks.
        if sum(map(text.count, ",[{")) > MOST_JSON_VALUES:
            raise OverLimit(
                f"{path} has more commas and opening brackets than the limit of {MOST_JSON_VALUES:,} for one JSON "
                "document. Save it as a .jsonl file, with one object on each line."
            )
        try:
            document = _parse(re.sub(_ASSIGNMENT, "", text, count=1).rstrip("; \r\n"), path)
            return ((number, _named(row, stated)) for number, row in enumerate(_rows_in(document, path, needed), 1))
        except InputError as error:
            if getattr(error.__cause__, "msg", "") != "Extra data":  # as the standard library's parser calls it
                raise
    check_lines(path, text)
    lines = ((number, line) for number, line in enumerate(lines_of(text), 1) if line.strip())
    return ((number, _named(_parse(line, f"{path}, row {number}"), stated)) for number, line in lines)


def _named(row: Any, stated: FileFormat) -> Any:
    return dict(zip(stated.columns, row, strict=False)) if stated.columns and isinstance(row, list) else row


def _parse(text: str, place: str | Path) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep(place) from None
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON ({error}). Correct it, or save the file again.") from error


def _rows_in(document: Any, path: Path, needed: Needed) -> Iterable[Any]:
    """Turn a document into records: those of a list, those of pandas' other shapes, or else itself."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if all(isinstance(value, list) for value in values):
        if {"columns", "data"} <= document.keys():  # pandas' "split"
            names = FileFormat(columns=list(map(str, document["columns"])))
            return (_named(row, names) for row in document["data"])
        has_records = any(isinstance(cell, dict) for cell in chain(*values))
        if len(set(map(len, values))) == 1 and (needed.keys() & document or not has_records):
            return (dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True))
    elif all(isinstance(value, dict) for value in values):
        # pandas writes each column as an object by row number.
        if needed.keys() & document or all(map(str.isdecimal, chain(*values))):
            Expansion(path).add(cells=len(values[0]) * len(values))
            return ({column: cells.get(row) for column, cells in document.items()} for row in values[0])
        if len(values) > 1 and values[0].keys() & values[1]:
            return ({"id": key, **record} for key, record in document.items())
    return [document]
