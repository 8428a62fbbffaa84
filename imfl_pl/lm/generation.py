"""Writing, in padded batches with a cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from imfl_pl.lm.overflow import not_finite
from imfl_pl.lm.prompts import PromptEncoder, Tokens


@dataclass(frozen=True)
class Generation:
    """An answer that a model has written."""

    text: str
    finished: bool  # False if it was cut off before its end marker
    confidence: float  # the mean log-probability of its tokens, the end marker's too; -inf for an empty answer


def write_batch(
    network: Any, encoder: PromptEncoder, rows: Sequence[Tokens], max_new_tokens: int, temperature: float = 0.0
) -> list[Generation]:
    """Write an answer after each row of tokens.

    At a `temperature` above 0, `confidence` is that of each step's likeliest token and not of the one drawn.
    """
    tokenizer = encoder.tokenizer
    end = encoder.end_marker.strip()
    pad = tokenizer.eos_token_id or 0
    width = max(map(len, rows))
    best = []  # (steps, batch): one number for each token, where `output_scores` would keep a vocabulary's worth

    def note_best(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        best.append(scores.log_softmax(-1).amax(-1))
        if not best[-1].isfinite().all():  # before a token is chosen from them
            raise not_finite(network)
        return scores

    sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
    config = GenerationConfig(
        max_new_tokens=max_new_tokens,
        do_sample=temperature > 0,
        num_beams=1,
        repetition_penalty=1.0,
        stop_strings=None if end == tokenizer.eos_token else [end],
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=pad,
        decoder_start_token_id=network.generation_config.decoder_start_token_id,
        **sampling,
    )
    tokens = torch.tensor([(-1,) * (width - len(row)) + row for row in rows], device=network.device)  # (batch, width)
    output = network.generate(
        input_ids=tokens.where(tokens >= 0, pad),
        attention_mask=(tokens >= 0).long(),
        generation_config=config,
        logits_processor=LogitsProcessorList([note_best]),
        tokenizer=tokenizer,
    )
    new_tokens = output[:, 1 if encoder.is_seq2seq else width :].tolist()
    written = []
    for new, log_probs in zip(new_tokens, torch.stack(best, 1).tolist(), strict=True):
        count = new.index(pad) if pad in new else len(new)
        text, marker, _ = tokenizer.decode(new[:count]).partition(end)
        own = log_probs[: count if marker else count + 1]  # without a marker, the first pad is its end token
        confidence = sum(own) / len(own) if text.strip() else -math.inf
        written.append(Generation(text.strip(), bool(marker) or pad in new, confidence))
    return written
