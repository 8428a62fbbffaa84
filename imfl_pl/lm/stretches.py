"""Rows that go on from tokens which earlier rows have fed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch

from imfl_pl.lm.attention import PrefixMemory
from imfl_pl.lm.packing import Row, consecutive_batches, strips
from imfl_pl.lm.prompts import Tokens


@dataclass(frozen=True)
class Stretch:
    tokens: Tokens
    after: Sequence[int]  # the places in the memory of all the tokens before it
    reads: Sequence[tuple[int, int]]  # (index into `tokens`, a token that may come next), ascending
    is_kept: bool  # whether anything may be fed after it


@dataclass(frozen=True)
class Fed:
    log_probs: list[float]  # one for each read
    places: Sequence[int]  # the `after` of what follows a kept stretch


@dataclass
class Feeder:
    """`run` gives the log-probabilities of a row's reads, and adds its kept tokens to the memory."""

    run: Callable[[Row, PrefixMemory], torch.Tensor]
    row_tokens: int
    block_tokens: int
    dtype: torch.dtype
    device: torch.device
    memory: PrefixMemory
    size: int = 0  # of the memory

    def feed(self, stretches: Sequence[Stretch]) -> Iterator[Fed]:
        for part in consecutive_batches([len(stretch.tokens) for stretch in stretches], self.row_tokens):
            batch = stretches[part]
            log_probs = iter(self.run(self._row(batch), self.memory).tolist())
            for stretch in batch:
                start = self.size
                self.size = self.size + len(stretch.tokens) * stretch.is_kept
                yield Fed(list(islice(log_probs, len(stretch.reads))), [*stretch.after, *range(start, self.size)])

    def _row(self, batch: Sequence[Stretch]) -> Row:
        tokens = [token for stretch in batch for token in stretch.tokens]
        sees = torch.zeros(len(tokens), self.size + len(tokens), dtype=torch.bool)
        positions = list[int]()
        kept = list[int]()
        token_read = []
        token_id = []
        read_at: dict[int, int] = {}
        for stretch in batch:
            start = len(positions)
            count = len(stretch.tokens)
            own = sees[start : start + count]
            own[:, list(stretch.after)] = True
            own[:, self.size + start : self.size + start + count] = torch.ones(count, count, dtype=torch.bool).tril()
            positions += range(len(stretch.after), len(stretch.after) + count)
            kept += range(start, start + count * stretch.is_kept)
            token_read += [read_at.setdefault(start + index, len(read_at)) for index, _ in stretch.reads]
            token_id += [token for _, token in stretch.reads]
        tensor = functools.partial(torch.tensor, dtype=torch.long, device=self.device)
        return Row(
            tokens=tensor([tokens]),
            positions=tensor([positions]),
            prefix_fed=0,
            blocks=[strips(sees, self.block_tokens, self.dtype, self.device)],
            read_at=tensor(list(read_at)),
            token_read=tensor(token_read),
            token_id=tensor(token_id),
            answer_lengths=tensor([1] * len(token_id)),
            kept=tensor(kept) if kept else None,
        )
