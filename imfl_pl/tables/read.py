"""Reading any source of rows."""

import re
from pathlib import Path
from typing import Any

from imfl_pl.console import remark, unsaid
from imfl_pl.errors import CLOSE_IT, InputError, Message, may_be_in_use, plainly
from imfl_pl.tables import statistics_files
from imfl_pl.tables.data_sets import HUB_ID, read_dataset, read_hub, read_parquet
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Needed, OverLimit, Table, check_size
from imfl_pl.tables.text_kinds import JSON_SUFFIXES, TABLE_SUFFIXES, read_text_file
from imfl_pl.tables.workbook_reader import read_workbook

IN_MEMORY = "The data set"  # what messages call a table that is no file
_READERS = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
    **dict.fromkeys(statistics_files.READERS, statistics_files.read_statistics_file),
    **dict.fromkeys([*TABLE_SUFFIXES, *JSON_SUFFIXES, ".txt"], read_text_file),
}
_UNREADABLE = re.compile(
    r"\.(xlsb?|ods|numbers|docx?|odt|pages|pdf|pptx|html?|xml|msg|pst"  # documents
    r"|zip|gz|7z|tar|bz2|xz|zst"  # archives
    r"|pkl|pickle|feather|arrow|db|sqlite|rds|rdata|rda|por|xpt|nvpx?|qdpx|mx\d+)"  # other programs' own
)


def read_table(source: Any, needed: Needed, stated: FileFormat | None = None, split: str = "train") -> Table:
    """Read a file, a hub id, a `datasets.Dataset`, a DataFrame or a list of texts."""
    return read_long(source, needed, stated, split).whole()


def read_long(source: Any, needed: Needed, stated: FileFormat | None = None, split: str = "train") -> LongTable:
    """Read as `read_table` does, from a file that may be too long to hold."""
    if isinstance(source, str | Path):
        table = _read_named(str(source), needed, stated or FileFormat(), split)
        table.reading.stated = stated or FileFormat()
        path = Path(source).expanduser()  # which differs from one reading to the next, so the page gets only its name
        table.reading.notes = [
            Message(note, plainly(note).replace(str(path), path.name)) for note in table.reading.notes
        ]
    elif hasattr(source, "with_format") and not isinstance(source, dict):  # a DatasetDict holds several
        table = read_dataset(source, IN_MEMORY, needed)
    else:
        from imfl_pl.tables.frames import read_frame  # which loads pandas

        table = read_frame(source, IN_MEMORY, needed)
    if not table.count:
        raise InputError(f"{table.name} has no rows. Give a file with a row for each text.")
    table.require(needed)
    for name in map(table.find, needed):
        # A nested field that is needed becomes a column, and so is in an output of any format.
        if name in table.reading.fields and name not in table.reading.repeated:
            table.reading.fields.remove(name)
            table.columns.append(name)
    return _with_remarks(table)


def read_like(source: Any, needed: Needed, stated: FileFormat, split: str = "train") -> LongTable:
    """Read a file that is either self-describing, as an export is, or in the pool's `stated` format."""
    try:
        with unsaid():
            table = read_long(source, needed, None, split)
        if stated.encoding and table.reading.is_encoding_assumed:  # theirs beats an assumption
            return read_long(source, needed, FileFormat(encoding=stated.encoding), split)
    except InputError as error:
        if stated == FileFormat() or isinstance(error, OverLimit):
            raise
        return read_long(source, needed, stated, split)
    return _with_remarks(table)


def read_input(
    source: Any, needed: Needed, stated: FileFormat | None, of_the_pool: FileFormat, split: str = "train"
) -> LongTable:
    """Read a file that a model is given: in the format `stated` for it if there is one, or else like the pool."""
    if stated and stated != FileFormat():
        return read_long(source, needed, stated, split)
    return read_like(source, needed, of_the_pool, split)


def _with_remarks(table: LongTable) -> LongTable:
    for note in table.reading.notes:
        remark(note)
    return table


def _read_named(source: str, needed: Needed, stated: FileFormat, split: str) -> LongTable:
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if _UNREADABLE.fullmatch(suffix):
        raise InputError(f"{path}: {suffix} files are not read. Save it as xlsx or CSV.")
    try:
        if path.is_file():
            check_size(path, path.stat().st_size)
            return _READERS.get(suffix, read_text_file)(path, needed, stated)
    except MemoryError:
        raise OverLimit(f"{path} does not fit in the memory that is free. Use a sample, or split it.") from None
    except OSError as error:
        advice = CLOSE_IT if may_be_in_use(error) else "Check the file."
        raise InputError(f"{path} could not be read: {error.strerror or error}. {advice}") from error
    if path.is_dir() or (suffix not in _READERS and HUB_ID.fullmatch(source)):
        return read_hub(source, split, needed)
    raise InputError(f"{path} does not exist. Check the path; a relative one starts from {Path.cwd()}.")
