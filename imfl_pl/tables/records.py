"""Rows that name their own columns, as those of JSON, Parquet and `datasets` do."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.other_tools import ToolRows
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Needed, check_width

Numbered = Iterable[tuple[int, Any]]
_LONGEST_PREFIX = 200  # characters. Each field's name repeats those of the fields around it


def from_records(source: Path | str, records: Numbered, needed: Needed) -> LongTable:
    """Make a table of numbered records, which come from a file or from the data set of this name."""
    table = LongTable(source, [])
    columns: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    tool_rows = ToolRows(table)
    for number, record in records:
        if isinstance(record, str):
            record = {next(iter(needed), "text"): record}
        elif not isinstance(record, dict):
            raise InputError(
                f"{source}, row {number} is {shown(type(record).__name__)}, not an object. "
                "Save each row as an object, or name a list's cells with `columns`."
            )
        nested = dict(nested_fields(record, needed))
        record = record | tool_rows.gained(record, number)
        columns |= record
        fields |= nested
        if len(columns) > len(table.columns):
            check_width(source, len(columns))
            table.columns = list(columns)
        table.add(number, nested | record)
    added = [name for name in fields if name not in columns]
    table.columns += [name for name in added if name in needed]  # so that an output in any format has them
    table.reading.fields = [name for name in added if name not in needed]
    tool_rows.finish()
    return table


def nested_fields(record: dict[str, Any], needed: Collection[str] = (), prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give the innermost fields of a record's objects, as in `source.body`, and any others that are `needed`."""
    for key, value in record.items():
        has_fields = isinstance(value, dict) and len(prefix) + len(key) < _LONGEST_PREFIX
        if prefix and (not has_fields or prefix + key in needed):
            yield prefix + key, value
        if has_fields:
            yield from nested_fields(value, needed, f"{prefix}{key}.")
