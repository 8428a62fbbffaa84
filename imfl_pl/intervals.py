"""Confidence intervals."""

import math
import statistics
from collections.abc import Sequence

from scipy import stats

Interval = tuple[float, float]


def mean_interval(values: Sequence[float], level: float = 0.95) -> Interval | None:
    """Student's t. One value has none."""
    if len(values) < 2:
        return None
    margin = float(stats.t.ppf((1 + level) / 2, len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))
    return statistics.fmean(values) - margin, statistics.fmean(values) + margin


def share_interval(credits: Sequence[float], level: float = 0.95) -> Interval:
    """Wilson's where each credit is 0 or 1, since it holds for few items and near 100%."""
    if set(credits) <= {0, 1}:
        interval = stats.binomtest(int(sum(credits)), len(credits)).proportion_ci(level, method="wilson")
        return float(interval.low), float(interval.high)
    low, high = mean_interval(credits, level) or (0, 1)
    return max(0, low), min(1, high)
