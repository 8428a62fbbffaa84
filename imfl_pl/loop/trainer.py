"""The Trainer that suits a student, for a user who gives none."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.device import running_on
from imfl_pl.lm import hardware
from imfl_pl.logs.run_logs import RunLogger
from imfl_pl.students import LoRAModule
from imfl_pl.students.task_module import TaskModule

PLACED_BY_A_STUDENT = weakref.WeakSet[Trainer]()  # a probe trains on the CPU, which says nothing of its encoder
_MOST_EPOCHS_AS_PUBLISHED = 5


def default_trainer(
    model: LightningModule, data: ActiveDataModule, callbacks: Sequence[Callback] | None = None, **arguments: Any
) -> Trainer:
    """Build a Trainer that suits the student and logs to the run's TensorBoard. `arguments` overrule its defaults."""
    plan = data.plan
    callbacks = list(callbacks or [])
    defaults: dict[str, Any] = {
        "logger": RunLogger(plan.folder),
        "default_root_dir": plan.folder.path,
        "devices": 1,
        "max_epochs": 3,
        "log_every_n_steps": 1,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_model_summary": False,
    }
    if _may_ask_for_processes(arguments):
        # They are started once, so every fit needs the same devices, also one whose student would choose the CPU.
        is_apples = hardware.default_device().type == "mps"  # on which Lightning runs only one process
        arguments.setdefault("accelerator", "cpu" if is_apples else "auto")
    if isinstance(model, TaskModule):
        with running_on("cpu" if arguments.get("accelerator") == "cpu" else None):
            defaults |= model.trainer_defaults(len(plan.training), plan.unseen)
    if isinstance(model, LoRAModule) and data.is_as_published:
        defaults["max_epochs"] = min(defaults["max_epochs"], _MOST_EPOCHS_AS_PUBLISHED)
    if arguments.get("logger") is True:
        del arguments["logger"]
    has_a_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if not has_a_bar and arguments.get("enable_progress_bar") is not False:
        callbacks.append(FitProgress())
    trainer = Trainer(**(defaults | arguments), callbacks=callbacks)
    if "accelerator" in defaults and "accelerator" not in arguments:
        PLACED_BY_A_STUDENT.add(trainer)
    return trainer


def _may_ask_for_processes(arguments: Mapping[str, Any]) -> bool:
    """Say whether these arguments of a Trainer name a strategy, several machines, or any devices but one."""
    if arguments.get("strategy", "auto") != "auto" or arguments.get("num_nodes", 1) > 1:
        return True
    devices = str(arguments.get("devices", 1))
    if devices in ("auto", "-1"):
        return torch.cuda.device_count() > 1
    return devices != "1"
