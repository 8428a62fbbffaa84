"""Whether one student is clearly worse than another. Each function gives the evidence in words, or None."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from imfl_pl.tasks import Task

_LEAST_GAP = 0.03
_RISK = 0.02
_MARGIN = 0.05  # for the chance in a sample of 200 texts

Labels = Mapping[str, str]  # by item id


def marked_gap(task: Task, ours: Labels, theirs: Labels, truths: Labels, texts: str) -> str | None:
    """Make a sign test on those of the `truths` that both have labelled. `texts` says which texts they are."""
    keys = [key for key in truths if key in ours and key in theirs]
    pairs = [[task.credit(one[key], truths[key]) for one in (ours, theirs)] for key in keys]
    wins = sum(own > other for own, other in pairs)
    losses = sum(own < other for own, other in pairs)
    if not losses or binomtest(losses, wins + losses, alternative="greater").pvalue > _RISK:
        return None
    own, other = np.mean(pairs, 0)
    if other - own < _LEAST_GAP:
        return None
    return f"it scores {own:.0%} against {other:.0%} on {len(pairs):,} {texts}"


def gap_from_probe(task: Task, ours: Labels, theirs: Labels, probe: Labels, errors: float) -> str | None:
    """Compare with no labels. A student's error rate is within the probe's `errors` of how often it differs from it."""
    keys = [key for key in probe if key in ours and key in theirs]
    if not keys:
        return None
    own, other = (1 - fmean(task.credit(one[key], probe[key]) for key in keys) for one in (ours, theirs))
    if own - other <= 2 * errors + _MARGIN:
        return None
    compared = f", where that one differed on {other:.0%}" if other else ""
    return (
        f"it differs from the probe on {own:.0%} of {len(keys):,} texts{compared}, too many to be the probe's mistakes"
    )
