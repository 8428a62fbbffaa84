"""What unlabelled texts have to teach: which texts lie together."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

_NEIGHBOURS = 10
_LEAST_ITEMS_A_NEIGHBOUR = 20  # in a tiny pool, ten neighbours would reach into other classes
_PULL = 0.5
_STEPS = 2


def smoothed(embeddings: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    """Give centred unit vectors, each pulled towards its nearest neighbours and theirs."""
    points = normalize(embeddings - (embeddings.mean(0) if centre is None else centre)).astype(np.float32)
    count = min(_NEIGHBOURS, len(points) // _LEAST_ITEMS_A_NEIGHBOUR)
    if not count:
        return points
    links = sparse.csr_array(kneighbors_graph(points, count), dtype=np.float32)
    average = normalize(links + links.T, "l1")
    pulled = points
    for _ in range(_STEPS):
        pulled = (1 - _PULL) * points + _PULL * (average @ pulled)
    return normalize(pulled)
