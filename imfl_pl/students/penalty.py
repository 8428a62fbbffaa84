"""Choosing the probe's penalty by cross-validation."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

_FOLDS = 5


def best_penalty(vectors: np.ndarray, targets: np.ndarray, are_tags: bool, penalties: Sequence[float]) -> float:
    """The one with the least cross-entropy on held-out folds. `targets` are soft, of shape (examples, labels)."""
    if len(vectors) < 2 * _FOLDS:
        return penalties[0]
    decisions = [np.column_stack([1 - yes, yes]) for yes in targets.T] if are_tags else [targets]
    # scikit-learn gives two classes one weight vector, where the probe has two that each pay the penalty.
    shared = 2 if targets.shape[1] == 2 and not are_tags else 1
    return min(penalties, key=lambda l2: sum(_held_out_loss(vectors, one, shared / l2) for one in decisions))


def _held_out_loss(vectors: np.ndarray, targets: np.ndarray, inverse_penalty: float) -> float:
    folds = np.arange(len(vectors)) % _FOLDS
    count = targets.shape[1]
    loss = 0.0
    for fold in range(_FOLDS):
        known = folds != fold
        # A soft target is an example of each class, weighed by its probability.
        rows = vectors[known].repeat(count, 0)
        classes = np.tile(np.arange(count), known.sum())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=inverse_penalty).fit(rows, classes, targets[known].ravel() + 1e-6)
        loss -= float((targets[~known] * np.log(model.predict_proba(vectors[~known]) + 1e-9)).sum())
    return loss
