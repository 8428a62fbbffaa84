"""An estimate with its interval, and how it is worded."""

import math
from dataclasses import dataclass

import numpy as np

from imfl_pl.stats.intervals import exact_interval


@dataclass(frozen=True)
class Estimate:
    """An estimate with its interval. One that rests on no text is 0, with an interval from 0 to 1."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: float, count: int, level: float) -> "Estimate":
        """Estimate a share from so many `hits` among `count` random texts."""
        return cls(hits / max(1, count), *exact_interval(hits, count, level))

    @classmethod
    def of_rows(cls, credits: np.ndarray, rows: np.ndarray, level: float) -> "Estimate":
        """Count each text for its `rows`. Repeats add no certainty, so the interval is for Kish's effective size."""
        total = int(rows.sum())
        if not total:
            return cls.of(0, 0, level)
        hits = float(credits @ rows)
        size = total**2 / int(rows @ rows)
        return cls(hits / total, *exact_interval(min(size, hits * size / total), size, level))

    @property
    def is_known(self) -> bool:
        return (self.low, self.high) != (0, 1)

    @property
    def points(self) -> float:
        """The interval is so many percentage points wide."""
        return 100 * (self.high - self.low)

    @property
    def figure(self) -> str:
        """The value is shown as 0% or 100% only if it is."""
        percent = round(_in_percent(self.value))
        if percent in (0, 100) and self.value not in (0, 1):
            return "over 99%" if percent else "under 1%"
        return f"{percent}%"

    @property
    def range(self) -> str:
        """The interval is rounded outwards, so that it covers no less."""
        return f"{math.floor(_in_percent(self.low))}% to {math.ceil(_in_percent(self.high))}%"

    def __str__(self) -> str:
        return f"{self.figure} ({self.range})" if self.is_known else "not known"


def _in_percent(share: float) -> float:
    """Drop the noise of floats, which would otherwise be rounded outwards to a whole point."""
    return round(100 * share, 6)
