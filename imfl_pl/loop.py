"""The rounds: one `Trainer.fit` after another, until the budget is spent or a person is needed."""

import contextlib
import logging
import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything

from imfl_pl.budget import open_round
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.callbacks.curves import ContinuingLogger
from imfl_pl.callbacks.evaluation import Evaluation, describe_student
from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.items import SOURCES, Answer
from imfl_pl.ledger import Ledger
from imfl_pl.metrics import HOW_TO_SCORE
from imfl_pl.run_folder import RunFolder
from imfl_pl.status import Status, is_waiting, record_state, recording_stops, summarise
from imfl_pl.students import Student

_OURS = (Acquisition, Annotation, BudgetDecay)
_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*You have overridden `transfer_batch_to_device`",
    ".*Total length of .* across ranks is zero",
    ".*You passed in a `val_dataloader` but have no",
    ".*is smaller than the logging interval",
    ".*Checkpoint directory .* exists and is not empty",
    ".*Experiment logs directory .* exists and is not empty",
    r".*isinstance\(treespec, LeafSpec\)",
)
Kind = TypeVar("Kind")


def fit_rounds(
    model: LightningModule,
    data: ActiveDataModule,
    make_trainer: Callable[[], Trainer] | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = "lightning_logs/run",
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
) -> Status:
    """Run the rounds, or resume those in `run_dir`. Returns when they are done or are waiting for a person.

    Args:
        model: A shipped student, or any LightningModule with a `score_items` method.
        data: The pool, the task and the test set.
        make_trainer: Builds a new Trainer for each fit, with new stateful callbacks. The default suits the student.
        callbacks: `Acquisition`, `Annotation` and `BudgetDecay`, unless the Trainer has them. Others are added too.
        run_dir: Where the ledger, the sheets, the weights and the curves go.
        seed: For picks, splits and training. The default is that of `seed_everything`, else 0.
        reworded: Confirms that a changed instruction still asks the same question.
        on_checked: Called once everything has been checked and the folder is ours, before any work.

    Raises:
        InputError: A file or a setting is wrong.
        RunStopped: The run cannot go on for now. Calling again resumes it.
    """
    if not hasattr(model, "score_items"):
        raise InputError(f"{type(model).__name__} cannot score items. {HOW_TO_SCORE}")
    with working_on(run_dir, data, seed, reworded) as ledger:
        if ledger.get("selection"):
            raise InputError(
                f"{run_dir} is a run of `imfl select`. To tune on its labels, choose another --run_dir and set "
                "`data.initial_labels` to this one."
            )
        if isinstance(model, Student):
            model.prepare(data.task, data.embedder)
        rounds = _Rounds(model, data, make_trainer or (lambda: default_trainer(model, data)), callbacks)
        rounds.check_and_record()
        if on_checked:
            on_checked()
        rounds.run()
        return summarise(ledger)


@contextlib.contextmanager
def working_on(run_dir: str | Path, data: ActiveDataModule, seed: int | None, reworded: bool) -> Iterator[Ledger]:
    """The run's ledger, for this process alone, with the data read and checked against it."""
    folder = RunFolder(run_dir)
    try:
        with folder.working() as ledger, _quiet_lightning(), _own_seed(seed) as run_seed:
            data.open(folder, ledger, run_seed, reworded)
            yield ledger
    except (OSError, sqlite3.OperationalError) as error:
        raise RunStopped(f"A file could not be read or written ({error}). Check the free space and rights.") from error


def default_trainer(model: LightningModule, data: ActiveDataModule, **arguments: Any) -> Trainer:
    """A Trainer for the next fit that suits the student and logs to the run's TensorBoard. `arguments` overrule it."""
    last = data.ledger.last_fit()
    defaults: dict[str, Any] = {
        "logger": ContinuingLogger(data.folder.curves, last.steps if last else 0),
        "default_root_dir": data.folder.path,
        "devices": 1,
        "max_epochs": 3,
        "log_every_n_steps": 1,
        "enable_checkpointing": any(type(c).__name__.endswith("Checkpoint") for c in arguments.get("callbacks") or []),
        "enable_model_summary": False,
    }
    if isinstance(model, Student):
        goes_on = (
            not data.reinitialise and last and last.student["identity"] == describe_student(model, data)["identity"]
        )
        fresh = data.ledger.answers(after=last.last_answer if last and goes_on else 0)
        unseen = {answer.question.item.id for answer in fresh} & {example.item.id for example in data.training}
        defaults |= model.trainer_defaults(len(data.training), len(unseen))
    if arguments.get("logger") is True:
        del arguments["logger"]
    callbacks = list(arguments.pop("callbacks", None) or [])
    if arguments.get("enable_progress_bar") is not False and not any(
        "ProgressBar" in type(c).__name__ for c in callbacks
    ):
        callbacks.append(FitProgress())
    return Trainer(**(defaults | arguments), callbacks=callbacks)


class _Rounds:
    def __init__(
        self,
        model: LightningModule,
        data: ActiveDataModule,
        make_trainer: Callable[[], Trainer],
        callbacks: Sequence[Callback],
    ) -> None:
        self.model, self.data, self.ledger, self.make_trainer = model, data, data.ledger, make_trainer
        trainer = make_trainer()
        if trainer.world_size > 1:
            raise InputError(
                f"The Trainer has {trainer.world_size} processes, but rounds run in one. Set `devices` to 1."
            )
        given = [*callbacks, *trainer.callbacks]  # type: ignore[attr-defined]
        self.acquisition, self.annotation = _first(given, Acquisition), _first(given, Annotation)
        self.decay = _first(given, BudgetDecay)
        self.others = [callback for callback in callbacks if not isinstance(callback, _OURS)]
        self._last_trainer = trainer

    def check_and_record(self) -> None:
        self.acquisition.check(self.data)
        stops = self.decay.stops(self.data, audits=self.acquisition.audit_share > 0)
        budget, quotas = self.decay.plan(self.data, has_llm=self.annotation.llm is not None)
        ahead = quotas[self.ledger.closed_rounds() :]
        wanted: dict[str, bool] = {
            source: bool(ahead) and getattr(budget, source) > self.ledger.spent(source) for source in SOURCES
        }
        wanted["llm"] |= self.annotation.suggest and wanted["human"]
        self.annotation.prepare(self.data, wanted, self.decay.max_usd)
        self.acquisition.find_models(self.data, self.model, self.annotation.llm, self.decay.max_usd)
        self.data.record()
        with self.ledger.transaction():
            self.ledger.set("budget", asdict(budget))
            self.ledger.set("quotas", quotas)
            self.ledger.set("stop_when", stops)

    def run(self) -> None:
        if self._is_done():
            record_state(self.ledger, "done")
            return
        with recording_stops(self.ledger):
            self._repeat()

    def _repeat(self) -> None:
        # Answers to questions that are already out need no student, so they are collected before it loads.
        self.annotation.collect(self.data)
        self.decay.close_round_if_full(self.data)
        while not is_waiting(self.ledger):
            if self._is_done():
                record_state(self.ledger, "done")
                return
            self._fit()

    def _fit(self) -> None:
        answers = self._answers_to_learn()
        self.data.load_examples(self.model, answers or [])
        seed_everything(self.data.seed, verbose=False)  # for weights that are first made in this fit
        trainer: Any = self.make_trainer()
        if trainer is self._last_trainer:
            raise InputError("`make_trainer` returned the same Trainer twice. Have it build a new one each time.")
        self._last_trainer = trainer
        theirs = [callback for callback in trainer.callbacks if not isinstance(callback, _OURS)]
        ours = [Evaluation(record=answers is not None), self.acquisition, self.annotation, self.decay]
        trainer.callbacks = [*self.others, *theirs, *ours]
        trainer.fit(self.model, datamodule=self.data)

    def _answers_to_learn(self) -> list[Answer] | None:
        """What the next fit trains on. None if the student is up to date, or if the round is half bought."""
        ledger, last = self.ledger, self.ledger.last_fit()
        labels = self.data.trainable_labels()
        is_new = last is None or last.student["identity"] != describe_student(self.model, self.data)["identity"]
        fresh = {a.question.id for a in ledger.answers(after=last.last_answer if last else 0) if a.label is not None}
        if not self.data.round_awaits_fit():
            number = open_round(ledger)
            buying = any(q.round == number and q.purpose == "train" for q in ledger.questions())
            if (buying and not (is_new and last)) or not labels or not (is_new or fresh):
                return None
        if self.data.train_on == "all" or is_new:
            return labels
        return [a for a in labels if a.question.id in fresh or a.question.round == max(1, ledger.closed_rounds())]

    def _is_done(self) -> bool:
        return open_round(self.ledger) is None and self._answers_to_learn() is None


def _first(callbacks: Sequence[Callback], kind: type[Kind]) -> Kind:
    return next((callback for callback in callbacks if isinstance(callback, kind)), None) or kind()


@contextlib.contextmanager
def _own_seed(seed: int | None) -> Iterator[int]:
    """Each fit is seeded, which Lightning notes in the environment. The next run must not inherit that."""
    before = os.environ.get("PL_GLOBAL_SEED")
    try:
        yield int(before or 0) if seed is None else seed
    finally:
        os.environ.pop("PL_GLOBAL_SEED", None)
        os.environ.update({"PL_GLOBAL_SEED": before} if before else {})


@contextlib.contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Lightning would repeat its banners for every fit, and warn about the fits that only acquire."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
