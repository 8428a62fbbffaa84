"""Confidence intervals. Each imports `scipy.stats` itself, which takes a second that a refusal should not wait for."""

import functools
import math
import statistics
from collections.abc import Sequence

from imfl_pl.errors import InputError

Interval = tuple[float, float]
LEVEL = 0.9  # of the intervals in a run's reports


def mean_interval(values: Sequence[float], level: float = 0.95) -> Interval | None:
    """Give Student's t interval of the mean. One value has none."""
    if len(values) < 2:
        return None
    from scipy.stats import t

    mean = statistics.fmean(values)
    margin = float(t.ppf((1 + level) / 2, len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))
    return mean - margin, mean + margin


def share_interval(credits: Sequence[float], level: float = 0.95) -> Interval:
    """Give the interval of a mean credit. Where each is 0 or 1 it is Wilson's, which holds for few and near 100%."""
    if set(credits) <= {0, 1}:
        from scipy.stats import binomtest

        low, high = binomtest(int(sum(credits)), len(credits)).proportion_ci(level, method="wilson")
        return float(low), float(high)
    low, high = mean_interval(credits, level) or (0, 1)
    return max(0, low), min(1, high)


@functools.lru_cache(maxsize=4096)  # many labels have the same small counts
def exact_interval(hits: float, count: float, level: float) -> Interval:
    """Give Clopper and Pearson's interval, which covers for every share and count. Wilson's does only on average."""
    from scipy.stats import beta

    low = beta.ppf((1 - level) / 2, hits, count - hits + 1) if hits > 0 else 0
    high = beta.ppf((1 + level) / 2, hits + 1, count - hits) if hits < count else 1
    return float(low), float(high)


def paired_interval(gained: int, lost: int, count: int, level: float = 0.95) -> Interval:
    """Give the interval of the change in a share, where of `count` pairs so many were `gained` and `lost`.

    It is Bonett and Price's (2012, "Adjusted Wald confidence interval for a difference of binomial proportions based on
    paired data"), which adds one pair of each kind.
    """
    up = (gained + 1) / (count + 2)
    down = (lost + 1) / (count + 2)
    margin = statistics.NormalDist().inv_cdf((1 + level) / 2) * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return max(-1, up - down - margin), min(1, up - down + margin)


def risk_of_look(level: float, look: int) -> float:
    """Share the risk of a figure that is too high among all the looks at a growing sample: 1/2, 1/6, 1/12 and so on."""
    return (1 - level) / (look * (look + 1))


def level_of_look(level: float, look: int) -> float:
    """Give the level of a look's intervals. Later ones are wider, so that looking again flatters no figure."""
    return level if look == 1 else 1 - 2 * risk_of_look(level, look)


def require_share(name: str, value: float) -> None:
    """Refuse a setting that is no share, such as 90 for 0.9."""
    if not 0 < value < 1:
        example = f"{value / 100:g} for {value:g}%" if 1 < value < 100 else "0.9"
        raise InputError(f"{name} is {value:g}. Give a share above 0 and below 1, such as {example}.")
