"""A causal language model that scores, learns and writes answers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

from imfl_pl.console import progress, say
from imfl_pl.errors import InputError
from imfl_pl.items import Prompt
from imfl_pl.lm import attention, families, padded, search
from imfl_pl.lm.generation import Generation, write_batch
from imfl_pl.lm.hardware import Precision, choose_dtype, default_device, fit_threads_to_quota
from imfl_pl.lm.last_layer import ReadsOnly
from imfl_pl.lm.loading import load_frozen
from imfl_pl.lm.overflow import not_finite
from imfl_pl.lm.packed import row_sums
from imfl_pl.lm.packing import batches, pack, padded_batches
from imfl_pl.lm.prompts import Encoded, PromptEncoder
from imfl_pl.lm.sharding import Shards
from imfl_pl.lm.stretches import Feeder

_PROMPTS_AT_ONCE = 2048  # tokenised ahead of the model, so that memory does not grow with the number of prompts
_ROWS_REMEMBERED = 4  # by a search

Batch = tuple[list[int], Sequence[Encoded]]  # prompts, beside their indices


@dataclass(frozen=True)
class AnswerScores:
    """For each answer of one prompt: its summed log-probability and its length, the end marker included in both."""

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
        self.encoder = encoder
        self.packs = families.can_pack(encoder.config)
        self.batch_tokens = batch_tokens or (1024 if device.type == "cpu" else 2048)
        self._block_tokens = 128 if device.type == "cpu" else 1024  # a GPU loses more to launches than to masked work
        dtype = choose_dtype(precision, device, encoder.config.dtype)
        name = encoder.config.name_or_path
        place = "cpu" if to_be_sharded else device
        self.network = load_frozen(self._builder, encoder.config, dtype, place, load_in_4bit)
        self._shards: Shards | None = None
        self._short_context = families.short_context(encoder.config)
        self._resumes = not (self.packs or encoder.is_seq2seq) and padded.can_resume(self.network)
        if self.packs and not to_be_sharded:  # it remembers one row, and a sharded step goes back through several
            for last in [module for module in self.network.get_decoder().modules() if hasattr(module, "mlp")][-1:]:
                ReadsOnly(last)
        if not (self.packs or encoder.is_seq2seq):
            scoring = "scores in batches after a cached instruction, and " * self._resumes
            say(
                f"{name} ({encoder.config.model_type}) cannot take the fast path, so it will be slower. "
                f"It {scoring}reads the whole prompt again for each label{' in training' * self._resumes}."
            )

    def shard(self, device: torch.device) -> None:
        """From now on, every process must call `score`, `losses` and `generate` together."""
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
        """As `score`, but among many answers only the likely ones are scored to their end, and the rest are estimated.

        The likeliest is that of `score`. In a softmax of the sums at the `temperature`, the estimated ones hold at
        most the share `leftover`, both as estimated and in truth.
        """

        def sums(encoded: Sequence[Encoded]) -> Iterator[tuple[int, Sequence[float]]]:
            if not (self.packs and all(search.trunk(one.answers) and not self._is_long(one) for one in encoded)):
                yield from self._full_sums(encoded)
                return
            sizes = (self.batch_tokens, self._block_tokens)
            most = _ROWS_REMEMBERED * self.batch_tokens
            close = []
            for indices in self._groups(encoded):
                feeder = Feeder(partial(row_sums, self.network), *sizes, self.network.dtype, self.network.device, {})
                found = search.searched([encoded[index] for index in indices], feeder, most, leftover, temperature)
                for index, own in zip(indices, found, strict=True):
                    if search.is_a_close_call(own, torch.finfo(self.network.dtype).eps):
                        close.append(index)
                    else:
                        yield index, own
            yield from ((close[place], own) for place, own in self._full_sums([encoded[index] for index in close]))

        return self._collected(prompts, description, sums)

    def losses(
        self, prompts: Sequence[Prompt | Encoded], targets: Sequence[Sequence[float]], in_pairs: bool = False
    ) -> torch.Tensor:
        """Each prompt's negative log-probability of its answers, averaged under `targets`. Shape: (prompts,).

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
        for number, (indices, batch) in enumerate(rows, 1):
            # Every row but the last runs again in the backward pass, so that one row's activations are held at a time.
            again = number < len(rows) and not self._shards
            sums = checkpoint(self._answer_sums, batch, use_reentrant=False) if again else self._answer_sums(batch)
            if in_pairs:
                sums = sums.view(-1, 2).log_softmax(1).flatten()
            for index, part in zip(indices, sums.split([len(prompt.answers) for prompt in batch]), strict=True):
                losses[index] = -(part * shares[index]).sum()
        idle = sum(output.sum() * 0 for output in self._idle_passes())  # the backward passes must match too
        return torch.stack([losses[index] for index in range(len(encoded))]) + idle

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_new_tokens: int = 64,
        description: str | None = "Generating",
        temperature: float = 0.0,
    ) -> list[Generation]:
        """Greedy or sampled answers, each up to its end marker. Prompts of like length share a batch."""
        encoded = [self.encoder.encode(prompt, max_new_tokens) for prompt in prompts]
        rows = [prompt.prefix + prompt.body for prompt in encoded]
        done: dict[int, Generation] = {}
        with self._evaluating(), progress(description, len(rows)) as bar:
            for batch in padded_batches([len(row) + max_new_tokens for row in rows], 8 * self.batch_tokens):
                tokens = [rows[index] for index in batch]
                written = write_batch(self.network, self.encoder, tokens, max_new_tokens, temperature)
                done.update(zip(batch, written, strict=True))
                bar.update(len(batch))
        return [done[index] for index in range(len(rows))]

    def _collected(
        self,
        prompts: Sequence[Prompt | Encoded],
        description: str | None,
        sums: Callable[[Sequence[Encoded]], Iterator[tuple[int, Sequence[float]]]],
    ) -> list[AnswerScores]:
        scores: list[AnswerScores] = []
        with self._evaluating(), progress(description, len(prompts)) as bar:
            for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
                encoded = list(map(self._encoded, prompts[start : start + _PROMPTS_AT_ONCE]))
                done: dict[int, AnswerScores] = {}
                for index, own in sums(encoded):
                    if not all(map(math.isfinite, own)):
                        raise not_finite(self.network)
                    done[index] = AnswerScores(tuple(own), tuple(map(len, encoded[index].answers)))
                    bar.update()
                scores += (done[index] for index in range(len(encoded)))
        return scores

    def _full_sums(self, prompts: Sequence[Encoded]) -> Iterator[tuple[int, Sequence[float]]]:
        memories: dict[tuple[int, ...], attention.PrefixMemory] = {}
        for indices, batch in self._batches(prompts, trains=False):
            memories = {batch[0].prefix: memories.get(batch[0].prefix, {})}
            sums = iter(self._answer_sums(batch, memories[batch[0].prefix]).tolist())
            for index, prompt in zip(indices, batch, strict=True):
                yield index, [next(sums) for _ in prompt.answers]

    def _idle_passes(self) -> list[torch.Tensor]:
        if not self._shards:
            return []
        return self._shards.catch_up(lambda: self._answer_sums([self.encoder.encode(Prompt("a", "a", ("a",)))]))

    def _encoded(self, prompt: Prompt | Encoded) -> Encoded:
        one = prompt if isinstance(prompt, Encoded) else self.encoder.encode(prompt)
        return Encoded((), one.prefix + one.body, one.answers) if self._is_long(one) else one

    def _is_long(self, prompt: Encoded) -> bool:
        """Such a prompt can share neither a prefix nor a row with short ones."""
        if not self._short_context:
            return False
        return len(prompt.prefix + prompt.body) + max(map(len, prompt.answers), default=0) - 1 > self._short_context

    def _groups(self, prompts: Sequence[Encoded]) -> list[list[int]]:
        """The indices of prompts that can go in one row."""
        groups: dict[object, list[int]] = {}
        for index, prompt in enumerate(prompts):
            groups.setdefault((prompt.prefix, self._is_long(prompt)), []).append(index)
        return list(groups.values())

    def _batches(self, prompts: Sequence[Encoded], trains: bool) -> Iterator[Batch]:
        for indices in self._groups(prompts):
            if not trains:
                indices.sort(key=lambda index: prompts[index].body)  # those that start alike become neighbours
            group = [prompts[index] for index in indices]
            for places in self._divided(group, trains):
                yield [indices[place] for place in places], [group[place] for place in places]

    def _divided(self, group: Sequence[Encoded], trains: bool) -> Iterable[list[int]]:
        if self.packs:
            places = iter(range(len(group)))
            return ([next(places) for _ in batch] for batch in batches(group, self.batch_tokens))
        if self._resumes and not trains:
            return padded.alike_in_length(group, self.batch_tokens)
        lengths = [sum(len(one.prefix + one.body + answer) for answer in one.answers) for one in group]
        return padded_batches(lengths, self.batch_tokens)

    def _answer_sums(self, batch: Sequence[Encoded], memory: attention.PrefixMemory | None = None) -> torch.Tensor:
        """The summed log-probability of every answer in the batch, in order. An empty `memory` gets filled."""
        if self.packs:
            row = pack(batch, not memory, self._block_tokens, self.network.dtype, self.network.device)
            return row_sums(self.network, row, memory)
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
