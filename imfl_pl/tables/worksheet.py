"""A worksheet's cells. The one place that uses openpyxl's parser itself, which is not part of its public API.

Its public rows are padded to the last formatted cell, which may be column 16,384, and do not tell a formula that has
never been calculated from an empty cell.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.grid import Cells, check_cells
from imfl_pl.tables.table import as_text
from imfl_pl.tables.typed import Typed

_SPELT = re.compile("_(?i:x(00[01][0-9A-F]|005F|FFF[EF]))_")  # with re.I, a search is ten times as slow
_FIXED_DIGITS = re.compile(r"0+(?:\.(0+))?")
_MOST_ROWS = 1_048_576


class Worksheet:
    def __init__(self, path: Path, sheet: Any) -> None:
        self._name = str(path)
        self._expansion = Expansion(self._name, path.stat().st_size)
        self._sheet = sheet
        self.uncalculated: dict[int, int] = {}  # by column from 0, the first row whose formula has no saved value

    def rows(self) -> Iterator[Cells]:
        """Up to the last row, and in each row the last cell, that holds something."""
        sheet = self._sheet
        book = self._sheet.parent
        last = 0
        with sheet._get_source() as source:
            parser = _Parser(
                source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
            )
            parser.uncalculated = self.uncalculated
            for number, cells in parser.parse():
                texts = {cell["column"]: self._text(cell) for cell in cells if cell["value"] is not None}
                if texts:
                    row = [texts.get(column, "") for column in range(1, max(texts) + 1)]
                    check_cells(self._name, number, row)
                    self._expansion.add(cells=len(row))
                    yield from [()] * (min(number, _MOST_ROWS) - last - 1)
                    yield row
                    last = max(last, number)

    def _text(self, cell: dict[str, Any]) -> str:
        """Count each cell as it comes, since any number of them can share one long string."""
        text = _as_shown(self._sheet, cell)
        self._expansion.add(len(text))
        return text


class _Parser(WorkSheetParser):
    uncalculated: dict[int, int]

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            self.uncalculated.setdefault(cell["column"] - 1, cell["row"])
        return cell


def _as_shown(sheet: Any, cell: dict[str, Any]) -> str:
    value = cell["value"]
    if isinstance(value, str):
        return _SPELT.sub(lambda found: chr(int(found[1], 16)), value)
    number_format = ReadOnlyCell(sheet, **cell).number_format
    if type(value) in (int, float) and (fixed := _FIXED_DIGITS.fullmatch(number_format or "")):
        text = f"{value:0{len(fixed[0])}.{len(fixed[1] or '')}f}"  # 7 shown as 007, or 1.1 as 1.10
    else:
        text = as_text(value, "").removesuffix(" 00:00:00")
    return Typed(text, value, number_format)
