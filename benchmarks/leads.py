"""How far one method is ahead of another, as the tables write it."""

from collections.abc import Sequence
from statistics import fmean

from imfl_pl.stats.intervals import mean_interval


def mean_lead(leads: Sequence[float]) -> str:
    """The mean of paired differences, with its 95% interval."""
    low, high = mean_interval(leads) or (0, 0)
    return f"{fmean(leads):+.1f} ({low:+.1f} to {high:+.1f})"
