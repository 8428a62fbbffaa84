"""A task's labels as decisions, each among some alternatives."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.tasks.base import Task


def on_offer(task: Task, texts: Sequence[str]) -> np.ndarray:
    """Say which alternatives each text has, in the shape (texts, decisions, alternatives)."""
    return np.isfinite(task.decision_logits(np.zeros((len(texts), len(task.labels))), texts))


def choices_of(task: Task, labels: Sequence[str], texts: Sequence[str]) -> np.ndarray:
    """Give the alternative that each text's label takes in each decision."""
    targets = {label: task.target(label) for label in set(labels)}
    signs = np.array([targets[label] for label in labels]).reshape(-1, len(task.labels))
    return task.decision_logits(signs - 0.5, texts).argmax(-1)
