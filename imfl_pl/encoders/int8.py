"""Linear layers in 8 bits, with a scale for each token and each output, so that no text depends on its batch.

A few of a transformer's features are far larger than the rest, and would use up the 8 bits. So inputs and weights are
first turned by the same Hadamard rotation, which spreads those out and leaves the product as it was. The idea is
QuaRot's (Ashkboos and others, https://arxiv.org/abs/2404.00456).
"""

import functools
import math

import torch
from scipy.linalg import hadamard
from torch import nn

from imfl_pl.lm import hardware, kernels

_BLOCK = 32  # features that are turned together


@functools.cache
def _has_instructions() -> bool:
    """Without them, torch's integer product is a plain loop."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def is_faster() -> bool:
    return _has_instructions() and hardware.default_device().type == "cpu"


def quantise(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, Int8Linear(layer))


class Int8Linear(nn.Module):
    """Where there are no instructions for it, the same whole numbers are multiplied as floats."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        block, weight = math.gcd(_BLOCK, layer.in_features), layer.weight.detach().float()
        self.rotation = torch.from_numpy(hadamard(block) / math.sqrt(block)).to(weight)
        whole, scales = self._rounded(weight)
        self.whole = whole.to(torch.int8) if weight.is_cpu and _has_instructions() else whole
        self.scales = scales[:, 0]
        self.bias = torch.zeros_like(self.scales) if layer.bias is None else layer.bias.detach().float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        whole, scales = self._rounded(inputs.reshape(-1, inputs.shape[-1]).float())
        if self.whole.is_floating_point():
            sums = kernels.product(whole, self.whole)
        else:
            sums = torch._int_mm(whole.to(torch.int8), self.whole.T)
        return torch.addcmul(self.bias, sums * scales, self.scales).view(*inputs.shape[:-1], -1).to(inputs.dtype)

    def _rounded(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        turned = kernels.product(rows.reshape(-1, len(self.rotation)), self.rotation).view(rows.shape)
        scales = turned.abs().amax(1, keepdim=True).clamp_(min=1e-12) / 127
        return turned.div_(scales).round_(), scales
