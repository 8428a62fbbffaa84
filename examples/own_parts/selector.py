"""A selector of your own."""

import numpy as np

from imfl_pl.selection import Candidates, Picks, Selector


class Outliers(Selector):
    """The person gets the texts that are least like the others, and the LLM the most typical ones.

    Args:
        sample_size: How many texts are looked at, so that a large pool is not embedded whole.
    """

    def __init__(self, sample_size: int = 2000) -> None:
        self.sample_size = sample_size

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        sample = rng.permutation(candidates.available)[: max(self.sample_size, human + llm)]
        vectors = candidates.embeddings(sample)
        oddest_first = sample[np.argsort(vectors @ vectors.mean(0))].tolist()
        return Picks(human=oddest_first[:human], llm=oddest_first[::-1][:llm])
