"""What the labels' own names say: how near each text lies to each of them."""

import re

import numpy as np
from sklearn.preprocessing import normalize

from imfl_pl.fusion.evidence import Evidence

_NEIGHBOURS = 10
_STEPS = 2


def is_a_code(name: str) -> bool:
    """Such as 0, -1 or B. Its embedding would only be noise, which a few answers can mistake for meaning."""
    return name.isascii() and not re.search("[a-zA-Z]{2}", name)


class NameHint:
    """A name does not read as a text does, so it is first pulled towards the texts that lie nearest to it."""

    def __init__(self, evidence: Evidence) -> None:
        self._axes: np.ndarray | None = None
        if (names := evidence.names) is None:
            return
        self._are_tags = len(names) == evidence.human.shape[1]
        points = evidence.points[:, : names.shape[1]]  # other features may follow the embedding
        names = pulled = normalize(names if self._are_tags else names - names.mean(0))
        count = min(_NEIGHBOURS, len(points) // len(names))
        for _ in range(_STEPS if count else 0):
            nearest = np.argsort(-(pulled @ points.T).round(6), kind="stable")[:, :count]
            pulled = normalize(names + points[nearest].mean(1))
        if spread := float((points @ pulled.T).std()):
            self._axes = pulled.T / spread

    def of(self, evidence: Evidence) -> np.ndarray:
        """In standard deviations, of shape (items, decisions, alternatives)."""
        if self._axes is None:
            return np.zeros((*evidence.llm.shape, evidence.alternatives))
        nearness = (evidence.points[:, : len(self._axes)] @ self._axes).astype(np.float64)
        hint = np.stack([np.zeros_like(nearness), nearness], -1) if self._are_tags else nearness[:, None]
        return hint - hint.mean(-1, keepdims=True)
