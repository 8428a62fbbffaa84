"""How accurate the unchecked rows of a file are by themselves. The file's own accuracy counts checked rows as right."""

import numpy as np
from scipy.stats import gamma

from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.proof import Proof
from imfl_pl.stats.sample import WeightedSample


def unchecked_at_least(proof: Proof, risk: float) -> float:
    """Give the share of the unchecked rows that is right, but for that `risk`. It holds if the file's bound does."""
    rows = int(proof.rows[proof.unchecked].sum())
    return (rows - proof.most_wrong(risk)) / rows


def unchecked_accuracy(proof: Proof, sample: WeightedSample, is_changed: np.ndarray, level: float) -> Estimate | None:
    """Estimate the share of the unchecked rows that is right, unless the draws speak for fewer than half of them.

    `is_changed` tells which texts' final label is not the one that they had at their first draw. Each error that was
    drawn stands for as many unchecked ones as its weight is above 1. Those are few and heavy, so that a normal interval
    would not cover.
    """
    rows = proof.rows
    is_open = (rows > 0) & ~proof.is_answered
    sample = sample.as_answered(is_open)
    weights = sample.weights()
    # No draw speaks for an added row, or for a label that the model has changed since, so those may be wrong or right.
    open_weights = (rows * weights)[is_open]
    relabelled = rows @ (is_open & is_changed & (weights <= 0))
    unknown_up = open_weights.clip(min=0).sum() + relabelled
    unknown_down = relabelled - open_weights.clip(max=0).sum()
    total = rows @ is_open
    if 2 * unknown_up > total:
        return None

    is_found = proof.is_answered & is_changed
    errors = max(0, (rows * (weights - 1)) @ is_found)
    variance = (rows**2 * np.abs(weights * (weights - 1))) @ is_found
    odds = sample.variances(sample.chances, proof.is_answered)
    heaviest = (rows * odds)[is_open].max(initial=1)
    fewest, most = _gamma_interval(errors, max(variance, errors), heaviest, level)
    accuracies = 1 - np.array([errors, most + unknown_up, fewest - unknown_down]) / total
    return Estimate(*accuracies.clip(0, 1).tolist())


def _gamma_interval(total: float, variance: float, heaviest: float, level: float) -> tuple[float, float]:
    """Give Fay and Feuer's (1997) interval of a weighted sum of rare events, which allows for one more heavy event."""

    def quantile(share: float, mean: float, variance: float) -> float:
        return float(gamma.ppf(share, mean**2 / variance, scale=variance / mean)) if mean else 0.0

    low = quantile((1 - level) / 2, total, variance)
    high = quantile((1 + level) / 2, total + heaviest, variance + heaviest**2)
    return min(low, total), high
