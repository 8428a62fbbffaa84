"""The first two rounds of a run, timed."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from benchmarks.gpu_check.parts import tickets
from imfl_pl import ActiveDataModule, Classification, LoRAModule, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.items import Item


@dataclass(frozen=True)
class Size:
    pool: int
    tested: int
    human: int
    llm: int


class Watch(Callback):
    """A round is a fit that trains: it then measures the student, picks the next texts and has them labelled."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.losses: list[float] = []  # on the same few texts, after each fit; the first trains nothing
        self.places: set[str] = set()  # of the weights, once Lightning has torn a fit down

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start = time.perf_counter()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.places |= {weight.device.type for weight in pl_module.parameters()}

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if trainer.global_step:
            self.seconds.append(time.perf_counter() - self._start)
        items = [Item(label, texts[0]) for label, texts in sorted(tickets().items())]
        self.losses.append(-float(pl_module.score_items(items).logits.diagonal().mean()))


def two_rounds(student: LoRAModule, pool: Path, encoder: Path, size: Size, run_dir: Path) -> Watch:
    """The gold labels stand in for the person and for the LLM."""
    task = Classification("Which team of an online shop should answer this support ticket?", sorted(tickets()))
    options: dict[str, Any] = {"label_column": "label", "test_fraction": size.tested / size.pool}
    data, watch = ActiveDataModule(pool=str(pool), task=task, encoder=str(encoder), **options), Watch()
    steps = [Annotation(GoldLabels(), GoldLabels()), BudgetDecay(size.human, size.llm, rounds=2), watch]
    fit_rounds(student, data, callbacks=steps, run_dir=run_dir, seed=0)
    return watch
