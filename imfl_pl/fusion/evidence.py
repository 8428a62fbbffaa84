"""What is known about some items."""

from dataclasses import dataclass

import numpy as np

UNANSWERED = -1


@dataclass(frozen=True)
class Evidence:
    """A class is one decision among many alternatives, and each tag is a decision between two."""

    points: np.ndarray  # (items, width), from `smoothed`
    human: np.ndarray  # (items, decisions): the alternative that the person chose, or UNANSWERED
    llm: np.ndarray  # the same of the LLM
    alternatives: int
    opinions: np.ndarray | None = None  # (items, decisions, alternatives): the student's probabilities, or all equal

    @property
    def by_person(self) -> np.ndarray:
        return np.flatnonzero(self.human[:, 0] != UNANSWERED)

    @property
    def by_llm(self) -> np.ndarray:
        return np.flatnonzero(self.llm[:, 0] != UNANSWERED)
