"""AdaICL and its two relatives (Mavromatis and others, https://arxiv.org/abs/2310.20046)."""

from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import Any

import numpy as np
from scipy import sparse

from imfl_pl.errors import InputError, require_at_least
from imfl_pl.selection import graph
from imfl_pl.selection.base import Candidates, OrderingSelector, Places, lowest_first, without
from imfl_pl.selection.representatives import representatives

_PUBLISHED_INITIAL = 10
_KEPT = 0.1  # of a hard item's worth, each time that a pick covers it


def egonets(voters: sparse.csr_array, hard: np.ndarray, hops: int) -> sparse.csr_array:
    """Mark each hard item's voters that are hard, and theirs. Rows and columns are places in `hard`."""
    reach = step = voters[hard][:, hard]
    for _ in range(hops - 1):
        reach = reach + reach @ step
    return sparse.csr_array(reach > sparse.eye_array(len(hard), dtype=bool))


def cover(sets: sparse.csr_array, kept: float) -> Iterator[tuple[int, float]]:
    """Yield greedy picks with their gains. A member that a pick covers keeps the share `kept` of its worth."""
    worth = np.ones(sets.shape[1])
    free = np.ones(sets.shape[0], bool)
    sizes = np.diff(sets.indptr)
    while free.any():
        gains = sets @ worth
        item = graph.best(gains, sizes, np.flatnonzero(free))
        worth[graph.members(sets, item)] *= kept
        free[item] = False
        yield item, float(gains[item])


def suitable_degree(hard_for_each: float, hops: int, hard_share: float) -> int:
    """Give the degree at which each pick's egonet covers about its share of the hard items, `hard_for_each`."""
    return max(2, round(hard_for_each ** (1 / hops) / hard_share))


class AdaICLBase(OrderingSelector):
    """K-means representatives of the items that the model is least sure of.

    Representatives of all the items are labelled first. Each later round picks among the `hard_share` with the lowest
    confidence (https://arxiv.org/abs/2310.20046). The two other methods differ only in how they pick among those.

    Args:
        sample_size: A larger pool is sampled down to this, since the model scores it all each round.
        hard_share: The share of the unlabelled items that count as hard.
        initial: So many of the count are k-means representatives, labelled first. Unset: half, and at most 10.
        rounds: How many rounds the rest is spread over.
        model: A frozen language model to prompt, in place of the run's own.
    """

    needs = "confidence"
    prompting: Mapping[str, Any] = {"nearest_last": True}

    def __init__(
        self,
        sample_size: int = 3000,
        hard_share: float = 0.5,
        initial: int | None = None,
        rounds: int = 1,
        model: str | None = None,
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

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        spent = candidates.spent
        adapts = candidates.adapts
        total = spent + count
        if adapts:
            wanted = min(_PUBLISHED_INITIAL, (total + 1) // 2) if self.initial is None else self.initial
            first = min(total, max(0, wanted + spent - len(candidates.labels)))
        else:
            first = 0 if candidates.labels else count
        if spent < first:
            typical = representatives(candidates.embeddings(sample), first - spent, rng)
            return typical if adapts else rng.permutation(typical)  # they have no rank, so chance says who gets which
        budget = total - first
        if adapts:
            ends = (part[-1] + 1 for part in np.array_split(range(first, total), self.rounds))
            count = next(end for end in ends if end > spent) - spent
        points = graph.unit_points(candidates, sample, centre=False)
        hard_for_each = self.hard_share * (len(sample) + spent - first) / budget
        doubtful = lowest_first(candidates.confidence(sample))
        chosen: list[int] = []
        # Where new labels would not change the scores, the next round follows at once.
        while len(chosen) < count and not (chosen and adapts):
            left = count - len(chosen)
            hard = np.sort(doubtful[: max(left, int(self.hard_share * len(doubtful)))])
            chosen += hard[self._among_hard(points, hard, left, hard_for_each, rng)].tolist() or [doubtful[0]]
            doubtful = without(doubtful, chosen)
        return chosen

    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, hard_for_each: float, rng: np.random.Generator
    ) -> list[int]:
        """Pick up to `count` places in `hard`, which ascends.

        `hard_for_each` is the number of hard items in the first round, for each pick that the rounds have to make.
        """
        return representatives(points[hard], count, rng)


class AdaICLPlus(AdaICLBase):
    """As `AdaICL`, in a fixed number of rounds, and with covered items still counting at a discount.

    A hard item counts for 0.1 ** (the picks that already cover it) (https://arxiv.org/abs/2310.20046).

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
        require_at_least("degree", degree, 1)
        if hops not in (1, 2):
            raise InputError(f"`hops` is {hops}. Set it to 1 or 2.")
        self.degree = degree
        self.hops = hops

    def _among_hard(
        self, points: np.ndarray, hard: np.ndarray, count: int, hard_for_each: float, rng: np.random.Generator
    ) -> list[int]:
        degree = self.degree or suitable_degree(hard_for_each, self.hops, self.hard_share)
        picks = self._greedy(egonets(graph.voters(points, degree), hard, self.hops))
        return [item for item, _ in islice(picks, count)]

    def _greedy(self, sets: sparse.csr_array) -> Iterator[tuple[int, float]]:
        return cover(sets, _KEPT)


class AdaICL(AdaICLPlus):
    """The hard items whose neighbourhoods cover the most other hard items. A round ends when none is left to cover.

    This is greedy maximum coverage, in which a covered item counts for nothing (https://arxiv.org/abs/2310.20046).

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
        super().__init__(sample_size, hard_share, initial, 1, degree, hops, model)

    def _greedy(self, sets: sparse.csr_array) -> Iterator[tuple[int, float]]:
        return takewhile(lambda pick: pick[1] > 0, cover(sets, 0))
