"""Finding words as a person types them: in any case, with or without accents, and with any apostrophe or dash.

The query becomes a pattern that takes every spelling, so the texts need no folded copy and no index.
"""

import functools
import re
import unicodedata
from collections import defaultdict

from imfl_pl.errors import InputError

_MOST_WORDS = 20
_MOST_CHARACTERS = 300
_EXCERPT = 400  # characters
_LEAD = 60  # characters of an excerpt before its first match
# Accents, and the vowel marks of Hebrew and Arabic. The marks of other scripts tell words apart.
_MARK = "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]"
_SPACE = "[\\s\u00a0\u2000-\u200a\u202f\u3000]+"
_ALIKE = {
    "'": "\u2018\u2019\u02bc\u00b4`",
    "-": "\u2010\u2011\u2012\u2013\u2014",
    "o": "ø",
    "l": "ł",
    "d": "đ",
    "i": "\u0131",
}
_TO_PLAIN = {ord(other): plain for plain, others in _ALIKE.items() for other in others}
_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb'
_TERM = re.compile(f"[{_QUOTES}]([^{_QUOTES}]+)[{_QUOTES}]|([^\\s{_QUOTES}]+)")


class Query:
    """What a person has typed. Its `terms` are its words, and its phrases in quotation marks."""

    def __init__(self, typed: str) -> None:
        self.typed = typed.strip()
        terms = (phrase.strip() or word for phrase, word in _TERM.findall(typed))
        self.terms = [term for term in terms if _folded(term)]
        if len(self.terms) > _MOST_WORDS or len(typed) > _MOST_CHARACTERS:
            raise InputError(f"Search for up to {_MOST_WORDS} words, of {_MOST_CHARACTERS} characters in all.")
        self._patterns = [re.compile(pattern_of(term), re.IGNORECASE) for term in self.terms]

    def is_in(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self._patterns)

    def excerpt(self, text: str) -> list[str] | None:
        """Give the part of a text around its first match, in pieces of which every second is a match."""
        either = re.compile(f"({'|'.join(pattern.pattern for pattern in self._patterns)})", re.IGNORECASE)
        first = either.search(text)
        if not (self.terms and first):
            return None
        start = 0 if first.end() < _EXCERPT - _LEAD else max(0, first.start() - _LEAD)
        end = start + _EXCERPT
        pieces = either.split(text[start:end])
        if start:
            pieces[0] = "…" + pieces[0]
        if end < len(text):
            pieces[-1] += "…"
        return pieces


def pattern_of(term: str) -> str:
    """Write a pattern for a word or a phrase. Python and Arrow both read it, and must be told to ignore case."""
    parts = []
    for piece in re.findall(r"\s+|.", _folded(term)):
        spellings = re.escape(piece + _spellings().get(piece, ""))
        parts.append(_SPACE if piece.isspace() else f"[{spellings}]{_MARK}*")
    one_s = f"[s{_spellings()['s']}]{_MARK}*"
    return "".join(parts).replace(one_s * 2, f"(?:{one_s * 2}|ß)")


def _folded(text: str) -> str:
    bare = re.sub(_MARK, "", unicodedata.normalize("NFD", text.lower().replace("ß", "ss")))
    return unicodedata.normalize("NFC", bare).translate(_TO_PLAIN)


@functools.cache
def _spellings() -> dict[str, str]:
    """Map each plain character to the others that are folded into it."""
    spellings = defaultdict(str, _ALIKE)
    for character in map(chr, range(0x80, 0x2000)):
        if unicodedata.decomposition(character) and _folded(character) != character.lower():
            spellings[_folded(character)] += character
    return dict(spellings)
