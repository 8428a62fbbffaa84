"""JSON and JSON Lines: finding the rows, in the shapes that programs give them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.grid import held
from imfl_pl.tables.other_tools import Record, tool_of
from imfl_pl.tables.parts import choose_part, note_part
from imfl_pl.tables.records import from_records, nested_fields
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import (
    HEADER_WITHIN,
    MOST_JSON_VALUES,
    FileFormat,
    Needed,
    OverLimit,
    lone_column,
    too_deep,
)
from imfl_pl.tables.text_files import check_lines, lines_of
from imfl_pl.tables.typed import Number

_ASSIGNMENT = r"\s*(?:(?:(?:var|let|const) )?[\w.$]+ ?= ?)?"  # as in a script that holds only data
STARTS_AS_JSON = re.compile(_ASSIGNMENT + r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_SENTENCE = re.compile(r" \S+ \S+ |[\u0e00-\uffff]")  # unlike a name or an id. Some scripts have no spaces
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)


def read_json(path: Path, records: Iterator[tuple[int, Any]], needed: Needed, stated: FileFormat) -> LongTable:
    """Make a table of some numbered records or, if they only wrap the rows, of what they wrap."""
    head = dict(islice(records, HEADER_WITHIN))
    every = chain(head.items(), records)
    lists = _lists_of_rows(head.values(), needed)
    if not lists:
        return from_records(path, ((number, _named(row, stated.columns)) for number, row in every), needed)
    name = choose_part(path, "list", lists, needed, stated)
    rows = (row for _, page in every for row in _flat(page).get(name) or ())
    table = read_json(path, enumerate(rows, 1), needed, FileFormat(columns=stated.columns))
    note_part(table, name, lists)
    return table


def _lists_of_rows(head: Collection[Any], needed: Needed) -> dict[str, int]:
    """Measure the lists that could be the rows, where the first records are not rows but wrap them, as pages do."""
    pairs = [pair for record in head for pair in _flat(record).items()]
    if _has_the_texts(head, needed) or tool_of(dict(pairs)):
        return {}
    lists = {name: rows[:1000] for name, rows in pairs if rows and isinstance(rows, list)}
    names = [name for name in lists if needed and _has_the_texts(lists[name], needed)]
    if not names and len(head) == 1:
        names = list(lists)
    elif not names and not any(isinstance(value, str) and _SENTENCE.search(value) for _, value in pairs):
        names = [name for name in lists if _flat(lists[name][0])]
    return {name: len(str(lists[name])) for name in names}


def _has_the_texts(records: Iterable[Any], needed: Needed) -> int:
    return held(chain(*map(_flat, records)), [lone_column(needed)])


def _flat(record: Any) -> Record:
    return record | dict(nested_fields(record)) if isinstance(record, dict) else {}


def json_records(path: Path, text: str, needed: Needed, stated: FileFormat) -> Iterator[tuple[int, Any]]:
    """Parse a text as one JSON document or, if more follows that, as one on each line."""
    # Either suffix is given to either.
    if path.suffix.lower() not in (".jsonl", ".ndjson") or (text.lstrip().startswith("[") and not stated.columns):
        # A value of two characters takes about a hundred bytes once it is parsed. Each comes after one of these marks.
        if sum(map(text.count, ",[{")) > MOST_JSON_VALUES:
            raise OverLimit(
                f"{path} has more commas and opening brackets than the limit of {MOST_JSON_VALUES:,} for one JSON "
                "document. Save it as a .jsonl file, with one object on each line."
            )
        try:
            document = _parse(re.sub(_ASSIGNMENT, "", text, count=1).rstrip("; \r\n"), path)
            return enumerate(_rows_in(document, path, needed), 1)
        except InputError as error:
            if getattr(error.__cause__, "msg", "") != "Extra data":  # as the standard library's parser calls it
                raise
    check_lines(path, text)
    lines = enumerate(lines_of(text), 1)
    return ((number, _parse(line, f"{path}, row {number}")) for number, line in lines if line.strip())


def _named(row: Any, columns: Sequence[Any] | None) -> Any:
    return dict(zip(map(str, columns), row, strict=False)) if columns and isinstance(row, list) else row


def _parse(text: str, place: str | Path) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep(place) from None
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON ({error}). Correct it, or save the file again.") from error


def _rows_in(document: Any, path: Path, needed: Needed) -> Iterable[Any]:
    """Turn a document into records: those of a list, those of pandas' other shapes, or else itself."""
    match document:
        case list(rows) | {"schema": {"fields": _}, "data": list(rows)}:
            return rows
        case {"columns": list(names), "data": list(rows)}:
            return (_named(row, names) for row in rows)
        case dict() if document:
            values = list(document.values())
            kinds = set(map(type, values))
            has_columns = held(document, [lone_column(needed)])
            if kinds == {list} and len(set(map(len, values))) == 1 and (has_columns or not any(map(_flat, values[0]))):
                return (dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True))
            if kinds == {dict} and (has_columns or all(map(str.isdecimal, chain(*values)))):  # each by row number
                Expansion(path).add(cells=len(values[0]) * len(values))
                return ({column: cells.get(row) for column, cells in document.items()} for row in values[0])
            if kinds == {dict} and len(values) > 1 and values[0].keys() & values[1]:
                return ({"id": key, **record} for key, record in document.items())
    return [document]
