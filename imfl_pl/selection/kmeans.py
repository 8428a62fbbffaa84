"""Diversity alone: EEQ's first stage without its second."""

import numpy as np

from imfl_pl.selection.base import Candidates, Places, SamplingSelector
from imfl_pl.selection.representatives import representatives


class KMeans(SamplingSelector):
    """One representative of each k-means cluster. Chance says which go to the person."""

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        return representatives(candidates.embeddings(sample), count, rng)
