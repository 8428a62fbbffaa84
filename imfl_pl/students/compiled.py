"""A module that `torch.compile` has wrapped."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.compile import from_compiled
from torch._dynamo import OptimizedModule


def unwrapped(model: Any) -> LightningModule:
    """Give the LightningModule itself, with its steps compiled, as a Trainer would. A run knows it by its class."""
    if not (isinstance(model, OptimizedModule) and isinstance(model._orig_mod, LightningModule)):
        return model
    module = model._orig_mod if model._orig_mod._compiler_ctx else from_compiled(model)
    keep_logging_uncompiled(module)
    return module


def keep_logging_uncompiled(module: Any) -> None:
    """Keep the compiler out of a compiled module's `self.log`, in which it can crash, and has nothing to gain."""
    if module._compiler_ctx and "log" not in vars(module):
        module.log = torch.compiler.disable(module.log)
        module.log_dict = torch.compiler.disable(module.log_dict)
