"""Files and data sets whose rows name their own columns: JSON, JSON Lines, Parquet and `datasets`."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.other_tools import ToolRows
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import MOST_JSON_VALUES, FileFormat, Needed, OverLimit, check_width, column_key, too_deep
from imfl_pl.tables.text_files import check_lines, lines_of, read_text
from imfl_pl.tables.typed import Number

HUB_ID = re.compile(r"([\w.-]+/[\w.-]+)(?::([\w.-]+))?(?:@([\w.\[\]:%+-]+))?")
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)


def read_json(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read JSON or JSON Lines, since either suffix is given to either."""
    notes: list[str] = []
    text = read_text(path, stated.encoding, notes)
    table = from_records(path, _records(path, text, needed, stated), needed, stated)
    table.reading.assumed_encoding = notes
    return table


def read_parquet(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read a Parquet file, once it has been measured."""
    from pyarrow import ArrowException, parquet

    from imfl_pl.tables.parquet_size import check_parquet

    try:
        check_parquet(path)
        with parquet.ParquetFile(path) as file:
            return from_records(path, parquet_records(file), needed, stated)
    except MemoryError:  # Arrow's own is an ArrowException too
        raise
    except ArrowException as error:
        raise InputError(f"{path} is not a Parquet file ({error}). Save it again.") from error


def parquet_records(file: Any) -> Iterable[tuple[int, Any]]:
    """Give the rows of an open `ParquetFile`, each with its number."""
    return enumerate((record for batch in file.iter_batches(batch_size=256) for record in batch.to_pylist()), 1)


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
    """Read a `datasets.Dataset`, with the names of its class numbers. The hub writes -1 for no label."""
    names = {column: dict(enumerate(kind.names)) for column, kind in dataset.features.items() if hasattr(kind, "names")}
    rows = (row | {column: names[column].get(row[column]) for column in names} for row in dataset.with_format())
    return from_records(name, enumerate(rows, 1), needed, FileFormat())


def from_records(
    source: Path | str, records: Iterable[tuple[int, Any]], needed: Needed, stated: FileFormat
) -> LongTable:
    """Make a table of numbered records, which come from a file or from the data set of this name."""
    table = LongTable(source, [])
    columns: dict[str, Any] = {}
    tool_rows = ToolRows(table)
    dotted = [column for column in needed if "." in column]
    for number, record in records:
        if isinstance(record, list) and stated.columns:
            record = dict(zip(stated.columns, record, strict=False))
        elif isinstance(record, str):
            record = {next(iter(needed), "text"): record}
        elif not isinstance(record, dict):
            raise InputError(
                f"{source}, row {number} is {shown(type(record).__name__)}, not an object. "
                "Save each row as an object, or name a list's cells with `columns`."
            )
        record = record | _nested(record, dotted) | tool_rows.gained(record, number)
        columns |= record
        if len(columns) > len(table.columns):
            check_width(source, len(columns))
            table.columns = list(columns)
        table.add(number, record)
    tool_rows.finish()
    return table


def _nested(record: dict[str, Any], needed: Iterable[str]) -> dict[str, Any]:
    """Give the needed columns that are fields of another, such as `context.contexts`."""
    found = {}
    for column in needed:
        value: Any = record
        for step in column.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if value is not None and column not in record:
            found[column] = value
    return found


def _records(path: Path, text: str, needed: Needed, stated: FileFormat) -> Iterable[tuple[int, Any]]:
    """Parse a text as one JSON document or, if more follows that, as one on each line."""
    is_a_list = text.lstrip().startswith("[") and not stated.columns
    if path.suffix.lower() == ".json" or is_a_list:
        # A value of two characters takes about a hundred bytes once it is parsed. Each comes after one of these marks.
        if sum(map(text.count, ",[{")) > MOST_JSON_VALUES:
            raise OverLimit(
                f"{path} has more commas and opening brackets than the limit of {MOST_JSON_VALUES:,} for one JSON "
                "document. Save it as a .jsonl file, with one object on each line."
            )
        try:
            return enumerate(_records_in(_parse(text, path), path, needed), 1)
        except InputError as error:
            if getattr(error.__cause__, "msg", "") != "Extra data":  # as the standard library's parser calls it
                raise
    check_lines(path, text)
    lines = enumerate(lines_of(text), 1)
    return ((number, _parse(line, f"{path}, row {number}")) for number, line in lines if line.strip())


def _parse(text: str, place: str | Path) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep(place) from None
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON ({error}). Correct it, or save the file again.") from error


def _records_in(document: Any, path: Path, needed: Needed) -> Iterable[Any]:
    """Find the rows of a JSON document, in any of the shapes that pandas and other programs give it."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and document:
        values = list(document.values())
        lists = [value for value in values if isinstance(value, list)]
        has_only_lists = len(lists) == len(values)
        names_columns = not set(map(column_key, needed)).isdisjoint(map(column_key, document))
        if has_only_lists and {"columns", "data"} <= document.keys():  # pandas' "split"
            names = list(map(str, document["columns"]))
            return (dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in document["data"])
        if all(isinstance(value, dict) for value in values):
            # pandas writes each column as an object by row number.
            if names_columns or (not needed and all(map(str.isdecimal, chain(*values)))):
                Expansion(path).add(cells=len(values[0]) * len(values))
                return ({column: cells.get(row) for column, cells in document.items()} for row in values[0])
            return ({"id": key, **record} for key, record in document.items())
        if has_only_lists and not needed:
            names_columns = not any(isinstance(cell, dict) for cell in chain(*lists))
        if names_columns and has_only_lists and len(set(map(len, lists))) == 1:
            return (dict(zip(document, cells, strict=True)) for cells in zip(*lists, strict=True))
        if names_columns:
            return [document]
        if len(lists) == 1:
            return lists[0]
    raise InputError(f"{path} does not hold one list of rows. Save it as a list of objects, one for each text.")
