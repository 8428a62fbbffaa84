"""The classic uncertainty queries (Settles, Active Learning Literature Survey, 2009)."""

from abc import abstractmethod

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, SamplingSelector, closest_calls, finite


class _Uncertainty(SamplingSelector):
    """The person gets the items that the student is least sure of, and the LLM the next."""

    @abstractmethod
    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray: ...

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        sample = self.sample(candidates, human + llm, rng)
        order = sample[np.argsort(finite(self.certainty(candidates, sample), "scores").round(9), kind="stable")]
        return Picks(order[:human].tolist(), order[human : human + llm].tolist())


class LeastConfidence(_Uncertainty):
    """The items whose best answer is least likely."""

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        return candidates.confidence(sample)


class Margin(_Uncertainty):
    """The items whose two likeliest labels are closest. Of several tags, the closest call counts."""

    needs_distributions = True

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        assert candidates.distributions
        return closest_calls(candidates.distributions(sample))


class Entropy(_Uncertainty):
    """The items whose distribution over the labels has the most entropy, summed over tags."""

    needs_distributions = True

    def certainty(self, candidates: Candidates, sample: np.ndarray) -> np.ndarray:
        assert candidates.distributions
        probabilities = candidates.distributions(sample)
        return (probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum((1, 2))
