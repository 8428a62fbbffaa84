"""Among many labels, a few examples each leave every label's share to chance: some swallow their neighbours' texts."""

import numpy as np

_STEPS = 30
_MOST_OF_THE_WAY = 0.8


def evening_factors(beliefs: np.ndarray, examples: int) -> np.ndarray:
    """Give each label a factor that moves the shares in `beliefs` (items, labels) towards even ones.

    The factors' logarithms spread no further than the error of a share that rests on so many `examples`. So a pool
    whose labels really are uneven keeps most of that.
    """
    factors = np.ones(beliefs.shape[1])
    for _ in range(_STEPS):  # Sinkhorn's, which reaches even shares
        factors = 1 / ((1 / (beliefs @ factors + 1e-12)) @ beliefs + 1e-12)
        factors /= np.exp(np.log(factors).mean())
    error = np.sqrt(len(factors) / max(1, examples))
    return factors ** min(_MOST_OF_THE_WAY, error / (np.log(factors).std() + 1e-12))
