"""Parquet files, and the data sets of `datasets`."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.records import from_records
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Needed

HUB_ID = re.compile(r"([\w.-]+/[\w.-]+)(?::([\w.-]+))?(?:@([\w.\[\]:%+-]+))?")


def read_parquet(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read a Parquet file, once it has been measured."""
    from pyarrow import ArrowException, parquet

    from imfl_pl.tables.parquet_size import check_parquet

    try:
        with parquet.ParquetFile(path) as file:
            check_parquet(path, file.metadata)
            table = from_parquet(path, file, needed)
            table.reading.parquet = (path, file.metadata)
    except MemoryError:  # Arrow's own is an ArrowException too
        raise
    except ArrowException as error:
        raise InputError(f"{path} is not a Parquet file ({error}). Save it again.") from error
    return table


def from_parquet(source: Path | str, file: Any, needed: Needed) -> LongTable:
    """Make a table of an open `ParquetFile`."""
    rows = (row for batch in file.iter_batches(batch_size=256) for row in batch.to_pylist())
    about = (file.schema_arrow.metadata or {}).get(b"huggingface", b"")
    features = {}
    if b"ClassLabel" in about:
        from datasets import Features  # which takes seconds

        features = Features.from_dict(json.loads(about)["info"]["features"])
    return _with_class_names(source, rows, features, needed)


def read_hub(source: str, split: str, needed: Needed) -> LongTable:
    """Load a data set from a folder of data files, or by its hub id, which is `owner/name[:config][@split]`."""
    import datasets

    found = None if Path(source).is_dir() else HUB_ID.fullmatch(source)
    path, config, own_split = found.groups() if found else (source, None, None)
    try:
        dataset = datasets.load_dataset(path, config, split=own_split or split)
    except Exception as error:  # the hub client's errors share no narrower base
        cause = str(error).strip().partition("\n")[0]
        if path == "takala/financial_phrasebank":
            advice = (
                "Download data/FinancialPhraseBank-v1.0.zip from its page on huggingface.co, take "
                "Sentences_75Agree.txt out of it, and use `--config task/phrasebank`."
            )
        elif "script" in cause:
            advice = "Download its data files, and give the path of the one to read."
        else:
            advice = "Check the path, or write a hub id as owner/name, owner/name:config or owner/name:config@split."
        raise InputError(
            f"{source} is not a file, and could not be loaded as a data set ({cause}). {advice}"
        ) from error
    return read_dataset(dataset, source, needed)


def read_dataset(dataset: Any, name: str, needed: Needed) -> LongTable:
    """Read a `datasets.Dataset`."""
    return _with_class_names(name, dataset.with_format(), dataset.features, needed)


def _with_class_names(source: Path | str, rows: Iterable[Any], features: Any, needed: Needed) -> LongTable:
    """Read each class number, alone or in a list, as its name. The hub writes -1 for no label."""
    kinds = {column: getattr(kind, "feature", kind) for column, kind in features.items()}
    classes = {
        column: dict(enumerate([None, *kind.names], -1)) for column, kind in kinds.items() if hasattr(kind, "names")
    }

    def named(cell: Any, column: str) -> Any:
        return [named(one, column) for one in cell] if isinstance(cell, list) else classes[column].get(cell, cell)

    records = (row | {column: named(row[column], column) for column in classes if column in row} for row in rows)
    return from_records(source, enumerate(records, 1), needed)
