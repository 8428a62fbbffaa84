"""What a table's cells say: their texts and labels without a file's guards, and the lists that they spell."""

import ast
import json
import re
from collections.abc import Sequence

from imfl_pl.tables.table import Table
from imfl_pl.tables.write import unguarded
from imfl_pl.words import is_list_of_strings

HOW_TO_JOIN = (
    "A text has a line for each field, in their order: its name, a colon, a space and its trimmed value. "
    "An empty field is left out, and a list gives a line for each entry."
)
PATH = " > "  # between the levels of a taxonomy
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_PRINTED_LIST = re.compile(rf"\[\s*(?:{_QUOTED},?\s*)*\]")


def texts_of(table: Table, columns: Sequence[str]) -> list[str]:
    """Give each row's text. Several columns are written one below the other, each after its name."""
    if len(columns) == 1:
        return labels_in(table, columns[0])
    rows = zip(*map(table.values, columns), strict=True)
    return ["\n".join(f"{name}: {cell}" for name, cell in zip(columns, row, strict=True) if cell) for row in rows]


def labels_in(table: Table, column: str) -> list[str]:
    """Give a column's cells, without the apostrophes that keep a spreadsheet from running them as formulas."""
    return list(map(unguarded, table.values(column)))


def listed_in(cell: str) -> list[str] | None:
    """Read the strings that a cell lists: as JSON, as Python or NumPy print them, or as Label Studio writes them."""
    cell = cell.strip()
    if not cell.startswith(("[", "{")):
        return None
    try:
        found = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        try:
            return list(map(ast.literal_eval, re.findall(_QUOTED, cell))) if _PRINTED_LIST.fullmatch(cell) else None
        except (ValueError, SyntaxError):
            return None
    match found:
        case {"taxonomy": [*paths]} | [{"taxonomy": [*paths]}] if all(map(is_list_of_strings, paths)):
            found = list(map(PATH.join, paths))
        case [{"name": _}, *_]:  # as GitHub lists an issue's labels
            found = [isinstance(one, dict) and one.get("name") for one in found]
        case {"choices": choices}:
            found = choices
    return found if is_list_of_strings(found) else None
