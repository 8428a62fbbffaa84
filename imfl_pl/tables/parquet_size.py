"""Measuring a Parquet file before it is read. A dictionary or a run of repeats can stand for any number of cells."""

from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import compute, parquet

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.table import check_rows, check_width

_ROWS_AT_ONCE = 2**17
_BYTES_AT_ONCE = 2**28
_WITH_REPEATS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}  # encodings that store a text once for many


def check_parquet(path: Path, footer: Any) -> None:
    """Refuse a file that expands past the limits. Its footer settles that for all but the repeats of texts."""
    check_width(path, len(footer.schema.to_arrow_schema()))
    groups = list(map(footer.row_group, range(footer.num_row_groups)))
    rows = sum(group.num_rows for group in groups)
    check_rows(path, rows)
    expansion = Expansion(path)
    expansion.add(rows=rows)
    texts = []
    for number, group in enumerate(groups):
        for column, kind in enumerate(footer.schema):
            chunk = group.column(column)
            expansion.add(max(chunk.total_uncompressed_size, chunk.num_values * kind.length), chunk.num_values)
            if chunk.physical_type == "BYTE_ARRAY" and _WITH_REPEATS.intersection(chunk.encodings):
                texts.append((number, column, chunk))
    for number, column, chunk in texts:
        as_dictionary = [column]
        at_once = _ROWS_AT_ONCE
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            # Texts share their starts here, and Arrow can only spell them out. None is longer than the whole chunk.
            as_dictionary = []
            at_once = min(at_once, 1 + _BYTES_AT_ONCE // max(1, chunk.total_uncompressed_size))
        expansion.add(-chunk.total_uncompressed_size)  # the texts are counted in its place
        with parquet.ParquetFile(path, metadata=footer, read_dictionary=as_dictionary) as file:
            for batch in file.reader.iter_batches(at_once, [number], [column], use_threads=False):
                expansion.add(_bytes_of(batch[0]))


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
