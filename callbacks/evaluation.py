"""Restoring the student before a fit, and measuring and saving it after."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything
from torch.nn.parameter import is_lazy

from imfl_pl import weights
from imfl_pl.callbacks.assessment import assess
from imfl_pl.callbacks.base import active_data, predict_after_fit
from imfl_pl.callbacks.confidence import student_temperature
from imfl_pl.callbacks.curves import Curves
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.items import Item
from imfl_pl.ledger import Fit
from imfl_pl.metrics import Prediction
from imfl_pl.status import round_line, summarise
from imfl_pl.students import Student

_HOW_TO_COLLATE = """Each batch was a list of `Example`. To get your own form, give ActiveDataModule a `collate`:

    def collate(examples):
        return [example.text for example in examples], torch.tensor([example.target for example in examples])"""


def describe_student(module: LightningModule, data: ActiveDataModule) -> dict[str, Any]:
    """What builds the student again (`class_path`, `init_args`), and what its weights belong to (`identity`)."""
    shipped = isinstance(module, Student)
    described = {
        "class_path": f"{type(module).__module__}.{type(module).__qualname__}",
        "init_args": {key: value for key, value in module.hparams.items() if key[0] != "_"} if shipped else None,
        "encoder": data.embedder.name,
        "task": data.task.settings,
        "identity": [type(module).__name__, data.task.labels, module.identity if shipped else None],
    }
    return json.loads(json.dumps(described, default=str))


def seed_the_fit(data: ActiveDataModule) -> None:
    seed_everything((data.seed + len(data.ledger.fits())) % 2**32, verbose=False)


class Evaluation(Callback):
    """It stands before the callbacks that buy labels. `record` says whether this fit makes a new student."""

    def __init__(self, record: bool) -> None:
        self.record = record

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = active_data(trainer)
        last, identity = data.ledger.last_fit(), describe_student(pl_module, data)["identity"]
        first = data.folder.path / f"checkpoints/first-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}.pt"
        if not weights.is_whole(first) and not any(map(is_lazy, pl_module.parameters())):
            weights.write(data.team.everywhere("state")[0], first)
        # Loaded and seeded anew for every fit, so that a resumed run cannot differ from an unbroken one.
        if last and not data.starts_afresh:
            data.team.everywhere("restore", weights.read(data.folder.path / last.checkpoint))
        elif last and first.exists():
            data.team.everywhere("restore", weights.read(first))
        seed_the_fit(data)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        at_first_batch = not trainer.global_step and (trainer.training or trainer.sanity_checking)
        is_own = isinstance(exception, Exception) and not isinstance(pl_module, Student)
        if at_first_batch and is_own and active_data(trainer).collate is None:
            exception.add_note(_HOW_TO_COLLATE)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = active_data(trainer)
        if not self.record:
            if not isinstance(pl_module, Student) and not data.ledger.questions():
                predict_after_fit(
                    trainer, pl_module, data.dataset.pool.sample(2, data.seed)
                )  # before anything is bought
            return
        ledger, test = data.ledger, data.evaluation_set()
        number, fits = ledger.closed_rounds(), ledger.fits()
        score = functools.cache(functools.partial(predict_after_fit, trainer, pl_module))

        def predict(items: Sequence[Item]) -> list[Prediction]:
            return score(tuple(items)) if items else []

        predictions = predict(test.items) if number else []
        tested = [one.label for one in predictions]
        report = assess(data, number, lambda items: [one.label for one in predict(items)], tested) if number else None
        temperature = student_temperature(data, pl_module, predict)
        fit = Fit(
            round=number,
            last_answer=ledger.last_answer(),
            steps=(fits[-1].steps if fits else 0) + trainer.global_step,
            checkpoint=f"checkpoints/fit-{len(fits) + 1}.pt",
            student=describe_student(pl_module, data) | {"home": str(ledger.home), "temperature": temperature},
            metrics=data.task.metrics(tested, test.labels) if tested else {},
        )
        weights.write(data.team.everywhere("state")[0], data.folder.path / fit.checkpoint)
        ledger.set("fused", {"last_answer": fit.last_answer, "by_item": data.fused})
        if report:
            ledger.set("report", asdict(report))
            Curves(data).draw_round(
                fit, [one.at_temperature(temperature) for one in predictions], test, trainer.loggers
            )
        ledger.add_fit(fit)
        if number:
            status = summarise(ledger)
            say("\n".join([round_line(status.rounds[-1]), *status.advice]))
