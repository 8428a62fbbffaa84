"""AdaICL and its two relatives (Mavromatis and others, https://arxiv.org/abs/2310.20046)."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice, takewhile
from typing import Any

import numpy as np
from scipy import sparse

from imfl_pl.errors import InputError, require_at_least
from imfl_pl.selection import graph
from imfl_pl.selection.base import Candidates, OrderingSelector, lowest_first
from imfl_pl.selection.representatives import representatives

_PUBLISHED_INITIAL = 10
_DISCOUNT = 10.0


def egonets(voters: sparse.csr_array, hard: np.ndarray, hops: int) -> sparse.csr_array:
    """For each hard item, its voters that are hard, and theirs. Rows and columns are places in `hard`."""
    reach = step = voters[hard][:, hard]
    for _ in range(hops - 1):
        reach = reach + reach @ step
    return sparse.csr_array(reach > sparse.eye_array(len(hard), dtype=bool))


def cover(sets: sparse.csr_array, kept: float) -> Iterator[tuple[int, float]]:
    """Greedy picks with their gains. A member that a pick covers keeps this share of its worth."""
    worth = np.ones(sets.shape[1])
    free = np.ones(sets.shape[0], bool)
    sizes = np.diff(sets.indptr)
    while free.any():
        gains = sets @ worth
        item = graph.best(gains, sizes, np.flatnonzero(free))
        worth[graph.members(sets, item)] *= kept
        free[item] = False
        yield item, float(gains[item])


def suitable_degree(hard: float, budget: int, hops: int, hard_share: float) -> int:
    """So that `budget` egonets are about enough to cover the hard items."""
    return max(2, round((hard / budget) ** (1 / hops) / hard_share))


class _Adaptive(OrderingSelector):
    """K-means representatives first; then rounds of picks among the items that the model is least sure of."""

    needs = "confidence"
    prompting: Mapping[str, Any] = {"nearest_last": True}

    def __init__(
        self, sample_size: int, hard_share: float, initial: int | None, rounds: int, model: str | None
    ) -> None:
        super().__init__(sample_size)
        if not 0 < hard_share <= 1:
            raise InputError(f"`hard_share` is {hard_share}. It is a share of the pool: set it above 0, and up to 1.")
        require_at_least("initial", initial, 0)
        require_at_least("rounds", rounds, 1)
        self.hard_share = hard_share
        self.initial = initial
        self.rounds = rounds
        self.own_model = model

    @abstractmethod
    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, load: tuple[float, int], rng: np.random.Generator
    ) -> list[int]:
        """Up to `count` places in `hard`, which ascends. `load` is the first round's hard items and the budget."""

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        total = candidates.spent + count
        spent = candidates.spent
        if candidates.adapts:
            wanted = min(_PUBLISHED_INITIAL, (total + 1) // 2) if self.initial is None else self.initial
            first = min(total, max(0, wanted - (len(candidates.labels) - spent)))
        else:
            first = 0 if candidates.labels else count
        if spent < first:
            return _in_any_order(representatives(candidates.embeddings(sample), first - spent, rng), candidates, rng)
        if candidates.adapts:
            share, remainder = divmod(total - first, self.rounds)
            ends = accumulate((share + (number < remainder) for number in range(self.rounds)), initial=first)
            count = next(end for end in ends if end > spent) - spent
        points = graph.unit_points(candidates, graph.with_labelled(candidates, sample), centre=False)
        load = (self.hard_share * (len(sample) + spent - first), total - first)
        doubtful = lowest_first(candidates.confidence(sample))
        chosen = list[int]()
        # Where new labels would not change the scores, the next round follows at once.
        while len(chosen) < count and not (chosen and candidates.adapts):
            left = count - len(chosen)
            hard = np.sort(doubtful[: max(left, int(self.hard_share * len(doubtful)))])
            chosen += hard[self._among_hard(points, hard, left, load, rng)].tolist() or [int(doubtful[0])]
            doubtful = doubtful[~np.isin(doubtful, chosen)]
        return np.array(chosen)


def _in_any_order(places: list[int], candidates: Candidates, rng: np.random.Generator) -> np.ndarray:
    """Representatives have no rank, so in a fit chance says which go to the person."""
    return np.array(places) if candidates.adapts else rng.permutation(places)


class AdaICLBase(_Adaptive):
    """K-means representatives of the items that the model is least sure of.

    Args:
        sample_size: A larger pool is sampled down to this, since the model scores it all each round.
        hard_share: The share of the unlabelled items that count as hard.
        initial: So many of the count are k-means representatives, labelled first. Unset: half, and at most 10.
        rounds: How many rounds the rest is spread over.
        model: A frozen language model to prompt, in place of the run's own.
    """

    def __init__(
        self,
        sample_size: int = 3000,
        hard_share: float = 0.5,
        initial: int | None = None,
        rounds: int = 1,
        model: str | None = None,
    ) -> None:
        super().__init__(sample_size, hard_share, initial, rounds, model)

    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, load: tuple[float, int], rng: np.random.Generator
    ) -> list[int]:
        return representatives(points[hard], count, rng)


class _Covering(_Adaptive):
    def _shape_graph(self, degree: int | None, hops: int) -> None:
        require_at_least("degree", degree, 1)
        if hops not in (1, 2):
            raise InputError(f"`hops` is {hops}. Set it to 1 or 2.")
        self.degree = degree
        self.hops = hops

    def _egonets(self, points: np.ndarray, hard: np.ndarray, load: tuple[float, int]) -> sparse.csr_array:
        degree = self.degree or suitable_degree(*load, self.hops, self.hard_share)
        return egonets(graph.voters(points, degree), hard, self.hops)


class AdaICL(_Covering):
    """The hard items whose neighbourhoods cover the most other hard items. A round ends when none is left to cover.

    Args:
        sample_size: A larger pool is sampled down to this, since the model scores it all each round.
        hard_share: The share of the unlabelled items that count as hard.
        initial: So many of the count are k-means representatives, labelled first. Unset: half, and at most 10.
        degree: Each item's neighbours in the graph. Unset: so many that the budget about covers the hard items.
        hops: How far a neighbourhood reaches: 1 or 2.
        model: A frozen language model to prompt, in place of the run's own.
    """

    def __init__(
        self,
        sample_size: int = 3000,
        hard_share: float = 0.5,
        initial: int | None = None,
        degree: int | None = None,
        hops: int = 2,
        model: str | None = None,
    ) -> None:
        super().__init__(sample_size, hard_share, initial, 1, model)
        self._shape_graph(degree, hops)

    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, load: tuple[float, int], rng: np.random.Generator
    ) -> list[int]:
        gaining = takewhile(lambda pick: pick[1] > 0, cover(self._egonets(points, hard, load), 0))
        return [item for item, _ in islice(gaining, count)]


class AdaICLPlus(_Covering):
    """As `AdaICL`, in a fixed number of rounds, and with covered items still counting at a discount.

    Args:
        sample_size: A larger pool is sampled down to this, since the model scores it all each round.
        hard_share: The share of the unlabelled items that count as hard.
        initial: So many of the count are k-means representatives, labelled first. Unset: half, and at most 10.
        rounds: How many rounds the rest is spread over.
        degree: Each item's neighbours in the graph. Unset: so many that the budget about covers the hard items.
        hops: How far a neighbourhood reaches: 1 or 2.
        model: A frozen language model to prompt, in place of the run's own.
    """

    def __init__(
        self,
        sample_size: int = 3000,
        hard_share: float = 0.5,
        initial: int | None = None,
        rounds: int = 2,
        degree: int | None = None,
        hops: int = 1,
        model: str | None = None,
    ) -> None:
        super().__init__(sample_size, hard_share, initial, rounds, model)
        self._shape_graph(degree, hops)

    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, load: tuple[float, int], rng: np.random.Generator
    ) -> list[int]:
        return [item for item, _ in islice(cover(self._egonets(points, hard, load), 1 / _DISCOUNT), count)]
