"""Linear layers in 8 bits, with a scale for each token and each output, so that no text depends on its batch.

A few of a transformer's features are far larger than the rest, and would use up the 8 bits. So inputs and weights are
first turned by the same Hadamard rotation, which spreads those out and leaves the product as it was. The idea is
QuaRot's (Ashkboos and others, https://arxiv.org/abs/2404.00456).

Weights use 7 of their bits. AVX2 adds pairs of products in 16 bits, and so these never overflow: the sums are exact,
and the same on every processor.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from imfl_pl.lm import hardware, kernels

_BLOCK = 32  # features that are turned together
MOST_INPUT = 127
MOST_WEIGHT = 63
ZERO = 128  # of the inputs, which the processor takes without a sign
LEAST_SIZE = 1e-30  # so that a row of zeros has a scale


def is_faster() -> bool:
    """Say whether 8 bits are faster than 32 on the device in use."""
    return kernels.HAS_ONEDNN and hardware.default_device().type == "cpu"


def quantise(model: nn.Module) -> None:
    """Replace a model's frozen linear layers with 8-bit ones."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and not layer.weight.requires_grad:
                setattr(parent, name, Int8Linear(layer))


@contextlib.contextmanager
def quick_training() -> Iterator[None]:
    """Train in bf16 where the CPU has instructions for it. That is faster than rounding every input and gradient."""
    if hardware.choose_dtype("auto", torch.device("cpu")) != torch.bfloat16:
        yield
        return
    # In bf16, the backward pass of torch's fused attention takes as long as all the rest of a step.
    with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
        yield


def rotation(weight: torch.Tensor) -> torch.Tensor:
    """Give the Hadamard matrix that turns each block of a layer's input features. Shape: (block, block)."""
    block = math.gcd(_BLOCK, weight.shape[1])
    return torch.from_numpy(hadamard(block) / math.sqrt(block)).to(weight.device, torch.float32)


def rounded(rows: torch.Tensor, rotation: torch.Tensor, most: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the turned rows as whole numbers up to `most`, and each row's scale, of shape (rows, 1)."""
    turned = kernels.product(rows.reshape(-1, len(rotation)), rotation).view(rows.shape)
    scales = torch.maximum(turned.amax(1, keepdim=True), -turned.amin(1, keepdim=True)).clamp_(min=LEAST_SIZE) / most
    return turned.div_(scales).round_(), scales


class Int8Linear(nn.Module):
    """A frozen linear layer in 8 bits.

    Gradients pass through it in 8 bits too, to the adapters below. In `quick_training` it works in bf16 instead.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() and inputs.is_cpu and torch.is_autocast_enabled("cpu"):
            return nn.functional.linear(inputs, self.weight_in_bf16, self.bias)
        outputs = _Product.apply(inputs.reshape(-1, inputs.shape[-1]).float(), self)
        return outputs.view(*inputs.shape[:-1], -1).to(inputs.dtype)

    @functools.cached_property
    def weight_in_bf16(self) -> torch.Tensor:
        return self.weight.bfloat16()

    @functools.cached_property
    def matrix(self) -> "_Matrix":
        return _Matrix(self.weight)

    @functools.cached_property
    def transposed(self) -> "_Matrix":
        return _Matrix(self.weight.T)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, layer: Int8Linear) -> torch.Tensor:
        context.layer = layer
        outputs = layer.matrix.times(inputs)
        return outputs if layer.bias is None else outputs.add_(layer.bias)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.layer.transposed.times(gradients[0]), None


class _Matrix:
    """A weight matrix in 8 bits. Where there are no instructions for it, its whole numbers are multiplied as floats."""

    def __init__(self, weight: torch.Tensor) -> None:
        self.rotation = rotation(weight)
        whole, scales = rounded(weight.float(), self.rotation, MOST_WEIGHT)
        self.is_packed = weight.is_cpu and kernels.HAS_ONEDNN
        self.whole = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None) if self.is_packed else whole
        self.scales = scales[:, 0]
        self.zeros = torch.zeros(len(scales), dtype=torch.long)

    def times(self, rows: torch.Tensor) -> torch.Tensor:
        """Compute `rows @ weight.T`, from the shape (rows, inputs) to (rows, outputs)."""
        with torch.autocast(rows.device.type, enabled=False):
            whole, scales = rounded(rows, self.rotation, MOST_INPUT)
            if not self.is_packed:
                return kernels.product(whole, self.whole).mul_(self.scales).mul_(scales)
        unsigned = whole.to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO)
        factors = (unsigned, 1.0, ZERO, self.whole, self.scales, self.zeros)
        return torch.ops.onednn.qlinear_pointwise(*factors, None, 1.0, 0, torch.float32, "none", [], "").mul_(scales)
