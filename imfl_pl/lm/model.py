"""A causal language model that scores, learns and writes answers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

from imfl_pl.console import progress, say
from imfl_pl.errors import InputError
from imfl_pl.items import Prompt
from imfl_pl.lm import attention, families, padded, search
from imfl_pl.lm.continuations import CachingScorer
from imfl_pl.lm.generation import Generation, write_batch
from imfl_pl.lm.hardware import Precision, choose_dtype, default_device, fit_threads_to_quota
from imfl_pl.lm.last_layer import SkipUnread
from imfl_pl.lm.loading import load_frozen
from imfl_pl.lm.overflow import not_finite
from imfl_pl.lm.packed import row_sums
from imfl_pl.lm.packing import pack, packed_batches, padded_batches
from imfl_pl.lm.prompts import Encoded, PromptEncoder, Tokens
from imfl_pl.lm.sharding import Shards
from imfl_pl.sequences import chunked, grouped, take

_PROMPTS_AT_ONCE = 2048  # tokenised ahead of the model, so that memory does not grow with the number of prompts
_ROWS_REMEMBERED = 4  # by a search

Sums = Iterator[tuple[int, Sequence[float]]]  # each prompt's index, in any order, and its answers' log-probabilities


@dataclass(frozen=True)
class AnswerScores:
    """The summed log-probability and the length of each of a prompt's answers, the end marker included in both."""

    sums: tuple[float, ...]
    lengths: tuple[int, ...]

    @property
    def confidence(self) -> float:
        """The published selectors' measure: the best mean log-probability per token."""
        return max(total / length for total, length in zip(self.sums, self.lengths, strict=True))


class LanguageModel(nn.Module):
    """A Hugging Face causal LM behind packed rows, or behind padded batches if its family cannot take them.

    Args:
        encoder: The model's tokenizer and prompt format; it names the weights to load.
        precision: The weights' type. `auto` suits the device.
        device: Where the model will run.
        batch_tokens: Tokens in one pass, which bounds memory. The default suits the device.
        load_in_4bit: Quantise the frozen weights with bitsandbytes.
        to_be_sharded: Load on the CPU, since the device may not hold the whole model. Call `shard` next.
    """

    _builder: Any = AutoModelForCausalLM

    def __init__(
        self,
        encoder: PromptEncoder,
        precision: Precision = "auto",
        device: torch.device | None = None,
        batch_tokens: int | None = None,
        load_in_4bit: bool = False,
        to_be_sharded: bool = False,
    ) -> None:
        super().__init__()
        device = device or default_device()
        fit_threads_to_quota()
        config = encoder.config
        on_cpu = device.type == "cpu"
        self.encoder = encoder
        self.packs = families.can_pack(config)
        self.batch_tokens = batch_tokens or (1024 if on_cpu else 2048)
        self._block_tokens = 128 if on_cpu else 1024  # a GPU loses more to launches than to masked work
        dtype = choose_dtype(precision, device, config.dtype)
        self.network = load_frozen(self._builder, config, dtype, "cpu" if to_be_sharded else device, load_in_4bit)
        self._shards: Shards | None = None
        self._short_context = families.short_context(config)
        self._resumes = False
        if self.packs and not to_be_sharded:  # the hooks remember one row, and a sharded step goes back through several
            layers = [module for module in self.network.get_decoder().modules() if hasattr(module, "mlp")]
            if layers:
                SkipUnread(layers[-1])
        if not (self.packs or encoder.is_seq2seq):
            self._resumes = padded.can_resume(self.network)
            how = "reads the whole prompt again for each label"
            if self._resumes:
                how = f"scores in batches after a cached instruction, and {how} in training"
            name = f"{config.name_or_path} ({config.model_type})"
            say(f"{name} cannot take the fast path, so it will be slower. It {how}.")

    def shard(self, device: torch.device) -> None:
        """Spread the layers over the processes, which must then call `score`, `losses` and `generate` together."""
        self._shards = Shards(self.network, device)

    def score(self, prompts: Sequence[Prompt | Encoded], description: str | None = "Scoring") -> list[AnswerScores]:
        """Score every answer of every prompt. `description` heads the progress bar, if there is to be one."""
        return self._collected(prompts, description, self._full_sums)

    def likeliest(
        self,
        prompts: Sequence[Prompt | Encoded],
        leftover: float = search.LEFTOVER,
        temperature: float = 1.0,
        description: str | None = "Scoring",
    ) -> list[AnswerScores]:
        """Score as `score` does, but of many answers follow only the likely ones to their end, and estimate the rest.

        The likeliest is that of `score`. In a softmax of the sums at the `temperature`, the estimated ones hold at
        most the share `leftover`, both as estimated and in truth.
        """
        sums = partial(self._searched_sums, leftover=leftover, temperature=temperature)
        return self._collected(prompts, description, sums)

    def losses(
        self, prompts: Sequence[Prompt | Encoded], targets: Sequence[Sequence[float]], in_pairs: bool = False
    ) -> torch.Tensor:
        """Give each prompt's negative log-probability of its answers, averaged under `targets`. Shape: (prompts,).

        If the answers come `in_pairs`, each probability is that of the answer given that it is one of its pair.
        """
        encoded = []
        shares = []
        for prompt, target in zip(prompts, targets, strict=True):
            whole = self._encoded(prompt)
            offered = zip(whole.answers, target, strict=True)
            wanted = [(answer, share) for answer, share in offered if share > 0 or in_pairs]
            encoded.append(replace(whole, answers=tuple(answer for answer, _ in wanted)))
            shares.append(torch.tensor([share for _, share in wanted], device=self.network.device))
        losses: dict[int, torch.Tensor] = {}
        rows = list(self._batches(encoded, trains=True))
        for indices in rows:
            batch = take(encoded, indices)
            # Every row but the last runs again in the backward pass, so that one row's activations are held at a time.
            again = indices is not rows[-1] and not self._shards
            sums = checkpoint(self._answer_sums, batch, use_reentrant=False) if again else self._answer_sums(batch)
            if in_pairs:
                sums = sums.view(-1, 2).log_softmax(1).flatten()
            for index, part in zip(indices, sums.split([len(prompt.answers) for prompt in batch]), strict=True):
                losses[index] = -(part * shares[index]).sum()
        idle = sum(output.sum() * 0 for output in self._idle_passes())  # the backward passes must match too
        return torch.stack(take(losses, sorted(losses))) + idle

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_new_tokens: int = 64,
        description: str | None = "Generating",
        temperature: float = 0.0,
    ) -> list[Generation]:
        """Write greedy or sampled answers, each up to its end marker. Prompts of like length share a batch."""
        rows = [self.encoder.encode(prompt, max_new_tokens).tokens for prompt in prompts]
        done: dict[int, Generation] = {}
        with self._evaluating(), progress(description, len(rows)) as bar:
            for batch in padded_batches([len(row) + max_new_tokens for row in rows], 8 * self.batch_tokens):
                written = write_batch(self.network, self.encoder, take(rows, batch), max_new_tokens, temperature)
                done.update(zip(batch, written, strict=True))
                bar.update(len(batch))
        return take(done, sorted(done))

    def _collected(
        self,
        prompts: Sequence[Prompt | Encoded],
        description: str | None,
        sums: Callable[[Sequence[Encoded]], Sums],
    ) -> list[AnswerScores]:
        scores: list[AnswerScores] = []
        with self._evaluating(), progress(description, len(prompts)) as bar:
            for part in chunked(prompts, _PROMPTS_AT_ONCE):
                encoded = list(map(self._encoded, part))
                done: dict[int, AnswerScores] = {}
                for index, own in sums(encoded):
                    if not all(map(math.isfinite, own)):
                        raise not_finite(self.network)
                    done[index] = AnswerScores(tuple(own), tuple(map(len, encoded[index].answers)))
                    bar.update()
                scores += take(done, sorted(done))
        return scores

    def _full_sums(self, prompts: Sequence[Encoded]) -> Sums:
        # Only the last prefix is remembered, since the batches of one follow each other.
        memory_of: Callable[[Tokens], attention.PrefixMemory] = lru_cache(maxsize=1)(lambda prefix: {})
        for indices in self._batches(prompts, trains=False):
            batch = take(prompts, indices)
            sums = iter(self._answer_sums(batch, memory_of(batch[0].prefix)).tolist())
            for index in indices:
                yield index, [next(sums) for _ in prompts[index].answers]

    def _searched_sums(self, prompts: Sequence[Encoded], leftover: float, temperature: float) -> Sums:
        """Search if every prompt allows it. A close call is then scored again, in full."""
        if not (self.packs and all(search.trunk(one.answers) and not self._is_long(one) for one in prompts)):
            yield from self._full_sums(prompts)
            return
        most = _ROWS_REMEMBERED * self.batch_tokens
        close = []
        for indices in self._groups(prompts):
            scorer = CachingScorer(self.network, self.batch_tokens, self._block_tokens, {})
            found = search.searched(take(prompts, indices), scorer, most, leftover, temperature)
            for index, own in zip(indices, found, strict=True):
                if search.is_a_close_call(own, torch.finfo(self.network.dtype).eps):
                    close.append(index)
                else:
                    yield index, own
        for place, sums in self._full_sums(take(prompts, close)):
            yield close[place], sums

    def _idle_passes(self) -> list[torch.Tensor]:
        if not self._shards:
            return []
        return self._shards.catch_up(lambda: self._answer_sums([self.encoder.encode(Prompt("a", "a", ("a",)))]))

    def _encoded(self, prompt: Prompt | Encoded) -> Encoded:
        one = prompt if isinstance(prompt, Encoded) else self.encoder.encode(prompt)
        return Encoded((), one.tokens, one.answers) if self._is_long(one) else one

    def _is_long(self, prompt: Encoded) -> bool:
        """Say whether a prompt passes LongRoPE's short context. It then shares no prefix or row with short ones."""
        if not self._short_context:
            return False
        return len(prompt.tokens) + max(map(len, prompt.answers), default=0) - 1 > self._short_context

    def _groups(self, prompts: Sequence[Encoded]) -> Iterable[list[int]]:
        """Group the indices of prompts that can go in one row."""
        keys = [(prompt.prefix, self._is_long(prompt)) for prompt in prompts]
        return grouped(range(len(keys)), keys.__getitem__).values()

    def _batches(self, prompts: Sequence[Encoded], trains: bool) -> Iterator[list[int]]:
        """Divide the prompts' indices among passes."""
        for indices in self._groups(prompts):
            if not trains:
                indices.sort(key=lambda index: prompts[index].body)  # those that start alike become neighbours
            for places in self._divided(take(prompts, indices), trains):
                yield take(indices, places)

    def _divided(self, group: Sequence[Encoded], trains: bool) -> Iterable[Sequence[int]]:
        if self.packs:
            return packed_batches(group, self.batch_tokens)
        if self._resumes and not trains:
            return padded.alike_in_length(group, self.batch_tokens)
        lengths = [sum(len(one.tokens + answer) for answer in one.answers) for one in group]
        return padded_batches(lengths, self.batch_tokens)

    def _answer_sums(self, batch: Sequence[Encoded], memory: attention.PrefixMemory | None = None) -> torch.Tensor:
        """Give the summed log-probability of every answer in the batch, in order. An empty `memory` gets filled."""
        if self.packs:
            return row_sums(self.network, pack(batch, not memory, self._block_tokens, self.network), memory)
        if self._resumes and memory is not None:
            return padded.cached_sums(self.network, batch, memory, self.batch_tokens)
        return padded.whole_sums(self.network, batch, self.batch_tokens)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        was_training = self.training
        self.eval()
        try:
            with torch.no_grad():
                try:
                    yield
                except InputError:  # the other processes of a sharded model must still finish their passes
                    self._idle_passes()
                    raise
                self._idle_passes()
        finally:
            self.train(was_training)
