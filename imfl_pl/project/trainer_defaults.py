"""The defaults of Lightning's Trainer, which must not pass for the user's own choices."""

import inspect
from typing import Any

from lightning.pytorch import Trainer

TRAINER_DEFAULTS = {key: one.default for key, one in inspect.signature(Trainer).parameters.items()}


def without_lightnings_defaults(trainer: dict[str, Any]) -> dict[str, Any]:
    """Format 1 saved them all. With a strategy, `devices: auto` is that of a shipped config."""
    if not trainer.keys() >= TRAINER_DEFAULTS.keys():
        return trainer
    kept = {"devices"} if trainer["strategy"] != "auto" else set()
    return {key: value for key, value in trainer.items() if key in kept or value != TRAINER_DEFAULTS.get(key)}
