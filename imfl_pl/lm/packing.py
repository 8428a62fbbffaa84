"""Prompts laid end to end in one row, with no padding.

A row is the shared prefix, then for each prompt its body and a tree of its answers' tokens. Answers that start alike
share a branch. An answer's last token is never fed, because nothing is read after it. Neighbours whose bodies start
alike, as with the same first examples, share that start too.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch

from imfl_pl.lm.prompts import Encoded, Tokens, answers_of, common_length

_LEAST_SHARED = 8  # tokens; fewer are not worth tying two prompts into one block


Placed = tuple[Encoded, int]  # a prompt, and how many of its body's tokens it takes over from the one before


@dataclass(frozen=True)
class AnswerTree:
    """The tokens of a prompt's answers, in which answers that start alike share nodes."""

    tokens: list[int]  # of each node
    depths: list[int]  # of each node
    sees: torch.Tensor  # (nodes, nodes): each node's ancestors, and itself
    reads: list[int]  # for each token of each answer, the node that predicts it; node -1 is the body's last token


@functools.lru_cache(maxsize=256)
def answer_tree(answers: tuple[Tokens, ...]) -> AnswerTree:
    nodes: dict[tuple[int, int], int] = {}  # (parent, token) to node
    reads = []
    for answer in answers:
        reads.append(-1)
        for token in answer[:-1]:
            reads.append(nodes.setdefault((reads[-1], token), len(nodes)))
    sees = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent >= 0:
            sees[node] |= sees[parent]
    return AnswerTree([token for _, token in nodes], (sees.sum(1) - 1).tolist(), sees, reads)


def packed_length(prompt: Encoded) -> int:
    """Count the tokens that a prompt adds to a row, if it shares only the prefix."""
    return len(prompt.body) + len(answer_tree(prompt.answers).tokens)


def packed_batches(prompts: Sequence[Encoded], tokens: int) -> Iterator[range]:
    """Divide the prompts' indices into rows of at most `tokens`. A longer prompt goes alone."""
    return consecutive_batches([(packed_length(prompt), shared) for prompt, shared in _placed(prompts)], tokens)


def consecutive_batches(lengths: Sequence[tuple[int, int]], tokens: int) -> Iterator[range]:
    """Divide indices into runs of at most `tokens` in all. A longer entry goes alone.

    Each length comes with the tokens that it shares with the one before, which count once if the two go together.
    """
    start = used = 0
    for index, (length, shared) in enumerate(lengths):
        used += length - shared
        if index > start and used > tokens:
            yield range(start, index)
            start = index
            used = length
    if lengths:
        yield range(start, len(lengths))


def padded_batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Group indices of like length, longest first, into batches of at most `tokens` once they are padded."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while waiting:
        size = max(1, tokens // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


@dataclass(frozen=True)
class QueryChunk:
    """Consecutive tokens of a block, which attend in one call.

    A long block has several, so that each can skip the keys that none of its tokens sees.
    """

    keys: torch.Tensor | None  # places in (prefix + block) that any of its tokens sees; None for all of them
    mask: torch.Tensor  # additive: (tokens, keys)
    _windowed: dict[int, torch.Tensor] = field(default_factory=dict)

    def mask_within(self, window: int | None) -> torch.Tensor:
        """Give the mask for a layer with a sliding `window`. What a token sees stands in the order of its text."""
        if not window or window >= self.mask.shape[1]:
            return self.mask
        if window not in self._windowed:
            from_the_end = (self.mask == 0).flip(1).cumsum(1).flip(1)
            self._windowed[window] = self.mask.masked_fill(from_the_end > window, -torch.inf)
        return self._windowed[window]


@dataclass(frozen=True)
class Row:
    """The inputs of one pass, and where in its outputs the answers' probabilities are read."""

    tokens: torch.Tensor  # (1, length)
    positions: torch.Tensor  # (1, length)
    prefix_tokens: int  # 0 when the prefix's keys and values are already known
    blocks: list[list[QueryChunk]]  # a block is whole prompts
    read_at: torch.Tensor  # (reads,) places in the row whose logits are needed
    token_read: torch.Tensor  # (answer tokens,) index into `read_at`
    token_id: torch.Tensor  # (answer tokens,)
    answer_lengths: torch.Tensor  # (answers,) how the answer tokens divide among the answers, in order
    kept: torch.Tensor | None = None  # places in the row that later rows see too, as they do the prefix


def pack(prompts: Sequence[Encoded], feed_prefix: bool, block_tokens: int, network: Any) -> Row:
    """Lay out prompts that share one prefix, on the network's device."""
    prefix = prompts[0].prefix
    tokens = list(prefix) if feed_prefix else []
    prefix_tokens = len(tokens)
    positions = list(range(prefix_tokens))
    read_at: list[int] = []
    token_read = []
    placed = list(_placed(prompts))
    for prompt, shared in placed:
        tree = answer_tree(prompt.answers)
        end = len(prefix) + len(prompt.body)
        tokens += prompt.body[shared:]
        token_read += [len(read_at) + node + 1 for node in tree.reads]
        read_at += range(len(tokens) - 1, len(tokens) + len(tree.tokens))
        tokens += tree.tokens
        positions += range(len(prefix) + shared, end)
        positions += [end + depth for depth in tree.depths]
    answers = answers_of(prompts)
    tensor = functools.partial(torch.tensor, dtype=torch.long, device=network.device)
    return Row(
        tokens=tensor([tokens]),
        positions=tensor([positions]),
        prefix_tokens=prefix_tokens,
        blocks=[query_chunks(_sees(block), block_tokens, network) for block in _blocks(placed, block_tokens)],
        read_at=tensor(read_at),
        token_read=tensor(token_read),
        token_id=tensor(list(chain(*answers))),
        answer_lengths=tensor(list(map(len, answers))),
    )


def _placed(prompts: Sequence[Encoded]) -> Iterator[Placed]:
    """Find how many tokens each body takes over from the one before. Its last is always its own, since it is read."""
    before: Tokens = ()
    for prompt in prompts:
        count = common_length(before, prompt.body[:-1])
        yield prompt, count if count >= _LEAST_SHARED else 0
        before = prompt.body


def _blocks(placed: Sequence[Placed], tokens: int) -> list[list[Placed]]:
    """Divide a row into blocks of about `tokens`. Prompts that share a start stay together."""
    blocks: list[list[Placed]] = []
    used = math.inf
    for prompt, shared in placed:
        length = packed_length(prompt) - shared
        if not shared and used + length > tokens:
            blocks.append([])
            used = 0
        blocks[-1].append((prompt, shared))
        used += length
    return blocks


def _sees(block: Sequence[Placed]) -> torch.Tensor:
    """Mark what each token of a block attends to. Shape: (block, prefix + block)."""
    size = sum(packed_length(prompt) - shared for prompt, shared in block)
    sees = torch.ones(size, size, dtype=torch.bool).tril()
    body: list[int] = []  # the places of the last body's tokens
    start = 0
    for prompt, shared in block:
        tree = answer_tree(prompt.answers).sees
        body_end = start + len(prompt.body) - shared
        end = body_end + len(tree)
        sees[start:end, :start] = False
        sees[start:end, body[:shared]] = True
        sees[body_end:end, body_end:end] = tree
        body[shared:] = range(start, body_end)
        start = end
    return torch.nn.functional.pad(sees, (len(prompt.prefix), 0), value=True)


def query_chunks(sees: torch.Tensor, tokens: int, network: Any) -> list[QueryChunk]:
    """Cut a block into chunks of at most `tokens`. `sees` has a row for each token, and a column for each key."""
    dtype = network.dtype
    device = network.device
    found = []
    for part in sees.tensor_split(math.ceil(len(sees) / tokens)):
        seen = part.any(0)
        mask = torch.zeros(len(part), int(seen.sum()), dtype=dtype).masked_fill_(~part[:, seen], -torch.inf)
        found.append(QueryChunk(None if seen.all() else seen.nonzero()[:, 0].to(device), mask.to(device)))
    return found
