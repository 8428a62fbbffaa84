"""Writing Parquet."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from imfl_pl.tables.spool import ROWS_AT_ONCE, batched
from imfl_pl.tables.table import Reading
from imfl_pl.tables.typed import portable
from imfl_pl.tables.workbook import Rows

_TEXT = pyarrow.string()


def write_parquet(path: Path, columns: Sequence[str], rows: Rows, like: Reading) -> None:
    """Find each column's type in a first pass, and write in a second. A column of several types is written as text.

    If the rows begin with those of a Parquet file that has not changed since, its columns are copied as they are.
    """
    if like.parquet and parquet.read_metadata(like.parquet[0]) == like.parquet[1]:
        with parquet.ParquetFile(like.parquet[0]) as own:
            _write_beside(path, own, columns, rows)
        return
    schema = _schema_of(columns, rows)
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in batched(rows):
            writer.write_table(pyarrow.table(_columns_of(batch, schema), schema=schema))


def _write_beside(path: Path, own: Any, columns: Sequence[str], rows: Rows) -> None:
    theirs = own.schema_arrow
    width = len(theirs)
    added = _schema_of(columns[width:], (row[width:] for row in rows))
    # What pandas and `datasets` note of a column goes by its name, which may now be one of ours.
    notes = theirs.metadata if theirs.names == columns[:width] else None
    schema = pyarrow.schema(zip(columns, theirs.types + added.types, strict=True), notes)
    ours = (row[width:] for row in rows)
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in own.iter_batches(ROWS_AT_ONCE):
            writer.write_table(
                pyarrow.table(batch.columns + _columns_of(islice(ours, len(batch)), added), schema=schema)
            )


def _schema_of(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Any:
    kinds = [pyarrow.null()] * len(columns)
    for batch in batched(rows):
        kinds = list(map(_widened, kinds, zip(*batch, strict=True)))
    kinds = [_TEXT if kind == pyarrow.null() or "struct<>" in str(kind) else kind for kind in kinds]
    return pyarrow.schema(zip(columns, kinds, strict=True))


def _widened(kind: Any, cells: Sequence[Any]) -> Any:
    try:
        schemas = [pyarrow.schema({"": kind}), pyarrow.table({"": _values(cells)}).schema]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pyarrow.ArrowException, OverflowError):
        return _TEXT


def _columns_of(rows: Iterable[Sequence[Any]], schema: Any) -> list[list[Any]]:
    return list(map(_values, zip(*rows, strict=True), schema.types))


def _values(cells: Sequence[Any], kind: Any = None) -> list[Any]:
    if kind == _TEXT:
        return [None if portable(cell) is None else str(cell) for cell in cells]
    return [None if cell == "" else portable(cell) for cell in cells]
