"""Any network that gives logits, as a student."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import nn
from transformers import PreTrainedTokenizerBase

from imfl_pl.errors import InputError
from imfl_pl.items import Example, Item
from imfl_pl.students.head import head_losses
from imfl_pl.students.prediction import Curriculum
from imfl_pl.students.schedule import rising_then_falling, trainer_arguments
from imfl_pl.students.task_module import TaskModule

_RATE = 1e-3
_RATE_IF_PRETRAINED = 5e-5
_MOST_TOKENS = 512
_EXAMPLES_TO_SEE = 1200  # in a fit; a small labelled set gets more epochs
_MOST_EPOCHS = 20


class TextClassifier(TaskModule):
    """A Hugging Face classifier or a plain `nn.Module`, as a LightningModule. The network is trained in place.

    Args:
        network: It gives a logit for each of the task's labels or tags, in their order, or an output that has `logits`.
        encode: A tokenizer, or a function from a list of texts to the network's input. A dict is passed as keyword
            arguments, and a tuple as positional ones. Unset: the network takes the list of texts itself.
        optimizer: A function from the weights to an optimiser, whose rate rises and then falls in each fit. Unset:
            AdamW, at 5e-5 with a tokenizer and otherwise at 0.001.
        batch_size: Examples in a step, of all the processes together.
    """

    shares_batches = True
    lessons = Curriculum(few=400, with_pool=600)

    def __init__(
        self,
        network: nn.Module,
        encode: Callable[..., Any] | None = None,
        optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer] | None = None,
        batch_size: int = 16,
    ) -> None:
        super().__init__()
        if isinstance(optimizer, torch.optim.Optimizer):
            raise InputError(
                "`optimizer` is an optimiser, but each fit needs a new one. Give a function that builds it: "
                "`lambda weights: torch.optim.AdamW(weights, lr=1e-3)`."
            )
        self.network = network.train()  # transformers loads in evaluation mode, and Lightning would leave it so
        self.encode = encode
        self.make_optimizer = optimizer
        self.batch_size = batch_size

    def setup(self, stage: str) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if hasattr(data, "task"):
            self.task = data.task
        elif not hasattr(self, "task"):
            raise InputError("This TextClassifier does not know its labels yet. Give the Trainer an ActiveDataModule.")

    def forward(self, texts: list[str]) -> torch.Tensor:
        inputs = self._inputs(texts)
        if isinstance(inputs, Mapping):
            output = self.network(**inputs)
        elif isinstance(inputs, tuple):
            output = self.network(*inputs)
        else:
            output = self.network(inputs)
        return getattr(output, "logits", output)

    def score_items(self, items: Sequence[Item]) -> torch.Tensor:
        return self([item.text for item in items])

    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        logits = self([example.text for example in batch]).float()
        return head_losses(logits, logits.new_tensor([example.target for example in batch]), self.task.has_tags)

    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        return trainer_arguments(max(_EXAMPLES_TO_SEE, 2 * unseen), examples, _MOST_EPOCHS)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if self.make_optimizer:
            optimizer = self.make_optimizer(trained)
        else:
            is_pretrained = isinstance(self.encode, PreTrainedTokenizerBase)
            optimizer = torch.optim.AdamW(trained, _RATE_IF_PRETRAINED if is_pretrained else _RATE)
        return rising_then_falling(optimizer, self.trainer)

    @torch.compiler.disable  # or it would be compiled again for each text
    def _inputs(self, texts: list[str]) -> Any:
        if self.encode is None:
            return texts
        if isinstance(self.encode, PreTrainedTokenizerBase):
            most = min(_MOST_TOKENS, self.encode.model_max_length)
            inputs = self.encode(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
        else:
            inputs = self.encode(texts)
        return move_data_to_device(inputs, next(self.parameters()).device)
