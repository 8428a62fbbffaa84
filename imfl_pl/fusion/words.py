"""What a text's own words say. An embedding blurs those that decide a label, such as "rose" and "fell"."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_WIDTH = 512
_MOST_TERMS = 30_000
_MOST_CHARACTERS = 20_000  # of a text


class Words:
    """Latent semantic analysis of the words, and pairs of words, that at least two of the `texts` have."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._terms = TfidfVectorizer(
            ngram_range=(1, 2), min_df=2, max_features=_MOST_TERMS, sublinear_tf=True, dtype=np.float32
        )
        self._axes: np.ndarray | None = None
        try:
            weights = self._terms.fit_transform(text[:_MOST_CHARACTERS] for text in texts)
        except ValueError:  # no word is shared, as in a script that has no spaces
            return
        self._axes = randomized_svd(weights, min(_WIDTH, *weights.shape), n_iter=2, random_state=0)[2].T
        self._centre = (weights @ self._axes).mean(0)

    def points(self, texts: Sequence[str]) -> np.ndarray:
        """Give each text a centred unit vector."""
        if self._axes is None:
            return np.zeros((len(texts), 0), np.float32)
        weights = self._terms.transform(text[:_MOST_CHARACTERS] for text in texts)
        return normalize(weights @ self._axes - self._centre)
