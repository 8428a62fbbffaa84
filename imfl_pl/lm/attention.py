"""Attention over a packed row, plugged into transformers' own models.

Prompts in a row never attend to each other, so the row is attended in small blocks, each with the prefix in front.
The cost then grows with the row's length, not with its square.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import dropout, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

from imfl_pl.lm.families import caps_attention
from imfl_pl.lm.packing import Row

# The two differ in the masks that transformers builds to generate.
NAME = "imfl_packed"
_CAPPED = "imfl_packed_capped"
KeysAndValues = Sequence[torch.Tensor]  # the two tensors, each (1, key heads, length, width)
PrefixMemory = dict[int, KeysAndValues]  # of what earlier rows have fed, by layer


def name_for(config: Any) -> str:
    """Name the attention that a packed family is loaded with."""
    return _CAPPED if caps_attention(config) else NAME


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
    """Attend over a packed `row`, or with none in the usual way. The output's shape: (1, length, heads, width)."""
    cap = kwargs.get("softcap")
    options = {"dropout_p": kwargs.get("dropout", 0.0), "scale": kwargs.get("scaling")}
    if row is None and cap:
        return _capped(query, key, value, attention_mask, cap=cap, **options).transpose(1, 2).contiguous(), None
    if row is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    dtype = query.dtype
    groups = query.shape[1] // key.shape[1]
    window = kwargs.get("sliding_window")
    if query.is_cpu:  # the CPU kernel is slower in bf16, three times so in the backward pass
        query = query.float()
        key = key.float()
        value = value.float()
    elif groups > 1:  # the fused GPU kernel that takes a mask wants equal head counts
        key = key.repeat_interleave(groups, 1)
        value = value.repeat_interleave(groups, 1)
    fused: Any = functools.partial(scaled_dot_product_attention, enable_gqa=query.shape[1] != key.shape[1], **options)
    attend: Any = functools.partial(_capped, cap=cap, **options) if cap else fused
    # Along the row: the prefix, if it is fed, and then each block.
    sizes = [row.prefix_tokens, *(sum(len(chunk.mask) for chunk in block) for block in row.blocks)]
    prefix_query, *queries = query.split(sizes, 2)
    prefix: KeysAndValues
    prefix, *blocks = zip(key.split(sizes, 2), value.split(sizes, 2), strict=True)
    outputs = []
    if row.prefix_tokens:
        if cap or (window and window < row.prefix_tokens):
            outputs.append(attend(prefix_query, *prefix, _causal_mask(prefix_query, window)))
        else:
            outputs.append(fused(prefix_query, *prefix, is_causal=True))
    if prefix_memory is not None:
        layer = module.layer_idx
        if layer not in prefix_memory:
            prefix_memory[layer] = [part.clone() for part in prefix]
        prefix = prefix_memory[layer]
        if row.kept is not None:
            prefix_memory[layer] = _joined(prefix, _selected((key, value), row.kept))
    for chunks, block_query, block in zip(row.blocks, queries, blocks, strict=True):
        visible = _joined(prefix, block)
        for chunk, chunk_query in zip(chunks, block_query.split([len(one.mask) for one in chunks], 2), strict=True):
            mask = chunk.mask_within(window).to(query.dtype)
            outputs.append(attend(chunk_query, *_selected(visible, chunk.keys), mask))
    return torch.cat([output.transpose(1, 2) for output in outputs], 1).to(dtype), None


def _joined(first: KeysAndValues, second: KeysAndValues) -> KeysAndValues:
    return [torch.cat(parts, 2) for parts in zip(first, second, strict=True)]


def _selected(both: KeysAndValues, places: torch.Tensor | None) -> KeysAndValues:
    """Keep those at some places of the row, or with None all of them."""
    return both if places is None else [part.index_select(2, places) for part in both]


def _causal_mask(query: torch.Tensor, window: int | None) -> torch.Tensor:
    length = query.shape[2]
    hidden = query.new_full((length, length), -torch.inf)
    return hidden.triu(1) + hidden.tril(-window) if window else hidden.triu(1)


def _capped(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, cap: float, dropout_p: float, scale: Any
) -> torch.Tensor:
    """Attend with a bound on each score, as Gemma 2 does. The fused kernels cannot do that."""
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (key, value))
    scores = torch.tanh(query @ key.mT * (scale / cap)) * cap
    weights = (scores if mask is None else scores + mask).softmax(-1, dtype=torch.float32)
    return dropout(weights.to(value.dtype), dropout_p) @ value


AttentionInterface.register(NAME, packed_attention)
AttentionInterface.register(_CAPPED, packed_attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
AttentionMaskInterface.register(_CAPPED, eager_mask)
