"""The pool's file as Arrow columns. A long one is mapped from the cache, which serves until the file changes."""

import contextlib
import hashlib
import itertools
import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow

from imfl_pl.cache import cache_folder
from imfl_pl.console import remark
from imfl_pl.errors import InputError, Message, plainly, shown
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.pool.arrow_rows import make_batch, read_arrow, write_arrow
from imfl_pl.pool.labelled_files import batches_for, given_labels, true_labels
from imfl_pl.pool.sources import Sources, resolved
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.read import read_long
from imfl_pl.tables.table import MOST_BYTES, Table
from imfl_pl.tasks import Task

_LAYOUT = 3  # raise it when the columns, or the way that a file is read, change


@dataclass(frozen=True)
class StoredRows:
    """The columns of a pool's file. `version` tells them from any others, where that is known."""

    columns: pyarrow.Table
    name: str
    blank_rows: int
    version: str = ""


def stored_rows(sources: Sources, task: Task, reads_gold: bool = True) -> StoredRows:
    """Take the pool's rows from the cache, or else read them, and put them there if they are many."""
    path = resolved(sources.pool)
    version = _version(path, sources, task, reads_gold) if path and task.caches_rows else ""
    name = f"pool-{hashlib.sha256(bytes(path or Path())).hexdigest()[:32]}.arrow"
    if version:
        with contextlib.suppress(OSError, pyarrow.ArrowException):  # there is none yet, or it is damaged
            columns = read_arrow(cache_folder() / name)
            notes = json.loads(columns.schema.metadata[b"notes"])
            if notes["version"] == version:
                for note, plain in zip(notes["remarks"], notes.get("plain", notes["remarks"]), strict=True):
                    remark(Message(note, plain))
                return StoredRows(columns, str(Path(sources.pool).expanduser()), notes["blank_rows"], version)
    table = read_long(sources.pool, sources.needed_in_pool(task), sources.stated)
    sources.check_llm_columns(task, table.find)  # another tool's export may have two names for one column
    parts = batches_for(task, table, sources.label_column, gold=reads_gold)
    batches = (_batch_of(part, task, sources, reads_gold) for part in parts)
    first = next(batches)
    if not table.is_long:
        return StoredRows(pyarrow.table(first), table.name, table.blank_rows)
    remarks = table.reading.notes
    notes = {
        "version": version,
        "blank_rows": table.blank_rows,
        "remarks": remarks,
        "plain": list(map(plainly, remarks)),
    }
    schema = first.schema.with_metadata({"notes": json.dumps(notes)})
    # On NFS, a folder cannot be removed while a file that was in it is mapped.
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        partial = Path(folder, name)
        write_arrow(partial, schema, itertools.chain([first], batches))
        columns = read_arrow(partial)
        if version:
            partial.replace(cache_folder() / name)
    return StoredRows(columns, table.name, table.blank_rows, version)


def _batch_of(table: Table, task: Task, sources: Sources, reads_gold: bool) -> pyarrow.RecordBatch:
    """Put a part of the pool's file into the columns that `Rows` works on."""
    cells = task.texts(table, sources.text_columns)
    texts = list(map(task.words_of, cells))
    html = [cell if cell != text else "" for cell, text in zip(cells, texts, strict=True)]
    labels_of = given_labels if sources.pool_is_initial else true_labels
    gold: list[str | None] = [None] * len(texts)
    if reads_gold:
        gold = labels_of(task, table, sources.label_column, texts, sources.context_columns)
    ids = table.values(sources.id_column or "")
    for index, text in enumerate(texts if sources.id_column else ()):
        if text and not ids[index]:
            raise InputError(f"{table.place(index)} has no id in {shown(sources.id_column)}. Give it one.")
    context = {column: table.values(column) for column in sources.context_columns}
    contexts = [{column: cells[index] for column, cells in context.items()} for index in range(len(texts))]
    answers = {f"llm {place}": labels_in(table, column) for place, column in enumerate(sources.llm_columns)}
    batch = make_batch(ids, texts, contexts, gold=[label or None for label in gold], cell=html, **answers)
    return batch.append_column("number", table.numbers)


def _version(path: Path, sources: Sources, task: Task, reads_gold: bool) -> str:
    """Hash a file with the settings that it is read by. One that cannot be read has no version."""
    without_files = replace(sources, pool=None, test=None, initial_labels=None)
    settings = [without_files, sources.needed_in_pool(task), task.settings, task.keeps_html, sources.pool_is_initial]
    with contextlib.suppress(OSError):  # the reader has the message for it
        if path.is_file() and path.stat().st_size <= MOST_BYTES:
            return hashlib.sha256(repr([_LAYOUT, file_digest(path), settings, reads_gold]).encode()).hexdigest()
    return ""
