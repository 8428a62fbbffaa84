"""Vote-k (Su and others, https://arxiv.org/abs/2209.01975)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from imfl_pl.errors import require_at_least
from imfl_pl.selection import graph
from imfl_pl.selection.base import Candidates, OrderingSelector, Places, lowest_first
from imfl_pl.sequences import chunked

_PUBLISHED_DEGREE = 150
_BUCKETED_SHARE = 0.9  # which leaves out the most confident tenth


class Election:
    """Each item votes for its nearest neighbours, and its vote shrinks by `discount` for each of them that is taken."""

    def __init__(self, points: np.ndarray, degree: int, discount: float) -> None:
        self._voters = graph.voters(points, degree).astype(np.float64)
        self._discount = discount
        self._votes = np.ones(len(points))
        self._turnout = np.diff(self._voters.indptr)
        self.free = np.ones(len(points), bool)

    def scores(self) -> np.ndarray:
        return self._voters @ self._votes

    def take(self, item: int) -> None:
        """Count an item as picked, and shrink the votes of those who voted for it."""
        self._votes[graph.members(self._voters, item)] /= self._discount
        self._votes[item] = 0
        self.free[item] = False

    def elect(self, among: np.ndarray | None = None) -> int:
        """Take the item with the most votes, of those that are free or `among` some."""
        winner = graph.best(self.scores(), self._turnout, np.flatnonzero(self.free) if among is None else among)
        self.take(winner)
        return winner


class FastVoteK(OrderingSelector):
    """Items that many others are near, and whose voters are not yet near a pick. It needs no model.

    An item scores the sum, over its voters, of discount ** -(the voter's picked neighbours)
    (https://arxiv.org/abs/2209.01975).

    Args:
        sample_size: A larger pool is sampled down to this.
        degree: How many neighbours each item votes for. Unset: a twentieth of the pool, from 2 to 150.
        discount: What a vote is divided by for each picked neighbour.
        centre: Subtract the mean from the embeddings first.
    """

    prompting: Mapping[str, Any] = {"nearest_last": True}

    def __init__(
        self, sample_size: int = 100_000, degree: int | None = None, discount: float = 10.0, centre: bool = True
    ) -> None:
        super().__init__(sample_size)
        require_at_least("degree", degree, 1)
        require_at_least("discount", discount, 1)
        self.degree = degree
        self.discount = discount
        self.centre = centre

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        election = self._election(candidates, sample)
        return [election.elect() for _ in range(count)]

    def _election(self, candidates: Candidates, sample: np.ndarray) -> Election:
        points = graph.unit_points(candidates, sample, self.centre)
        election = Election(points, self.degree or min(_PUBLISHED_DEGREE, max(2, len(points) // 20)), self.discount)
        for labelled in range(len(sample), len(points)):
            election.take(labelled)
        return election


class VoteK(FastVoteK):
    """A tenth by `FastVoteK`; then, once those are labelled, the winner in each band of the model's confidence.

    The bands are equal, one for each pick, and leave out the most confident tenth (https://arxiv.org/abs/2209.01975).

    Args:
        sample_size: A larger pool is sampled down to this, since the model scores it all.
        degree: How many neighbours each item votes for. Unset: a twentieth of the pool, from 2 to 150.
        discount: What a vote is divided by for each picked neighbour.
        centre: Subtract the mean from the embeddings first.
        initial: The size of the first stage. Unset: a tenth of the count.
        model: A frozen language model to prompt, in place of the run's own.
    """

    needs = "confidence"

    def __init__(
        self,
        sample_size: int = 3000,
        degree: int | None = None,
        discount: float = 10.0,
        centre: bool = True,
        initial: int | None = None,
        model: str | None = None,
    ) -> None:
        super().__init__(sample_size, degree, discount, centre)
        require_at_least("initial", initial, 1)
        self.initial = initial
        self.own_model = model

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        if candidates.adapts:
            first = (self.initial or max(1, round((candidates.spent + count) / 10))) - len(candidates.labels)
        else:
            first = 0 if candidates.labels else count
        if first > 0:
            return super().order(candidates, sample, min(first, count), rng)
        election = self._election(candidates, sample)
        doubtful = lowest_first(candidates.confidence(sample))
        width = max(1, int(_BUCKETED_SHARE * len(election.free) / count))
        chosen = [election.elect(np.sort(bucket)) for bucket in chunked(doubtful, width)[:count]]
        return [*chosen, *rng.choice(np.flatnonzero(election.free), count - len(chosen), replace=False)]
