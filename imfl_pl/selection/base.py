"""What a selector is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from imfl_pl.errors import require_at_least


@dataclass(frozen=True)
class Candidates:
    """The pool, by index. Embeddings and scores are fetched for the indices asked about, and only then."""

    available: np.ndarray
    embeddings: Callable[[np.ndarray], np.ndarray]
    confidence: Callable[[np.ndarray], np.ndarray]  # the student's, as a log-probability
    labels: Mapping[int, str] = field(default_factory=dict)
    distributions: Callable[[np.ndarray], np.ndarray] | None = None  # the student's: (items, decisions, alternatives)
    by_person: int = 0  # for a selector that `reviews`: how many of the person's labels the scores rest on
    asked_llm: frozenset[int] = frozenset()  # and the available items that only the person can still be asked about


@dataclass(frozen=True)
class Picks:
    """Distinct available indices, in pick order. Only a selector that `reviews` may give an item to both."""

    human: list[int]
    llm: list[int]


class Selector(ABC):
    needs_distributions = False  # which free text does not have
    reviews = False  # if so, the person may get items that the LLM has answered, and the scores are the judge's

    def select(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        """Name the next ask, of at most `human` and `llm` items."""
        if (max(human, llm) if self.reviews else human + llm) > len(candidates.available):
            raise ValueError(f"Cannot pick {human + llm} of {len(candidates.available)} items.")
        return self.pick(candidates, human, llm, rng) if human + llm else Picks([], [])

    @abstractmethod
    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        """Pick at least one item. While quota is left, the selector is called again with the answers in hand."""


class SamplingSelector(Selector):
    def __init__(self, sample_size: int = 3000) -> None:
        """Look at a random sample of the pool, so that a large one costs no more.

        Args:
            sample_size: How many items are drawn for each ask.
        """
        require_at_least("acquisition.strategy.sample_size", sample_size, 1)
        self.sample_size = sample_size

    def sample(self, candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
        """Left in random order: an untrained student ties on everything, and the file may be sorted by class."""
        size = min(len(candidates.available), max(self.sample_size, count))
        return rng.choice(candidates.available, size, replace=False)


def closest_calls(distributions: np.ndarray) -> np.ndarray:
    """For each item, the least lead that a decision's likeliest alternative has over its next."""
    ranked = np.sort(distributions, axis=-1)
    return (ranked[..., -1] - ranked[..., -2]).min(-1)


def finite(values: np.ndarray, name: str) -> np.ndarray:
    if np.isnan(values).any():
        raise ValueError(f"The {name} hold NaN.")
    return values


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1. A zero vector stays zero, and so is similar to nothing."""
    lengths = np.linalg.norm(finite(vectors, "embeddings"), axis=-1, keepdims=True)
    return vectors / np.where(lengths == 0, 1, lengths)
