"""The run's sentence encoder, tuned together with a linear head."""

import contextlib
import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from imfl_pl.console import progress, say
from imfl_pl.encoders.adapted import adapt
from imfl_pl.encoders.int8 import quick_training
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Example, Item
from imfl_pl.lm import hardware
from imfl_pl.pool.text_limits import MOST_CHARACTERS
from imfl_pl.students.base import Student
from imfl_pl.students.head import fitted_head, head_losses
from imfl_pl.students.prediction import Curriculum
from imfl_pl.students.probe import EmbeddingProbe
from imfl_pl.students.schedule import rising_then_falling, trainer_arguments

_HEAD_SCALE = 0.3  # of the probe's weights. A head that already fits the targets would leave the encoder nothing to do
_RATE = 2e-3
_HEAD_RATE = 0.04
_NARROW = 384  # features. A step moves a wider encoder further, so its rates are lower in proportion
_SECOND_PEAK = 0.5  # of the learning rate, since the person's texts are few and come three times
_SHARPNESS = 2  # the power of the judge's probabilities, whose doubts are those of frozen embeddings
_LEAST_EXAMPLES = 1800  # to see in a fit
_MOST_EPOCHS = 5
_TEXTS_AT_ONCE = 512
_LESSONS = Curriculum(few=math.inf, with_pool=3000, characters=250_000, enough_of_each=15, by_words=True)


class TunedEncoder(EmbeddingProbe):
    """Tunes the top layers of `data.encoder` with LoRA, and a linear head. Until it does, it is an `EmbeddingProbe`.

    Args:
        layers: How many of the encoder's layers are tuned, from the top.
        rank: LoRA's rank.
        learning_rate: AdamW's peak rate. It falls linearly to zero, and in the second stage it peaks at half.
            Unset: 0.002 for an encoder of up to 384 features, and 0.001 for one of 768.
        batch_size: Examples in a step, of all the processes together.
        when: `last` tunes after the last round, so that the person never waits for it, and `always` after every round.
            `auto` is `last` on a CPU and `always` on a GPU. Once it is tuned, its doubts help to pick the texts.
        precision: The frozen weights' type. `auto` is 8 bits on a CPU if the run embeds in 8 bits, and otherwise
            what suits the machine.
    """

    grows_from_a_probe = True

    def __init__(
        self,
        layers: int = 8,
        rank: int = 8,
        learning_rate: float | None = None,
        batch_size: int = 16,
        when: Literal["auto", "last", "always"] = "auto",
        precision: Literal["auto", "fp32", "bf16"] = "auto",
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.hparams.pop("l2", None)  # which is the probe's argument
        for key, least in {"layers": 1, "rank": 1, "batch_size": 1, "learning_rate": 0}.items():
            require_at_least(f"model.{key}", self.hparams[key], least)
        self.strict_loading = False  # checkpoints hold what is tuned alone; `on_load_checkpoint` checks them
        self.encoder: SentenceEncoder | None = None
        self._set_stage(tunes=False)

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"layers": self.hparams.layers, "rank": self.hparams.rank}

    def expect(self, is_last: bool) -> None:
        when = self.hparams.when
        has_gpu = hardware.default_device().type != "cpu"
        self._set_stage(tunes=is_last or when == "always" or (when == "auto" and has_gpu))
        self.head = self.encoder = None

    def take_shape_of(self, state: Mapping[str, Any]) -> None:
        self._set_stage(tunes=any(name.startswith("encoder.") for name in state))
        if not self._tunes:
            self.encoder = None
        self.configure_model()

    def _set_stage(self, tunes: bool) -> None:
        self._tunes = tunes
        self.reads_embeddings = not tunes
        self.batch_size = self.hparams.batch_size if tunes else sys.maxsize
        self.lessons = _LESSONS if tunes else EmbeddingProbe.lessons

    def padded_lengths(self, texts: Sequence[str]) -> list[int] | None:
        if self.encoder is None:
            return None
        return self.encoder.lengths([text[:MOST_CHARACTERS] for text in texts])

    def trainer_defaults(self, examples: int, unseen: int) -> dict[str, Any]:
        if not self._tunes:
            return super().trainer_defaults(examples, unseen)
        return trainer_arguments(_LEAST_EXAMPLES, examples, _MOST_EPOCHS)

    def configure_model(self) -> None:
        super().configure_model()
        if self._tunes and self.encoder is None:
            strategy = self._trainer and self.trainer.strategy
            if isinstance(strategy, ModelParallelStrategy):
                raise InputError("`model` is TunedEncoder, which is small and is not sharded. Use the strategy ddp.")
            device = strategy.root_device if strategy else hardware.default_device()
            self.encoder = SentenceEncoder(self.embedder.name, self.embedder.recipe, device)
            dtype = self._frozen_type(device)
            self._is_in_8_bits = dtype == torch.int8
            adapt(self.encoder, self.hparams.layers, self.hparams.rank, dtype)
            self.to(device)

    def _frozen_type(self, device: torch.device) -> torch.dtype:
        if self.hparams.precision == "auto" and self.embedder.recipe.int8 and device.type == "cpu":
            return torch.int8
        return hardware.choose_dtype(self.hparams.precision, device)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        # Dropout is left off. A fit is too short to gain by it, and it is slow on a CPU.
        warnings.filterwarnings("ignore", r"Found \d+ module\(s\) in eval mode")

    def on_train_start(self) -> None:
        if not self._tunes:
            return super().on_train_start()
        targets = {one.text: one.target for one in self.trainer.datamodule.plan.training}  # type: ignore[attr-defined]
        say(f"Tuning the encoder on {len(targets):,} texts. That needs nobody, and on a CPU it takes some minutes.")
        vectors = torch.from_numpy(self.embedder.embed(list(targets)))
        probe = fitted_head(vectors, torch.tensor(list(targets.values())), self.task.has_tags)
        assert self.head is not None
        self.head.load_state_dict({name: _HEAD_SCALE * weight for name, weight in probe.state_dict().items()})

    def losses(self, batch: Sequence[Example]) -> torch.Tensor:
        if self.encoder is None:
            return super().losses(batch)
        with quick_training() if self._is_in_8_bits else contextlib.nullcontext():
            vectors = self.encoder([example.text for example in batch])
        logits = self(vectors)
        targets = torch.tensor([example.target for example in batch], device=logits.device)
        if self.task.has_tags:
            sharpened = (_SHARPNESS * targets.logit()).sigmoid()
        else:
            sharpened = (_SHARPNESS * targets.log()).softmax(1)
        return head_losses(logits, sharpened, self.task.has_tags)

    def training_step(self, batch: Sequence[Example], batch_index: int) -> torch.Tensor:
        return (Student if self._tunes else EmbeddingProbe).training_step(self, batch, batch_index)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.encoder is None or self.head is None:
            return super().configure_optimizers()
        tuned = [parameter for parameter in self.encoder.parameters() if parameter.requires_grad]
        scale = min(1, _NARROW / self.head.in_features)
        rate = self.hparams.learning_rate
        if rate is None:
            rate = scale * _RATE
        groups: Any = [{"params": tuned}, {"params": self.head.parameters(), "lr": scale * _HEAD_RATE}]
        optimizer = torch.optim.AdamW(groups, rate, weight_decay=0, foreach=True)
        return rising_then_falling(optimizer, self.trainer, second_peak=_SECOND_PEAK)

    def score_items(self, items: Sequence[Item]) -> torch.Tensor:
        if self.encoder is None:
            return super().score_items(items)
        order = torch.tensor([len(item.text) for item in items]).argsort(stable=True)
        logits = []
        with progress("Scoring", len(items), "text") as bar:
            for places in order.split(_TEXTS_AT_ONCE):
                texts = [items[place].text for place in places.tolist()]
                logits.append(self(self.encoder(texts, padded=False)))
                bar.update(len(texts))
        return torch.cat(logits)[order.argsort()]
