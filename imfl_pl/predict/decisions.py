"""A task's labels as the arrays that `fusion/pair.py` takes."""

from collections.abc import Iterable

import numpy as np

from imfl_pl.pool.llm_columns import CellAnswer
from imfl_pl.tasks import Task


def as_array(task: Task, answers: Iterable[CellAnswer | None], shape: tuple[int, ...]) -> np.ndarray:
    """Give an LLM's answers the `shape` (texts, decisions, alternatives): its probabilities, or 1 for its label."""
    said = np.zeros(shape)
    for row, answer in enumerate(answers):
        if answer is None:
            continue
        stated = answer.probabilities or {}
        target = np.array([stated.get(label, 0.0) for label in task.labels] if stated else task.target(answer.label))
        said[row] = task.distributions(target)
    return said


def likeliest(task: Task, probabilities: np.ndarray) -> tuple[str, float]:
    """Give the label and the confidence of one text's probabilities."""
    return task.label_of(probabilities.argmax(-1).tolist()), float(probabilities.max(-1).prod())
