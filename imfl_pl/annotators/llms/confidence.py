"""How sure an LLM was of each answer, as a column of a recording says."""

import re

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.table import Table

_NUMBER = re.compile(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(%?)", re.I)
_ROUNDING = 1e-6  # a sum of probabilities may come to just over 1


def stated_in(table: Table, column: str) -> dict[int, float]:
    """Read the confidences by row, from 0 to 1. One plain number over 1 makes percentages of all the plain numbers."""
    cells = table.values(column)

    def refusal(row: int, why: str) -> InputError:
        return InputError(
            f"{table.place(row)}: {shown(column)} holds {shown(cells[row])}, {why}. Write the whole column from 0 to 1 "
            "or from 0 to 100, empty the cell, or unset `annotation.llm.confidence_column`."
        )

    shares: dict[int, float] = {}
    plain = {}  # the numbers with no percent sign
    for row, cell in enumerate(cells):
        if not cell:
            continue
        found = _NUMBER.fullmatch(cell)
        if not found or (number := float(found[1].replace(",", "."))) > 100:
            raise refusal(row, "which is not a confidence")
        shares[row] = number / 100
        if not found[2]:
            plain[row] = number
    large = [row for row, number in plain.items() if number > 1 + _ROUNDING]
    if not large:
        shares |= {row: min(1.0, number) for row, number in plain.items()}
    elif sum(0 < number < 1 for number in plain.values()) > len(large):  # or a slip would turn 0.9 into 0.9%
        raise refusal(large[0], "while most rows are between 0 and 1")
    return shares
