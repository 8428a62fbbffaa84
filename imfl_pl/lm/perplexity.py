"""How unexpected a plain text is to a causal model."""

import math
from collections.abc import Sequence

import numpy as np

from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.prompts import Encoded, Tokens


def perplexity(total_log_probability: float, tokens: int) -> float:
    return math.exp(-total_log_probability / tokens) if tokens else 1.0


def perplexities(lm: LanguageModel, texts: Sequence[str], lead: str = "", description: str | None = None) -> np.ndarray:
    """Of `lead` followed by each text. The first token has nothing to be foretold from, and is not scored."""
    encoder = lm.encoder
    room = encoder.context // 2 - 1
    before = encoder.plain(lead, room)
    rows = [encoder.plain(text, min(room, encoder.max_text_tokens)) for text in texts]
    if not before:
        scores = _scores(lm, [(row[:1], row[1:]) for row in rows], description)
        return np.array([perplexity(*score) for score in scores])
    (total, tokens), *scores = _scores(lm, [(before[:1], before[1:]), *((before, row) for row in rows)], description)
    return np.array([perplexity(total + more, tokens + length) for more, length in scores])


def _scores(
    lm: LanguageModel, pairs: Sequence[tuple[Tokens, Tokens]], description: str | None
) -> list[tuple[float, int]]:
    """The summed log-probability and the length of the second of each pair, after the first."""
    prompts = [Encoded(lm.encoder.opening + read[:-1], read[-1:], (rest,)) for read, rest in pairs if rest]
    scores = iter(lm.score(prompts, description))
    return [(next(scores).sums[0], len(rest)) if rest else (0.0, 0) for _, rest in pairs]
