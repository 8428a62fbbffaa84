"""xlsx, in and out."""

import itertools
import re
import textwrap
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.grid import Cells, from_grid, header_index
from imfl_pl.tables.spool import LongTable, Spool
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat, as_text, check_size

Rows = Sequence[Sequence[Any]] | Spool[Sequence[Any]]
Choices = Sequence[str] | Mapping[str, str]  # a mapping says what each means
_ROWS, _GUIDE = "rows", "guide"
_GUIDE_WIDTH = 110  # characters
MOST_CELL_CHARACTERS = 32_767  # Excel's own limits
_MOST_ROWS = 1_048_576
# XML cannot hold control characters, so the format spells them _x001B_, and spells a real "_x001B_" _x005F_x001B_.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPELT = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.I)
_FIXED_DIGITS = re.compile(r"0+(?:\.(0+))?")


def read_workbook(path: Path, needed: Mapping[str, str], stated: FileFormat) -> LongTable:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(f"{path}, unpacked,", sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return from_grid(str(path), _rows(_choose(book, path, needed, stated)), needed, stated)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:  # XML's parse error is a SyntaxError
        raise InputError(f"{path} is not an xlsx workbook ({error}). Save it again, without a password.") from error


def write_workbook(
    path: Path, columns: Sequence[str], rows: Rows, choices: Choices = (), notes: str = "", column: str = "label"
) -> None:
    """`choices` become a drop-down in a `column`. A second worksheet has the `notes`, and below them the choices."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    _check_fits(rows)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(_ROWS)
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, wraps: bool = True, is_heading: bool = False) -> Any:
        if not isinstance(value, str):
            return value
        made = WriteOnlyCell(sheet, _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value) or None)
        made.data_type, made.number_format = "s", "@"  # text, even if it starts with =
        if wraps:
            made.alignment = wrapped
        if is_heading:
            made.font = Font("Calibri", 11, bold=True)
        return made

    sheet.freeze_panes = "A2"
    for number, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = 90 if name == "text" else 20
    if choices:
        guide = book.create_sheet(_GUIDE)
        guide.column_dimensions["A"].width, guide.column_dimensions["B"].width = 30, 80
        # Unwrapped, a line runs on across the empty cell beside it.
        lines = [part for line in notes.splitlines() for part in textwrap.wrap(line, _GUIDE_WIDTH) or [""]]
        head = [[cell("How to label", is_heading=True)], *([cell(line, wraps=False)] for line in lines), []]
        meanings = choices if isinstance(choices, Mapping) else {}
        titles = ["The answers", *["What each means"] * any(meanings.values())]
        head.append([cell(title, is_heading=True) for title in titles])
        for line in [*head, *([cell(choice), cell(meanings.get(choice, ""))] for choice in choices)]:
            guide.append(line)
        letter, cells = (
            get_column_letter(columns.index(column) + 1),
            f"$A${len(head) + 1}:$A${len(head) + len(choices)}",
        )
        drop_down = DataValidation(type="list", formula1=f"{_GUIDE}!{cells}", allow_blank=True)
        drop_down.add(f"{letter}2:{letter}{len(rows) + 1}")
        sheet.data_validations.append(drop_down)
    for row in itertools.chain([columns], rows):
        sheet.append([cell(value) for value in row])
    book.save(path)


def _check_fits(rows: Rows) -> None:
    if len(rows) >= _MOST_ROWS:
        raise InputError(f"xlsx holds {_MOST_ROWS:,} rows, too few for these {len(rows):,}. Write CSV or Parquet.")
    for number, row in enumerate(rows, 2):
        if any(isinstance(value, str) and len(value) > MOST_CELL_CHARACTERS for value in row):
            raise InputError(
                f"Row {number} has a text over xlsx's {MOST_CELL_CHARACTERS:,} characters. Write CSV or Parquet."
            )


def _choose(book: Any, path: Path, needed: Mapping[str, str], stated: FileFormat) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if stated.worksheet is not None:
        if stated.worksheet not in sheets:
            raise InputError(f"{path} has no worksheet {shown(stated.worksheet)}. Choose one of {listed(sheets)}.")
        return sheets[stated.worksheet]
    if list(sheets) == [_ROWS, _GUIDE]:  # one of ours, where a label may read like a column's name
        return sheets[_ROWS]
    heads = {title: list(itertools.islice(_rows(sheet), HEADER_WITHIN)) for title, sheet in sheets.items()}
    holding = [title for title, head in heads.items() if header_index(head, needed) is not None]
    if len(holding) > 1:
        raise InputError(f"{path} has several worksheets that could be meant: {listed(holding)}. Set `worksheet`.")
    return sheets[holding[0]] if holding else book.worksheets[0]


def _rows(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # the size that a file states is often wrong
    for row in sheet.iter_rows():
        yield [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _SPELT.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) in (int, float) and (fixed := _FIXED_DIGITS.fullmatch(cell.number_format or "")):
        return f"{value:0{len(fixed[0])}.{len(fixed[1] or '')}f}"  # 7 shown as 007, or 1.1 as 1.10
    return as_text(value, "").removesuffix(" 00:00:00")
