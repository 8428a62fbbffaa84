"""The steps of training, validating, testing and predicting, for a module that has `losses` and `score_items`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from imfl_pl.items import Example, Item, content_id
from imfl_pl.students.prediction import Prediction, Scores, Traits, predict
from imfl_pl.tasks import Task
from imfl_pl.tasks.decisions import choices_of

_LEAST_PROBABILITY = 1e-12  # which keeps a loss finite


class TaskModule(LightningModule, Traits, ABC):
    """A LightningModule whose batch is a list of `Example`."""

    task: Task
    temperature = 1.0  # at which its probabilities are calibrated, once a run has measured that

    @functools.cached_property
    def _marked(self) -> list[tuple[str, str]]:
        """The given and the true label of each text that an epoch has measured."""
        return []

    @abstractmethod
    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        """Give Trainer arguments with which this student learns from so many examples, `unseen` of them new."""

    @abstractmethod
    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        """Give each example's unweighted loss."""

    @abstractmethod
    def score_items(self, items: Sequence[Item]) -> Scores | torch.Tensor | list[tuple[str, float]]:
        """Give logits; or for free text, each answer with the mean log-probability of its tokens."""

    def on_fit_start(self) -> None:
        self.temperature = 1.0

    def training_step(self, batch: Sequence[Example], batch_index: int) -> torch.Tensor:
        losses = self.losses(batch)
        loss = (losses * losses.new_tensor([example.weight for example in batch])).mean()
        self._log_losses(batch, losses, loss)
        return loss

    def on_validation_epoch_start(self) -> None:
        self._marked.clear()

    def on_test_epoch_start(self) -> None:
        self._marked.clear()

    def validation_step(self, batch: Sequence[Example], batch_index: int) -> None:
        self._mark("val", batch)

    def test_step(self, batch: Sequence[Example], batch_index: int) -> None:
        self._mark("test", batch)

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    @torch.compiler.disable
    def predict_step(self, batch: Sequence[Example | str], batch_index: int) -> list[dict[str, Any]]:
        """Give the `id`, `prediction` and `confidence` of each example or text."""
        items = [Item(content_id(one), one) if isinstance(one, str) else one.item for one in batch]
        predictions = [one.at_temperature(self.temperature) for one in self._predictions(items, self.temperature)]
        return [
            {"id": item.id, "prediction": one.label, "confidence": one.probability}
            for item, one in zip(items, predictions, strict=True)
        ]

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # a batch is a list of examples, with no tensors in it

    @torch.compiler.disable  # it goes through texts and labels, for each of which it would be compiled again
    def _log_losses(self, batch: Sequence[Example], losses: torch.Tensor, weighted: torch.Tensor) -> None:
        self.log("loss/weighted", weighted, batch_size=len(batch), prog_bar=True)
        for source in ("human", "llm", "judge"):
            chosen = [index for index, example in enumerate(batch) if example.source == source]
            if chosen:
                self.log(f"loss/{source}", losses[chosen].mean(), batch_size=len(chosen))

    @torch.compiler.disable
    def _mark(self, stage: str, batch: Sequence[Example]) -> None:
        """Log the cross-entropy of the true labels, and keep the predictions for the epoch's metrics."""
        predictions = self._predictions([example.item for example in batch])
        if self.task.labels:
            loss = float(np.mean(list(map(self._surprise, batch, predictions))))
        else:
            loss = self.losses(batch).mean().item()
        self.log(f"{stage}_loss", loss, batch_size=len(batch), prog_bar=True, sync_dist=True)
        self._marked.extend((one.label, example.label) for one, example in zip(predictions, batch, strict=True))

    def _surprise(self, example: Example, prediction: Prediction) -> float:
        assert prediction.distributions is not None
        (true,) = choices_of(self.task, [example.label], [example.text])
        chances = np.take_along_axis(prediction.distributions, true[:, None], -1)
        return -np.log(chances.clip(_LEAST_PROBABILITY)).sum()

    def _log_metrics(self, stage: str) -> None:
        if not self._marked:  # as where a subclass has a step of its own
            return
        given, true = map(list, zip(*self._marked, strict=True))
        metrics = self.task.metrics(given, true)
        self.log_dict({f"{stage}_{name}": value for name, value in metrics.items()}, sync_dist=True)

    @torch.inference_mode(False)  # or what a model caches here could not be used when it is next trained
    def _predictions(self, items: Sequence[Item], likeliest_at: float | None = None) -> list[Prediction]:
        return predict(self, items, self.task, likeliest_at)


def has_own_step(module: LightningModule, name: str) -> bool:
    """Say whether the user has written this step, and has not only inherited Lightning's or ours."""
    return is_overridden(name, module, TaskModule if isinstance(module, TaskModule) else LightningModule)
