"""Finding the texts that are all but the same as one that a model has learnt, and so would flatter it."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from imfl_pl.pool.pool import LabelledSet

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts that are read character by character
_WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
_REPLY_MARKS = re.compile(r"^\W*(?:(?:re|fwd?|aw|wg|sv|tr|rt(?: @\w+)?)\s*:\W*)+")
_ALIKE, _WORTH_A_LOOK = 0.8, 0.3  # cosines
_LOOKED_AT = 3  # of the learnt texts that are most like a text
_LEAST_WORDS, _LEAST_LETTERS = 5, 20  # of a text, before it is more than chance that another holds it or nearly is it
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

    if not (texts and learnt):
        return [[] for _ in texts]
    words = [_words(text) for text in (*learnt, *texts)]
    places_by_words: dict[tuple[str, ...], list[int]] = {}
    for place, own in enumerate(words[: len(learnt)]):
        places_by_words.setdefault(own, []).append(place)
    found = [set(places_by_words.get(own, ())) for own in words[len(learnt) :]]

    vectors = TfidfVectorizer(analyzer=_features, binary=True).fit_transform(words)
    of_learnt = vectors[: len(learnt)].T.tocsr()
    step = max(1, _PAIRS_AT_ONCE // len(learnt))
    for start in range(0, len(texts), step):
        cosines = vectors[len(learnt) + start : len(learnt) + start + step] @ of_learnt
        for row, (first, end) in enumerate(pairwise(cosines.indptr), start):
            places = cosines.indices[first:end]
            values = cosines.data[first:end]
            found[row].update(places[values >= _ALIKE].tolist())
            is_near = values >= _WORTH_A_LOOK
            nearest = places[is_near][np.argsort(-values[is_near])[:_LOOKED_AT]].tolist()
            found[row].update(place for place in nearest if _is_an_edit(words[len(learnt) + row], words[place]))
    return [sorted(places) for places in found]


def without_copies(test: LabelledSet, learnt: Sequence[str]) -> LabelledSet:
    """Leave out, and count, the texts that are copies or near-copies of the `learnt` ones."""
    copied = originals(tuple(item.text for item in test.items), tuple(learnt))
    kept = [place for place, found in enumerate(copied) if not found]
    items = [test.items[place] for place in kept]
    return LabelledSet(items, [test.labels[place] for place in kept], copies=len(copied) - len(kept))


def _is_an_edit(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether one text is the other with a greeting or a signature added, or with one slip among its letters."""
    shorter, longer = sorted((one, other), key=len)
    if len(shorter) >= _LEAST_WORDS and f" {' '.join(shorter)} " in f" {' '.join(longer)} ":
        return True
    short, long = sorted(("".join(one), "".join(other)), key=len)
    meant, slip = differing_parts(short, long)
    is_one_slip = len(slip) == 1 or (len(slip) == 2 and slip == meant[::-1])
    return len(short) >= _LEAST_LETTERS and is_one_slip and (slip + meant).isalpha()


def differing_parts(short: str, long: str) -> tuple[str, str]:
    """Give what is left of each without the start and the end that they share."""
    start = _shared_start(short, long)
    end = _shared_start(short[start:][::-1], long[start:][::-1])
    return short[start : len(short) - end], long[start : len(long) - end]


def _shared_start(short: str, long: str) -> int:
    """Count the letters with which both begin."""
    return next((place for place, letter in enumerate(short) if letter != long[place]), len(short))


def _words(text: str) -> tuple[str, ...]:
    """A text of nothing but signs is one word."""
    plain = _REPLY_MARKS.sub("", unicodedata.normalize("NFKC", text).casefold())
    return tuple(_WORD.findall(plain)[:_MOST_WORDS]) or (plain.strip(),)


def _features(words: tuple[str, ...]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]
