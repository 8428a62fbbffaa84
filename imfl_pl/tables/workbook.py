"""Writing xlsx."""

import contextlib
import datetime
import decimal
import itertools
import re
import tempfile
import textwrap
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.tables.spool import Spool
from imfl_pl.tables.table import with_line_feeds
from imfl_pl.tables.typed import Typed

Rows = Sequence[Sequence[Any]] | Spool
Choices = Sequence[str] | Mapping[str, str]  # a mapping says what each means
ROWS = "rows"
GUIDE = "guide"
_GUIDE_WIDTH = 110  # characters
MOST_CELL_CHARACTERS = 32_767  # Excel's own limits
MOST_ROWS = 1_048_576
_MOST_EXACT = 10**15
_ADDED_PART = re.compile("xl/(comments|threadedComments|charts|media|pivotTables)")
# XML cannot hold control characters, so the format spells them _x001B_, and spells a real "_x001B_" _x005F_x001B_.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, columns: Sequence[str], rows: Rows, choices: Choices, notes: str, column: str) -> None:
    """Write rows, with any `choices` as a drop-down in a `column`. A second worksheet then has them and the `notes`."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.rich_text import CellRichText
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    _check_fits(rows)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(ROWS)
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, wraps: bool = True, is_heading: bool = False) -> Any:
        if not isinstance(value, str):
            return value
        if isinstance(value, Typed) and _has_its_type(value):
            made = WriteOnlyCell(sheet, value.value)
            made.number_format = value.number_format or made.number_format
            made.hyperlink = value.link
            return made
        spelt = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", with_line_feeds(value))
        # openpyxl cuts a plain string at the limit, which Excel counts only after reading the spelt characters.
        whole: Any = CellRichText([spelt]) if len(spelt) > MOST_CELL_CHARACTERS else spelt or None
        made = WriteOnlyCell(sheet, whole)
        made.data_type = "s"  # text, even if it starts with =
        made.number_format = "@"
        if spelt:  # openpyxl would fill an empty cell with the address
            made.hyperlink = getattr(value, "link", None)
        if wraps:
            made.alignment = wrapped
        if is_heading:
            made.font = Font("Calibri", 11, bold=True)
        return made

    lines_by_sheet: dict[Any, Iterable[list[Any]]] = {
        sheet: (list(map(cell, row)) for row in itertools.chain([columns], rows))
    }
    sheet.freeze_panes = "A2"
    for number, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = 90 if name == "text" else 20
    if choices:
        guide = book.create_sheet(GUIDE)
        guide.column_dimensions["A"].width = 30
        guide.column_dimensions["B"].width = 80
        # Unwrapped, a line runs on across the empty cell beside it.
        lines = [part for line in notes.splitlines() for part in textwrap.wrap(line, _GUIDE_WIDTH) or [""]]
        head = [[cell("How to label", is_heading=True)], *([cell(line, wraps=False)] for line in lines), []]
        meanings = choices if isinstance(choices, Mapping) else {}
        titles = ["The answers", "What each means"] if any(meanings.values()) else ["The answers"]
        head.append([cell(title, is_heading=True) for title in titles])
        lines_by_sheet[guide] = [*head, *([cell(choice), cell(meanings.get(choice, ""))] for choice in choices)]
        letter = get_column_letter(columns.index(column) + 1)
        offered = f"{GUIDE}!$A${len(head) + 1}:$A${len(head) + len(choices)}"
        drop_down = DataValidation(type="list", formula1=offered, allow_blank=True)
        drop_down.add(f"{letter}2:{letter}{len(rows) + 1}")
        sheet.data_validations.append(drop_down)
    _save(book, lines_by_sheet, path)


def holds_more_than_rows(path: Path) -> bool:
    """Say whether a workbook has a worksheet, a comment or a chart that `write_workbook` did not give it."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if any(map(_ADDED_PART.match, archive.namelist())):
            return True
    with contextlib.closing(openpyxl.load_workbook(path, read_only=True)) as book:
        return bool(set(book.sheetnames[1:]) - {GUIDE})


def _save(book: Any, lines_by_sheet: Mapping[Any, Iterable[list[Any]]], path: Path) -> None:
    """Do what `Workbook.save` does, without its two faults.

    It keeps the rows in the system's temporary folder, where a kill leaves them for good. And after a failed write it
    leaves its files open, so that each prints a traceback when it is collected.
    """
    from openpyxl.worksheet._writer import WorksheetWriter
    from openpyxl.writer.excel import ExcelWriter

    class WriterInOurFolder(WorksheetWriter):
        def cleanup(self) -> None:
            """Leave the file, which goes with its folder."""

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        for sheet, lines in lines_by_sheet.items():
            sheet._writer = WriterInOurFolder(sheet, str(Path(folder, sheet.title)))
            try:
                sheet._writer.write_top()
                for line in lines:
                    sheet.append(line)
                sheet.close()
            finally:
                for stream in filter(None, (sheet._rows, sheet._writer)):
                    with contextlib.suppress(OSError, StopIteration):
                        stream.close()
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).save()


def _has_its_type(cell: Typed) -> bool:
    """Say whether xlsx can hold a value. It has no time zones, and no whole numbers of over 15 digits but its own."""
    value = cell.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    if isinstance(value, int | decimal.Decimal):
        return -_MOST_EXACT < value < _MOST_EXACT or bool(cell.number_format)
    return isinstance(value, float)


def _check_fits(rows: Rows) -> None:
    if len(rows) >= MOST_ROWS:
        raise InputError(f"xlsx holds {MOST_ROWS:,} rows, too few for these {len(rows):,}. Write CSV or Parquet.")
    for number, row in enumerate(rows, 2):
        if any(isinstance(value, str) and len(with_line_feeds(value)) > MOST_CELL_CHARACTERS for value in row):
            raise InputError(
                f"Row {number} has a text over xlsx's {MOST_CELL_CHARACTERS:,} characters. Write CSV or Parquet."
            )
