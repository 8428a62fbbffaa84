"""The classic uncertainty queries (Settles, Active Learning Literature Survey, 2009)."""

from abc import abstractmethod

import numpy as np

from imfl_pl.errors import require_at_least
from imfl_pl.selection.base import Candidates, Places, SamplingSelector, closest_calls, given, lowest_first


class _Uncertainty(SamplingSelector):
    needs = "confidence"

    def __init__(self, sample_size: int = 3000, batch: int = 10, model: str | None = None) -> None:
        """Give the person the items that the model is least sure of, and the LLM the next.

        Args:
            sample_size: How many items are drawn for each ask.
            batch: In `imfl select`, so many are labelled before the rest are scored again. The first are random.
            model: A frozen language model to prompt, in place of the run's own.
        """
        super().__init__(sample_size)
        require_at_least("batch", batch, 1)
        self.batch = batch
        self.own_model = model

    @abstractmethod
    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        """Score each item of the sample. The lowest are picked."""

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        if candidates.adapts:
            count = min(self.batch, count)
            if not candidates.labels:
                return np.arange(count)  # the sample is in random order
        return lowest_first(self.certainty(candidates, sample))[:count]


class LeastConfidence(_Uncertainty):
    """The items whose best answer is least likely."""

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        return candidates.confidence(sample)


class Margin(_Uncertainty):
    """The items whose two likeliest labels are closest. Of several tags, the closest call counts."""

    needs_distributions = True

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        return closest_calls(given(candidates.distributions, "distributions")(sample))


class Entropy(_Uncertainty):
    """The items whose distribution over the labels has the most entropy, summed over tags."""

    needs_distributions = True

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        probabilities = given(candidates.distributions, "distributions")(sample)
        return (probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum((1, 2))
