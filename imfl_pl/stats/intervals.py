"""Confidence intervals."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from imfl_pl.errors import InputError

Interval = tuple[float, float]
LEVEL = 0.9  # of the intervals in a run's reports


def _stats() -> Any:
    """It takes a second to load, which a refusal should not wait for."""
    from scipy import stats

    return stats


def mean_interval(values: Sequence[float], level: float = 0.95) -> Interval | None:
    """Student's t. One value has none."""
    if len(values) < 2:
        return None
    margin = float(_stats().t.ppf((1 + level) / 2, len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))
    return statistics.fmean(values) - margin, statistics.fmean(values) + margin


def share_interval(credits: Sequence[float], level: float = 0.95) -> Interval:
    """Wilson's where each credit is 0 or 1, since it holds for few items and near 100%."""
    if set(credits) <= {0, 1}:
        interval = _stats().binomtest(int(sum(credits)), len(credits)).proportion_ci(level, method="wilson")
        return float(interval.low), float(interval.high)
    low, high = mean_interval(credits, level) or (0, 1)
    return max(0, low), min(1, high)


@functools.lru_cache(maxsize=4096)  # many labels have the same small counts
def exact_interval(hits: float, count: float, level: float) -> Interval:
    """Clopper and Pearson's, which covers at its level for every share and count. Wilson's does so only on average."""
    low = _stats().beta.ppf((1 - level) / 2, hits, count - hits + 1) if hits > 0 else 0
    high = _stats().beta.ppf((1 + level) / 2, hits + 1, count - hits) if hits < count else 1
    return float(low), float(high)


def risk_of_look(level: float, look: int) -> float:
    """Share the risk of a figure that is too high among all the looks at a growing sample: 1/2, 1/6, 1/12 and so on."""
    return (1 - level) / (look * (look + 1))


def require_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        example = f"{value / 100:g} for {value:g}%" if 1 < value < 100 else "0.9"
        raise InputError(f"{name} is {value:g}. Give a share above 0 and below 1, such as {example}.")
