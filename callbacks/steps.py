"""The three steps of a round as callbacks. Each holds its step's settings, and calls the engine at the end of a fit."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.callbacks.one_round import OneRound
from imfl_pl.callbacks.shared_work import scorer
from imfl_pl.callbacks.wiring import EngineCallback
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.schedule import BudgetStep


class RoundCallback(EngineCallback):
    """In a bare `Trainer.fit`, where nothing has opened the run, the first of these callbacks opens it."""

    def setup(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and not hasattr(self, "engine"):
            OneRound().begin(trainer, pl_module, with_default_steps(trainer.callbacks))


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


def with_default_steps(callbacks: Sequence[Callback]) -> list[Callback]:
    """Put a default of each step after the user's callbacks. It counts only if they have none of its kind."""
    return [*callbacks, Acquisition(), Annotation(), BudgetDecay()]
