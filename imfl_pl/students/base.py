"""What the shipped students have in common. A LightningModule of your own needs none of it, only `score_items`."""

import json
from abc import abstractmethod
from typing import Any

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.students.task_module import TaskModule
from imfl_pl.students.weights import load_trained, trained_state
from imfl_pl.tasks import Task
from imfl_pl.tasks.base import build_task

_KEY = "imfl"  # in a checkpoint


class Student(TaskModule):
    """A LightningModule that learns a task from weighted examples. A run can build it again from its arguments."""

    batches_itself = shares_batches = True
    hparams: Any  # the arguments, as attributes
    embedder: Embedder

    def prepare(self, task: Task, embedder: Embedder) -> None:
        """Take the task, and raise `InputError` for whatever can be found wrong before the weights load."""
        self.task = task
        self.embedder = embedder

    def text_limit(self) -> TextLimit | None:
        """Say how much of a long text it reads, unless it reads through the encoder. It loads no weights."""
        return None

    @property
    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """The settings that saved weights belong to. When they change, training starts afresh."""

    @property
    def is_prepared(self) -> bool:
        """Say whether it has its task. One that `load_from_checkpoint` is building gets it from the checkpoint."""
        return hasattr(self, "task")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Leave out the frozen weights, and add what a new instance needs to predict."""
        trained = trained_state(self)
        checkpoint["state_dict"] = {name: part for name, part in checkpoint["state_dict"].items() if name in trained}
        described = {
            "task": self.task.settings,
            "encoder": self.embedder.name,
            "recipe": self.embedder.recipe.departures,
            "identity": self.identity,
            "temperature": self.temperature,
        }
        checkpoint[_KEY] = json.loads(json.dumps(described, default=str))  # which torch loads as plain data

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        described = checkpoint.get(_KEY)
        if described:
            if not self.is_prepared:
                self.prepare(
                    build_task(described["task"]), Embedder(described["encoder"], Recipe(**described["recipe"]))
                )
            self.read_as(described["identity"])
            self.temperature = described["temperature"]
        self.configure_model()
        load_trained(self, checkpoint["state_dict"])  # which checks the names, as Lightning does only if it is strict
        checkpoint["state_dict"] = self.state_dict()  # or Lightning would list every frozen weight as missing
