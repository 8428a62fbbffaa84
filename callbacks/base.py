"""What the callbacks need from the Trainer."""

from collections.abc import Sequence

from lightning.pytorch import LightningModule, Trainer

from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.metrics import Prediction, predict


def active_data(trainer: Trainer) -> ActiveDataModule:
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ActiveDataModule) or not hasattr(data, "ledger"):
        raise InputError("These callbacks need a run. Call `fit_rounds(model, data, make_trainer)` in place of `fit`.")
    return data


def predict_after_fit(trainer: Trainer, module: LightningModule, items: Sequence[Item]) -> list[Prediction]:
    """By `on_fit_end`, Lightning has moved the module to the CPU and turned mixed precision off."""
    module.to(trainer.strategy.root_device)
    with trainer.precision_plugin.forward_context():
        return predict(module, items, active_data(trainer).task)
