"""The learning rate of a fit."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler


def rising_then_falling(optimizer: torch.optim.Optimizer, steps: int, warmup: int) -> OptimizerLRScheduler:
    """Linearly, and at the end to zero."""
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
