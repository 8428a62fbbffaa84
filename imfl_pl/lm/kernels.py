"""Faster forward passes for a model's frozen linear layers and their adapters. Weights and results stay the same.

This is the one place that uses torch's private `mkldnn._linear_pointwise`, and that stands in for peft's forward pass.
Each has the library's plain path beside it.
"""

import os
import sys
import types
from typing import Any

import torch
from torch import nn

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if HAS_ONEDNN else None

# oneDNN keeps a kernel for each of the last 1,024 shapes. Every packed row is a new shape, and the kept kernels
# fragment the heap so that memory grows all through a run. Both variables are read at the first product.
os.environ.setdefault("LRU_CACHE_CAPACITY", "48")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "48")


def speed_up(model: nn.Module) -> None:
    """Swap in the faster passes wherever they apply. Call it again after adding LoRA layers."""
    lora = sys.modules.get("peft.tuners.lora")  # peft loads slowly, and a model with an adapter has loaded it
    for module in model.modules():
        if type(module) is nn.Linear:
            module.forward = types.MethodType(_linear_forward, module)  # type: ignore[method-assign]
        elif lora and type(module) is lora.Linear:
            module.forward = types.MethodType(_lora_forward, module)


def keep_4bit_trainable(model: nn.Module) -> None:
    """Stop bitsandbytes from repacking a weight when it is first scored with, in a form that passes no gradient."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            vars(module)["support_avx512bf16_for_cpu"] = False


def product(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Compute `inputs @ weight.T + bias`, outside autograd.

    For fp32 on a CPU torch uses MKL, which reaches under half of oneDNN's rate on AMD processors.
    """
    if _ONEDNN_LINEAR and inputs.is_cpu and inputs.dtype == torch.float32:
        return _ONEDNN_LINEAR(inputs.contiguous(), weight, bias, "none", [], "")
    return nn.functional.linear(inputs, weight, bias)


class _FrozenLinear(torch.autograd.Function):
    """A linear layer whose weights get no gradient, with `product` in both directions."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.weight = weight
        return product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return product(gradients[0], context.weight.T), None, None


class _AdaptedLinear(torch.autograd.Function):
    """A frozen layer and its adapter in one step, which adds the low-rank part in place in both directions."""

    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, down: torch.Tensor, up: torch.Tensor, base: Any, scale: float
    ) -> Any:
        low_rank = product(inputs, down) * scale  # (tokens, rank)
        context.save_for_backward(inputs, low_rank, down, up)
        context.weight = base.weight
        context.scale = scale
        return product(inputs, base.weight, base.bias).addmm_(low_rank, up.T)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        inputs, low_rank, down, up = context.saved_tensors
        outer = gradients[0].contiguous()  # (tokens, outputs)
        inner = product(outer, up.T) * context.scale  # (tokens, rank)
        to_inputs = product(outer, context.weight.T).addmm_(inner, down) if context.needs_input_grad[0] else None
        return to_inputs, product(inner.T, inputs.T), product(low_rank.T, outer.T).T, None, None


def _is_frozen_on_cpu(layer: nn.Module, inputs: torch.Tensor) -> bool:
    trains = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in layer.parameters())
    return type(layer) is nn.Linear and inputs.is_cpu and not trains and not torch.is_autocast_enabled("cpu")


def _linear_forward(layer: nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    if _is_frozen_on_cpu(layer, inputs):
        return _FrozenLinear.apply(inputs, layer.weight, layer.bias)
    return nn.functional.linear(inputs, layer.weight, layer.bias)


def _lora_forward(layer: Any, inputs: torch.Tensor, **options: Any) -> torch.Tensor:
    """Do peft's pass without its fp32 copy of the input and its three passes over the output."""
    if options or layer.merged or layer.disable_adapters or layer.lora_variant or len(layer.active_adapters) != 1:
        return type(layer).forward(layer, inputs, **options)
    (adapter,) = layer.active_adapters
    flat = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    scale = layer.scaling[adapter]
    down, up = (matrices[adapter].weight.to(flat.dtype) for matrices in (layer.lora_A, layer.lora_B))
    dropped = layer.lora_dropout[adapter](flat)
    if dropped is flat and _is_frozen_on_cpu(layer.base_layer, flat):
        outputs = _AdaptedLinear.apply(flat, down, up, layer.base_layer, scale)
    else:
        outputs = torch.addmm(layer.base_layer(flat), dropped @ down.T, up.T, alpha=scale)
    return outputs.view(*inputs.shape[:-1], -1)
