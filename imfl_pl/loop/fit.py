"""The rounds: one `Trainer.fit` after another, until the budget is spent or a person is needed."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint, LambdaCallback, ProgressBar
from lightning.pytorch.cli import SaveConfigCallback
from lightning.pytorch.loggers.logger import DummyLogger

from imfl_pl import console
from imfl_pl.callbacks.curves import ContinuingLogger
from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.callbacks.shared_work import SharedWork, with_shared_work
from imfl_pl.callbacks.steps import with_default_steps
from imfl_pl.callbacks.wiring import engine_of, others_than_ours, plan_next_fit
from imfl_pl.datamodule import ActiveDataModule, require_pieces
from imfl_pl.device import choose, running_on
from imfl_pl.errors import InputError, MissingColumn, OverBudget, RunStopped
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.lm import hardware
from imfl_pl.rounds.fit_plan import FitPlan, describe_student
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR, own_seed, quiet_lightning, working_on
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import restore_weights, share_weights
from imfl_pl.rounds.tuning import Tuning, prepare_student
from imfl_pl.status.status import Status, summarise
from imfl_pl.students import EmbeddingProbe, LoRAModule, Student
from imfl_pl.students.prediction import traits_of
from imfl_pl.tables.table import OverLimit
from imfl_pl.team import Ended, Team, require_lasting_processes

Result = TypeVar("Result")
_MOST_EPOCHS_AS_PUBLISHED = 5
_SAVERS = (Checkpoint, SaveConfigCallback)
_PLACED_BY_A_STUDENT = weakref.WeakSet[Trainer]()  # a probe trains on the CPU, which says nothing of its encoder


def fit_rounds(
    model: LightningModule,
    data: ActiveDataModule,
    make_trainer: Callable[[], Trainer] | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = DEFAULT_RUN_DIR,
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
    load_weights: bool = True,
) -> Status:
    """Run the rounds, or resume those in `run_dir`. Returns when they are done or are waiting for a person.

    The `model` then holds the weights of the student that the run hands over, also if this call had nothing to train.
    If that is a probe and the `model` cannot hold one, it has the last fit's weights, and `Predictor` has the probe.
    With a Trainer of several processes, each makes this call and gets the same result.

    Args:
        model: A shipped student, or any LightningModule with a `score_items` method.
        data: The pool, the task and the test set.
        make_trainer: Builds a new Trainer for each fit, with new stateful callbacks. The default suits the student.
        callbacks: `Acquisition`, `Annotation` and `BudgetDecay`, unless the Trainer has them. Others are added too.
        run_dir: Where the ledger, the sheets, the weights and the curves go.
        seed: For picks, splits and training. The default is that of `seed_everything`, else 0.
        reworded: Confirms that a changed instruction still asks the same question.
        on_checked: Called once everything has been checked and the folder is ours, before any work.
        load_weights: If false, a call with nothing to train leaves the `model` as it is, and loads no model.

    Raises:
        InputError: A file or a setting is wrong.
        RunStopped: The run cannot go on for now. Calling again resumes it.
    """
    fits = Fits(model, data, make_trainer, callbacks)

    def lead(run: Run) -> Status:
        with fits.engine(run) as engine:
            engine.start(on_checked)
            fits.assemble()
            engine.run_rounds(lambda: fits.lead_fit(plan_next_fit(engine, data)))
            if is_waiting(run.ledger) and engine.fits.has_lost_weights():  # so that `predict` works in the meantime
                save, *_ = plan_next_fit(engine, data)
                fits.lead_fit([save])
            if load_weights:
                fits.load_student(run)
        return summarise(run.ledger)

    return fits.work(run_dir, seed, reworded, lead)


def default_trainer(
    model: LightningModule, data: ActiveDataModule, callbacks: Sequence[Callback] | None = None, **arguments: Any
) -> Trainer:
    """Build a Trainer that suits the student and logs to the run's TensorBoard. `arguments` overrule its defaults."""
    plan = data.plan
    callbacks = list(callbacks or [])
    defaults: dict[str, Any] = {
        "logger": ContinuingLogger(plan.folder.curves, plan.earlier_steps),
        "default_root_dir": plan.folder.path,
        "devices": 1,
        "max_epochs": 3,
        "log_every_n_steps": 1,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_model_summary": False,
    }
    if _may_ask_for_processes(arguments):
        # They are started once, so every fit needs the same devices, also one whose student would choose the CPU.
        is_apples = hardware.default_device().type == "mps"  # on which Lightning runs only one process
        arguments.setdefault("accelerator", "cpu" if is_apples else "auto")
    if isinstance(model, Student):
        with running_on("cpu" if arguments.get("accelerator") == "cpu" else None):
            defaults |= model.trainer_defaults(len(plan.training), plan.unseen)
    if isinstance(model, LoRAModule) and data.is_as_published:
        defaults["max_epochs"] = min(defaults["max_epochs"], _MOST_EPOCHS_AS_PUBLISHED)
    if arguments.get("logger") is True:
        del arguments["logger"]
    has_a_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if not has_a_bar and arguments.get("enable_progress_bar") is not False:
        callbacks.append(FitProgress())
    trainer = Trainer(**(defaults | arguments), callbacks=callbacks)
    if "accelerator" in defaults and "accelerator" not in arguments:
        _PLACED_BY_A_STUDENT.add(trainer)
    return trainer


def _may_ask_for_processes(arguments: Mapping[str, Any]) -> bool:
    """Say whether these arguments of a Trainer name a strategy, several machines, or any devices but one."""
    if arguments.get("strategy", "auto") != "auto" or arguments.get("num_nodes", 1) > 1:
        return True
    devices = str(arguments.get("devices", 1))
    if devices in ("auto", "-1"):
        return torch.cuda.device_count() > 1
    return devices != "1"


@dataclass(eq=False)
class Fits:
    """This makes the calls of `Trainer.fit`, each with a new Trainer, in which all of a run's processes take part."""

    model: LightningModule
    data: ActiveDataModule
    make_trainer: Callable[[], Trainer] | None  # None for `default_trainer`
    callbacks: Sequence[Callback]

    def __post_init__(self) -> None:
        require_pieces(self.model, self.data)
        if self.make_trainer is not None and not callable(self.make_trainer):
            raise InputError(
                f"`make_trainer` is a {type(self.make_trainer).__name__}, but each fit needs a new Trainer. "
                "Give a function that builds one: `lambda: Trainer(max_epochs=3, callbacks=[...])`."
            )
        self.team = Team()
        self._last_trainer: Any = None
        self._has_fitted = False

    def work(self, run_dir: str | Path, seed: int | None, reworded: bool, lead: Callable[[Run], Result]) -> Result:
        """Have the first process open the run and call `lead`. The others help with its fits, and get its result."""
        data = self.data
        team = self.team
        data.embedder.share_work(team)
        try:
            if self.make_trainer and was_launched():  # only the lead may open the run, so ranks come first
                data.plan = FitPlan(RunFolder(run_dir))
                with quiet_lightning():
                    team.assemble(self.make_trainer(), self.model)
            if team.rank:
                return self._help(seed)
            with working_on(run_dir, data, seed, reworded) as run, running_on(None):
                result = lead(run)
            team.end(result)
            return result
        except BaseException as error:
            is_ours = type(error) in (InputError, MissingColumn, OverLimit, RunStopped, OverBudget)
            team.end(error if is_ours else RunStopped(f"The run's first process ended with {error!r}."))
            raise
        finally:
            data.embedder.share_work(Team())

    def engine(self, run: Run) -> AbstractContextManager[Tuning]:
        """Build the run's engine from our callbacks, whether the Trainer has them or they were given apart."""
        run.team = self.team
        prepare_student(self.model, run)
        self._last_trainer = self._new_trainer()
        require_lasting_processes(self._last_trainer)
        return engine_of(self.model, self.data, with_default_steps([*self.callbacks, *self._last_trainer.callbacks]))

    def assemble(self) -> None:
        """Start the other processes, if the Trainer has any."""
        self.team.assemble(self._last_trainer, self.model)

    def lead_fit(self, ours: Sequence[Callback]) -> None:
        """Run the fit of `data.plan` in every process. The lead's has these callbacks of ours."""
        data = self.data
        if self.team.size > 1:
            traits = traits_of(self.model)
            needs_vectors = traits.reads_embeddings or traits.grows_from_a_probe
            texts = [example.text for example in data.plan.training] if needs_vectors else []
            vectors = dict(zip(texts, data.embedder.embed(texts), strict=True))
            self.team.release(data.plan, data.embedder.recipe, vectors)
        self._fit(with_shared_work(self.team, ours))
        self._has_fitted = True
        self.team.meet()

    def load_student(self, run: Run) -> None:
        """Give the module the weights of the handed-over student, unless a fit has left it with them.

        It takes a fit with no examples, since a Trainer may build, freeze or shard what the weights belong to.
        """
        last = run.ledger.last_fit()
        if last is None:
            return
        student = handed_over(run.ledger)
        if student.student.identity != last.student.identity and not isinstance(self.model, EmbeddingProbe):
            console.say("The run hands over a probe, which `Predictor` uses. `model` keeps the last fit's weights.")
            student = last
        if self._has_fitted and student == last:
            return
        if last.student.identity != describe_student(self.model, run).identity:
            console.say("The run's student is of another model or other labels, so `model` has not got its weights.")
            return
        path = run.folder.path / student.checkpoint
        self.data.plan = FitPlan(run.folder, run.seed, is_a_stand_in=True)  # so that it saves and logs nothing
        self.assemble()
        self.lead_fit([LambdaCallback(on_fit_start=lambda *_: restore_weights(self.team, path))])

    def _help(self, seed: int | None) -> Any:
        """Take part in the lead's fits until it ends. A helper reads no file of the run's, and is sent each plan."""
        data = self.data
        console.mute()
        share_weights(self.team, self.model)
        try:
            with quiet_lightning(), own_seed(seed), running_on(None):
                while True:
                    data.plan, data.embedder.recipe, data.embedder.given = self.team.serve()
                    if isinstance(self.model, Student) and self._last_trainer is None:
                        self.model.prepare(data.task, data.embedder)
                    if data.plan.makes_a_student:
                        traits_of(self.model).expect(data.plan.is_last)
                    self._fit([SharedWork(self.team, begins=True)])
        except InputError:
            console.mute(False)  # its own, such as a model that only this machine lacks
            raise
        except Ended as ended:
            outcome = ended.args[0]
            if isinstance(outcome, Exception):
                raise outcome from None
            return outcome

    def _new_trainer(self) -> Trainer:
        """Build a Trainer, and have the encoder and the local LLMs run where it does."""
        trainer = self.make_trainer() if self.make_trainer else default_trainer(self.model, self.data)
        if trainer not in _PLACED_BY_A_STUDENT:
            choose(str(trainer.strategy.root_device))
        return trainer

    def _fit(self, ours: list[Callback]) -> None:
        seed_everything(self.data.plan.seed, verbose=False)  # for weights that are first made in this fit
        trainer: Any = self._new_trainer()
        if trainer is self._last_trainer:
            raise InputError("`make_trainer` returned the same Trainer twice. Have it build a new one each time.")
        self.team.require_size_of(trainer)
        self._last_trainer = trainer
        trainer.callbacks = others_than_ours([*self.callbacks, *trainer.callbacks]) + ours
        if self.data.plan.is_a_stand_in:  # whose weights and curves would pass for the student's
            trainer.callbacks = [callback for callback in trainer.callbacks if not isinstance(callback, _SAVERS)]
            trainer.loggers = [DummyLogger() for _ in trainer.loggers]
        trainer.fit(self.model, datamodule=self.data)
