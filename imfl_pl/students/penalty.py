"""Choosing the probe's penalty by cross-validation."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

_FOLDS = 5


def best_penalty(vectors: np.ndarray, targets: np.ndarray, are_tags: bool, penalties: Sequence[float]) -> float:
    """Choose the one with the least held-out cross-entropy. `targets` are soft, of shape (examples, labels)."""
    if len(vectors) < 2 * _FOLDS:
        return penalties[0]
    decisions = [np.column_stack([1 - yes, yes]) for yes in targets.T] if are_tags else [targets]
    # scikit-learn gives two classes one weight vector, where the probe has two that each pay the penalty.
    shared = 2 if targets.shape[1] == 2 and not are_tags else 1
    return min(penalties, key=lambda l2: sum(_held_out_loss(vectors, one, shared / l2) for one in decisions))


def _held_out_loss(vectors: np.ndarray, targets: np.ndarray, inverse_penalty: float) -> float:
    # A soft target is an example of each class, weighed by its probability.
    examples, classes = np.indices(targets.shape).reshape(2, -1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = cross_val_predict(
            LogisticRegression(C=inverse_penalty),
            vectors[examples],
            classes,
            cv=PredefinedSplit(examples % _FOLDS),
            params={"sample_weight": targets.ravel() + 1e-6},
            method="predict_proba",
        )
    return -np.vdot(targets, np.log(chances[classes == 0] + 1e-9))
