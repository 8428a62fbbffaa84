"""How unexpected a plain text is to a causal model."""

import math
from collections.abc import Sequence

import numpy as np

from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.prompts import Encoded, Tokens


def perplexity(total_log_probability: float, tokens: int) -> float:
    """Give the perplexity of some tokens, which is 1 for none."""
    return math.exp(-total_log_probability / tokens) if tokens else 1.0


def perplexities(lm: LanguageModel, texts: Sequence[str], lead: str = "", description: str | None = None) -> np.ndarray:
    """Give the perplexity of `lead` followed by each text. Nothing predicts the first token, so it is not scored."""
    encoder = lm.encoder
    room = encoder.context // 2 - 1
    before = encoder.plain(lead, room)
    rows = [encoder.plain(text, min(room, encoder.max_text_tokens)) for text in texts]
    pairs = [(before, row) if before else (row[:1], row[1:]) for row in rows]
    (total, tokens), *scores = _scores(lm, [(before[:1], before[1:]), *pairs], description)
    return np.array([perplexity(total + more, tokens + length) for more, length in scores])


def _scores(
    lm: LanguageModel, pairs: Sequence[tuple[Tokens, Tokens]], description: str | None
) -> list[tuple[float, int]]:
    """Give the summed log-probability and the length of the second of each pair, after the first."""
    prompts = [Encoded(lm.encoder.opening + read[:-1], read[-1:], (rest,)) for read, rest in pairs if rest]
    scores = iter(lm.score(prompts, description))
    return [(next(scores).sums[0], len(rest)) if rest else (0.0, 0) for _, rest in pairs]
