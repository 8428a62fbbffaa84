"""What the LLMs and the student say of each item, as numbers that are zero where they say nothing."""

import numpy as np
from scipy import linalg, stats

from imfl_pl.fusion.evidence import UNANSWERED, Evidence

_RIDGE = 1.0
_EXPECTED_SHARE = 0.5  # of the trend, taken off an answer: what the LLM says of all such texts is less of a clue
_LEAST_PROBABILITY = 0.01  # so that a student's certainty cannot outshout everything else
_ORDINARY_SHARE = 0.5  # of an even share; an answer that is rarer counts for more


class LLMHints:
    """For each LLM, what it tends to say of such texts, and what it said of this one: (items, decisions, alternatives).

    The trend is a ridge regression on the LLM's answers that leaves out the item's own. Both are measured from the
    LLM's average answer, so an LLM that always says the same gives no hint at all. Several LLMs share one design
    matrix, so that their trends add up to what one LLM with all those answers would have.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        answered = _answered(evidence)
        points = evidence.points[answered]
        self._shares = []
        self._slopes = []
        squares = float(np.square(points).sum()) / max(1, len(points))  # points may join several unit vectors
        gram = points.T @ points + _RIDGE * max(1, round(squares)) * np.eye(points.shape[1], dtype=np.float32)
        spread = linalg.solve(gram, points.T, assume_a="pos")
        self._own_share = (points * spread.T).sum(1, keepdims=True)
        for llm in evidence.llms:
            chosen = llm[answered, :, None] == np.arange(evidence.alternatives)
            self._shares.append(chosen.sum(0) / max(1, chosen.any((1, 2)).sum()))
            self._slopes.append(spread @ _centred(chosen, self._shares[-1]))

    def of(self, evidence: Evidence) -> list[np.ndarray]:
        """The evidence that it was fitted to, or that of other items."""
        shape = (*evidence.llm.shape, evidence.alternatives)
        answered = _answered(evidence)
        hints = []
        own_share = self._own_share if evidence is self._evidence else 0
        for llm, shares, slopes in zip(evidence.llms, self._shares, self._slopes, strict=True):
            chosen = llm[answered, :, None] == np.arange(evidence.alternatives)
            answers = _centred(chosen, shares)
            trend = evidence.points @ slopes
            said = np.zeros(shape)
            trend[answered] = (trend[answered] - own_share * answers) / (1 - own_share)
            said[answered] = (answers - _EXPECTED_SHARE * trend[answered]).reshape(-1, *shape[1:])
            said[answered] *= (chosen * _surprise(shares)).sum(-1, keepdims=True)  # 0 where this LLM has not spoken
            hints += [trend.reshape(shape).astype(np.float64), said]
        return hints


def llm_hints(evidence: Evidence) -> list[np.ndarray]:
    return LLMHints(evidence).of(evidence)


def confidence_hint(evidence: Evidence) -> np.ndarray:
    """The present LLM's answer, counted up where it was surer than usual and down where it was less sure.

    Only the rank of a confidence is used, since stated ones are seldom calibrated and token probabilities crowd at 1.
    """
    hint = np.zeros((*evidence.llm.shape, evidence.alternatives))
    if evidence.confidences is not None and (stated := ~np.isnan(evidence.confidences)).any():
        chosen = evidence.llm[stated, None] == np.arange(evidence.alternatives)
        ranks = 2 * (stats.rankdata(evidence.confidences[stated]) - 0.5) / stated.sum() - 1
        hint[stated] = ranks[:, None] * (chosen - 1 / evidence.alternatives)
    return hint


def student_hint(evidence: Evidence) -> np.ndarray:
    """The student's centred log-probabilities."""
    if evidence.opinions is None:
        return np.zeros((*evidence.llm.shape, evidence.alternatives))
    logs = np.log(evidence.opinions + _LEAST_PROBABILITY / evidence.alternatives)
    return logs - logs.mean(-1, keepdims=True)


def _surprise(shares: np.ndarray) -> np.ndarray:
    """How many times an ordinary answer's weight it takes to lift a label that is this rare to even odds."""
    count = shares.shape[-1]
    return np.maximum(1, np.log(np.maximum(shares, 1e-9) / _ORDINARY_SHARE) / -np.log(count))


def _answered(evidence: Evidence) -> np.ndarray:
    return np.flatnonzero(np.any([llm[:, 0] != UNANSWERED for llm in evidence.llms], 0))


def _centred(chosen: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One row for each item, of zeros where nothing was chosen."""
    centred = (chosen - shares) * chosen.any((1, 2), keepdims=True)
    return centred.reshape(len(chosen), shares.size).astype(np.float32)
