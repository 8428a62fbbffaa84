"""A network's pass over one packed row."""

from typing import Any

import torch

from imfl_pl.lm import families
from imfl_pl.lm.attention import PrefixMemory
from imfl_pl.lm.packing import Row
from imfl_pl.sequences import chunked

_READS_AT_ONCE = 128  # each read is a vocabulary's worth of logits


def row_sums(network: Any, row: Row, memory: PrefixMemory | None) -> torch.Tensor:
    """Give the summed log-probability of each of the row's answers. An empty `memory` gets filled."""
    hidden = network.base_model(
        input_ids=row.tokens,
        position_ids=row.positions,
        attention_mask=row.tokens.new_zeros(1, 1, 1, 1, dtype=network.dtype),  # so that none is built
        use_cache=False,
        row=row,
        prefix_memory=memory,
    ).last_hidden_state[0, row.read_at]
    head = network.get_output_embeddings()
    answers = torch.repeat_interleave(row.answer_lengths)  # (answer tokens,) the answer that each belongs to
    sums = torch.zeros(len(row.answer_lengths), device=hidden.device)
    for number, part in enumerate(chunked(hidden, _READS_AT_ONCE)):  # (reads, width)
        log_probs = families.final_logits(network.config, head(part)).log_softmax(-1, dtype=torch.float32)
        here = row.token_read // _READS_AT_ONCE == number
        sums = sums.index_add(0, answers[here], log_probs[row.token_read[here] % _READS_AT_ONCE, row.token_id[here]])
    return sums
