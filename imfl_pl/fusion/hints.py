"""What the LLM and the student say of each item, as numbers that are zero where they say nothing."""

import numpy as np
from scipy import linalg

from imfl_pl.fusion.evidence import Evidence

_RIDGE = 1.0
_EXPECTED_SHARE = 0.5  # of the trend, taken off an answer: what the LLM says of all such texts is less of a clue
_LEAST_PROBABILITY = 0.01  # so that a student's certainty cannot outshout everything else


def llm_hints(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """What the LLM tends to say of such texts, and what it said of this one: (items, decisions, alternatives) each.

    The trend is a ridge regression on the LLM's answers that leaves out the item's own. Both are measured from the
    LLM's average answer, so an LLM that always says the same gives no hint at all.
    """
    shape = (*evidence.llm.shape, evidence.alternatives)
    answered, said = evidence.by_llm, np.zeros(shape)
    if not len(answered):
        return said, said
    chosen = evidence.llm[answered, :, None] == np.arange(evidence.alternatives)
    answers = (chosen - chosen.mean(0)).reshape(len(answered), -1).astype(np.float32)
    points = evidence.points[answered]
    spread = linalg.solve(
        points.T @ points + _RIDGE * np.eye(points.shape[1], dtype=np.float32), points.T, assume_a="pos"
    )
    trend = evidence.points @ (spread @ answers)
    own_share = (points * spread.T).sum(1, keepdims=True)
    trend[answered] = (trend[answered] - own_share * answers) / (1 - own_share)
    said[answered] = (answers - _EXPECTED_SHARE * trend[answered]).reshape(-1, *shape[1:])
    return trend.reshape(shape).astype(np.float64), said


def student_hint(evidence: Evidence) -> np.ndarray:
    """The student's centred log-probabilities."""
    if evidence.opinions is None:
        return np.zeros((*evidence.llm.shape, evidence.alternatives))
    logs = np.log(evidence.opinions + _LEAST_PROBABILITY / evidence.alternatives)
    return logs - logs.mean(-1, keepdims=True)
