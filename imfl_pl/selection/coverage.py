"""The baselines of vote-k that need no model (https://arxiv.org/abs/2209.01975)."""

import heapq
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from imfl_pl.selection import graph
from imfl_pl.selection.base import Candidates, OrderingSelector, Places


def facilities(points: np.ndarray, free: int) -> Iterator[tuple[int, float]]:
    """Yield the greedy picks among the first `free` points, with their gains. The other points are already taken.

    A gain can only fall, so an item is looked at again only when its old gain leads.
    """
    cosines = points[:free] @ points.T
    covered = (points[free:] @ points.T).max(0, initial=-1)

    def loss(item: int) -> float:
        return -round(float(np.maximum(cosines[item] - covered, 0).sum(dtype=np.float64)), 9)

    queue = sorted((loss(item), item) for item in range(free))
    while queue:
        item = heapq.heappop(queue)[1]
        now = (loss(item), item)
        if queue and now > queue[0]:
            heapq.heappush(queue, now)
        else:
            covered = np.maximum(covered, cosines[item])
            yield item, -now[0]


class FacilityLocation(OrderingSelector):
    """The items that together leave every other item with the most similar pick.

    The picks greedily raise the sum, over all items, of the cosine to the nearest pick
    (https://arxiv.org/abs/2209.01975).

    Args:
        sample_size: A larger pool is sampled down to this. Memory is 4 bytes times its square.
        centre: Subtract the mean from the embeddings first.
    """

    prompting: Mapping[str, Any] = {"nearest_last": True}

    def __init__(self, sample_size: int = 10_000, centre: bool = True) -> None:
        super().__init__(sample_size)
        self.centre = centre

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        points = graph.unit_points(candidates, sample, self.centre)
        return [item for item, _ in islice(facilities(points, len(sample)), count)]


class Diversity(OrderingSelector):
    """From a random start, again and again the item whose cosines to the picks have the least sum.

    It is a baseline of vote-k (https://arxiv.org/abs/2209.01975). Where there are labelled items, they are the start.

    Args:
        sample_size: A larger pool is sampled down to this.
        centre: Subtract the mean from the embeddings first.
    """

    prompting: Mapping[str, Any] = {"nearest_last": True}

    def __init__(self, sample_size: int = 100_000, centre: bool = True) -> None:
        super().__init__(sample_size)
        self.centre = centre

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> Places:
        points = graph.unit_points(candidates, sample, self.centre)
        free, labelled = np.split(points, [len(sample)])
        chosen: list[int] = []
        sums = (free @ labelled.sum(0)).astype(np.float64)
        for _ in range(count):
            item = int(sums.round(9).argmin() if chosen or candidates.labels else rng.integers(len(sample)))
            chosen.append(item)
            sums += free @ free[item]
            sums[item] = np.inf
        return chosen
