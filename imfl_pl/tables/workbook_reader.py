"""Reading xlsx."""

from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.grid import filled, find_header, from_grid, held
from imfl_pl.tables.parts import choose_part, note_part
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Needed, OverLimit
from imfl_pl.tables.workbook import GUIDE, ROWS
from imfl_pl.tables.workbook_archive import WorkbookArchive


def read_workbook(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read the worksheet that the user names, or else the one that has the `needed` columns."""
    from imfl_pl.tables.worksheet import Worksheet

    try:
        with WorkbookArchive(path) as archive:
            book = _load(path, archive)
            titles = [sheet.title for sheet in book.worksheets]
            if titles == [ROWS, GUIDE]:  # in one of ours, a label may read like a column's name
                titles.pop()
            title = _choose(book, path, titles, needed, stated)
            sheet = Worksheet(path, book[title])
            table = from_grid(path, sheet.rows(), needed, stated)
            table.reading.links = sheet.links()
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:  # openpyxl lets whatever a damaged part causes come through
        raise InputError(
            f"{path} is damaged, or is not an xlsx workbook ({error}). Save it again, without a password."
        ) from error
    if len(titles) > 1:
        note_part(table, title, titles)
    for column, row in sheet.uncalculated.items():
        fault = (
            f"{path}, row {row} has a formula with no saved value, which reads as empty. "
            "Open the file in a spreadsheet program and save it, so that its formulas are calculated."
        )
        if not needed or held(table.columns[column - 1 : column], needed):
            raise InputError(fault)
        table.reading.notes.append(fault)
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


def _choose(book: Any, path: Path, titles: list[str], needed: Needed, stated: FileFormat) -> str:
    """Choose among the worksheets whose headers have most of the `needed` columns, by their first cells."""
    from imfl_pl.tables.worksheet import Worksheet

    sizes = {}
    counts = {}
    for title in titles:
        head, header, number = find_header(Worksheet(path, book[title]).rows(), needed, stated)
        counts[title] = held(header, needed)
        sizes[title] = sum(map(filled, head[number:]))
    most = max(bool(needed), *counts.values())
    sizes |= {title: 0 for title in titles if counts[title] < most}
    return choose_part(path, "worksheet", sizes, needed, stated)
