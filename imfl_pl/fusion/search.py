"""The search for one label: each text's chance of having it, from its words, its embedding and what LLMs say of it.

The rounds read in this order where one label of two is rare, and so does a certificate of recall.
It is far quicker to fit than the judge.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

_EMBEDDING = 0.55  # the length of a text's embedding, beside its words' length of 1
_WEIGHT = 0.4  # in the ridge regression, of all the texts of either kind together, for each text that has been read
_MOST_OF_A_KIND = 750  # texts with the label, and without it, that the ridge regression learns from
_SUREST = 0.02  # an LLM's probability is kept so far from 0 and 1
# The prior's mean and s.d. for the log-odds of an average text, and for the weights of a text's score and of an LLM's.
_BASE = (-3.0, 2.0)
_TEXT = (1.0, 0.4)
_LLM = (0.5, 0.4)
_LEAST_TEXT = 0.3  # weight, so that a few unlucky answers do not switch the texts off


@dataclass(frozen=True)
class Clues:
    """What is known of some texts before they are read."""

    words: sparse.csr_array  # (texts, terms)
    points: np.ndarray  # (texts, width)
    said: np.ndarray  # (texts, LLMs): the probability that each gave the label, or NaN

    def __getitem__(self, rows: np.ndarray) -> "Clues":
        return Clues(self.words[rows], self.points[rows], self.said[rows])


class LabelSearch:
    """A model of which texts have a label. It learns from the texts that were `read`, and whether each `has_label`.

    A ridge regression scores the texts, with as much weight on the few that have the label as on the others. An
    average text scores 0, as one without the label does, so the unread ones count as weak examples against it. A
    logistic regression then weighs that score against each LLM's, on texts that the ridge was not shown. The `sample`
    should stand for the whole file.
    """

    def __init__(self, sample: Clues, read: Clues, has_label: np.ndarray) -> None:
        self._centre = sample.points.mean(0)
        stated = _log_odds(sample.said)
        self._usually_said = np.nansum(stated, 0) / np.isfinite(stated).sum(0).clip(1)
        kept = np.concatenate([np.flatnonzero(kind)[:_MOST_OF_A_KIND] for kind in (has_label, ~has_label)])
        known = read[kept]
        has_it = has_label[kept]

        words = known.words
        points = self._points(known)
        mean_words = sample.words.mean(0)
        to_mean = words @ mean_words
        kernel = (words @ words.T).toarray() - to_mean - to_mean[:, None] + mean_words @ mean_words + points @ points.T
        of_its_kind = np.where(has_it, has_it.sum(), (~has_it).sum())
        inverse = np.linalg.inv(kernel + np.diag(of_its_kind / (_WEIGHT * len(kept))))
        duals = inverse @ has_it
        self._on_words = duals @ words - duals.sum() * mean_words
        self._of_mean_words = self._on_words @ mean_words
        self._on_points = duals @ points

        self._spread = self._scores(sample).std() or 1.0
        left_out = has_it - duals / inverse.diagonal()
        stands_for = np.where(has_it, has_label.sum(), (~has_label).sum()) / of_its_kind
        self._weights = _likeliest_weights(self._features(left_out, known), has_it, stands_for)

    def chances(self, clues: Clues) -> np.ndarray:
        """Give the chance that each of some unread texts has the label."""
        return expit(self._features(self._scores(clues), clues) @ self._weights)

    def _points(self, clues: Clues) -> np.ndarray:
        points = clues.points - self._centre
        return _EMBEDDING * points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-9)

    def _scores(self, clues: Clues) -> np.ndarray:
        return clues.words @ self._on_words - self._of_mean_words + self._points(clues) @ self._on_points

    def _features(self, scores: np.ndarray, clues: Clues) -> np.ndarray:
        said = np.nan_to_num(_log_odds(clues.said) - self._usually_said)
        return np.column_stack([np.ones(len(scores)), scores / self._spread, said])


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_SUREST, 1 - _SUREST))


def _likeliest_weights(features: np.ndarray, has_label: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Fit a logistic regression, in which no score can count against the label."""
    means, spreads = np.transpose([_BASE, _TEXT, *[_LLM] * (features.shape[1] - 2)])
    signs = np.where(has_label, 1, -1)

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ weights
        off = (weights - means) / spreads
        slopes = off / spreads + (counts * (expit(odds) - has_label)) @ features
        return off @ off / 2 - counts @ log_expit(signs * odds), slopes

    bounds = [(None, None), (_LEAST_TEXT, None), *[(0, None)] * (len(means) - 2)]
    return minimize(cost, means, jac=True, bounds=bounds).x
