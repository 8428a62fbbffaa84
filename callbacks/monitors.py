"""Lightning's `EarlyStopping` and `ModelCheckpoint`, which judge each fit by itself."""

import copy
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint, StochasticWeightAveraging

from imfl_pl.rounds.fit_plan import FitPlan
from imfl_pl.students import Student
from imfl_pl.team import Team

_OUR_FILENAME = re.compile(r"round=\d+-\{epoch\}-\{step\}")


class RenewMonitors(Callback):
    """This callback makes them forget the fit before, whose scores are of other texts. Every process has one."""

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        plan = trainer.datamodule.plan
        if plan.is_a_stand_in:
            trainer.callbacks = _with_scratch_checkpoints(trainer.callbacks, plan)
        if not plan.training:  # so that they still describe the last fit that trained
            return
        for stopper in trainer.early_stopping_callbacks:
            stopper.load_state_dict(EarlyStopping("", patience=stopper.patience, mode=stopper.mode).state_dict())
        for saver in _model_checkpoints(trainer.callbacks):
            saver.load_state_dict(ModelCheckpoint(mode=saver.mode).state_dict() | {"dirpath": saver.dirpath})
            saver._last_global_step_saved = 0  # or it would skip the step at which the last fit saved
            saver._last_checkpoint_saved = ""
            if not saver.filename or _OUR_FILENAME.fullmatch(saver.filename):
                saver.filename = f"round={plan.round}-{{epoch}}-{{step}}"


@dataclass(eq=False)
class BestWeights(Callback):
    """At the end of a fit, this callback loads the best checkpoint of the first `ModelCheckpoint` with a `monitor`."""

    team: Team

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        plan = trainer.datamodule.plan
        savers = [saver for saver in _model_checkpoints(trainer.callbacks) if saver.monitor and saver.best_model_path]
        # Such an average is made only at the end, and so is in no checkpoint.
        is_averaged = any(isinstance(callback, StochasticWeightAveraging) for callback in trainer.callbacks)
        if plan.training and savers and not is_averaged:
            self._restore(_read(trainer, savers[0].best_model_path), pl_module)
        if plan.is_a_stand_in:
            shutil.rmtree(_scratch(plan), ignore_errors=True)

    def _restore(self, checkpoint: dict[str, Any], pl_module: LightningModule) -> None:
        if not isinstance(pl_module, Student):  # which leaves out only what is frozen
            pl_module.on_load_checkpoint(checkpoint)
        best = checkpoint["state_dict"]
        last = self.team.everywhere("state")[0]
        self.team.everywhere("restore", {name: best.get(name, last[name]) for name in last})


def _model_checkpoints(callbacks: list[Callback]) -> list[ModelCheckpoint]:
    return [callback for callback in callbacks if isinstance(callback, ModelCheckpoint)]


def _with_scratch_checkpoints(callbacks: list[Callback], plan: FitPlan) -> list[Callback]:
    """Have a stand-in keep its best epoch as the student did, in files that cannot pass for the student's."""
    kept = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    monitoring = [saver for saver in _model_checkpoints(callbacks) if saver.monitor]
    for saver in map(copy.copy, monitoring[:1]):
        saver.dirpath = str(_scratch(plan))
        kept.append(saver)
    return kept


def _scratch(plan: FitPlan) -> Path:
    return plan.folder.path / "checkpoints" / "stand-in"


def _read(trainer: Any, path: str) -> dict[str, Any]:
    """Read a checkpoint that this very fit has written, and that may therefore hold any object."""
    load = trainer.strategy.checkpoint_io.load_checkpoint
    if not Path(path).is_dir():
        return load(path, weights_only=False)
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save  # for the shards of several processes

    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "whole.ckpt")
        dcp_to_torch_save(path, whole)
        return load(whole, weights_only=False)
