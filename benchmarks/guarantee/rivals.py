"""BARGAIN on the same pools. `pip install bargain` gives it."""

from typing import Any

import numpy as np
from BARGAIN import BARGAIN_A, Oracle, Proxy

from imfl_pl.fusion.evidence import UNANSWERED


class _Ranked(Proxy):
    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        super().__init__(verbose=False, max_workers=1)
        self.labels, self.scores = labels, scores

    def proxy_func(self, input: Any) -> tuple[int, float]:
        return self.labels[input], self.scores[input]


class _Person(Oracle):
    def __init__(self, truth: np.ndarray) -> None:
        super().__init__(verbose=False, max_workers=1)
        self.truth, self.asked = truth, np.zeros(len(truth), bool)

    def oracle_func(self, input: Any, proxy_output: Any) -> tuple[bool, int]:
        self.asked[input] = True
        return self.truth[input] == proxy_output, self.truth[input]


def bargain(
    truth: np.ndarray, llm: np.ndarray, scores: np.ndarray, known: np.ndarray, accuracy: float, risk: float, seed: int
) -> tuple[float, float]:
    """The share of rows that the person labels, and the accuracy. `known` rows count, and it gets them as sure."""
    order = np.random.default_rng(seed).permutation(len(truth))  # it would break ties by the file's order
    ranks = np.where(known, 2, np.where(llm == UNANSWERED, -1, scores))
    person, proxy = _Person(truth), _Ranked(np.where(known, truth, llm), ranks)
    labels = BARGAIN_A(proxy, person, accuracy, risk, verbose=False, seed=seed).process(order)
    return (person.asked | known).mean(), (np.array(labels) == truth[order]).mean()
