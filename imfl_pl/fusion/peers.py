"""A second opinion on each item, from what is believed of the items like it.

A linear judge has one slope for the whole file. This sees a small group that it treats unlike its surroundings.
"""

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import cosine_similarity

from imfl_pl.fusion.arrays import normalised

_SHARPNESS = 2.0  # of the kernel
_RIDGE = 0.3
_OWN_POWER = 0.7  # below 1, since the two opinions rest on the same answers
_LEAST_SUPPORT = 0.02  # so that the peers can lower a belief, and never veto it


def with_peers(beliefs: np.ndarray, points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Multiply the `beliefs` (items, labels) by a kernel ridge regression that leaves out each item's own.

    `chosen` has the person's answers one-hot, and zeros where there is none. They stand in for those items' beliefs.
    """
    targets = np.where(chosen.any(1, keepdims=True), chosen, beliefs).astype(np.float32)
    kernel = np.exp(_SHARPNESS * (cosine_similarity(points.astype(np.float32)) - 1))
    kernel[np.diag_indices_from(kernel)] = 1 + _RIDGE
    inverse = linalg.inv(kernel, overwrite_a=True)
    foretold = targets - inverse @ (targets - targets.mean(0)) / inverse.diagonal()[:, None]
    return normalised(beliefs**_OWN_POWER * (foretold.clip(min=0) + _LEAST_SUPPORT))
