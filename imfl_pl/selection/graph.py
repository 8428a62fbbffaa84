"""The neighbour graph, built a block at a time so that no N x N matrix is ever held."""

import numpy as np
from scipy import sparse

from imfl_pl.selection.base import Candidates, finite, unit
from imfl_pl.sequences import chunked

_CELLS_AT_ONCE = 2**24
_ROWS_FETCHED = 4096
_TIE = 1e-6  # float32 cannot tell closer cosines apart


def unit_points(candidates: Candidates, sample: np.ndarray, centre: bool) -> np.ndarray:
    """Embed the sample and, after it, the labelled items. The unit vectors are float32, and are made in place."""
    indices = np.append(sample, np.array(list(candidates.labels), int))
    points = np.empty((len(indices), candidates.embeddings(indices[:1]).shape[1]), np.float32)
    parts = chunked(points, _ROWS_FETCHED)  # views
    for part, some in zip(parts, chunked(indices, _ROWS_FETCHED), strict=True):
        part[:] = finite(candidates.embeddings(some), "embeddings")
    mean = points.mean(0, dtype=np.float64).astype(np.float32) if centre else 0
    for part in parts:
        part[:] = unit(part - mean)
    return points


def voters(points: np.ndarray, degree: int) -> sparse.csr_array:
    """Mark in row u each item that has u among its `degree` nearest. Ties go to the lowest index."""
    size = len(points)
    degree = min(degree, size - 1)
    nearest = np.empty((size, degree), np.int32)
    step = max(1, _CELLS_AT_ONCE // size)
    for start in range(0, size if degree else 0, step):
        for item, cosines in enumerate(points[start : start + step] @ points.T, start):
            cosines[item] = -np.inf
            last = np.partition(cosines, -degree)[-degree]
            near = np.flatnonzero(cosines >= last - _TIE)
            if len(near) > degree:
                near = near[np.argsort(cosines[near] <= last + _TIE, kind="stable")[:degree]]
            nearest[item] = near
    starts = np.arange(size + 1) * degree
    return sparse.csc_array((np.ones(nearest.size, bool), nearest.ravel(), starts), (size, size)).tocsr()


def members(sets: sparse.csr_array, row: int) -> np.ndarray:
    """Give the columns that a row marks."""
    return sets.indices[sets.indptr[row] : sets.indptr[row + 1]]


def best(gains: np.ndarray, sizes: np.ndarray, among: np.ndarray) -> int:
    """Give the item `among` some with the highest gain. Ties go to the largest size, and then to the first.

    Gains are compared as shares of the highest, since discounts soon take them all below any fixed precision.
    """
    top = gains[among].max()
    tied = among[gains[among] >= top * (1 - 1e-9)]
    return int(tied[sizes[tied].argmax()])
