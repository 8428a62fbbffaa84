"""An encoder-decoder such as Flan-T5. At the sizes that a CPU can run, these follow instructions best."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM

from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.packing import padded_batches
from imfl_pl.lm.padded import continued_sums, padded
from imfl_pl.lm.prompts import Encoded


class Seq2SeqScorer(LanguageModel):
    """Runs each prompt once for all its answers. An encoder reads both ways, so prompts cannot share a prefix."""

    _builder = AutoModelForSeq2SeqLM

    def _batches(self, prompts: Sequence[Encoded], trains: bool) -> Iterator[list[int]]:
        """Group prompts of like length, which need little padding."""
        return padded_batches([len(prompt.tokens) for prompt in prompts], self.batch_tokens)

    def _answer_sums(self, batch: Sequence[Encoded], memory: Any = None) -> torch.Tensor:
        inputs = padded([prompt.tokens for prompt in batch], self.network.device)
        first = self.network.generation_config.decoder_start_token_id
        start = self.network(
            input_ids=inputs.clamp(min=0),
            attention_mask=inputs >= 0,
            decoder_input_ids=inputs.new_full((len(batch), 1), first),
            use_cache=True,
        )

        def go_on(tokens: torch.Tensor, rows: torch.Tensor) -> Any:
            cache = copy.deepcopy(start.cache)
            cache.batch_select_indices(rows)
            return self.network(
                encoder_outputs=(start.encoder_last_hidden_state[rows],),
                attention_mask=inputs[rows] >= 0,
                decoder_input_ids=tokens,
                cache=cache,
            ).logits

        at_once = max(1, 3 * self.batch_tokens // inputs.shape[1])  # each answer holds a copy of its prompt's keys
        return continued_sums(batch, start.logits, go_on, at_once)
