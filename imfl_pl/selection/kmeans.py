"""Diversity alone: EEQ's first stage without its second."""

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, SamplingSelector
from imfl_pl.selection.representatives import representatives


class KMeans(SamplingSelector):
    """One representative of each k-means cluster. Chance says which go to the person."""

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        sample = self.sample(candidates, human + llm, rng)
        chosen = sample[representatives(candidates.embeddings(sample), human + llm, rng)].tolist()
        return Picks(chosen[:human], chosen[human:])
