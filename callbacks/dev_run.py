"""`fast_dev_run`: a few batches that try out the module and the Trainer. Nobody is asked, and nothing is kept."""

import copy
from dataclasses import dataclass, field
from typing import Any

from lightning.pytorch import Callback, LightningModule
from torch.nn.parameter import is_lazy

from imfl_pl.callbacks.shared_work import scorer
from imfl_pl.items import Example
from imfl_pl.rounds.fit_plan import FitPlan
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import traits_of

TRIED = (
    "`fast_dev_run` has trained on placeholder labels and scored some texts, without a fault. Nobody was asked, and "
    "nothing was saved. Leave it out to run the rounds."
)
_TRAINING_TEXTS = 64
_OTHER_TEXTS = 8  # to validate on, and to score


@dataclass(eq=False)
class DevRun(Callback):
    """This callback scores a few texts after the fit, and then gives the module its weights back."""

    run: Run
    _before: dict[str, Any] = field(default_factory=dict)

    def plan(self, module: LightningModule) -> FitPlan:
        """Plan a fit on texts of the pool that take the labels in turn, since a new run has no real ones."""
        run = self.run
        examples = []
        for number, item in enumerate(run.pool.sample(_TRAINING_TEXTS, run.seed)):
            choices = run.task.choices(item.text) or ["0"]
            label = choices[number % len(choices)]
            examples.append(Example(item, run.task.target(label), 1.0, "human", label))
        traits_of(module).expect(is_last=True)
        plan = FitPlan(run.folder, run.seed, makes_a_student=True, is_last=True, is_a_stand_in=True)
        plan.training = examples
        plan.validation = examples[:_OTHER_TEXTS]
        return plan

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        if not any(map(is_lazy, pl_module.parameters())):
            self._before = copy.deepcopy(self.run.team.everywhere("state")[0])

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        scorer(trainer, self.run)([example.item for example in trainer.datamodule.plan.validation])
        if self._before:
            self.run.team.everywhere("restore", self._before)
