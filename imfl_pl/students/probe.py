"""A linear head on sentence embeddings."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins import Precision
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import nn

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Example, Item
from imfl_pl.students.base import Student
from imfl_pl.students.head import PENALTY, head_losses, zero_head
from imfl_pl.students.penalty import best_penalty
from imfl_pl.students.prediction import Curriculum
from imfl_pl.tasks import Task

_PENALTIES = (PENALTY, 0.15, 0.75)


class EmbeddingProbe(Student):
    """Logistic regression on the embeddings of `data.encoder`. It trains in seconds on a CPU.

    Args:
        l2: The penalty on the weights, against the summed loss: 1 / C in scikit-learn's terms. Unset: 0.03, or
            where a label is rare the best of 0.03, 0.15 and 0.75 by cross-validation.
    """

    batch_size = sys.maxsize  # L-BFGS takes all the examples at once
    reads_embeddings = True
    lessons = Curriculum(few=600, with_pool=3000, in_stages=False)

    def __init__(self, l2: float | None = None) -> None:
        super().__init__()
        require_at_least("model.l2", l2, 0)
        self.save_hyperparameters(logger=False)
        self.l2 = PENALTY if l2 is None else l2
        self.head: nn.Linear | None = None
        self._is_logged = False

    def prepare(self, task: Task, embedder: Embedder) -> None:
        if not task.suits_a_probe:
            raise InputError(
                f"`model` is {type(self).__name__}, which can only choose among labels that are the same for every "
                f"text, and `data.task` is {type(task).__name__}. Set `model` to LoRAModule."
            )
        super().prepare(task, embedder)
        self.head = None

    @property
    def identity(self) -> dict[str, Any]:
        return {"encoder": self.embedder.name, **self.embedder.recipe.departures}

    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        return {"max_epochs": 5, "accelerator": "cpu"}

    def configure_model(self) -> None:
        if self.head is None and self.is_prepared:
            self.head = zero_head(self.embedder.embed(["width"]).shape[1], len(self.task.labels))

    def on_train_start(self) -> None:
        # L-BFGS's line search needs all of a loss's digits, and cannot work with the gradient scaling of fp16.
        self.trainer.strategy.precision_plugin = Precision()
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        examples = data.plan.training
        texts = list(dict.fromkeys(example.text for example in examples))
        self._vectors = dict(zip(texts, self._embed(texts), strict=True))
        self._batch: Sequence[Example] = ()
        penalty = self.l2
        if self.hparams.get("l2") is None and data.plan.has_rare_label:  # a few dozen positives are easily overfitted
            vectors = self._vectors_of(examples).cpu().double().numpy()  # in this order: Apple's GPU has no doubles
            targets = np.array([example.target for example in examples])
            penalty = best_penalty(vectors, targets, self.task.has_tags, _PENALTIES)
        mean_weight = sum(example.weight for example in examples) / len(texts)
        self._strength = penalty * mean_weight / (2 * len(texts))
        # Trained on one round alone, a convex model would forget the others, so it is held near where it starts.
        self._anchors = [parameter.detach() * (data.train_on == "round") for parameter in self.parameters()]

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        assert self.head is not None
        return self.head(vectors)

    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        if batch is not self._batch:  # L-BFGS comes back to one batch many times
            self._batch = batch
            self._inputs = self._vectors_of(batch)
            self._targets = self._inputs.new_tensor([example.target for example in batch])
        return head_losses(self(self._inputs), self._targets, self.task.has_tags)

    def training_step(self, batch: Sequence[Example], batch_index: int) -> torch.Tensor:
        pairs = zip(self.parameters(), self._anchors, strict=True)
        penalty = sum((now - anchor).square().sum() for now, anchor in pairs)
        loss = super().training_step(batch, batch_index) + self._strength * penalty
        # L-BFGS steers by the loss's value, so every process must see the same one.
        return loss - loss.detach() + self.trainer.strategy.reduce(loss.detach().clone())

    def on_train_batch_start(self, batch: Sequence[Example], batch_index: int) -> None:
        self._is_logged = False

    def _log_losses(self, batch: Sequence[Example], losses: torch.Tensor, weighted: torch.Tensor) -> None:
        if not self._is_logged:  # once a step: logging each of L-BFGS's tries costs more than the arithmetic
            super()._log_losses(batch, losses, weighted)
            self._is_logged = True

    def on_after_backward(self) -> None:
        if isinstance(self.trainer.strategy, ModelParallelStrategy):  # which averages only what is sharded
            for parameter in self.parameters():
                parameter.grad = self.trainer.strategy.reduce(parameter.grad)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.LBFGS(self.parameters(), max_iter=20, history_size=10, line_search_fn="strong_wolfe")

    def score_items(self, items: Sequence[Item]) -> torch.Tensor:
        vectors = self._embed([item.text for item in items])
        with torch.autocast(vectors.device.type, enabled=False):  # as it was trained
            return self(vectors)

    def _vectors_of(self, examples: Sequence[Example]) -> torch.Tensor:
        return torch.stack([self._vectors[example.text] for example in examples])

    def _embed(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self.embedder.embed(texts)).to(next(self.parameters()))
