"""Scoring tokens that go on from tokens which earlier passes have left in a cache of keys and values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from imfl_pl.lm.attention import PrefixMemory
from imfl_pl.lm.packed import row_sums
from imfl_pl.lm.packing import Row, consecutive_batches, query_chunks
from imfl_pl.lm.prompts import Tokens
from imfl_pl.sequences import take


@dataclass(frozen=True)
class Continuation:
    """Tokens that follow some that are in the cache, and the next tokens whose probabilities are wanted."""

    tokens: Tokens
    after: Sequence[int]  # the places in the cache of all the tokens before it
    reads: Sequence[tuple[int, int]]  # (index into `tokens`, a token that may come next), ascending
    is_kept: bool  # whether it joins the cache, so that others can follow it


@dataclass(frozen=True)
class Scored:
    """What a pass found for one continuation."""

    log_probs: list[float]  # one for each read
    places: Sequence[int]  # the `after` of what follows it, if it was kept


@dataclass
class CachingScorer:
    """Runs continuations through a network in packed rows, and caches those that are kept."""

    network: Any
    row_tokens: int
    block_tokens: int
    memory: PrefixMemory
    size: int = 0  # tokens in the memory

    def score(self, continuations: Sequence[Continuation]) -> list[Scored]:
        results = []
        for indices in consecutive_batches([(len(one.tokens), 0) for one in continuations], self.row_tokens):
            batch = take(continuations, indices)
            log_probs = iter(row_sums(self.network, self._row(batch), self.memory).tolist())
            for one in batch:
                start = self.size
                if one.is_kept:
                    self.size += len(one.tokens)
                results.append(Scored(list(islice(log_probs, len(one.reads))), [*one.after, *range(start, self.size)]))
        return results

    def _row(self, batch: Sequence[Continuation]) -> Row:
        """Lay the continuations end to end in one block. Each read stands as an answer of one token."""
        tokens = [token for one in batch for token in one.tokens]
        sees = torch.zeros(len(tokens), self.size + len(tokens), dtype=torch.bool)  # (row, cache + row)
        within_row = sees[:, self.size :]
        positions: list[int] = []
        kept: list[int] = []
        token_read = []
        token_id = []
        read_at: dict[int, int] = {}  # from a place in the row to the number of its read
        for one in batch:
            start = len(positions)
            count = len(one.tokens)
            end = start + count
            sees[start:end, list(one.after)] = True
            within_row[start:end, start:end] = sees.new_ones(count, count).tril()
            positions += range(len(one.after), len(one.after) + count)
            if one.is_kept:
                kept += range(start, end)
            for index, token in one.reads:
                token_read.append(read_at.setdefault(start + index, len(read_at)))
                token_id.append(token)
        tensor = functools.partial(torch.tensor, dtype=torch.long, device=self.network.device)
        return Row(
            tokens=tensor([tokens]),
            positions=tensor([positions]),
            prefix_tokens=0,
            blocks=[query_chunks(sees, self.block_tokens, self.network)],
            read_at=tensor(list(read_at)),
            token_read=tensor(token_read),
            token_id=tensor(token_id),
            answer_lengths=tensor([1] * len(token_id)),
            kept=tensor(kept) if kept else None,
        )
