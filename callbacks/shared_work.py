"""The start and the end of a fit, at which the lead's callbacks can share work with the other processes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything

from imfl_pl.items import Item
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take
from imfl_pl.students.batching import share_of_this_process
from imfl_pl.students.prediction import Predict, Prediction, predict, traits_of
from imfl_pl.team import Team, joined, share_of


@dataclass(eq=False)
class SharedWork(Callback):
    """Between two of these callbacks, the helpers take the lead's orders.

    The one that `begins` stands before our callbacks, or in a helper in their place. The other stands after them.
    """

    team: Team
    begins: bool

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        self.team.jobs["score"] = functools.partial(_score_share, trainer)
        self.on_fit_end(trainer, pl_module)
        seed_everything(trainer.datamodule.plan.own_seed % 2**32, verbose=False)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.begins:
            self.team.meet()
        else:
            self.team.release()


def scorer(trainer: Trainer, run: Run, likeliest_at: float | None = None) -> Predict:
    """Give a function by which each process scores a share. Of a probe, only the embedding is shared."""

    def score(items: Sequence[Item]) -> list[Prediction]:
        if not (items and run.team.is_listening) or traits_of(trainer.lightning_module).reads_embeddings:
            return _score(trainer, items, likeliest_at)
        shares = dict(run.team.everywhere("score", items, likeliest_at))
        return list(joined(take(shares, sorted(shares)), len(items)))

    return score


def _score_share(trainer: Trainer, items: Sequence[Item], likeliest_at: float | None) -> tuple[int, list[Prediction]]:
    part, parts = share_of_this_process(trainer)
    return part, _score(trainer, share_of(items, part, parts), likeliest_at)


def _score(trainer: Any, items: Sequence[Item], likeliest_at: float | None) -> list[Prediction]:
    # By `on_fit_end`, Lightning has moved most modules to the CPU and turned mixed precision off.
    trainer.lightning_module.to(trainer.strategy.root_device)
    with trainer.precision_plugin.forward_context():
        return predict(trainer.lightning_module, items, trainer.datamodule.task, likeliest_at)
