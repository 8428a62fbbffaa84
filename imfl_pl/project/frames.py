"""DataFrames on their way into a run and out of it. They travel as Parquet files, so one reader serves all tables."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from imfl_pl.console import say
from imfl_pl.label_files.predictions import AS_PREDICTED
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.predict.file_predictor import HUMAN_LABEL
from imfl_pl.tables.frames import as_parquet, column_as_frame, is_a_column
from imfl_pl.tables.read import read_long, read_table
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.typed import portable
from imfl_pl.tables.whole import write_whole

_ONLY_IN_FILES = [HUMAN_LABEL, AS_PREDICTED]
_READ_PLAINLY = functools.partial(read_long, needed={})


def as_frame(texts: Any, read: Callable[[Any], LongTable] = _READ_PLAINLY) -> pd.DataFrame:
    """Take a DataFrame or a list of texts, or else `read` a `datasets.Dataset` or a path."""
    if isinstance(texts, pd.DataFrame):
        return texts.copy()
    if is_a_column(texts):
        return column_as_frame(texts)
    if isinstance(texts, str | Path) and Path(texts).suffix == ".parquet" and Path(texts).is_file():
        return pd.read_parquet(texts)  # which restores the index too
    table = read(texts).whole()
    return pd.DataFrame(
        [list(map(portable, row)) for row in table.rows_as_given()], columns=list(map(str, table.columns))
    )


def save_table(texts: Any, folder: RunFolder) -> Path:
    """Save a table in the run, under a name that follows its contents."""
    contents = as_parquet(as_frame(texts))
    path = folder.tables / f"{hashlib.sha256(contents).hexdigest()[:12]}.parquet"
    if not path.exists():
        with write_whole(path) as partial:
            partial.write_bytes(contents)
        say(f"The table is saved with the run, as {path}.")
    return path.resolve()


def with_predictions(frame: pd.DataFrame, predictions: Path) -> pd.DataFrame:
    """Add a Parquet file's predictions to the rows that they are of, less the columns that only serve an import."""
    added = pd.read_parquet(predictions).loc[:, "prediction":]
    return with_columns(frame, added.drop(columns=_ONLY_IN_FILES, errors="ignore"))


def written_rows(path: Path, count: int) -> pd.DataFrame:
    """Read back, as text, a file of `count` rows that a run has written. Blank rows are kept, as missing cells."""
    table = read_table(path, {})
    places = [number - table.reading.header_row - 1 for number in table.numbers]
    return pd.DataFrame(table.rows, places, list(map(str, table.columns))).replace("", None).reindex(range(count))


def with_columns(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Put columns beside the user's, row by row. One of theirs that has such a name is marked, and kept."""
    for name in added:
        marked = name
        while marked in frame:
            marked += " (input)"
        frame = frame.rename(columns={name: marked}).assign(**{name: added[name].array})
    return frame
