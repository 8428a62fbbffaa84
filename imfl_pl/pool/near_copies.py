"""Finding the texts that are all but the same as one that a model has learnt, and so would flatter it."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from imfl_pl.pool.pool import LabelledSet
from imfl_pl.sequences import grouped
from imfl_pl.words import EMOJI

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts that are read character by character
_WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}{EMOJI}]")
_REPLY_MARKS = re.compile(r"^\W*(?:(?:re|fwd?|aw|wg|sv|tr|rt(?: @\w+)?)\s*:\W*)+")
_ALIKE = 0.8  # a cosine
_WORTH_A_LOOK = 0.3  # another
_LOOKED_AT = 3  # of the learnt texts that are most like a text
_LEAST_WORDS = 5  # of a text, before it is more than chance that another holds it
_LEAST_LETTERS = 20  # or that another nearly is it
_SHORTEST_MISSPELT = 4  # letters; in a shorter word one often turns the meaning, as from "now" to "not"
_MOST_WORDS = 400  # of a text, which bounds the cost of a long one
_PAIRS_AT_ONCE = 5_000_000


@functools.lru_cache(maxsize=4)  # each fit asks about its test set several times
def originals(texts: tuple[str, ...], learnt: tuple[str, ...]) -> list[list[int]]:
    """For each text, list the places of the `learnt` texts of which it is a copy or a near-copy.

    Two texts are near-copies if they have the same words, whatever their case, punctuation and reply marks. So are two
    whose words and pairs of words have a TF-IDF cosine of 0.8. What many texts share, such as a template or a
    signature, then counts for little. So are two of which one holds the other whole, or is the other with a typo.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # here, because it takes a second to load
    from sklearn.utils import gen_batches

    if not (texts and learnt):
        return [[] for _ in texts]
    learnt_words = list(map(_words, learnt))
    words = list(map(_words, texts))
    places_by_words = grouped(range(len(learnt)), learnt_words.__getitem__)

    vectors = TfidfVectorizer(analyzer=_features, binary=True).fit_transform(learnt_words + words)
    of_learnt = vectors[: len(learnt)].T.tocsr()
    of_texts = vectors[len(learnt) :]
    found = []
    for part in gen_batches(len(texts), max(1, _PAIRS_AT_ONCE // len(learnt))):
        cosines = of_texts[part] @ of_learnt
        for own, (first, end) in zip(words[part], pairwise(cosines.indptr), strict=True):
            places = cosines.indices[first:end]
            values = cosines.data[first:end]
            is_near = values >= _WORTH_A_LOOK
            nearest = places[is_near][np.argsort(-values[is_near])[:_LOOKED_AT]].tolist()
            edits = [place for place in nearest if _is_an_edit(own, learnt_words[place])]
            found.append(sorted({*places_by_words.get(own, ()), *places[values >= _ALIKE].tolist(), *edits}))
    return found


def without_copies(test: LabelledSet, learnt: Sequence[str]) -> LabelledSet:
    """Leave out, and count, the texts that are copies or near-copies of the `learnt` ones."""
    copied = originals(tuple(item.text for item in test.items), tuple(learnt))
    kept = [pair for pair, found in zip(test.pairs(), copied, strict=True) if not found]
    return LabelledSet.of(kept, copies=len(copied) - len(kept))


def _is_an_edit(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Say whether one text is the other with a greeting or a signature added, or with one slip among its letters."""
    shorter, longer = sorted((one, other), key=len)
    if len(shorter) >= _LEAST_WORDS and f" {' '.join(shorter)} " in f" {' '.join(longer)} ":
        return True
    letters = ["".join(one), "".join(other)]
    return min(map(len, letters)) >= _LEAST_LETTERS and is_a_typo(*letters)


def is_a_typo(one: str, other: str) -> bool:
    """Say whether one letter is added, dropped or changed, or two neighbours have changed places."""
    short, long = sorted((one, other), key=len)
    start = _shared_start(short, long)
    end = _shared_start(short[start:][::-1], long[start:][::-1])
    meant = short[start : len(short) - end]
    slip = long[start : len(long) - end]
    is_swapped = len(slip) == 2 and slip == meant[::-1]
    return (slip + meant).isalpha() and (is_swapped or (len(slip) == 1 and len(short) >= _SHORTEST_MISSPELT))


def _shared_start(short: str, long: str) -> int:
    """Count the letters with which both begin."""
    return next((place for place, letter in enumerate(short) if letter != long[place]), len(short))


def _words(text: str) -> tuple[str, ...]:
    """Split a text into its plain words, of which each emoji is one. A text of nothing but signs is one word."""
    plain = _REPLY_MARKS.sub("", unicodedata.normalize("NFKC", text).casefold())
    return tuple(_WORD.findall(plain)[:_MOST_WORDS]) or (plain.strip(),)


def _features(words: tuple[str, ...]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]
