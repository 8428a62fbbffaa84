"""One typical item from each k-means cluster."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from imfl_pl.selection.base import unit

_CHEAP_TO_RESTART = 50_000  # items times clusters


def representatives(embeddings: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """Give `count` distinct indices, ascending: the member nearest each cluster's centre, ties to the lowest index.

    Repeated texts can leave a cluster empty. It then takes the nearest item that is not yet taken.
    """
    points = unit(embeddings)
    if count in (0, len(points)):
        return list(range(count))
    restarts = 10 if len(points) * count <= _CHEAP_TO_RESTART else 1
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(count, n_init=restarts, random_state=rng.integers(2**31)).fit(points)
    taken = []
    for cluster in np.unique(clusters.labels_):
        members = np.flatnonzero(clusters.labels_ == cluster)
        inside = points[members].astype(np.float64)
        taken.append(int(members[_distances(inside, inside.mean(0)).argmin()]))
    for cluster in np.setdiff1d(np.arange(count), clusters.labels_):
        distances = _distances(points, clusters.cluster_centers_[cluster])
        distances[taken] = np.inf
        taken.append(int(distances.argmin()))
    return sorted(taken)


def _distances(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.square(points - centre).sum(1).round(9)
