"""What the shipped students have in common. A LightningModule of your own needs none of it, only `score_items`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Example, Item
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.students.prediction import Scores, Traits
from imfl_pl.tasks import Task


class Student(LightningModule, Traits, ABC):
    """A LightningModule that learns a task from weighted examples, and scores items."""

    batches_itself = shares_batches = True
    hparams: Any  # the arguments, as attributes
    task: Task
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

    @abstractmethod
    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        """Give Trainer arguments with which this student learns from so many examples, `unseen` of them new."""

    @abstractmethod
    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        """Give each example's unweighted loss."""

    @abstractmethod
    def score_items(self, items: Sequence[Item]) -> Scores | torch.Tensor | list[tuple[str, float]]:
        """Give logits; or for free text, each answer with the mean log-probability of its tokens."""

    def training_step(self, batch: Sequence[Example], batch_index: int) -> torch.Tensor:
        losses = self.losses(batch)
        loss = (losses * losses.new_tensor([example.weight for example in batch])).mean()
        self._log_losses(batch, losses, loss)
        return loss

    def _log_losses(self, batch: Sequence[Example], losses: torch.Tensor, weighted: torch.Tensor) -> None:
        self.log("loss/weighted", weighted, batch_size=len(batch), prog_bar=True)
        for source in ("human", "llm", "judge"):
            chosen = [index for index, example in enumerate(batch) if example.source == source]
            if chosen:
                self.log(f"loss/{source}", losses[chosen].mean(), batch_size=len(chosen))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # a batch is a list of examples, with no tensors in it
