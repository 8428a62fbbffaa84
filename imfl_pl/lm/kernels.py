"""Faster forward passes for a model's layers. The layers, their weights and their results stay the same."""

import types
from typing import Any

import torch
from torch import nn
from torch.nn import functional


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`functional.linear`. With frozen fp32 weights on a CPU it goes through oneDNN, which torch skips for fp32.

    torch's own choice, MKL, leaves AVX-512 unused on AMD processors and reaches under half of oneDNN's rate there.
    """
    trains = torch.is_grad_enabled() and (weight.requires_grad or (bias is not None and bias.requires_grad))
    if inputs.is_cpu and inputs.dtype == torch.float32 and _HAS_ONEDNN and not (trains or _autocasts()):
        return _FrozenLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


def speed_up(model: nn.Module) -> None:
    """Swap in the faster passes wherever they apply. Call it again after adding LoRA layers."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.forward = types.MethodType(_linear_forward, module)
        elif type(module).__module__ == "peft.tuners.lora.layer" and hasattr(module, "lora_A"):
            module.forward = types.MethodType(_lora_forward, module)


_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _autocasts() -> bool:
    return torch.is_autocast_enabled("cpu")


def _onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.weight = weight
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _onednn_linear(gradients[0], context.weight.T, None), None, None


def _linear_forward(layer: nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return linear(inputs, layer.weight, layer.bias)


def _lora_forward(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """peft's pass without its fp32 copy of the input and its three passes over the output."""
    if layer.merged or layer.disable_adapters:
        return layer.base_layer(inputs)
    (adapter,) = layer.active_adapters
    flat = inputs.reshape(-1, inputs.shape[-1])
    outputs = layer.base_layer(flat)
    down, up = (matrices[adapter].weight.to(outputs.dtype) for matrices in (layer.lora_A, layer.lora_B))
    low_rank = layer.lora_dropout[adapter](flat) @ down.T
    return torch.addmm(outputs, low_rank, up.T, alpha=layer.scaling[adapter]).view(*inputs.shape[:-1], -1)
