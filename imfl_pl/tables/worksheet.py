"""A worksheet's cells. The one place that uses openpyxl's parser itself, which is not part of its public API.

Its public rows do not tell a formula that has never been calculated from an empty cell. They are padded to the last
formatted cell, which may be column 16,384, and they drop a row whose number is out of order without a word.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import coordinate_to_tuple
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.grid import Cells
from imfl_pl.tables.typed import Typed
from imfl_pl.tables.workbook import MOST_ROWS
from imfl_pl.words import cell_text

_SPELT = re.compile("_(?i:x(00[01][0-9A-F]|005F|FFF[EF]))_")  # with re.I, a search is ten times as slow
_LINK = re.compile(r'^HYPERLINK\("([^"]+)"\s*[,)]')
_FIXED_DIGITS = re.compile(r"0+(?:\.(0+))?")


class Worksheet(WorkSheetParser):
    """One pass over a worksheet of a read-only workbook, which gives its cells as a spreadsheet shows them."""

    source: Any  # the open part

    def __init__(self, path: Path, sheet: Any) -> None:
        book = sheet.parent
        super().__init__(
            sheet._get_source(), sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        self._expansion = Expansion(path)
        self._sheet = sheet
        self._links: dict[tuple[int, int], str] = {}  # by row and column
        self.uncalculated: dict[int, int] = {}  # by column, the first row whose formula has no saved value

    def rows(self) -> Iterator[Cells]:
        """Give the rows up to the last that holds something, each up to its last cell that does."""
        last = 0
        with self.source:
            for number, cells in self.parse():
                texts = {cell["column"]: self._text(cell) for cell in cells if cell["value"] is not None}
                if texts:
                    self._expansion.add(cells=max(texts))
                    yield from itertools.repeat((), min(number, MOST_ROWS) - last - 1)
                    yield [texts.get(column, "") for column in range(1, max(texts) + 1)]
                    last = max(last, number)

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        formula = element.findtext(FORMULA_TAG)
        if formula is not None:
            if cell["value"] is None and element.get("t") != "str":
                self.uncalculated.setdefault(cell["column"], cell["row"])
            for address in _LINK.findall(formula):
                self._links[cell["row"], cell["column"]] = address
        return cell

    def links(self) -> dict[tuple[int, int], str]:
        """Give the address to which each cell leads, by its row and column, once the rows are read."""
        archive = self._sheet.parent._archive
        part = get_rels_path(self._sheet._worksheet_path)
        addresses = {one.id: one.target for one in get_dependents(archive, part)} if part in archive.namelist() else {}
        for link in self.hyperlinks.hyperlink:
            if link.id in addresses:  # and is no link to a place in the workbook, whose other sheets are not written
                place = coordinate_to_tuple(link.ref.partition(":")[0])
                self._links[place] = "#".join(filter(None, [addresses[link.id], link.location]))
        return self._links

    def _text(self, cell: dict[str, Any]) -> str:
        value = cell["value"]
        if isinstance(value, str):
            text = _SPELT.sub(lambda found: chr(int(found[1], 16)), value)
        else:
            text = _as_shown(value, ReadOnlyCell(self._sheet, **cell).number_format)
        self._expansion.add(len(text))  # cell by cell, since any number of them can share one long string
        return text


def _as_shown(value: Any, number_format: str) -> Typed:
    fixed = _FIXED_DIGITS.fullmatch(number_format)
    if fixed and type(value) in (int, float):
        text = f"{value:0{len(number_format)}.{len(fixed[1] or '')}f}"  # 7 shown as 007, or 1.1 as 1.10
    else:
        text = cell_text(value).removesuffix(" 00:00:00")
    return Typed(text, value, number_format)
