"""A long pool as a memory-mapped Arrow file in the cache, which serves until the user's file changes."""

import contextlib
import hashlib
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow

from imfl_pl.cache import cache_folder
from imfl_pl.console import remark
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.pool.arrow_rows import read_arrow, write_arrow
from imfl_pl.pool.sources import resolved
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import MOST_BYTES

_LAYOUT = 3  # raise it when the columns, or the way that a file is read, change
Read = Callable[[], tuple[LongTable, Iterator[pyarrow.RecordBatch]]]


@dataclass(frozen=True)
class StoredRows:
    """The columns of a pool's file. `version` tells them from any others, where that is known."""

    columns: pyarrow.Table
    name: str
    blank_rows: int
    version: str = ""


def stored_rows(source: Any, settings: object, read: Read) -> StoredRows:
    """Take a pool's rows from the cache, or else `read` them, and put them there if they are many.

    `settings` are all that the rows depend on beside the file. None says that they cannot be listed.
    """
    path = resolved(source)
    version = _version(path, settings) if path and settings is not None else ""
    name = f"pool-{hashlib.sha256(bytes(path or Path())).hexdigest()[:32]}.arrow"
    if version:
        with contextlib.suppress(OSError, pyarrow.ArrowException):  # there is none yet, or it is damaged
            columns = read_arrow(cache_folder() / name)
            notes = json.loads(columns.schema.metadata[b"notes"])
            if notes["version"] == version:
                for note in notes["remarks"]:
                    remark(note)
                return StoredRows(columns, str(Path(source).expanduser()), notes["blank_rows"], version)
    table, batches = read()
    first = next(batches)
    if not table.is_long:
        return StoredRows(pyarrow.table(first), table.name, table.blank_rows)
    notes = {"version": version, "blank_rows": table.blank_rows, "remarks": table.reading.notes}
    schema = first.schema.with_metadata({"notes": json.dumps(notes)})
    # On NFS, a folder cannot be removed while a file that was in it is mapped.
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        partial = Path(folder, name)
        write_arrow(partial, schema, itertools.chain([first], batches))
        columns = read_arrow(partial)
        if version:
            partial.replace(cache_folder() / name)
    return StoredRows(columns, table.name, table.blank_rows, version)


def _version(path: Path, settings: object) -> str:
    """Hash a file with the settings that it is read by. One that cannot be read has no version."""
    with contextlib.suppress(OSError):  # the reader has the message for it
        if path.is_file() and path.stat().st_size <= MOST_BYTES:
            return hashlib.sha256(repr([_LAYOUT, file_digest(path), settings]).encode()).hexdigest()
    return ""
