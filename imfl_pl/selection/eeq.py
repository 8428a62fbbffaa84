"""The exploration-exploitation query of IMFL."""

import numpy as np

from imfl_pl.errors import require_at_least
from imfl_pl.selection.base import Candidates, Picks, Selector, finite
from imfl_pl.selection.representatives import representatives


class EEQ(Selector):
    """Cover a random sample with k-means representatives; the person gets those that the student is least sure of.

    The LLM gets all the others (https://arxiv.org/abs/2310.20153).

    Args:
        sample_size: How many items are drawn, embedded and clustered for each ask.
    """

    def __init__(self, sample_size: int = 3000) -> None:
        require_at_least("acquisition.strategy.sample_size", sample_size, 1)
        self.sample_size = sample_size

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        size = min(len(candidates.available), max(self.sample_size, human + llm))
        # Left in random order: an untrained student ties on everything, and the file may be sorted by class.
        sample = rng.choice(candidates.available, size, replace=False)
        chosen = sample[representatives(candidates.embeddings(sample), human + llm, rng)]
        if human and llm:
            chosen = chosen[np.argsort(finite(candidates.confidence(chosen), "scores").round(9), kind="stable")]
        return Picks(chosen[:human].tolist(), chosen[human:].tolist())
