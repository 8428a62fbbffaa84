"""Retrieving in-context examples (KATE, https://arxiv.org/abs/2101.06804)."""

import numpy as np

from imfl_pl.selection.base import unit


def most_similar(examples: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each query, its `count` nearest examples by cosine, most similar first. Shape: (queries, at most count)."""
    similarity = unit(queries.astype(np.float64)) @ unit(examples.astype(np.float64)).T
    return np.argsort(-similarity.round(9), axis=1, kind="stable")[:, :count]
