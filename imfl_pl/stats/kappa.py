"""How far two labellers agree beyond chance."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from imfl_pl.ledger.report import LEVEL
from imfl_pl.stats.intervals import share_interval
from imfl_pl.tasks import Task

_LEAST_UNUSUAL = 5  # answers of the person's other than their commonest, before the LLM can be called useless

Pairs = Sequence[tuple[str, str]]  # the person's label, and the LLM's


def kappa(task: Task, before: Sequence[str], after: Sequence[str]) -> float:
    """Cohen's, pooled over the decisions. A student that gives one answer to everything gets 0: it has not settled."""
    differing, by_chance = _disagreement(task, before, after)
    return float(1 - differing.mean() / by_chance) if by_chance else 0.0


def kappa_interval(task: Task, pairs: Pairs) -> tuple[float, float]:
    """Of the LLM with the person, from the interval on how often they differ. Texts of one label leave it wide open."""
    theirs = [person for person, _ in pairs]
    if len(theirs) - max(Counter(theirs).values(), default=0) < _LEAST_UNUSUAL:
        return -1.0, 1.0
    differing, by_chance = _disagreement(task, theirs, [llm for _, llm in pairs])
    low, high = share_interval(differing.ravel().tolist(), LEVEL)
    return 1 - high / by_chance, 1 - low / by_chance


def _disagreement(task: Task, ours: Sequence[str], theirs: Sequence[str]) -> tuple[np.ndarray, float]:
    """Which decisions differ, and the share that would if the two sides were shuffled."""
    one, other = (np.array([task.decisions(label) for label in labels]) for labels in (ours, theirs))
    by_chance = 0.0
    for first, second in zip(one.T, other.T, strict=True):
        counts = Counter(second.tolist())
        by_chance += 1 - sum(counts[value] for value in first.tolist()) / len(ours) ** 2
    return one != other, by_chance / one.shape[1]
