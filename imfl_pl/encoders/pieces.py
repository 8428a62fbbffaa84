"""Dividing a long text among several passes of an encoder."""

import math
from itertools import pairwise
from typing import Any

from tokenizers import Tokenizer

from imfl_pl.encoders.recipe import Recipe
from imfl_pl.pool.text_limits import MOST_CHARACTERS

SLACK = 4  # tokens. A piece that starts inside a word is spelt a little differently


class Splitter:
    """Cuts a long text into pieces that an encoder can read.

    `tokenizer` is transformers', of an encoder that reads `most_tokens` at once. None stands for no such limit.
    """

    def __init__(self, recipe: Recipe, tokenizer: Any, most_tokens: int) -> None:
        self.most = recipe.pieces
        self.room: Any = None  # for a text's own tokens, where there is a limit
        self.tokenizer: Any = None
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend:
            self.tokenizer = Tokenizer.from_str(backend.to_str())  # a copy, since each use sets the original's cut
            self.tokenizer.no_truncation()
            self.tokenizer.no_padding()
            self.room = max(2 * SLACK, most_tokens - len(self.tokenizer.encode(recipe.prefix)))

    def pieces(self, text: str) -> list[str]:
        """Cut a text into even pieces. One that is too long for them all loses what comes before the last."""
        if self.most == 1:
            return [text[:MOST_CHARACTERS]]
        if len(text) > self.most * MOST_CHARACTERS:
            text = text[: (self.most - 1) * MOST_CHARACTERS] + text[-MOST_CHARACTERS:]
        starts = self._starts_if_long(text)
        if not starts:
            return [text]
        size = self.room - SLACK
        count = math.ceil(len(starts) / size)
        if count <= self.most:
            cuts = [0, *(starts[len(starts) * number // count] for number in range(1, count)), len(text)]
            return [text[start:end] for start, end in pairwise(cuts)]
        cuts = [0, *starts[size : self.most * size : size]]
        return [*(text[start:end] for start, end in pairwise(cuts)), text[starts[-size] :]]

    def part_read(self, text: str) -> str:
        """Give what the encoder reads of a text."""
        read = "".join(self.pieces(text))
        starts = self._starts_if_long(read) if self.most == 1 else []  # then it is the encoder that cuts it
        return read[: starts[self.room]] if starts else read

    def _starts_if_long(self, text: str) -> list[int]:
        """Give where each token starts, if there are too many for one piece."""
        if not self.room or len(text.encode()) < self.room:
            return []
        offsets = self.tokenizer.encode(text, add_special_tokens=False).offsets
        return [start for start, _ in offsets] if len(offsets) > self.room else []
