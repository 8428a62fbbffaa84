"""xlsx, in and out."""

import itertools
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.grid import Cells, from_grid, header_index
from imfl_pl.tables.spool import LongTable, Spool
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat, as_text, check_size

Rows = Sequence[Sequence[Any]] | Spool[Sequence[Any]]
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
            return from_grid(str(path), _rows(_choose(book, path, needed, stated)), needed, stated.columns)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:  # XML's parse error is a SyntaxError
        raise InputError(f"{path} is not an xlsx workbook ({error}). Save it again, without a password.") from error


def write_workbook(
    path: Path, columns: Sequence[str], rows: Rows, choices: Sequence[str] = (), notes: str = ""
) -> None:
    """`choices` become a drop-down in the `label` column. They and `notes` stand on a second worksheet."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    _check_fits(rows)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("rows")
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        made = WriteOnlyCell(sheet, _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value) or None)
        made.data_type, made.number_format, made.alignment = "s", "@", wrapped  # text, even if it starts with =
        return made

    sheet.freeze_panes = "A2"
    for number, column in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = 90 if column == "text" else 20
    if choices:
        guide = book.create_sheet("guide")
        guide.column_dimensions["A"].width, guide.column_dimensions["B"].width = 30, 100
        for choice, note in itertools.zip_longest(choices, notes.splitlines(), fillvalue=""):
            guide.append([cell(choice), cell(note)])
        letter = get_column_letter(columns.index("label") + 1)
        drop_down = DataValidation(type="list", formula1=f"guide!$A$1:$A${len(choices)}", allow_blank=True)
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
