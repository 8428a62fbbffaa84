"""What any Trainer needs for one of a run's fits, which are short, many, and sometimes empty."""

import contextlib
import math
import signal
from collections.abc import Iterator, Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import BatchSizeFinder, LearningRateFinder

from imfl_pl.callbacks.monitors import BestWeights, RenewMonitors
from imfl_pl.callbacks.shared_work import SharedWork
from imfl_pl.callbacks.wiring import others_than_ours
from imfl_pl.errors import InputError
from imfl_pl.patching import replaced
from imfl_pl.rounds.fit_plan import FitPlan
from imfl_pl.students import Student
from imfl_pl.team import Team


def require_suitable(trainer: Any, module: LightningModule) -> None:
    """Refuse the Trainer's features that cannot work in a run, before anybody is asked."""
    for callback in trainer.callbacks:
        if isinstance(callback, LearningRateFinder | BatchSizeFinder):
            raise InputError(
                f"The Trainer has a {type(callback).__name__}, as `Tuner` gives it, but a run's first fit has no "
                "labels to search with. Leave it out, or search on a data loader of the run's exported labels."
            )
    if isinstance(module, Student) and trainer.precision.endswith("-true") and trainer.precision != "32-true":
        raise InputError(
            f"`trainer.precision` is {trainer.precision}, and {type(module).__name__} trains its weights in 32 bits. "
            "Set it to bf16-mixed. For the frozen weights' type, set `model.precision`."
        )


def arranged(users: Sequence[Callback], team: Team, ours: Sequence[Callback]) -> list[Callback]:
    """List a fit's callbacks. Only the lead has `ours`, which can give orders to the helpers."""
    everyones = [*others_than_ours(users), RenewMonitors(), _LogInEveryEpoch()]
    if team.rank:
        return [*everyones, SharedWork(team, begins=True)]
    return [*everyones, SharedWork(team, begins=True), BestWeights(team), *ours, SharedWork(team, begins=False)]


@contextlib.contextmanager
def allowing_no_steps(module: LightningModule, plan: FitPlan) -> Iterator[None]:
    """Let a fit with no examples go without an optimiser, where a schedule such as `OneCycleLR` refuses 0 steps."""
    configure = module.configure_optimizers

    def configure_optimizers() -> Any:
        try:
            return configure()
        except (ValueError, ZeroDivisionError):
            return None

    if plan.training or type(module).configure_optimizers is LightningModule.configure_optimizers:
        yield
    else:
        with replaced(module, "configure_optimizers", configure_optimizers):
            yield


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C be only an interrupt. Lightning would exit, and leave the process ignoring any more of them."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, handler)
            raise ending.__context__ from None
        raise


class _LogInEveryEpoch(Callback):
    """By default, Lightning would log no loss of a fit under 50 steps. This shortens the interval to an epoch's."""

    def on_train_start(self, trainer: Any, pl_module: LightningModule) -> None:
        steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        if trainer.max_steps > 0:
            steps = min(steps, trainer.max_steps)
        trainer.log_every_n_steps = min(trainer.log_every_n_steps, steps)
