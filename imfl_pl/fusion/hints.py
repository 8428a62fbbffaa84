"""What the LLMs and the student say of each item, as numbers that are zero where they say nothing.

Each hint has the shape (items, decisions, alternatives).
"""

import numpy as np
from scipy import linalg, stats

from imfl_pl.fusion.arrays import one_hot
from imfl_pl.fusion.evidence import Evidence

Hints = list[np.ndarray]  # each LLM's trend and answer, and then these three
NAMES = -3
CONFIDENCE = -2
STUDENT = -1

_EXPECTED_SHARE = 0.5  # of the trend, taken off an answer: what the LLM says of all such texts is less of a clue
_LEAST_PROBABILITY = 0.01  # so that a student's certainty cannot outshout everything else
_ORDINARY_SHARE = 0.5  # of an even share; an answer that is rarer counts for more


class LLMHints:
    """Each LLM gives two hints: what it tends to say of such texts, and what it said of this one.

    The trend is a ridge regression on the LLM's answers that leaves out the item's own. Both are measured from the
    LLM's average answer, so an LLM that always says the same gives no hint at all. Several LLMs share one design
    matrix, so that their trends add up to what one LLM with all those answers would have.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        points = evidence.points[evidence.has_llm]
        squares = float(np.square(points).sum()) / max(1, len(points))  # points may join several unit vectors
        ridge = max(1, round(squares)) * np.eye(points.shape[1], dtype=np.float32)
        spread = linalg.solve(points.T @ points + ridge, points.T, assume_a="pos")
        self._own_share = (points * spread.T).sum(1, keepdims=True)
        self._fits = []
        for chosen in _chosen_by_llms(evidence):
            shares = chosen.sum(0) / max(1, chosen.any((1, 2)).sum())
            self._fits.append((shares, spread @ _centred(chosen, shares)))

    def of(self, evidence: Evidence) -> Hints:
        """Give the hints about the items that it was fitted to, or about others."""
        answered = evidence.has_llm
        own_share = self._own_share if evidence is self._evidence else 0
        hints = []
        for chosen, (shares, slopes) in zip(_chosen_by_llms(evidence), self._fits, strict=True):
            answers = _centred(chosen, shares)
            trend = evidence.points @ slopes
            trend[answered] = (trend[answered] - own_share * answers) / (1 - own_share)
            weights = (chosen * _surprise(shares)).max(-1, keepdims=True)  # 0 where this LLM has not spoken
            said = np.zeros(evidence.shape)
            said[answered] = (answers - _EXPECTED_SHARE * trend[answered]).reshape(chosen.shape) * weights
            hints += [trend.reshape(evidence.shape).astype(float), said]
        return hints


def confidence_hint(evidence: Evidence) -> np.ndarray:
    """Count the present LLM's answer up where it was surer than usual, and down where it was less sure.

    Only the rank of a confidence is used, since stated ones are seldom calibrated and token probabilities crowd at 1.
    """
    hint = np.zeros(evidence.shape)
    if evidence.confidences is not None:
        stated = ~np.isnan(evidence.confidences)
        chosen = one_hot(evidence.llm[stated], evidence.alternatives)
        ranks = 2 * (stats.rankdata(evidence.confidences[stated]) - 0.5) / stated.sum() - 1
        hint[stated] = ranks[:, None] * (chosen - 1 / evidence.alternatives)
    return hint


def student_hint(evidence: Evidence) -> np.ndarray:
    """Give the student's centred log-probabilities."""
    if evidence.opinions is None:
        return np.zeros(evidence.shape)
    logs = np.log(evidence.opinions + _LEAST_PROBABILITY / evidence.alternatives)
    return logs - logs.mean(-1, keepdims=True)


def _surprise(shares: np.ndarray) -> np.ndarray:
    """Say how many times an ordinary answer's weight it takes to lift a label that is this rare to even odds."""
    return (np.log(shares.clip(1e-9) / _ORDINARY_SHARE) / -np.log(shares.shape[-1])).clip(1)


def _chosen_by_llms(evidence: Evidence) -> list[np.ndarray]:
    """Give each LLM's one-hot answers to the items that any of them has answered. A split label marks all its parts."""
    answered = evidence.has_llm
    chosen = [one_hot(llm[answered], evidence.alternatives) for llm in evidence.llms]
    for own, parts in zip(chosen, evidence.llm_parts, strict=False):
        own |= parts[answered]
    return chosen


def _centred(chosen: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Give one row for each item, of zeros where nothing was chosen."""
    centred = (chosen - shares) * chosen.any((1, 2), keepdims=True)
    return centred.reshape(-1, shares.size).astype(np.float32)
