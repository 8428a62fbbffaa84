"""Rows that name their own columns, as those of JSON, Parquet and `datasets` do."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.other_tools import Numbered, Record, with_answers
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Needed, check_width, lone_column

_LONGEST_PREFIX = 200  # characters. Each field's name repeats those of the fields around it


def from_records(source: Path | str, records: Numbered, needed: Needed) -> LongTable:
    """Make a table of numbered records, which come from a file or from the data set of this name."""
    table = LongTable(source, [])

    def rows() -> Numbered:
        columns: Record = {}
        fields: Record = {}
        for number, record in records:
            if isinstance(record, str):
                record = {lone_column(needed): record}
            elif not isinstance(record, dict):
                raise InputError(
                    f"{source}, row {number} is {shown(type(record).__name__)}, not an object. "
                    "Save each row as an object, or name a list's cells with `columns`."
                )
            nested = dict(nested_fields(record, needed))
            fields |= nested
            columns |= record
            if len(columns) > len(table.columns):
                check_width(source, len(columns))
                table.columns = list(columns)
            yield number, nested | record
        table.reading.fields = [name for name in fields if name not in columns]

    table.add(with_answers(table, rows()))
    return table


def nested_fields(record: dict[str, Any], needed: Collection[str] = (), prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give the innermost fields of a record's objects, as in `source.body`, and any others that are `needed`."""
    for key, value in record.items():
        name = prefix + key
        has_fields = isinstance(value, dict) and len(name) < _LONGEST_PREFIX
        if prefix and (not has_fields or name in needed):
            yield name, value
        if has_fields:
            yield from nested_fields(value, needed, name + ".")
