"""The kept scores, as curves."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks import kept
from benchmarks.method.collect import SCORES
from benchmarks.method.runs import PENALTIES
from benchmarks.method.sets import SETS


@dataclass(frozen=True)
class Curve:
    human: np.ndarray  # (points,)
    f1: np.ndarray  # (seeds, points)

    @property
    def finals(self) -> np.ndarray:
        return self.f1[:, -1]


class Scores:
    def __init__(self, seeds: Container[int] = range(100)) -> None:
        rows = (row for row in kept.read(SCORES) if int(row["seed"]) in seeds)
        self._rows = sorted(rows, key=lambda row: int(row["seed"]))

    def curve(self, data_set: str, method: str) -> Curve:
        rows = [row for row in self._rows if (row["set"], row["method"]) == (data_set, method)]
        return Curve(np.array(rows[0]["human"].split(), int), np.array([row["f1"].split() for row in rows], float))

    def best_random(self, data_set: str) -> Curve:
        """At each size, the penalty with the best mean on the test sets. That favours this rival."""
        curves = [self.curve(data_set, f"random-{l2}") for l2 in PENALTIES]
        stack = np.stack([curve.f1 for curve in curves])
        best = stack.mean(1).argmax(0)
        return Curve(curves[0].human, stack[best, :, np.arange(len(best))].T)


def recordings() -> Iterator[tuple[str, str]]:
    return ((data_set.name, name) for data_set in SETS for name in data_set.llm_budgets)
