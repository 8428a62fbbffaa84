"""The rounds under Lightning: one `Trainer.fit` after another."""

from imfl_pl.loop.fit import default_trainer, fit_rounds

__all__ = ["default_trainer", "fit_rounds"]
