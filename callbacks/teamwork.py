"""The ends of a fit, at which the lead's callbacks can call on the other processes."""

import functools

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl import weights
from imfl_pl.callbacks.base import active_data, score_share
from imfl_pl.callbacks.evaluation import seed_the_fit


class Convene(Callback):
    """In the lead it stands before our callbacks, and in a helper in their place."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def state() -> object:
            whole = weights.whole_state(pl_module)
            return whole if trainer.is_global_zero else None

        active_data(trainer).team.jobs |= {
            "score": functools.partial(score_share, trainer, pl_module),
            "state": state,
            "restore": functools.partial(weights.load_trained, pl_module),
        }
        self.on_fit_end(trainer, pl_module)
        seed_the_fit(active_data(trainer))

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        team = active_data(trainer).team
        if team.rank:
            team.serve()
        else:
            team.is_listening = team.size > 1


class Dismiss(Callback):
    """In the lead it stands after our callbacks."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        active_data(trainer).team.dismiss()

    on_fit_end = on_fit_start
