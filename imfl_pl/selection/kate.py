"""Retrieving in-context examples (KATE, https://arxiv.org/abs/2101.06804)."""

import numpy as np

from imfl_pl.selection.base import unit


def most_similar(examples: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """Give each query's nearest examples by cosine, most similar first. Shape: (queries, at most count)."""
    cosines = unit(queries.astype(np.float64)) @ unit(examples.astype(np.float64)).T
    return np.argsort(-cosines.round(9), kind="stable")[:, :count]


def least_similar(examples: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """Give each query's farthest examples, least similar first. They are the nearest to its opposite."""
    return most_similar(examples, -queries, count)
