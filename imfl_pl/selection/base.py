"""What a selector is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from imfl_pl.errors import require_at_least

Need = Literal["confidence", "perplexity", "answers"]
Places: TypeAlias = np.ndarray | list[int]
Confidence = Callable[[np.ndarray, Mapping[int, str]], np.ndarray]


@dataclass(frozen=True)
class Candidates:
    """The pool, by index. Embeddings and scores are fetched for the indices asked about, and only then.

    Ties go to the first of those `available`. A run gives them in a random order that ignores the file's.
    """

    available: np.ndarray
    embeddings: Callable[[np.ndarray], np.ndarray]
    confidence: Callable[[np.ndarray], np.ndarray]  # the student's, as a log-probability
    labels: Mapping[int, str] = field(default_factory=dict)
    distributions: Callable[[np.ndarray], np.ndarray] | None = None  # the student's: (items, decisions, alternatives)
    by_person: int = 0  # for a selector that `reviews`: how many of the person's labels the scores rest on
    asked_llm: frozenset[int] = frozenset()  # and the available items that only the person can still be asked about
    adapts: bool = False  # whether the scores follow each new label, as a prompted model's do, so that stages pay
    spent: int = 0  # where they do: how many of the `labels` this selection has bought
    texts: Callable[[np.ndarray], Sequence[str]] | None = None
    perplexity: Callable[[np.ndarray], np.ndarray] | None = None
    answers: Callable[[np.ndarray, int, float], Sequence[Sequence[str | None]]] | None = None  # samples, temperature
    grades: Callable[[np.ndarray], np.ndarray] | None = None  # a model's doubt of its own answer, from 0 to 1
    llm_choices: Callable[[np.ndarray], np.ndarray] | None = None  # (items, decisions): its alternatives, or -1
    rare: Sequence[tuple[int, int]] = ()  # the (decision, alternative) of each label that few texts have
    search: Callable[[np.ndarray], np.ndarray] | None = None  # if it is one of two: each item's chance of it
    never_given: Sequence[tuple[int, int]] = ()  # and of each that nobody has given


@dataclass(frozen=True)
class Picks:
    """Distinct available indices, in pick order. Only a selector that `reviews` may give an item to both."""

    human: list[int]
    llm: list[int]

    @classmethod
    def divided(cls, chosen: np.ndarray, human: int) -> "Picks":
        """Give the first `human` indices to the person, and the rest to the LLM."""
        return cls(chosen[:human].tolist(), chosen[human:].tolist())


class Selector(ABC):
    """Chooses which items are labelled next. A subclass writes `pick`."""

    needs_distributions = False  # which free text does not have
    reviews = False  # if so, the person may get items that the LLM has answered, and the scores are the judge's
    picks_a_batch = True  # and so can serve `imfl fit`
    second_opinion = False  # whether one that `reviews` has the judge count the student's doubts too
    sample_size: int | None = None  # the most items that it looks at
    is_random = False  # whether every available item has the same chance
    needs: Need | None = None  # of a model
    own_model: str | None = None  # the name of a frozen language model
    default_count = 18
    study_size = 0  # random labelled items that it studies before it picks
    picks_from_study = False  # if so, its picks need no further labels
    prompting: Mapping[str, Any] = {}  # the settings of `icl` that its picks are made for

    def choose(
        self,
        embeddings: np.ndarray,
        count: int,
        *,
        label: Callable[[int], str] = str,
        confidence: Confidence | None = None,
        seed: int = 0,
        **scores: Any,
    ) -> list[int]:
        """Pick `count` rows of an array, in as many stages as the method has.

        Args:
            embeddings: Of shape (items, width).
            count: How many to pick.
            label: Labels a pick. It is called for no other item.
            confidence: From indices and the labels so far, a model's log-probability for its own answer to each.
            seed: For whatever is left to chance.
            scores: Other fields of `Candidates`, such as `perplexity`.
        """
        points = np.asarray(embeddings)
        rng = np.random.default_rng(seed)
        labels: dict[int, str] = {}
        if not 0 <= count <= len(points):
            raise ValueError(f"Cannot pick {count} of {len(points)} items.")

        def confidence_now(indices: np.ndarray) -> np.ndarray:
            return np.asarray(given(confidence, "confidence")(indices, dict(labels)))

        while left := count - len(labels):
            available = without(np.arange(len(points)), list(labels))
            candidates = Candidates(
                available, points.__getitem__, confidence_now, dict(labels), adapts=True, spent=len(labels), **scores
            )
            picks = self.select(candidates, left, 0, rng)
            require_fair(self, picks, left, 0, available)
            labels |= {index: label(index) for index in picks.human}
        return list(labels)

    def select(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        """Name the next ask, of at most `human` and `llm` items."""
        if (max(human, llm) if self.reviews else human + llm) > len(candidates.available):
            raise ValueError(f"Cannot pick {human + llm} of {len(candidates.available)} items.")
        return self.pick(candidates, human, llm, rng) if human + llm else Picks([], [])

    @abstractmethod
    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        """Pick at least one item. While quota is left, the selector is called again with the answers in hand."""


class SamplingSelector(Selector):
    """Puts a sample of the pool in an order of preference. The person gets the first, and the LLM the next."""

    sample_size: int

    def __init__(self, sample_size: int = 3000) -> None:
        """Look at a random sample of the pool, so that a large one costs no more.

        Args:
            sample_size: How many items are drawn for each ask.
        """
        require_at_least("sample_size", sample_size, 1)
        self.sample_size = sample_size

    def sample(self, candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw in random order: an untrained student ties on everything, and the file may be sorted by class."""
        size = min(len(candidates.available), max(self.sample_size, count))
        return rng.choice(candidates.available, size, replace=False)

    @abstractmethod
    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        """Give places in the `sample`, the best first: `count` of them, or fewer for a stage where the scores adapt."""

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        count = human + llm
        sample = self.sample(candidates, count, rng)
        return Picks.divided(sample[self.order(candidates, sample, count, rng)], human)


class OrderingSelector(SamplingSelector):
    """Keeps its sample in the order of those `available`, so that ties go to the first."""

    def sample(self, candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
        return among(candidates.available, super().sample(candidates, count, rng))


def require_fair(selector: Selector, picks: Picks, human: int, llm: int, available: np.ndarray) -> None:
    """Raise `ValueError` unless the picks are distinct, available and within the quotas."""
    both = picks.human + picks.llm
    groups = [picks.human, picks.llm] if selector.reviews else [both]
    if (
        len(picks.human) > human
        or len(picks.llm) > llm
        or any(len(np.unique(among(group, available))) < len(group) for group in groups)
        or (human + llm and not both)
    ):
        raise ValueError(f"{type(selector).__name__} must pick distinct available items, within the quotas.")


def among(indices: ArrayLike, others: ArrayLike) -> np.ndarray:
    """Keep the indices that are also in `others`, in their order. NumPy's set functions would sort a whole pool."""
    indices = np.asarray(indices, int)
    return indices[np.isin(indices, np.asarray(others, int))]


def without(indices: np.ndarray, others: ArrayLike) -> np.ndarray:
    """Keep the indices that are not in `others`, in their order."""
    return indices[~np.isin(indices, np.asarray(others, int))]


def given(source: Callable[..., Any] | None, name: str) -> Callable[..., Any]:
    """Require one of the optional sources of scores."""
    if source is None:
        raise ValueError(f"This selector reads `{name}`, and none was given.")
    return source


def lowest_first(scores: np.ndarray) -> np.ndarray:
    """Give the places of the scores in ascending order. Ties keep their order."""
    return np.argsort(finite(np.asarray(scores, np.float64), "scores").round(9), kind="stable")


def closest_calls(distributions: np.ndarray) -> np.ndarray:
    """Give each item's least lead of a decision's likeliest alternative over its next."""
    ranked = np.sort(distributions, axis=-1)
    return (ranked[..., -1] - ranked[..., -2]).min(-1)


def finite(values: np.ndarray, name: str) -> np.ndarray:
    """Pass the values on, or raise `ValueError` if one is NaN."""
    if np.isnan(values).any():
        raise ValueError(f"The {name} hold NaN.")
    return values


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1. A zero vector stays zero, and so is similar to nothing."""
    lengths = np.linalg.norm(finite(vectors, "embeddings"), axis=-1, keepdims=True)
    return vectors / np.where(lengths == 0, 1, lengths)
