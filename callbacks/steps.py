"""The three steps of a round as callbacks. Each holds its step's settings, and calls the engine at the end of a fit."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.callbacks.save_student import SaveStudent
from imfl_pl.callbacks.shared_work import SharedWork, scorer
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.schedule import BudgetStep
from imfl_pl.rounds.tuning import Tuning

Kind = TypeVar("Kind")


class RoundCallback(Callback):
    """It has an `engine` while its run is open. In a bare `Trainer.fit`, the first of these opens the run."""

    engine: Tuning

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and "engine" not in vars(self):
            from imfl_pl.callbacks.one_round import OneRound  # which is built of the subclasses

            OneRound().begin(trainer, pl_module)


class Acquisition(RoundCallback, AcquisitionStep):
    """Writes the next ask of the open round into the ledger."""

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.engine.acquire(scorer(trainer, self.engine.run))


class Annotation(RoundCallback, AnnotationStep):
    """Collects and saves answers. The LLM is asked once the person has finished, so that it sees those answers."""

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.engine.annotate()


class BudgetDecay(RoundCallback, BudgetStep):
    """Closes a round once its quotas are met. The person's quota halves each round, and the LLM's stays the same."""

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.engine.close_round()


@contextlib.contextmanager
def engine_of(model: LightningModule, data: ActiveDataModule, callbacks: Sequence[Callback]) -> Iterator[Tuning]:
    """For the open run of `data`. The first callback of each kind counts, and a missing one has its defaults."""
    steps = (_first(callbacks, Acquisition), _first(callbacks, Annotation), _first(callbacks, BudgetDecay))
    engine = Tuning(data.run, model, data.training_options, *steps)
    ours = [callback for callback in (*steps, *callbacks) if isinstance(callback, RoundCallback)]
    for callback in ours:
        callback.engine = engine
    try:
        yield engine
    finally:
        for callback in ours:
            callback.__dict__.pop("engine", None)


def plan_next_fit(engine: Tuning, data: ActiveDataModule, buys: bool = True) -> list[Any]:
    """Give `data` its examples. Returns our callbacks for that fit, in their order."""
    data.plan = engine.fits.plan()
    team = engine.run.team
    steps = [engine.acquisition, engine.annotation, engine.budget] if buys else []
    return [SharedWork(team, begins=True), SaveStudent(engine.fits), *steps, SharedWork(team, begins=False)]


def others_than_ours(callbacks: Sequence[Callback]) -> list[Callback]:
    return [callback for callback in callbacks if not isinstance(callback, RoundCallback)]


def _first(callbacks: Sequence[Callback], kind: type[Kind]) -> Kind:
    return next((callback for callback in callbacks if isinstance(callback, kind)), None) or kind()
