"""Telling a text whose typos were mended, which keeps its label, from one that was rewritten."""

import re
import unicodedata

from imfl_pl.items import content_id
from imfl_pl.pool.near_copies import UNSPACED, is_a_typo

_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_MOST_TYPOS = 3


def is_respelt(old: str, new: str) -> bool:
    """Say whether two texts differ only in case, spacing, punctuation, and one letter in each of a few words."""
    if content_id(old) == content_id(new):
        return True
    old_words = _words(old)
    new_words = _words(new)
    if "".join(old_words) == "".join(new_words):
        return bool(old_words)
    if len(old_words) != len(new_words):
        return False
    changed = [(was, now) for was, now in zip(old_words, new_words, strict=True) if was != now]
    return len(changed) <= _MOST_TYPOS and all((was + now).isalpha() and is_a_typo(was, now) for was, now in changed)


def _words(text: str) -> list[str]:
    """Split a text into words. Punctuation is kept only before a digit, where it may be a minus or a decimal point."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    pairs = zip(plain, f"{plain[1:]} ", strict=False)
    kept = (sign for sign, after in pairs if after.isdigit() or not unicodedata.category(sign).startswith("P"))
    return _WORD.findall("".join(kept))
