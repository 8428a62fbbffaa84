"""Reading xlsx."""

import itertools
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import filled, from_grid, header_index
from imfl_pl.tables.parts import choose_part
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat, Needed, OverLimit
from imfl_pl.tables.workbook import GUIDE, ROWS
from imfl_pl.tables.workbook_archive import WorkbookArchive

# XML's parse error is a SyntaxError, and openpyxl lets whatever a damaged part causes come through.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, ValueError, TypeError, RuntimeError)


def read_workbook(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read the worksheet that the user names, or else the one that has the `needed` columns."""
    from imfl_pl.tables.worksheet import Worksheet

    try:
        with WorkbookArchive(path) as archive:
            book = _load(path, archive)
            title, notes = _choose(book, path, needed, stated)
            sheet = Worksheet(path, book[title])
            try:
                table = from_grid(path, sheet.rows(), needed, stated)
            except OverLimit:
                raise
            except InputError:
                if sheet.uncalculated:  # which may be why a column or every row is missing
                    raise InputError(_uncalculated(path, sheet.uncalculated.values())) from None
                raise
            table.reading.links = sheet.links(table.columns)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an xlsx workbook ({error}). Save it again, without a password."
        ) from error
    table.reading.notes += notes
    if len(book.worksheets) > 1:
        table.reading.worksheet = title
        table.reading.worksheets = [one.title for one in book.worksheets]
    for column, row in sheet.uncalculated.items():
        if not needed or (column < len(table.columns) and table.columns[column] in map(table.find, needed)):
            raise InputError(_uncalculated(path, [row]))
    if sheet.uncalculated:
        table.reading.notes.append(_uncalculated(path, sheet.uncalculated.values()))
    return table


def _load(path: Path, archive: WorkbookArchive) -> Any:
    """Do as `openpyxl.load_workbook` does, but through our archive."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(path, read_only=True, data_only=True, keep_links=False)
    reader.archive.close()
    reader.archive = archive
    try:
        reader.read()
    except ValueError as error:  # openpyxl wraps each one, ours too
        if isinstance(error.__cause__, OverLimit):
            raise error.__cause__ from None
        raise
    return reader.wb


def _uncalculated(path: Path, rows: Iterable[int]) -> str:
    return (
        f"{path}, row {min(rows)} has a formula with no saved value, which reads as empty. "
        "Open the file in a spreadsheet program and save it, so that its formulas are calculated."
    )


def _choose(book: Any, path: Path, needed: Needed, stated: FileFormat) -> tuple[str, list[str]]:
    """Give the title of the worksheet to read, and a note if others could have been meant."""
    from imfl_pl.tables.worksheet import Worksheet

    sizes = dict.fromkeys((sheet.title for sheet in book.worksheets), 0)
    if stated.worksheet is None:
        if len(sizes) < 2 or list(sizes) == [ROWS, GUIDE]:  # in one of ours, a label may read like a column's name
            return book.worksheets[0].title, []
        for title in sizes:
            head = list(itertools.islice(Worksheet(path, book[title]).rows(), HEADER_WITHIN))
            header = header_index(head, needed)
            if header is not None:
                sizes[title] = sum(map(filled, head[header + 1 :]))
    return choose_part(path, "worksheet", sizes, bool(needed), stated)
