"""Prompts laid end to end in one row, with no padding.

A row is the shared prefix, then for each prompt its body and a tree of its answers' tokens. Answers that start alike
share a branch. An answer's last token is never fed, because nothing is read after it.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from imfl_pl.lm.prompts import Encoded, Tokens


@dataclass(frozen=True)
class AnswerTree:
    tokens: list[int]
    depths: list[int]
    sees: torch.Tensor  # (nodes, nodes): each node's ancestors, and itself
    reads: list[tuple[int, int, int]]  # (answer, node that predicts, token predicted); node -1 is the body's last token


@functools.lru_cache(maxsize=256)
def answer_tree(answers: tuple[Tokens, ...]) -> AnswerTree:
    nodes: dict[tuple[int, int], int] = {}  # (parent, token) to node
    depths: list[int] = []
    reads = []
    for index, answer in enumerate(answers):
        node = -1
        for depth, token in enumerate(answer):
            reads.append((index, node, token))
            if depth < len(answer) - 1:
                node = nodes.setdefault((node, token), len(nodes))
                if node == len(depths):
                    depths.append(depth)
    sees = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent >= 0:
            sees[node] |= sees[parent]
    return AnswerTree([token for _, token in nodes], depths, sees, reads)


def packed_length(prompt: Encoded) -> int:
    return len(prompt.body) + len(answer_tree(prompt.answers).tokens)


def batches(prompts: Sequence[Encoded], tokens: int) -> Iterator[Sequence[Encoded]]:
    """Consecutive prompts of at most `tokens` packed tokens in all. A longer prompt goes alone."""
    start = used = 0
    for index, prompt in enumerate(prompts):
        length = packed_length(prompt)
        if index > start and used + length > tokens:
            yield prompts[start:index]
            start, used = index, 0
        used += length
    if prompts:
        yield prompts[start:]


def padded_batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """For passes that cannot pack: indices of like length, longest first, of at most `tokens` once padded."""
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while waiting:
        size = max(1, tokens // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


@dataclass(frozen=True)
class Strip:
    """Consecutive tokens of a block. A long block has several, so that each passes over the keys that it cannot see."""

    keys: torch.Tensor | None  # places in (prefix + block) that any of its tokens sees; None for all of them
    mask: torch.Tensor  # additive: (tokens, keys)


@dataclass(frozen=True)
class Row:
    tokens: torch.Tensor  # (1, length)
    positions: torch.Tensor  # (1, length)
    prefix_fed: int  # 0 when the prefix's keys and values are already known
    blocks: list[list[Strip]]  # a block is whole prompts
    read_at: torch.Tensor  # (reads,) places in the row whose logits are needed
    token_read: torch.Tensor  # (answer tokens,) index into `read_at`
    token_id: torch.Tensor  # (answer tokens,)
    answer_lengths: torch.Tensor  # (answers,) how the answer tokens divide among the answers, in order


def pack(
    prompts: Sequence[Encoded], feed_prefix: bool, block_tokens: int, dtype: torch.dtype, device: torch.device
) -> Row:
    """Lay out prompts that share one prefix."""
    prefix = prompts[0].prefix
    tokens = list(prefix) if feed_prefix else []
    prefix_fed = len(tokens)
    positions = list(range(prefix_fed))
    read_at: list[int] = []
    token_read, token_id = [], []
    for prompt in prompts:
        tree = answer_tree(prompt.answers)
        end = len(prefix) + len(prompt.body)
        token_read += [len(read_at) + node + 1 for _, node, _ in tree.reads]
        token_id += [token for _, _, token in tree.reads]
        tokens += [*prompt.body, *tree.tokens]
        positions += [*range(len(prefix), end), *(end + depth for depth in tree.depths)]
        read_at += range(len(tokens) - len(tree.tokens) - 1, len(tokens))
    tensor = functools.partial(torch.tensor, dtype=torch.long, device=device)
    return Row(
        tokens=tensor([tokens]),
        positions=tensor([positions]),
        prefix_fed=prefix_fed,
        blocks=[_strips(_sees(block), block_tokens, dtype, device) for block in batches(prompts, block_tokens)],
        read_at=tensor(read_at),
        token_read=tensor(token_read),
        token_id=tensor(token_id),
        answer_lengths=tensor([len(answer) for prompt in prompts for answer in prompt.answers]),
    )


def _sees(block: Sequence[Encoded]) -> torch.Tensor:
    """Shape: (block, prefix + block)."""
    squares = []
    for prompt in block:
        length, body = packed_length(prompt), len(prompt.body)
        square = torch.ones(length, length, dtype=torch.bool).tril()
        square[body:, body:] = answer_tree(prompt.answers).sees
        squares.append(square)
    return torch.nn.functional.pad(torch.block_diag(*squares), (len(block[0].prefix), 0), value=True)


def _strips(sees: torch.Tensor, tokens: int, dtype: torch.dtype, device: torch.device) -> list[Strip]:
    strips = []
    for part in sees.tensor_split(math.ceil(len(sees) / tokens)):
        seen = part.any(0)
        mask = torch.zeros(len(part), int(seen.sum()), dtype=dtype).masked_fill_(~part[:, seen], -torch.inf)
        strips.append(Strip(None if seen.all() else seen.nonzero()[:, 0].to(device), mask.to(device)))
    return strips
