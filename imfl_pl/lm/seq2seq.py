"""Scoring with an encoder-decoder such as Flan-T5. At the sizes that a CPU can run, these follow instructions best."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM

from imfl_pl.items import Prompt
from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.prompts import Encoded

_ANSWERS_AT_ONCE = 8  # each holds a copy of the prompt's keys and values


class Seq2SeqScorer(LanguageModel):
    """Runs each prompt once for all its answers. An encoder reads both ways, so prompts cannot share a prefix."""

    _builder = AutoModelForSeq2SeqLM

    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int = 64) -> list[str]:
        raise NotImplementedError("An encoder-decoder only scores answers. Use a causal LM to write them.")

    def _answer_sums(self, batch: Sequence[Encoded], memory: Any = None) -> torch.Tensor:
        return torch.cat([self._sums_of(prompt) for prompt in batch])

    def _sums_of(self, prompt: Encoded) -> torch.Tensor:
        device = self.network.device
        start = self.network(
            input_ids=torch.tensor([prompt.prefix + prompt.body], device=device),
            decoder_input_ids=torch.tensor([[self.network.generation_config.decoder_start_token_id]], device=device),
            use_cache=True,
        )
        answers = pad_sequence([torch.tensor(answer, device=device) for answer in prompt.answers], True, -1)
        sums = []
        for padded in answers.split(_ANSWERS_AT_ONCE):
            tokens, cache = padded.clamp(min=0), copy.deepcopy(start.cache)
            cache.batch_repeat_interleave(len(tokens))
            rest = self.network(
                encoder_outputs=(start.encoder_last_hidden_state.expand(len(tokens), -1, -1),),
                decoder_input_ids=tokens[:, :-1],
                cache=cache,
            )
            logits = torch.cat([start.logits.expand(len(tokens), -1, -1), rest.logits], 1)
            log_probs = logits.log_softmax(-1, dtype=torch.float32).gather(2, tokens[..., None])[..., 0]
            sums.append(log_probs.where(padded >= 0, 0).sum(1))
        return torch.cat(sums)
