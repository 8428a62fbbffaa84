"""One progress bar for a whole fit, on stderr."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from imfl_pl.console import progress


class FitProgress(ProgressBar):
    """This bar counts the steps of all the epochs."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = progress("Training", int(trainer.estimated_stepping_batches), "step")

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *arguments: Any) -> None:
        self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
        self._bar.update(trainer.global_step - self._bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.close()

    def enable(self) -> None:
        """Lightning asks this of every bar. Ours has nothing to switch."""

    disable = enable
