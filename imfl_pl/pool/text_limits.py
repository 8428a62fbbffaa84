"""How much of the texts each model reads. Only tokenizers are needed for it, and no weights."""

import functools
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from imfl_pl.errors import InputError, Message, filled, joined, shown
from imfl_pl.stats.intervals import share_interval

DEFAULT_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MOST_CHARACTERS = 20_000  # far past what an encoder reads at once
GAP = " [...] "  # stands for the middle of a text that an LLM is not shown
MOST_CHECKED = 3000  # texts; of a larger pool, a random sample
NOT_CHECKED = "Not checked for texts that it cuts"
_WORDS_CHECKED = 60  # of a text
_ONE_LANGUAGE = 60_000  # a vocabulary of fewer tokens serves one language
_A_FEW = 0.02  # of the texts, which are no reason to change the encoder
_MOST_SPLIT = 0.4  # of the words of a language that a tokenizer knows
_A_PART = 0.07  # of the texts. Of English tweets about shares, 2% look foreign
_ENGLISH = re.compile(r"\b(?:the|of|and|for|with|to|in|on|is|you|this|that|my)\b", re.IGNORECASE)
_NOT_WORDS = re.compile(r"\S{0,200}[/@#$]\S*")  # addresses, handles and tickers
_ANOTHER_ENCODER = Message(
    f"Set `data.encoder` to one that knows their language, such as {MULTILINGUAL_ENCODER}.",
    f"Only the run's settings file can mend that: set `data.encoder` there to {MULTILINGUAL_ENCODER}.",
)


def sample_to_check(texts: Sequence[str]) -> list[str]:
    """Draw the texts that a check looks at. The same texts give the same sample."""
    return random.Random(0).sample(texts, min(len(texts), MOST_CHECKED))


@dataclass(frozen=True)
class TextLimit:
    """How much of a text one model reads, and what to tell the user if that is not all."""

    reader: str  # as a sentence starts with it
    extent: str  # such as "512 tokens"
    part_read: Callable[[str], str]
    advice: str
    tokenizer: Any = None  # where it should be asked whether it knows the texts' words
    reads_the_end: bool = False


@dataclass(frozen=True)
class Checked:
    """The texts that are checked, which are some or all of `total`."""

    texts: Sequence[str]
    total: int

    def share(self, count: int) -> str:
        """Word a count of these texts, with an interval for all if these are a sample."""
        if len(self.texts) == self.total:
            return f"{count:,} of the {self.total:,} texts"
        low, high = share_interval([1] * count + [0] * (len(self.texts) - count))
        return (
            f"{count:,} of {len(self.texts):,} texts drawn at random "
            f"(of all {self.total:,}: {low:.1%} to {high:.1%}, with 95% confidence)"
        )


def start_and_end(text: str, most: int) -> str:
    """Cut a text to so many characters: three quarters from the start, and the rest from the end."""
    end = (most - len(GAP)) // 4
    if len(text) <= most or end < 1:
        return text[:most]
    return text[: most - len(GAP) - end] + GAP + text[-end:]


def is_foreign(limit: TextLimit, checked: Checked) -> bool:
    """Say whether the texts call for an encoder of another language."""
    return any(needs_another for _, needs_another in _unknown_words(limit, checked))


def findings(limit: TextLimit, checked: Checked) -> list[str]:
    """List what the user should know of how a model reads these texts. It is empty if it reads them all, whole."""
    parts = list(map(limit.part_read, checked.texts))
    lines: list[str] = []
    cut = [part for part, text in zip(parts, checked.texts, strict=True) if part != text]
    if cut:
        counts = Counter(parts)
        alike = sum(counts[part] > 1 for part in cut)
        part = f"{limit.extent}, from the start and the end" if limit.reads_the_end else f"the first {limit.extent}"
        part = Message(
            part, "the start and the end of a long text" if limit.reads_the_end else "the start of a long text"
        )
        line = filled("{} reads only {}, and so cuts {}.", limit.reader, part, checked.share(len(cut)))
        if alike:
            line = joined([line, f"{alike:,} of them are then the same as another, so it cannot tell them apart."])
        lines.append(Message(f"{line} {limit.advice}", line.plain))
    if limit.tokenizer is not None:
        for found, needs_another in _unknown_words(limit, checked):
            lines.append(joined([found, _ANOTHER_ENCODER]) if needs_another else found)
    return lines


def lines_about(limit_of: Callable[[], TextLimit | None], checked: Checked, only_findings: bool = False) -> list[str]:
    """Give the findings, or else a line that says that all is read. A tokenizer that cannot be had stops nothing."""
    try:
        limit = limit_of()
    except InputError as error:
        return [f"{NOT_CHECKED}: {error}"]
    if limit is None:
        return []
    found = findings(limit, checked)
    if found or only_findings:
        return found
    knows = "" if limit.tokenizer is None else " It knows their script."
    return [f"{limit.reader} reads up to {limit.extent}, and cuts {checked.share(0)}.{knows}"]


def _unknown_words(limit: TextLimit, checked: Checked) -> Iterator[tuple[str, bool]]:
    """Give each finding about the words that a model does not know, and whether it calls for another encoder.

    A tokenizer shows that it does not know a word by marking it unknown, or by taking it to pieces.
    """
    tokenizer = limit.tokenizer
    unreadable = []
    foreign = []
    in_pieces = Counter[bool]()
    tokens_of = functools.cache(lambda word: tokenizer.encode(f" {word}", add_special_tokens=False, verbose=False))
    for text in checked.texts:
        words = _words(text)
        tokens = [token for word in words for token in tokens_of(word)]
        letters = sum(1 + _is_ideograph(letter) for word in words for letter in word)
        is_spelt_out = not text.isascii() and letters >= 8 and len(tokens) >= 0.75 * letters
        if is_spelt_out or tokens.count(tokenizer.unk_token_id) > len(tokens) / 4:
            unreadable.append(text)
        else:
            splits = [len(tokens_of(word)) > 1 for word in words if not any(map(_is_ideograph, word))]
            in_pieces.update(splits)
            if len(splits) >= 4 and sum(splits) > _MOST_SPLIT * len(splits) and not _ENGLISH.search(text):
                foreign.append(text)
    if unreadable:
        template = "{} cannot read {}, because it does not know their script. One is {}."
        line = filled(template, limit.reader, checked.share(len(unreadable)), shown(unreadable[0], 40))
        yield line, len(unreadable) > _A_FEW * len(checked.texts)
    if len(tokenizer) < _ONE_LANGUAGE and in_pieces[True] > max(20, _MOST_SPLIT * in_pieces.total()):
        known = f"{in_pieces[False]:,} of the {in_pieces.total():,} words that were tried"
        template = "{} knows only {}, so the texts seem to be in a language that it does not know."
        yield filled(template, limit.reader, known), True
    elif len(tokenizer) < _ONE_LANGUAGE and len(foreign) > max(2, _A_PART * len(checked.texts)):
        template = "{} seems not to know the language of {}. One is {}."
        yield filled(template, limit.reader, checked.share(len(foreign)), shown(foreign[0], 40)), True


def _words(text: str) -> list[str]:
    start = _NOT_WORDS.sub(" ", text[: 10 * _WORDS_CHECKED])
    return "".join(one if unicodedata.category(one)[0] in "LM" else " " for one in start).split()[:_WORDS_CHECKED]


def _is_ideograph(letter: str) -> bool:
    return "\u3400" <= letter <= "\u9fff"
