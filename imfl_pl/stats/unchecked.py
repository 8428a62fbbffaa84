"""How accurate the unchecked rows of a file are by themselves. The file's own accuracy counts checked rows as right."""

import numpy as np
from scipy.stats import gamma

from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.proof import Proof


def unchecked_at_least(proof: Proof, risk: float) -> float:
    """Give the share of the unchecked rows that is right, but for that `risk`. It holds if the file's bound does."""
    rows = int(proof.rows[proof.unchecked].sum())
    return (rows - proof.most_wrong(risk)) / rows


def unchecked_accuracy(proof: Proof, level: float) -> Estimate | None:
    """Estimate the share of the unchecked rows that is right, unless most of them have been in no random draw.

    The stakes' weights have a mean of zero, so the weighted errors of the unchecked texts are about minus those that
    were found. A few errors carry large weights, which a normal interval would not cover.
    """
    stakes = proof.stakes
    unchecked = proof.unchecked
    rate = np.median(stakes.weight[unchecked] / proof.rows[unchecked])
    if rate <= 0:
        return None
    found = -stakes.weight[proof.differs] / rate
    errors = max(0, found.sum())
    sampled = unchecked[stakes.weight[unchecked] > 0]
    heaviest = (stakes.variance[sampled] / stakes.weight[sampled]).max() / rate
    fewest, most = _gamma_interval(errors, found @ found + np.abs(found).sum(), max(1, heaviest), level)

    # No draw speaks for an added row, or for a label that the model has changed since, so those may be wrong or right.
    is_open = ~proof.is_answered
    weights = stakes.weight[is_open] / rate
    of_this_label = np.minimum(weights, stakes.log_factor[is_open] / rate)
    covered = np.minimum(of_this_label, proof.rows[is_open])
    most += (proof.rows[is_open] - covered).sum()
    fewest -= (weights - covered).sum()
    accuracies = 1 - np.array([errors, most, fewest]) / proof.rows[unchecked].sum()
    return Estimate(*accuracies.clip(0, 1).tolist())


def _gamma_interval(total: float, variance: float, heaviest: float, level: float) -> tuple[float, float]:
    """Give Fay and Feuer's (1997) interval of a weighted sum of rare events, which allows for one more heavy event."""

    def quantile(share: float, mean: float, variance: float) -> float:
        return float(gamma.ppf(share, mean**2 / variance, scale=variance / mean)) if mean else 0.0

    low = quantile((1 - level) / 2, total, variance)
    high = quantile((1 + level) / 2, total + heaviest, variance + heaviest**2)
    return min(low, total), high
