"""Each label's share of a file: its count in the final labels, corrected by the errors that the draws have found."""

import numpy as np
from scipy.stats import norm

from imfl_pl.stats.proof import Proof

_UNSEEN_ERRORS = 0.5  # added to each variance, since a draw that finds no error does not show that there is none


def label_counts(
    proof: Proof, model: np.ndarray, final: np.ndarray, members: np.ndarray, relabelled: np.ndarray, level: float
) -> np.ndarray:
    """Estimate how many rows have each label, as an array of shape (3, labels): the value, and the interval's ends.

    `model` and `final` give each text's row of `members`, which says what labels an answer has. `relabelled` is the
    weight that each answer has gained, or lost, as the model changed its mind. The weights have a mean of zero, so the
    weighted errors of the unchecked texts are about minus those of the checked ones.
    """

    rows = proof.rows
    stakes = proof.stakes
    unchecked = proof.unchecked

    def total(values: np.ndarray, texts: np.ndarray = unchecked) -> np.ndarray:
        return np.bincount(final[texts], values[texts], len(members)) @ members

    is_known = (rows > 0) & proof.is_answered
    least = total(rows, is_known)
    most = least + rows[unchecked].sum()
    counted = least + total(rows)
    rate = np.median(stakes.weight[unchecked] / rows[unchecked]) if len(unchecked) else 0
    if rate <= 0:
        return np.array([counted, least, most])
    weights = stakes.weight / rate
    found = is_known & proof.differs
    errors = members[final[found]] - members[model[found]]
    estimate = counted - weights[found] @ errors - relabelled @ members / rate
    usual = np.average(stakes.variance[unchecked], weights=proof.chances_wrong[unchecked]) / rate**2
    seen = (weights[found] ** 2 + np.abs(weights[found])) @ errors**2
    expected = 2 * total(proof.chances_wrong * stakes.variance) / rate**2  # as many errors in as out
    variance = np.maximum(seen, expected) + _UNSEEN_ERRORS * usual**2
    margin = norm.ppf((1 + level) / 2) * np.sqrt(variance)
    # Added rows are not covered by the weights, and could have any label.
    under = (rows - weights).clip(min=0)
    over = (weights - rows).clip(min=0)
    down = total(under) + over[unchecked].sum() - total(over)
    up = total(over) + under[unchecked].sum() - total(under)
    return np.clip([estimate, estimate - margin - down, estimate + margin + up], least, most)
