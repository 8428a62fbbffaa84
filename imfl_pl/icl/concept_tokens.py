"""New tokens for a frozen model, learned as inputs and scored as outputs."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from imfl_pl.lm import LanguageModel
from imfl_pl.lm.prompts import Encoded, Tokens
from imfl_pl.sequences import chunked

TokenPair = tuple[int, Tokens, Tokens]  # the task's number, what is read, and what is to follow


class ConceptTokens(LightningModule):
    """Learns `count` tokens for each of some tasks. The model's own weights are no part of it, and never change."""

    _lm: LanguageModel

    def __init__(self, lm: LanguageModel, tasks: int, count: int, learning_rate: float) -> None:
        super().__init__()
        self.__dict__["_lm"] = lm  # set as an attribute, it would become a submodule
        table = lm.network.get_input_embeddings().weight
        self.vectors = nn.Parameter(table[: tasks * count].detach().to("cpu", torch.float32, copy=True))
        self.learning_rate = learning_rate
        self._first = len(table)  # the id of the first new token
        self.tokens = chunked(tuple(range(self._first, self._first + tasks * count)), count)

    def training_step(self, batch: Sequence[TokenPair], batch_index: int) -> Tensor:
        prompts = [Encoded(self._lm.encoder.opening + self.tokens[task], read, (rest,)) for task, read, rest in batch]
        loss = self._lm.losses(prompts, [[1.0]] * len(batch)).sum() / sum(len(rest) for _, _, rest in batch)
        self.log("concepts/loss", loss, batch_size=len(batch), prog_bar=True)
        return loss

    def losses_after(self, texts: Sequence[Tokens]) -> np.ndarray:
        """Give the mean loss of each task's tokens after each text. Shape: (texts, tasks)."""
        scores = self._lm.score([Encoded(self._lm.encoder.opening, text, tuple(self.tokens)) for text in texts])
        return -np.array([np.divide(one.sums, one.lengths) for one in scores])

    @contextlib.contextmanager
    def in_vocabulary(self) -> Iterator[None]:
        """Have the model read and predict the new tokens, while the context lasts."""
        network = self._lm.network
        embedding = network.get_input_embeddings()
        ids: Tensor

        def hide(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            nonlocal ids
            (ids,) = inputs
            return ids.clamp(max=self._first - 1)  # the model's own table has no row for a new token

        def embed(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            vectors = self.vectors.to(output) * getattr(module, "embed_scale", 1)
            new = ids - self._first
            return torch.where(new[..., None] >= 0, vectors[new.clamp(min=0)], output)

        def predict(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            return torch.cat([output, inputs[0] @ self.vectors.to(output).T], -1)

        with (
            embedding.register_forward_pre_hook(hide),
            embedding.register_forward_hook(embed),
            network.get_output_embeddings().register_forward_hook(predict),
        ):
            yield

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW([self.vectors], self.learning_rate, weight_decay=0)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.trainer.max_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # token ids as tuples, with no tensors in them
