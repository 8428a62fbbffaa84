"""A soft target among many answers, cut down to two, since a language model pays for every answer that it learns."""

from collections.abc import Sequence

import numpy as np

_MOST_KEPT_WHOLE = 3  # answers. Drawing two of three would save next to nothing
_DRAWS = 2


def drawn_shares(shares: Sequence[float], rng: np.random.Generator) -> Sequence[float]:
    """Give shares of which at most two are above zero, and whose expectation is `shares`.

    The loss is linear in the shares, so its expectation is unchanged, and so is its gradient's. An answer that has half
    of the whole or more keeps its exact share, and one of the others is drawn to stand for them all. Otherwise two are
    drawn, and each stands for half.
    """
    left = np.array(shares, float)
    if len(left) <= _MOST_KEPT_WHOLE or np.count_nonzero(left) <= _DRAWS:
        return shares
    drawn = np.zeros_like(left)
    draws = _DRAWS
    likeliest = left.argmax()
    if left[likeliest] >= left.sum() / 2:
        drawn[likeliest] = left[likeliest]
        left[likeliest] = 0
        draws -= 1
    drawn += rng.multinomial(draws, left / left.sum()) * left.sum() / draws
    return drawn.tolist()
