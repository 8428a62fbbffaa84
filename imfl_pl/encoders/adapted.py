"""An encoder whose top layers can be tuned."""

import torch
from torch import nn

from imfl_pl.encoders.int8 import quantise
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.lm import kernels
from imfl_pl.lm.families import layer_stack


def adapt(encoder: SentenceEncoder, layers: int, rank: int, dtype: torch.dtype) -> None:
    """Freeze it in `dtype`, and give its top `layers` LoRA adapters. One with no layers has its word vectors tuned."""
    from peft import LoraConfig, inject_adapter_in_model

    if not encoder.has_layers:
        return
    encoder.requires_grad_(False).to(torch.float32 if dtype == torch.int8 else dtype)
    stack = layer_stack(encoder.model[0]) or encoder
    top = {part for layer in list(stack.children())[-layers:] for part in layer.modules()}
    names = [name for name, one in encoder.named_modules() if one in top and type(one) is nn.Linear]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), encoder)
    for parameter in encoder.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    if dtype == torch.int8:
        quantise(encoder)
    kernels.speed_up(encoder)


def merge(encoder: SentenceEncoder) -> None:
    """Leave plain layers, which hold what their adapters have learnt."""
    from peft.tuners.lora import Linear

    for parent in list(encoder.modules()):
        vars(parent).pop("forward", None)  # that of `speed_up`
        for name, layer in parent.named_children():
            if isinstance(layer, Linear):
                layer.merge()
                setattr(parent, name, layer.get_base_layer())
