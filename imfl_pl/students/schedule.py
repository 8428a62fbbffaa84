"""The length of a fit, and its learning rate."""

from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler


def trainer_arguments(wanted: int, examples: int, most_epochs: int) -> dict[str, Any]:
    """Give the Trainer arguments of a fit that goes through its `examples` until it has seen about `wanted`."""
    epochs = round(wanted / max(1, examples))
    return {"max_epochs": min(most_epochs, max(1, epochs)), "gradient_clip_val": 1.0}


def rising_then_falling(
    optimizer: torch.optim.Optimizer, trainer: Trainer, most_warmup: int | None = None, second_peak: float = 1.0
) -> OptimizerLRScheduler:
    """Schedule a rate that rises for a tenth of the steps, and then falls linearly to zero.

    In a fit with two stages it does so in each, since the person's labels would otherwise get only the lowest rates.
    The `second_peak` is the height of the second stage's, as a share of the first's.
    """
    steps = max(1, int(trainer.estimated_stepping_batches))
    plan = getattr(trainer.datamodule, "plan", None)  # type: ignore[attr-defined]
    epoch_steps = steps
    first_steps = 0
    last_peak = 1.0
    if plan and 0 < plan.first_stage < len(plan.training):
        epoch_steps = max(1, steps // max(1, trainer.max_epochs or 1))
        first_steps = epoch_steps * plan.first_stage // len(plan.training)
        last_peak = second_peak

    def factor(step: int) -> float:
        step %= epoch_steps
        if step < first_steps:
            return _triangle(step, first_steps, most_warmup)
        return last_peak * _triangle(step - first_steps, epoch_steps - first_steps, most_warmup)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _triangle(step: int, steps: int, most_warmup: int | None) -> float:
    warmup = steps // 10 if most_warmup is None else min(most_warmup, steps // 10)
    return min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))
