"""Measuring a Parquet file before it is read. A dictionary or a run of repeats can stand for any number of cells."""

import itertools
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import compute, parquet

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.table import check_rows, check_width

_ROWS_AT_ONCE = 2**17
_BYTES_AT_ONCE = 2**28


def check_parquet(path: Path) -> None:
    """Refuse a file that expands past the limits. Its footer settles that for all but the repeats of texts."""
    footer = parquet.read_metadata(path)
    check_width(path, len(footer.schema.to_arrow_schema()))
    groups = range(footer.num_row_groups)
    rows = sum(footer.row_group(group).num_rows for group in groups)
    check_rows(path, rows)
    expansion = Expansion(path)
    expansion.add(rows=rows)
    places = list(itertools.product(groups, range(footer.num_columns)))
    for group, column in places:
        chunk = footer.row_group(group).column(column)
        fixed_width = footer.schema.column(column).length
        expansion.add(max(chunk.total_uncompressed_size, chunk.num_values * fixed_width), chunk.num_values)
    for group, column in places:
        _add_repeats(path, footer, group, column, expansion)


def _add_repeats(path: Path, footer: Any, group: int, column: int, expansion: Expansion) -> None:
    """Count what a chunk of texts holds beyond its own bytes, if its encoding stores a text once for many."""
    chunk = footer.row_group(group).column(column)
    counted = chunk.total_uncompressed_size
    if chunk.physical_type != "BYTE_ARRAY":
        return
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        # Texts share their starts here, and Arrow can only spell them out. None is longer than the whole chunk.
        as_dictionary = []
        rows = min(_ROWS_AT_ONCE, max(1, _BYTES_AT_ONCE // max(1, counted)))
    elif any(encoding.endswith("_DICTIONARY") for encoding in chunk.encodings):
        as_dictionary = [column]
        rows = _ROWS_AT_ONCE
    else:
        return
    with parquet.ParquetFile(path, metadata=footer, read_dictionary=as_dictionary) as file:
        for batch in file.reader.iter_batches(rows, [group], [column], use_threads=False):
            size = _bytes_of(batch[0])
            expansion.add(max(0, size - counted))
            counted = max(0, counted - size)


def _bytes_of(cells: Any) -> int:
    """Sum the lengths of a column's texts, in whatever lists and records they are nested."""
    if isinstance(cells, pyarrow.ExtensionArray):
        return _bytes_of(cells.storage)
    if isinstance(cells, pyarrow.StructArray):
        return sum(map(_bytes_of, cells.flatten()))
    if isinstance(cells, pyarrow.DictionaryArray):
        return compute.sum(compute.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()
    if pyarrow.types.is_nested(cells.type):
        return _bytes_of(cells.values)
    return cells.nbytes
