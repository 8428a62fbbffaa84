"""Reading the confidences of a file of predictions."""

import math


def number_in(cell: str) -> float:
    """Read a confidence as a spreadsheet may have saved it. NaN if the cell has none."""
    try:
        return float(cell.rstrip("% ").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan
