"""An encoder-decoder such as Flan-T5. At the sizes that a CPU can run, these follow instructions best."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM

from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.packing import padded_batches
from imfl_pl.lm.prompts import Encoded, Tokens


class Seq2SeqScorer(LanguageModel):
    """Runs each prompt once for all its answers. An encoder reads both ways, so prompts cannot share a prefix."""

    _builder = AutoModelForSeq2SeqLM

    def _batches(self, prompts: Sequence[Encoded]) -> Iterator[tuple[list[int], Sequence[Encoded]]]:
        """Prompts of like length, which need little padding."""
        lengths = [len(prompt.prefix + prompt.body) for prompt in prompts]
        for indices in padded_batches(lengths, self.batch_tokens):
            yield indices, [prompts[index] for index in indices]

    def _answer_sums(self, batch: Sequence[Encoded], memory: Any = None) -> torch.Tensor:
        inputs = self._padded([prompt.prefix + prompt.body for prompt in batch])
        first = self.network.generation_config.decoder_start_token_id
        start = self.network(
            input_ids=inputs.clamp(min=0),
            attention_mask=inputs >= 0,
            decoder_input_ids=inputs.new_full((len(batch), 1), first),
            use_cache=True,
        )
        answers = self._padded([answer for prompt in batch for answer in prompt.answers])
        owners = inputs.new_tensor([index for index, prompt in enumerate(batch) for _ in prompt.answers])
        at_once = max(1, 3 * self.batch_tokens // inputs.shape[1])  # each answer holds a copy of its prompt's keys
        sums = []
        for padded, rows in zip(answers.split(at_once), owners.split(at_once), strict=True):
            tokens, cache = padded.clamp(min=0), copy.deepcopy(start.cache)
            cache.batch_select_indices(rows)
            rest = self.network(
                encoder_outputs=(start.encoder_last_hidden_state[rows],),
                attention_mask=inputs[rows] >= 0,
                decoder_input_ids=tokens[:, :-1],
                cache=cache,
            )
            logits = torch.cat([start.logits[rows], rest.logits], 1)
            log_probs = logits.log_softmax(-1, dtype=torch.float32).gather(2, tokens[..., None])[..., 0]
            sums.append(log_probs.where(padded >= 0, 0).sum(1))
        return torch.cat(sums)

    def _padded(self, rows: Sequence[Tokens]) -> torch.Tensor:
        return pad_sequence([torch.tensor(row, device=self.network.device) for row in rows], True, -1)
