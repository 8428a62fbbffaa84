"""Whether a file's texts look unlike others, such as the pool's. It goes by their words, and loads no model."""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

from imfl_pl.errors import shown
from imfl_pl.items import content_id
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.pool.near_copies import UNSPACED

USUAL = 0.98  # a text is strange if it scores above this share of the pool's
_LEAST_STRANGE = 0.08  # of a file's texts. In a long file, even a difference that is of no account is significant
_SIGNIFICANCE = 0.001
_LEAST_TEXTS = 20
_FOLDS = 5
_MOST_CHARACTERS = 1000
_MOST_LISTED = 5
_WORD = re.compile(rf"[^\W\d{UNSPACED}]+|\S")
_NUMBER = re.compile(r"\d+")
Words = tuple[int, ...]  # hashed


@dataclass(frozen=True)
class Reference:
    """Random rows to compare others with. It holds only hashes, so that a run can keep it of a labelled file."""

    rows: Counter[str]  # of each distinct text, by content id
    words: list[Words]  # of each distinct text

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Reference":
        """Make one of some rows' texts."""
        distinct = {content_id(text): text for text in texts}
        return cls(Counter(map(content_id, texts)), list(map(_words, distinct.values())))

    @classmethod
    def unpacked(cls, text: str) -> "Reference":
        saved = unpacked(text)
        rows = Counter(dict(zip(saved["texts"].tolist(), saved["rows"].tolist(), strict=True)))
        return cls(rows, [tuple(words.tolist()) for words in np.split(saved["words"], saved["ends"][:-1])])

    def packed(self) -> str:
        words = np.array([word for words in self.words for word in words], np.uint32)
        ends = np.cumsum(list(map(len, self.words)))
        return packed(texts=list(self.rows), rows=list(self.rows.values()), words=words, ends=ends)


class Likeness:
    """Counts how many of some `texts` are `strange` beside a `reference`, or gives 0 if chance would explain them.

    Two scores are tried on random samples of both. One finds rare words, and the other a different use of words.
    """

    def __init__(self, reference: Reference, texts: Sequence[str]) -> None:
        pool = reference.words
        distinct = {content_id(text): text for text in texts}
        new = [_words(text) for key, text in distinct.items() if key not in reference.rows]
        self.compared = len(distinct)
        self.strange = 0
        if len(pool) < _LEAST_TEXTS or not new:
            return
        self._words = CountVectorizer(analyzer=list, binary=True)
        words = self._words.fit_transform(pool + new)
        old = len(pool)  # the rows before this one are the pool's
        is_new = np.arange(old + len(new)) >= old
        counts = words[:old].getnnz(0)
        lengths = words.getnnz(1)
        self._surprises = _surprise(counts, old)
        self._of_unseen = _surprise(0, old)
        # A text of the pool is scored as if it were not there, or its own words would never be rare.
        sums = np.where(is_new, words @ self._surprises, words @ _surprise(counts - 1, old))
        self._mean = sums[:old].sum() / lengths[:old].sum()
        scores = [self._rarity(sums, lengths)]
        self._model = None
        if len(new) >= _LEAST_TEXTS:
            model = LogisticRegression(solver="liblinear")
            folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
            scores.append(cross_val_predict(model, normalize(words), is_new, cv=folds, method="decision_function"))
            self._model = model.fit(normalize(words), is_new)
        self._spreads = [max(1e-9, score[:old].std()) for score in scores]
        for score in scores:
            is_strange = score > np.quantile(score[:old], USUAL)
            strange = int(is_strange[old:].sum())
            chance = stats.hypergeom.sf(strange - 1, len(score), is_strange.sum(), len(new))  # Fisher's exact test
            if chance < _SIGNIFICANCE and strange >= _LEAST_STRANGE * len(distinct):
                self.strange = max(self.strange, strange)

    def notice(self, name: str, batches: Iterable[Iterable[tuple[int, str]]]) -> str:
        """Word a warning that lists the strangest rows. `batches` are the file's, each row as its number and text."""
        strangest: dict[Words, tuple[float, int, str]] = {}  # by their words, so that no two are alike
        for batch in batches:
            rows = [(number, text) for number, text in batch if text]
            if not rows:
                continue
            texts = [_words(text) for _, text in rows]
            for words, score, row in zip(texts, self._strangeness(texts), rows, strict=True):
                strangest.setdefault(words, (score, *row))
            strangest = dict(heapq.nlargest(_MOST_LISTED, strangest.items(), key=lambda pair: pair[1][0]))
        notice = (
            f"Warning: {name} looks unlike the pool. Of {self.compared:,} texts that were compared, {self.strange:,} "
            f"have stranger words than all but {1 - USUAL:.0%} of the pool's. What was measured on the pool need not "
            "hold here, so label a random sample of this file for `imfl evaluate --input`. Its strangest rows:"
        )
        for _, number, text in strangest.values():
            notice += f"\n  row {number}: {shown(' '.join(text.split()), 100)}"
        return notice

    def _strangeness(self, texts: Sequence[Words]) -> np.ndarray:
        words = self._words.transform(texts)
        lengths = np.array(list(map(len, texts)))
        sums = words @ self._surprises + (lengths - words.getnnz(1)) * self._of_unseen
        strangeness = self._rarity(sums, lengths) / self._spreads[0]
        if self._model:
            strangeness += self._model.decision_function(normalize(words)) / self._spreads[1]
        return strangeness

    def _rarity(self, sums: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Give the mean surprise of a text's words, held near the pool's so that one odd word counts for little."""
        return (sums + 2 * self._mean) / (lengths + 2)


def _surprise(counts: np.ndarray | int, texts: int) -> np.ndarray:
    """Give the surprise, in nats, of a word that `counts` of so many `texts` have."""
    return -np.log((np.maximum(counts, 0) + 0.5) / texts)


def _words(text: str) -> Words:
    """Hash each of a text's words once. All numbers are one word, since dates and ids move on from file to file."""
    words = dict.fromkeys(_WORD.findall(_NUMBER.sub("0", text[:_MOST_CHARACTERS].casefold())))
    return tuple(zlib.crc32(word.encode(errors="replace")) for word in words)
