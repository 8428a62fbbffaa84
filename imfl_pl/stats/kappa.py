"""How far two labellers agree beyond chance."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from imfl_pl.stats.intervals import LEVEL, share_interval

_LEAST_UNUSUAL = 5  # answers of the person's other than their commonest, before the LLM can be called useless

Pairs = Sequence[tuple[str, str]]  # the person's label, and the LLM's


class SplitsLabels(Protocol):
    """All that is needed here of a task: it splits a label into the parts that are each right or wrong."""

    def decisions(self, label: str) -> list[str]: ...


def kappa(task: SplitsLabels, before: Sequence[str], after: Sequence[str]) -> float:
    """Give Cohen's kappa, pooled over the decisions.

    A student that gives one answer to everything gets 0, since it has not settled.
    """
    differing, by_chance = _disagreement(task, before, after)
    return float(1 - differing.mean() / by_chance) if by_chance else 0.0


def kappa_interval(task: SplitsLabels, pairs: Pairs) -> tuple[float, float]:
    """Give the interval of the LLM's kappa with the person, from the interval on how often they differ.

    Texts that nearly all have one label leave it wide open.
    """
    theirs = [person for person, _ in pairs]
    if len(theirs) - max(Counter(theirs).values(), default=0) < _LEAST_UNUSUAL:
        return -1.0, 1.0
    differing, by_chance = _disagreement(task, theirs, [llm for _, llm in pairs])
    low, high = share_interval(differing.ravel().tolist(), LEVEL)
    return 1 - high / by_chance, 1 - low / by_chance


def _disagreement(task: SplitsLabels, ours: Sequence[str], theirs: Sequence[str]) -> tuple[np.ndarray, float]:
    """Say which decisions differ, and what share of them would if the two sides were shuffled."""
    one = np.array([task.decisions(label) for label in ours])
    other = np.array([task.decisions(label) for label in theirs])
    by_chance = 0.0
    for first, second in zip(one.T, other.T, strict=True):
        counts = Counter(second)
        by_chance += 1 - sum(counts[value] for value in first) / len(ours) ** 2
    return one != other, by_chance / one.shape[1]
