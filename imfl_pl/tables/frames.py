"""DataFrames and lists of texts. They are read as the Parquet files that they would make."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pyarrow import ArrowException, parquet

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.data_sets import from_parquet
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Needed
from imfl_pl.tables.typed import storable
from imfl_pl.tables.write import SUFFIXES

TEXT = "text"  # the column that a list of texts is given


def is_a_column(texts: Any) -> bool:
    """Say whether this is only texts, as a list or a Series is, and not a table or the path of one."""
    if isinstance(texts, str):
        return False
    return isinstance(texts, Sequence | pd.Series | pd.Index | np.ndarray | ExtensionArray)


def column_as_frame(texts: Any) -> pd.DataFrame:
    """Make a DataFrame of a list or a Series, which must hold only texts."""
    column = pd.Series(texts)
    for cell in column.dropna():
        if not isinstance(cell, str):
            raise InputError(f"The list of texts holds {shown(cell)}. Give strings, or else a DataFrame.")
    return column.to_frame(TEXT)


def read_frame(source: Any, name: str, needed: Needed) -> LongTable:
    """Read a DataFrame, or a list of texts."""
    frame = source
    if is_a_column(source):
        frame = column_as_frame(source)
        _require_no_list_of_files(frame[TEXT])
    elif not isinstance(source, pd.DataFrame):
        raise InputError(
            "Expected a path, a hub id, a DataFrame, a list of texts or one datasets.Dataset, but got a "
            f"{type(source).__name__}."
        )
    if not any(frame.index.names):  # an index with no name is no column of the user's
        frame = frame.reset_index(drop=True)
    return from_parquet(name, parquet.ParquetFile(io.BytesIO(as_parquet(frame))), needed)


def as_parquet(frame: pd.DataFrame) -> bytes:
    """Serialise a DataFrame with its index. Parquet takes only text as a column's name."""
    frame = frame.set_axis(list(map(str, frame.columns)), axis="columns")
    if frame.empty or frame.columns.has_duplicates:
        raise InputError(
            f"The table has {len(frame):,} rows, and the columns {listed(frame.columns) or 'none'}. "
            "Give it a row for each text, and each column a name of its own."
        )
    if not _can_be_stored(frame.iloc[:, :0]):
        frame.index = frame.index.to_flat_index().map(str)
    for name in frame:
        if not _can_be_stored(frame[[name]]):
            frame[name] = frame[name].astype(object).map(lambda cell: storable(str(cell)), na_action="ignore").array
    # With None, an index of consecutive numbers is only noted, and is no column.
    return frame.to_parquet(index=any(frame.index.names) or None)


def _require_no_list_of_files(texts: pd.Series) -> None:
    if len(texts) and texts.astype(str).str.lower().str.endswith((*SUFFIXES, ".txt")).all():
        raise InputError(
            f"A list is read as texts, and this one names files: {listed(texts, 3)}. Join them into one file. "
            "If those names are the texts, give a DataFrame."
        )


def _can_be_stored(frame: pd.DataFrame) -> bool:
    """Try it, since Parquet holds no mixed types, and only some of pandas' own. What it cannot hold goes as text."""
    try:
        pd.read_parquet(io.BytesIO(frame.to_parquet()))
    except (ArrowException, OverflowError, TypeError, ValueError):
        return False
    return True
