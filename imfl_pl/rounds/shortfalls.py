"""Whether one student is clearly worse than another. Each function gives the evidence in words, or None."""

from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from imfl_pl.rounds.labels import Labels
from imfl_pl.tasks import Task

_LEAST_GAP = 0.03
_RISK = 0.02
_MARGIN = 0.05  # for the chance in a sample of 200 texts


def marked_gap(task: Task, ours: Labels, theirs: Labels, truths: Labels, texts: str) -> str | None:
    """Make a sign test on those of the `truths` that both have labelled. `texts` says which texts they are."""
    credits = _credits(task, ours, theirs, truths)
    wins = sum(own > other for own, other in credits)
    losses = sum(own < other for own, other in credits)
    if not losses or binomtest(losses, wins + losses, alternative="greater").pvalue > _RISK:
        return None
    own, other = np.mean(credits, 0)
    if other - own < _LEAST_GAP:
        return None
    return f"it scores {own:.0%} against {other:.0%} on {len(credits):,} {texts}"


def gap_from_probe(task: Task, ours: Labels, theirs: Labels, probe: Labels, errors: float) -> str | None:
    """Compare with no labels. A student's error rate is within the probe's `errors` of how often it differs from it."""
    credits = _credits(task, ours, theirs, probe)
    if not credits:
        return None
    own, other = (1 - fmean(column) for column in zip(*credits, strict=True))
    if own - other <= 2 * errors + _MARGIN:
        return None
    compared = f", where that one differed on {other:.0%}" if other else ""
    return (
        f"it differs from the probe on {own:.0%} of {len(credits):,} texts{compared}, "
        "too many to be the probe's mistakes"
    )


def _credits(task: Task, ours: Labels, theirs: Labels, truths: Labels) -> list[tuple[float, float]]:
    """Mark our label and theirs, on each of the `truths` that both have labelled."""
    return [
        (task.credit(ours[key], truth), task.credit(theirs[key], truth))
        for key, truth in truths.items()
        if key in ours and key in theirs
    ]
