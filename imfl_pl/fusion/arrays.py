"""Small operations on arrays whose last axis holds the alternatives of a decision."""

import numpy as np


def one_hot(answers: np.ndarray, alternatives: int) -> np.ndarray:
    """Add a last axis that is true for the chosen alternative, and false throughout where there is no answer."""
    return answers[..., None] == np.arange(alternatives)


def at_choices(values: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Give the value of the chosen alternative in each decision, which takes the last axis away."""
    return np.take_along_axis(values, choices[..., None], -1)[..., 0]


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scale each decision's weights so that they add up to 1."""
    return weights / weights.sum(-1, keepdims=True)
