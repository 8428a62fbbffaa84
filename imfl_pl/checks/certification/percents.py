"""Shares in words. A proved figure is rounded away from the claim, so that it stays true."""

import math


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def percent_down(share: float) -> str:
    """Round a share down, to a tenth of a point."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def percent_up(share: float) -> str:
    """Round a share up, to a tenth of a point."""
    return f"{math.ceil(1000 * share - 1e-9) / 10:g}%"


def points(margin: float) -> str:
    """Word a margin in percentage points."""
    figure = f"{100 * margin:g}"
    return "1 point" if figure == "1" else f"{figure} points"


def points_up(margin: float) -> str:
    """Round a margin up, to a tenth of a point."""
    return points(math.ceil(1000 * margin - 1e-9) / 1000)
