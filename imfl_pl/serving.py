"""A run as `Trainer.validate`, `test` and `predict` are served it. It is only read, and so needs no lock."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, LightningModule

from imfl_pl.console import say
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.errors import InputError
from imfl_pl.items import Example, Item
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool import continuity
from imfl_pl.pool.sources import Sources
from imfl_pl.rounds.held_texts import Stage, held_texts
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import fit_to_hold
from imfl_pl.students import Student, weights
from imfl_pl.students.task_module import TaskModule
from imfl_pl.tasks import Task

_HOW_TO_NAME_A_RUN = "call `data.use_run(run_dir)` first"


class Served:
    """The `examples` of one stage, and the saved student that belongs in the module.

    Where the folder holds no run, it can still serve a test file, and the pool to predict. With no `stage`, it has no
    examples.
    """

    def __init__(
        self,
        stage: Stage | Literal["predict"] | None,
        folder: RunFolder,
        sources: Sources,
        task: Task,
        embedder: Embedder,
        module: LightningModule | None,
    ) -> None:
        self.folder = folder
        if not folder.has_a_ledger:
            if stage == "validate" or (stage == "test" and sources.test is None):
                raise InputError(
                    f"The texts to {stage} on are those that a run has held out, and {folder.path} holds no run. "
                    f"To name yours, {_HOW_TO_NAME_A_RUN}."
                )
            sources = replace(sources, test_fraction=None)
        with folder.reading_or_blank() as ledger:
            continuity.check_task(task, ledger, reworded=False)
            run = Run(folder, ledger, 0, sources, task, embedder)  # the test split is the ledger's, whatever the seed
            self.task = run.task
            self._is_blank = isinstance(module, Student) and not module.is_prepared
            if isinstance(module, Student) and self._is_blank:
                module.prepare(run.task, embedder)
            self.fit = fit_to_hold(run, module) if module else ledger.last_fit()
            if stage is None:
                return
            if stage == "predict":
                unknown = (0.0,) * len(task.labels)
                rows = (row for row in run.dataset.rows if row.text)
                self.examples = [Example(Item(row.id, row.text), unknown, 0.0, "judge") for row in rows]
                return
            held = held_texts(run, self.fit, stage)
        self.examples = [
            Example(item, run.task.target(label), 1.0, "human", label) for item, label in held.texts.pairs()
        ]
        say(f"These figures are of {held.words}.")

    def settle_weights(self, module: LightningModule, must_load: bool) -> None:
        """Load the run's weights if the module `must`, or has none. Other weights are the user's choice, and stay."""
        must_load = must_load or self._is_blank
        if self.fit is None:
            if must_load:
                raise InputError(
                    f"{self.folder.path} has no trained student of this {type(module).__name__}. Finish a round with "
                    f"it first, or give a `ckpt_path`. If the run is elsewhere, {_HOW_TO_NAME_A_RUN}."
                )
            return
        state = weights.read(self.folder.path / self.fit.checkpoint)
        if must_load:
            if isinstance(module, Student):
                module.read_as(self.fit.student.identity[-1] or {})
            weights.load_trained(module, state)
        elif not weights.holds(module, state):
            return say(f"`model` has other weights than the run's student. For those, {_HOW_TO_NAME_A_RUN}.")
        if isinstance(module, TaskModule):
            module.temperature = self.fit.student.temperature


@dataclass(eq=False)
class SettleWeights(Callback):
    """This callback acts at the start of a stage. By then Lightning has built all of the module's layers."""

    served: Served
    must_load: bool

    def on_test_start(self, trainer: Any, pl_module: LightningModule) -> None:
        if trainer.ckpt_path:
            return
        with torch.inference_mode(False):  # in which no weight that is built now could ever be trained
            self.served.settle_weights(pl_module, self.must_load)

    on_validation_start = on_predict_start = on_test_start

    def teardown(self, trainer: Any, *unused: Any, **stage: Any) -> None:
        """Leave the Trainer, which may be used again."""
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]

    on_exception = teardown
