"""Each label's share of a file: its count in the final labels, corrected by the errors that the draws have found."""

import numpy as np
from scipy import stats

from imfl_pl.stats.proof import Proof

_UNSEEN_ERRORS = 0.5  # added to each variance, since a draw that finds no error does not show that there is none


def label_counts(
    proof: Proof, model: np.ndarray, final: np.ndarray, members: np.ndarray, relabelled: np.ndarray, level: float
) -> np.ndarray:
    """The estimate, the low end and the high end of how many rows have each label, of shape (3, labels).

    `model` and `final` give each text's row of `members`, which says what labels an answer has. `relabelled` is the
    weight that each answer has gained, or lost, as the model changed its mind. The weights have a mean of zero, so the
    weighted errors of the unchecked texts are about minus those of the checked ones.
    """

    def total(values: np.ndarray, texts: np.ndarray) -> np.ndarray:
        return np.bincount(final[texts], values[texts], len(members)) @ members

    rows = proof.rows
    stakes = proof.stakes
    unchecked = proof.unchecked
    is_known = (rows > 0) & proof.is_answered
    is_unknown = (rows > 0) & ~proof.is_answered
    least = total(rows, is_known)
    most = least + rows[is_unknown].sum()
    counted = least + total(rows, is_unknown)
    rate = np.median(stakes.weight[unchecked] / rows[unchecked]) if len(unchecked) else 0
    if rate <= 0:
        return np.array([counted, least, most])
    weights = stakes.weight / rate
    found = np.flatnonzero(is_known & proof.differs)
    errors = members[final[found]] - members[model[found]]
    estimate = counted - weights[found] @ errors - relabelled @ members / rate
    usual = np.average(stakes.variance[unchecked], weights=proof.chances_wrong[unchecked]) / rate**2
    seen = (weights[found] ** 2 + np.abs(weights[found])) @ errors**2
    expected = 2 * total(proof.chances_wrong * stakes.variance, unchecked) / rate**2  # as many errors in as out
    variance = np.maximum(seen, expected) + _UNSEEN_ERRORS * usual**2
    margin = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance)
    # Added rows are not covered by the weights, and could have any label.
    under = (rows - weights).clip(min=0)
    over = (weights - rows).clip(min=0)
    down = total(under, is_unknown) + over[is_unknown].sum() - total(over, is_unknown)
    up = total(over, is_unknown) + under[is_unknown].sum() - total(under, is_unknown)
    return np.clip([estimate, estimate - margin - down, estimate + margin + up], least, most)
