"""Prompts laid end to end in one row, with no padding.

A row is the shared prefix, then for each prompt its body and a tree of its answers' tokens. Answers that start alike
share a branch. An answer's last token is never fed, because nothing is read after it. Neighbours whose bodies start
alike, as with the same first examples, share that start too.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from imfl_pl.lm.prompts import Encoded, Tokens, common_length

_LEAST_SHARED = 8  # tokens; fewer are not worth tying two prompts into one block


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
    lengths = list(map(packed_length, prompts))
    return (prompts[part] for part in consecutive_batches(lengths, tokens, list(_shared_starts(prompts))))


def consecutive_batches(lengths: Sequence[int], tokens: int, shared: Sequence[int] = ()) -> Iterator[slice]:
    """Neighbours of at most `tokens` in all. A longer one goes alone.

    Each has `shared` tokens in common with the one before, which count once if the two go together.
    """
    start = used = 0
    for index, length in enumerate(lengths):
        used += length - (shared[index] if shared else 0)
        if index > start and used > tokens:
            yield slice(start, index)
            start = index
            used = length
    if lengths:
        yield slice(start, len(lengths))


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
    _windowed: dict[int, torch.Tensor] = field(default_factory=dict)

    def mask_within(self, window: int | None) -> torch.Tensor:
        """For a layer that sees so many tokens at most. What a token sees stands in the order of its text."""
        if not window or window >= self.mask.shape[1]:
            return self.mask
        if window not in self._windowed:
            from_the_end = (self.mask == 0).flip(1).cumsum(1).flip(1)
            self._windowed[window] = self.mask.masked_fill(from_the_end > window, -torch.inf)
        return self._windowed[window]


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
    kept: torch.Tensor | None = None  # places in the row that later rows see too, as they do the prefix


def pack(
    prompts: Sequence[Encoded], feed_prefix: bool, block_tokens: int, dtype: torch.dtype, device: torch.device
) -> Row:
    """Lay out prompts that share one prefix."""
    prefix = prompts[0].prefix
    tokens = list(prefix) if feed_prefix else []
    prefix_fed = len(tokens)
    positions = list(range(prefix_fed))
    read_at: list[int] = []
    token_read = []
    token_id = []
    for prompt, shared in zip(prompts, _shared_starts(prompts), strict=True):
        tree = answer_tree(prompt.answers)
        end = len(prefix) + len(prompt.body)
        token_read += [len(read_at) + node + 1 for _, node, _ in tree.reads]
        token_id += [token for _, _, token in tree.reads]
        tokens += [*prompt.body[shared:], *tree.tokens]
        positions += [*range(len(prefix) + shared, end), *(end + depth for depth in tree.depths)]
        read_at += range(len(tokens) - len(tree.tokens) - 1, len(tokens))
    tensor = functools.partial(torch.tensor, dtype=torch.long, device=device)
    return Row(
        tokens=tensor([tokens]),
        positions=tensor([positions]),
        prefix_fed=prefix_fed,
        blocks=[strips(_sees(block), block_tokens, dtype, device) for block in _blocks(prompts, block_tokens)],
        read_at=tensor(read_at),
        token_read=tensor(token_read),
        token_id=tensor(token_id),
        answer_lengths=tensor([len(answer) for prompt in prompts for answer in prompt.answers]),
    )


def _shared_starts(prompts: Sequence[Encoded]) -> Iterator[int]:
    """How many tokens each body takes over from the one before. Its last is always its own, since it is read."""
    before: Tokens = ()
    for prompt in prompts:
        count = common_length(before, prompt.body[:-1])
        yield count if count >= _LEAST_SHARED else 0
        before = prompt.body


def _blocks(prompts: Sequence[Encoded], tokens: int) -> list[list[Encoded]]:
    """As `batches`, but prompts that share a start stay together."""
    blocks: list[list[Encoded]] = []
    used = math.inf
    for prompt, shared in zip(prompts, _shared_starts(prompts), strict=True):
        if not shared and used + packed_length(prompt) > tokens:
            blocks.append([])
            used = 0
        blocks[-1].append(prompt)
        used += packed_length(prompt) - shared
    return blocks


def _sees(block: Sequence[Encoded]) -> torch.Tensor:
    """Shape: (block, prefix + block)."""
    starts = list(_shared_starts(block))
    size = sum(map(packed_length, block)) - sum(starts)
    sees = torch.ones(size, size, dtype=torch.bool).tril()
    places = list[int]()
    start = 0
    for prompt, shared in zip(block, starts, strict=True):
        body_end = start + len(prompt.body) - shared
        end = start + packed_length(prompt) - shared
        sees[start:end, :start] = False
        sees[start:end, places[:shared]] = True
        sees[body_end:end, body_end:end] = answer_tree(prompt.answers).sees
        places = [*places[:shared], *range(start, body_end)]
        start = end
    return torch.nn.functional.pad(sees, (len(block[0].prefix), 0), value=True)


def strips(sees: torch.Tensor, tokens: int, dtype: torch.dtype, device: torch.device) -> list[Strip]:
    """`sees` has a row for each of a block's tokens, and a column for each key."""
    found = []
    for part in sees.tensor_split(math.ceil(len(sees) / tokens)):
        seen = part.any(0)
        mask = torch.zeros(len(part), int(seen.sum()), dtype=dtype).masked_fill_(~part[:, seen], -torch.inf)
        found.append(Strip(None if seen.all() else seen.nonzero()[:, 0].to(device), mask.to(device)))
    return found
