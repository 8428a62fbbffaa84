"""The errors that the model is expected to have made. They make the shares more precise, and steer the survey."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

_LEAST_DOUBT = 1e-4
_SPREADS = np.array([0.7, 0.3])  # the prior of the change in the level, and in the slope, of the doubts' log-odds
_PRIOR_FOR_A_LABEL = 2  # errors
_PRIOR_FOR_A_PAIR = 5


def calibrated(doubts: np.ndarray, is_drawn: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
    """Fit the doubts to the errors among the texts that were drawn at random. A doubt of 0 stays 0."""
    if not is_drawn.any():
        return doubts
    odds = logit(doubts.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
    terms = np.column_stack([np.ones(len(odds)), odds - np.average(odds, weights=doubts)]) * _SPREADS
    signs = np.where(is_wrong[is_drawn], 1, -1)
    drawn_odds = odds[is_drawn]
    drawn_terms = terms[is_drawn]

    def cost(values: np.ndarray) -> float:
        return values @ values / 2 - log_expit(signs * (drawn_odds + drawn_terms @ values)).sum()

    return expit(odds + terms @ minimize(cost, np.zeros(2)).x) * (doubts > 0)


def flip_chances(members: np.ndarray, doubted: np.ndarray, given: np.ndarray, mended: np.ndarray) -> np.ndarray:
    """Give for each answer and label the chance that mending that answer, if it is wrong, changes the label's count.

    `members` has the shape (answers, labels), and `doubted` is how often each answer is expected to be wrong. The
    errors that were found had the answers `given`, and have those `mended`.
    """
    had = members[given]
    has = members[mended]
    # Until errors are found, about as many texts are taken to be missing from a label as to be wrongly in it.
    out = doubted @ members
    prior = np.clip(out / (doubted.sum() - out + 1e-9), 1 / max(1, len(out) - 1), 1)
    lost = ((had > has).sum(0) + _PRIOR_FOR_A_LABEL) / (had.sum(0) + _PRIOR_FOR_A_LABEL)
    gained = ((had < has).sum(0) + _PRIOR_FOR_A_LABEL) / ((1 - had).sum(0) + _PRIOR_FOR_A_LABEL / prior)
    flipped = _PRIOR_FOR_A_PAIR * np.where(members, lost, gained)
    np.add.at(flipped, given, had != has)
    return flipped / (np.bincount(given, minlength=len(members))[:, None] + _PRIOR_FOR_A_PAIR)
