"""Retrieving in-context examples (KATE, https://arxiv.org/abs/2101.06804)."""

import numpy as np

from imfl_pl.selection.base import unit


def most_similar(examples: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each query, its `count` nearest examples by cosine, most similar first. Shape: (queries, at most count)."""
    return np.argsort(-_cosines(examples, queries), axis=1, kind="stable")[:, :count]


def least_similar(examples: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each query, its `count` farthest examples, least similar first."""
    return np.argsort(_cosines(examples, queries), axis=1, kind="stable")[:, :count]


def _cosines(examples: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return (unit(queries.astype(np.float64)) @ unit(examples.astype(np.float64)).T).round(9)
