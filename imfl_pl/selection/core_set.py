"""Greedy k-centre (Sener and Savarese, https://arxiv.org/abs/1708.00489)."""

import numpy as np

from imfl_pl.selection.base import Candidates, Places, SamplingSelector, unit


class CoreSet(SamplingSelector):
    """Again and again, the item farthest from all that are labelled or picked. The person gets the first.

    Each pick has the least max(cosine to a labelled or picked item) (https://arxiv.org/abs/1708.00489).
    """

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        points = unit(candidates.embeddings(sample).astype(np.float64))
        closeness = np.full(len(sample), -1.0)
        if candidates.labels:
            labelled = unit(candidates.embeddings(np.array(list(candidates.labels))).astype(np.float64))
            closeness = (points @ labelled.T).max(1)
        chosen = []
        for _ in range(count):
            farthest = int(closeness.round(9).argmin())
            chosen.append(farthest)
            closeness = np.maximum(closeness, points @ points[farthest])
            closeness[farthest] = np.inf
        return chosen
