"""The callback that restores the student before a fit, and measures and saves it after."""

from functools import partial
from typing import Any

from lightning.pytorch import Callback, LightningModule

from imfl_pl.callbacks.curves import draw_round
from imfl_pl.callbacks.shared_work import scorer
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.rounds.saved_fits import restore_student, save_fit
from imfl_pl.students import Student
from imfl_pl.students.prediction import traits_of
from imfl_pl.students.task_module import TaskModule

_HOW_TO_COLLATE = """Each batch was a list of `Example`. To get your own form, give ActiveDataModule a `collate`:

    def collate(examples):
        return [example.text for example in examples], torch.tensor([example.target for example in examples])"""


class SaveStudent(Callback):
    """This callback stands before the three steps, so that they query with a student that has been saved."""

    def __init__(self, fits: FitPlanner) -> None:
        self.fits = fits

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        data = trainer.datamodule
        data.run_logs.start_after(data.plan.earlier_steps)
        restore_student(self.fits.run, pl_module, data.plan)

    def on_exception(self, trainer: Any, pl_module: LightningModule, exception: BaseException) -> None:
        at_first_batch = not trainer.global_step and (trainer.training or trainer.sanity_checking)
        is_own = isinstance(exception, Exception) and not isinstance(pl_module, TaskModule)
        if at_first_batch and is_own and trainer.datamodule.collate is None:
            exception.add_note(_HOW_TO_COLLATE)

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        run = self.fits.run
        plan = trainer.datamodule.plan
        score = scorer(trainer, run)
        if plan.makes_a_student:
            label = scorer(trainer, run, likeliest_at=1.0) if traits_of(pl_module).searches else None
            draw = partial(draw_round, run, trainer.datamodule.run_logs, trainer.global_step)
            save_fit(self.fits, plan, trainer.global_step, score, draw, label)
        elif not isinstance(pl_module, Student) and not run.ledger.questions():
            score(run.pool.sample(2, run.seed))  # a faulty `score_items` shows before anything is paid for
