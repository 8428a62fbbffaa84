"""An encoder-decoder such as Flan-T5. At the sizes that a CPU can run, these follow instructions best."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM

from imfl_pl.lm.model import Batch, LanguageModel
from imfl_pl.lm.packing import padded_batches
from imfl_pl.lm.padded import padded, summed
from imfl_pl.lm.prompts import Encoded


class Seq2SeqScorer(LanguageModel):
    """Runs each prompt once for all its answers. An encoder reads both ways, so prompts cannot share a prefix."""

    _builder = AutoModelForSeq2SeqLM

    def _batches(self, prompts: Sequence[Encoded], trains: bool) -> Iterator[Batch]:
        """Prompts of like length, which need little padding."""
        lengths = [len(prompt.prefix + prompt.body) for prompt in prompts]
        for indices in padded_batches(lengths, self.batch_tokens):
            yield indices, [prompts[index] for index in indices]

    def _answer_sums(self, batch: Sequence[Encoded], memory: Any = None) -> torch.Tensor:
        inputs = padded([prompt.prefix + prompt.body for prompt in batch], self.network.device)
        first = self.network.generation_config.decoder_start_token_id
        start = self.network(
            input_ids=inputs.clamp(min=0),
            attention_mask=inputs >= 0,
            decoder_input_ids=inputs.new_full((len(batch), 1), first),
            use_cache=True,
        )
        answers = padded([answer for prompt in batch for answer in prompt.answers], inputs.device)
        owners = inputs.new_tensor([index for index, prompt in enumerate(batch) for _ in prompt.answers])
        at_once = max(1, 3 * self.batch_tokens // inputs.shape[1])  # each answer holds a copy of its prompt's keys
        sums = []
        for tokens, rows in zip(answers.split(at_once), owners.split(at_once), strict=True):
            cache = copy.deepcopy(start.cache)
            cache.batch_select_indices(rows)
            rest = self.network(
                encoder_outputs=(start.encoder_last_hidden_state[rows],),
                attention_mask=inputs[rows] >= 0,
                decoder_input_ids=tokens[:, :-1].clamp(min=0),
                cache=cache,
            )
            sums.append(summed(torch.cat([start.logits[rows], rest.logits], 1), tokens))
        return torch.cat(sums)
