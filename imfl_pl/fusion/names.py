"""What the labels' own names say: how near each text lies to each of them."""

import re

import numpy as np
from scipy.special import softmax
from scipy.stats import binom
from sklearn.preprocessing import normalize

from imfl_pl.fusion.evidence import MOST_LABELS_FOR_RARITY, Evidence

_NEIGHBOURS = 10
_PULLS = 2
_K_MEANS_STEPS = 6
_ANCHOR = 0.3  # of a name, that is added to the mean of its texts
_SOFTNESS = 0.05  # a text belongs in part to any class whose centre is about so much further, in cosine
_RISK = 0.001  # of taking names for telling by chance
_LEAST_NEARNESS = 0.7  # of a name to its nearest texts, as a share of that of the names that the person bore out


def is_a_code(name: str) -> bool:
    """Tell a name such as 0, -1 or B, whose embedding is only noise that a few answers can mistake for meaning."""
    return name.isascii() and not re.search("[a-zA-Z]{2}", name)


class NameHint:
    """How near each text lies to each label's name, as a hint for the judge.

    A name does not read as a text does, so it is first moved towards the texts that it speaks of.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._axes: np.ndarray | None = None
        names = evidence.names
        if names is None:
            return
        self._are_tags = len(names) == evidence.decisions
        points = evidence.points[:, : names.shape[1]]  # other features may follow the embedding
        names = normalize(names if self._are_tags else names - names.mean(0))
        count = min(_NEIGHBOURS, len(points) // len(names))
        self._nearness = np.sort(names @ points.T)[:, -max(1, count) :].mean(1)
        if count and not self._are_tags and len(names) > MOST_LABELS_FOR_RARITY:
            names = _centres(names, points)
        elif count:
            names = _pulled(names, points, count)
        spread = float((points @ names.T).std())
        if spread:
            self._axes = names.T / spread

    def of(self, evidence: Evidence) -> np.ndarray:
        """Give the nearness in standard deviations, in an array of shape (items, decisions, alternatives)."""
        if self._axes is None:
            return np.zeros(evidence.shape)
        nearness = (evidence.points[:, : len(self._axes)] @ self._axes).astype(float)
        hint = np.stack([np.zeros_like(nearness), nearness], -1) if self._are_tags else nearness[:, None]
        return hint - hint.mean(-1, keepdims=True)

    def telling(self, rows: np.ndarray) -> np.ndarray:
        """Say which classes can be known by their names alone, in an array of shape (decisions, alternatives).

        The names must have foretold most of the person's answers in these `rows`, and far more than chance would. A
        name must also lie about as near to some texts as those names do, or it means nothing to the encoder. And one
        that was tried and has only been wrong is not believed, since the pool may have no such texts.
        """
        evidence = self._evidence
        telling = np.zeros(evidence.shape[1:], bool)
        if self._axes is None or self._are_tags:
            return telling
        answers = evidence.human[rows, 0]
        guesses = self.of(evidence)[rows, 0].argmax(-1)
        foretold = answers[guesses == answers]
        by_chance = binom.sf(len(foretold) - 1, len(answers), 1 / evidence.alternatives)
        if 2 * len(foretold) > len(answers) and by_chance < _RISK:
            telling[0] = self._nearness >= _LEAST_NEARNESS * np.median(self._nearness[np.unique(foretold)])
            telling[0, np.setdiff1d(guesses, foretold)] = False
        return telling


def _centres(names: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Run a soft k-means that starts from the classes' names, and keeps some of each."""
    centres = names
    for _ in range(_K_MEANS_STEPS):
        shares = softmax(points @ centres.T / _SOFTNESS, 1)
        means = shares.T @ points / (shares.sum(0)[:, None] + 1)  # a class with hardly a text stays at its name
        centres = normalize(means + _ANCHOR * names)
    return centres


def _pulled(names: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Pull each name towards the `count` texts that lie nearest to it.

    Tags do not share out the texts, and among few classes k-means would drag a rare one into a common one.
    """
    pulled = names
    for _ in range(_PULLS):
        nearest = np.argsort(-(pulled @ points.T).round(6), kind="stable")[:, :count]
        pulled = normalize(names + points[nearest].mean(1))
    return pulled
