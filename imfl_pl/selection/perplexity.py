"""Uncertainty with no labels (Margatina and others, https://arxiv.org/abs/2305.14264)."""

import numpy as np

from imfl_pl.selection.base import Candidates, OrderingSelector, given, lowest_first


class Perplexity(OrderingSelector):
    """The texts that a language model finds least expected.

    They are ranked by exp(-mean log-probability of their tokens) (https://arxiv.org/abs/2305.14264).

    Args:
        sample_size: A larger pool is sampled down to this.
        highest: False takes the most expected texts instead, as SPELL does.
        model: A frozen language model to read them, in place of the run's own.
    """

    needs = "perplexity"

    def __init__(self, sample_size: int = 3000, highest: bool = True, model: str | None = None) -> None:
        super().__init__(sample_size)
        self.highest = highest
        self.own_model = model

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        perplexity = np.asarray(given(candidates.perplexity, "perplexity")(sample))
        return lowest_first(-perplexity if self.highest else perplexity)[:count]
