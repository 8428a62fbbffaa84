"""Attention over a packed row, plugged into transformers' own models.

Prompts in a row never attend to each other, so the row is attended in small blocks, each with the prefix in front.
The cost then grows with the row's length, not with its square.
"""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from imfl_pl.lm.packing import Row

NAME = "imfl_packed"
PrefixMemory = dict[int, tuple[torch.Tensor, torch.Tensor]]  # the prefix's keys and values, by layer

# Families whose scores and gradients the tests compare with a plain pass. Others may scale logits, cap attention or
# look through a window, and a packed row would then give wrong numbers without any error.
_FAMILIES = {"gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3"}
_FIXED_ROPE = {"default", "linear", "llama3", "yarn"}


def can_pack(config: Any) -> bool:
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    return config.model_type in _FAMILIES and rope in _FIXED_ROPE and not getattr(config, "sliding_window", None)


def packed_attention(
    module: Any,
    query: torch.Tensor,  # (1, heads, length, width)
    key: torch.Tensor,  # (1, key heads, length, width)
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    row: Row | None = None,
    prefix_memory: PrefixMemory | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    if row is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    dtype, groups = query.dtype, query.shape[1] // key.shape[1]
    if query.is_cpu:  # the CPU kernel is slower in bf16, three times so in the backward pass
        query, key, value = query.float(), key.float(), value.float()
    elif groups > 1:  # the fused GPU kernel that takes a mask wants equal head counts
        key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    options = {
        "dropout_p": kwargs.get("dropout", 0.0),
        "scale": kwargs.get("scaling"),
        "enable_gqa": query.shape[1] != key.shape[1],
    }
    sizes = [row.prefix_fed, *(sum(len(strip.mask) for strip in block) for block in row.blocks)]
    (prefix_query, *queries), (prefix_key, *keys), (prefix_value, *values) = (
        part.split(sizes, dim=2) for part in (query, key, value)
    )
    outputs = []
    if row.prefix_fed:
        outputs.append(scaled_dot_product_attention(prefix_query, prefix_key, prefix_value, is_causal=True, **options))
    if prefix_memory is not None:
        if module.layer_idx not in prefix_memory:
            prefix_memory[module.layer_idx] = (prefix_key.clone(), prefix_value.clone())
        prefix_key, prefix_value = prefix_memory[module.layer_idx]
    for block, block_query, block_key, block_value in zip(row.blocks, queries, keys, values, strict=True):
        memory = torch.cat([prefix_key, block_key], 2), torch.cat([prefix_value, block_value], 2)
        for strip, strip_query in zip(block, block_query.split([len(s.mask) for s in block], dim=2), strict=True):
            seen_key, seen_value = (part if strip.keys is None else part.index_select(2, strip.keys) for part in memory)
            mask = strip.mask.to(query.dtype)
            outputs.append(scaled_dot_product_attention(strip_query, seen_key, seen_value, mask, **options))
    return torch.cat([output.transpose(1, 2) for output in outputs], 1).to(dtype), None


AttentionInterface.register(NAME, packed_attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
