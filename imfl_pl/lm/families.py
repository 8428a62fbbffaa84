"""Which families of models take a packed row, and what each does unlike the others."""

from typing import Any

import torch
from torch import nn

# Those whose scores and gradients the tests compare with a plain pass. Another may do something that a packed row
# leaves out, such as carry a state from token to token, and would then give wrong numbers without any error.
PACKED = {
    "gpt2",
    "gpt_neox",
    "llama",
    "smollm3",
    "mistral",
    "ministral",
    "ministral3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "gemma",
    "gemma2",
    "gemma3",
    "gemma3_text",
    "gemma4_text",
    "phi",
    "phi3",
    "olmo",
    "olmo2",
    "olmo3",
    "granite",
    "granitemoe",
    "granitemoehybrid",
}
_ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention"}


def can_pack(config: Any) -> bool:
    """Say whether a model gives the right numbers for a packed row."""
    text = config.get_text_config()
    only_attends = set(getattr(text, "layer_types", None) or ()) <= _ATTENTION_LAYERS
    return config.model_type in PACKED and only_attends and not getattr(text, "use_bidirectional_attention", False)


def caps_attention(config: Any) -> bool:
    """Say whether a model bounds its attention scores."""
    return getattr(config.get_text_config(), "attn_logit_softcapping", None) is not None


def short_context(config: Any) -> int | None:
    """Give the length beyond which a model with LongRoPE encodes all of a pass's positions in another way."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def final_logits(config: Any, logits: torch.Tensor) -> torch.Tensor:
    """Do to the logits what the model's own forward pass does after its head."""
    cap = getattr(config, "final_logit_softcapping", None)
    if cap:
        return torch.tanh(logits / cap) * cap
    scaling = getattr(config, "logits_scaling", None)
    return logits / scaling if scaling else logits


def layer_stack(model: nn.Module) -> nn.ModuleList:
    """Find a transformer's layers, which are the list of modules with the most weights. Another model's is empty."""
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return max(stacks, key=lambda stack: sum(map(torch.numel, stack.parameters())), default=nn.ModuleList())
