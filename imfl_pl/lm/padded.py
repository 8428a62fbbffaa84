"""For models that cannot take a packed row. Padding only ever comes last, where no token that counts can see it."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from imfl_pl.lm.packing import padded_batches
from imfl_pl.lm.prompts import Encoded, Tokens, answers_of
from imfl_pl.sequences import chunked, grouped, take

_CACHED_FOR_EACH_FED = 8  # tokens in a cache that count as one in a pass
# A state that is carried from token to token can be taken up again only by some. Mamba and Jamba silently restart it.
_RESUME_A_STATE = {"lfm2", "qwen3_5", "qwen3_5_text", "granitemoehybrid"}


def can_resume(network: Any) -> bool:
    """Say whether a network goes on rightly from a cache, several tokens at a time."""
    with torch.no_grad():
        cache = network(input_ids=padded([(0,)], network.device), use_cache=True).get("cache")
    layers = getattr(cache, "layers", [None])
    only_attends = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
    return only_attends or network.config.model_type in _RESUME_A_STATE


def alike_in_length(prompts: Sequence[Encoded], batch_tokens: int) -> Iterator[list[int]]:
    """Divide the prompts' indices into batches for `cached_sums`, whose bodies have one length."""
    held = len(prompts[0].prefix) // _CACHED_FOR_EACH_FED
    for length, indices in grouped(range(len(prompts)), lambda index: len(prompts[index].body)).items():
        yield from chunked(indices, max(1, batch_tokens // (length + held)))


def whole_sums(network: Any, batch: Sequence[Encoded], batch_tokens: int) -> torch.Tensor:
    """Score each answer after its whole prompt. Training does so, since a cache does not carry gradients."""
    pairs = [(prompt.tokens, answer) for prompt in batch for answer in prompt.answers]
    sums: dict[int, torch.Tensor] = {}
    for indices in padded_batches([len(read + answer) for read, answer in pairs], batch_tokens):
        chosen = take(pairs, indices)
        fed = padded([read + answer[:-1] for read, answer in chosen], network.device).clamp(min=0)
        first = min(len(read) for read, _ in chosen)
        wanted = padded([(-1,) * (len(read) - first) + answer for read, answer in chosen], network.device)
        logits = network(input_ids=fed, use_cache=False, logits_to_keep=wanted.shape[1]).logits
        sums.update(zip(indices, summed(logits[:, -wanted.shape[1] :], wanted), strict=True))
    return torch.stack(take(sums, sorted(sums)))


def cached_sums(network: Any, batch: Sequence[Encoded], memory: dict[Any, Any], batch_tokens: int) -> torch.Tensor:
    """Score prompts of one prefix and one length. The prefix runs once, into an empty `memory`, and each body once."""
    prefix = batch[0].prefix
    device = network.device
    if prefix and not memory:
        memory["cache"] = network(input_ids=padded([prefix], device), use_cache=True, logits_to_keep=1).cache
    bodies = padded([prompt.body for prompt in batch], device)
    cache = _copies(memory["cache"], bodies.new_zeros(len(batch))) if prefix else None
    start = network(input_ids=bodies, cache=cache, use_cache=True, logits_to_keep=1)
    longest = max(map(len, answers_of(batch)))
    # Each answer holds a copy of its prompt's keys, and a vocabulary's worth of logits for each of its tokens.
    at_once = math.ceil(batch_tokens / max(len(batch[0].tokens) / _CACHED_FOR_EACH_FED, 4 * longest))

    def go_on(tokens: torch.Tensor, rows: torch.Tensor) -> Any:
        return network(input_ids=tokens, cache=_copies(start.cache, rows), use_cache=True).logits

    return continued_sums(batch, start.logits[:, -1:], go_on, at_once)


def continued_sums(
    batch: Sequence[Encoded], first: torch.Tensor, go_on: Callable[[torch.Tensor, torch.Tensor], Any], at_once: int
) -> torch.Tensor:
    """Sum the log-probabilities of each answer's tokens, `at_once` answers at a time.

    `first` has each prompt's logits for an answer's first token, in the shape (prompts, 1, vocabulary).
    `go_on` gives the logits after some answers' tokens, from these and the row of each one's prompt.
    """
    answers = padded(answers_of(batch), first.device)
    owners = answers.new_tensor([index for index, prompt in enumerate(batch) for _ in prompt.answers])
    sums = []
    for tokens, rows in zip(answers.split(at_once), owners.split(at_once), strict=True):
        logits = first[rows]
        if tokens.shape[1] > 1:
            logits = torch.cat([logits, go_on(tokens[:, :-1].clamp(min=0), rows)], 1)
        sums.append(summed(logits, tokens))
    return torch.cat(sums)


def padded(rows: Sequence[Tokens], device: torch.device) -> torch.Tensor:
    """Stack rows of tokens, filling each up with -1. Shape: (rows, longest)."""
    return pad_sequence([torch.tensor(row, device=device) for row in rows], True, -1)


def summed(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """Give each row's log-probability of its `tokens`, but for those that are -1."""
    log_probs = logits.log_softmax(-1, dtype=torch.float32).gather(2, tokens.clamp(min=0)[..., None])[..., 0]
    return log_probs.where(tokens >= 0, 0).sum(1)


def _copies(cache: Any, rows: torch.Tensor) -> Any:
    cache = copy.deepcopy(cache)  # a pass changes it
    cache.reorder_cache(rows)
    return cache
