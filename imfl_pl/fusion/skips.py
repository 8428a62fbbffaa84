"""Which texts the person would skip, such as automatic replies and placeholders, learnt from those they have."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

# The prior of the weights. Junk is like other junk and unlike the texts that got a label. The weights are low enough
# that a lone skip, which may be of a hard text, stands only for its near-copies. Skips that lie together raise them.
_WEIGHTS = np.array([4.0, -2.0, 4.0, -2.0, 0.0, 0.0, -3.0])
_SPREADS = np.array([4.0, 4.0, 4.0, 4.0, 4.0, 0.7, 2.0])
_MOST_CHARACTERS = 1000  # of a text
_AT_ONCE = 500  # texts that are compared with the examples
_LETTERS = HashingVectorizer(
    analyzer="char_wb", ngram_range=(3, 3), alternate_sign=False, binary=True, dtype=np.float32
)


class SkipModel:
    """A logistic regression on how like a text is to the skipped texts and to the labelled ones.

    Likeness is measured in meaning and in spelling. Each example is left out of its own measures, so skips that have
    nothing in common give every text about the same small chance.
    """

    def __init__(self, texts: Sequence[str], embeddings: np.ndarray, is_skipped: np.ndarray) -> None:
        self._is_skipped = is_skipped
        self._centre = embeddings.mean(0)
        self._points = normalize(embeddings - self._centre)
        self._letters = _letters(texts)
        self._usual_length = np.median(_log_lengths(texts))
        features = self._features(texts, embeddings, are_the_examples=True)
        self._weights = _likeliest_weights(features, is_skipped)

    def chances(self, texts: Sequence[str], embeddings: np.ndarray) -> np.ndarray:
        """Give each text's chance of being skipped."""
        return expit(self._features(texts, embeddings) @ self._weights)

    def _features(self, texts: Sequence[str], embeddings: np.ndarray, are_the_examples: bool = False) -> np.ndarray:
        """Give a row for each text, and a column for each of `_WEIGHTS`."""
        points = normalize(embeddings - self._centre)
        letters = _letters(texts)
        is_skipped = self._is_skipped
        parts = []
        for start in range(0, len(texts), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            in_meaning = points[rows] @ self._points.T  # (texts, examples)
            in_spelling = safe_sparse_dot(letters[rows], self._letters.T, dense_output=True)
            nearest = []  # the likeness to a skipped and to a labelled example, squared, since a slight one is chance
            for cosines in (in_meaning, in_spelling):
                if are_the_examples:
                    np.fill_diagonal(cosines[:, rows], 0)
                nearest += [cosines[:, among].max(1, initial=0) ** 2 for among in (is_skipped, ~is_skipped)]
            of_the_topic = in_meaning[:, is_skipped].mean(1)
            parts.append(np.column_stack([*nearest, of_the_topic]))
        shortness = (self._usual_length - _log_lengths(texts)).clip(min=0)
        return np.column_stack([np.vstack(parts), shortness, np.ones(len(texts))])


def _letters(texts: Sequence[str]) -> np.ndarray:
    """Hash the letter trigrams. The dates and numbers that a template is filled with are taken to be all alike."""
    return _LETTERS.transform(re.sub(r"\d+", "0", text[:_MOST_CHARACTERS]) for text in texts)


def _log_lengths(texts: Sequence[str]) -> np.ndarray:
    return np.log1p([len(text) for text in texts])


def _likeliest_weights(features: np.ndarray, is_skipped: np.ndarray) -> np.ndarray:
    signs = np.where(is_skipped, 1, -1)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (features @ (_WEIGHTS + _SPREADS * values))
        slopes = values - _SPREADS * (signs * expit(-margins) @ features)
        return values @ values / 2 - log_expit(margins).sum(), slopes

    return _WEIGHTS + _SPREADS * minimize(cost, np.zeros(len(_WEIGHTS)), jac=True).x
