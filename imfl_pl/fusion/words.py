"""What a text's own words say. An embedding blurs those that decide a label, such as "rose" and "fell"."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_WIDTH = 512
_MOST_TERMS = 100_000
_MOST_ANALYSED = 30_000  # terms
_MOST_CHARACTERS = 20_000  # of a text


class Terms:
    """TF-IDF of the words, and pairs of words, that at least two of the `texts` have. `weights` are their own."""

    def __init__(self, texts: Sequence[str], most: int = _MOST_TERMS) -> None:
        self._terms = TfidfVectorizer(
            ngram_range=(1, 2), min_df=2, max_features=most, sublinear_tf=True, dtype=np.float32
        )
        try:
            self.weights = sparse.csr_array(self._terms.fit_transform(text[:_MOST_CHARACTERS] for text in texts))
        except ValueError:  # no word is shared, as in a script that has no spaces
            self._terms = None
            self.weights = self.of(texts)

    def of(self, texts: Sequence[str]) -> sparse.csr_array:
        if self._terms is None:
            return sparse.csr_array((len(texts), 0), dtype=np.float32)
        return sparse.csr_array(self._terms.transform(text[:_MOST_CHARACTERS] for text in texts))


class Words:
    """Latent semantic analysis of the `Terms` of some texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._terms = Terms(texts, _MOST_ANALYSED)
        self._axes: np.ndarray | None = None
        weights = self._terms.weights
        if weights.shape[1]:
            self._axes = randomized_svd(weights, min(_WIDTH, *weights.shape), n_iter=2, random_state=0)[2].T
            self._centre = (weights @ self._axes).mean(0)

    def points(self, texts: Sequence[str]) -> np.ndarray:
        """Give each text a centred unit vector."""
        if self._axes is None:
            return np.zeros((len(texts), 0), np.float32)
        return normalize(self._terms.of(texts) @ self._axes - self._centre)
