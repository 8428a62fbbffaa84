"""The exploration-exploitation query of IMFL."""

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, lowest_first
from imfl_pl.selection.kmeans import KMeans


class EEQ(KMeans):
    """Cover a random sample with k-means representatives; the person gets those that the student is least sure of.

    The LLM gets all the others (https://arxiv.org/abs/2310.20153).
    """

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        sample = self.sample(candidates, human + llm, rng)
        chosen = sample[self.order(candidates, sample, human + llm, rng)]
        if human and llm:
            chosen = chosen[lowest_first(candidates.confidence(chosen))]
        return Picks.divided(chosen, human)
