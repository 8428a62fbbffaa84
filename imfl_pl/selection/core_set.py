"""Greedy k-centre (Sener and Savarese, https://arxiv.org/abs/1708.00489)."""

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, SamplingSelector, unit


class CoreSet(SamplingSelector):
    """Again and again, the item farthest from all that are labelled or picked. The person gets the first."""

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        sample = self.sample(candidates, human + llm, rng)
        points = unit(candidates.embeddings(sample).astype(np.float64))
        closeness = np.full(len(sample), -1.0)
        if candidates.labels:
            labelled = unit(candidates.embeddings(np.array(list(candidates.labels))).astype(np.float64))
            closeness = (points @ labelled.T).max(1)
        chosen = []
        for _ in range(human + llm):
            farthest = int(closeness.round(9).argmin())
            chosen.append(int(sample[farthest]))
            closeness = np.maximum(closeness, points @ points[farthest])
            closeness[farthest] = np.inf
        return Picks(chosen[:human], chosen[human:])
