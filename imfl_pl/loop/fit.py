"""The rounds: one `Trainer.fit` after another, until the budget is spent or a person is needed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything
from lightning.pytorch.cli import SaveConfigCallback
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.utilities.model_helpers import is_overridden

from imfl_pl import console
from imfl_pl.callbacks.any_trainer import allowing_no_steps, arranged, interruptible, require_suitable
from imfl_pl.callbacks.dev_run import TRIED, DevRun
from imfl_pl.callbacks.steps import with_default_steps
from imfl_pl.callbacks.wiring import EngineCallback, callbacks_of, engine_of, plan_next_fit
from imfl_pl.datamodule import ActiveDataModule, require_pieces
from imfl_pl.device import choose, running_on
from imfl_pl.errors import InputError, LLMStopped, MissingColumn, NeedsKey, OverBudget, RunStopped
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.logs.run_logs import RunLogs
from imfl_pl.loop.trainer import PLACED_BY_A_STUDENT, default_trainer
from imfl_pl.pool.input_file import InputFile
from imfl_pl.rounds.fit_plan import FitPlan
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR, own_seed, quiet_lightning, working_on
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import fit_to_hold, restore_weights, share_weights
from imfl_pl.rounds.tuning import Tuning, prepare_student
from imfl_pl.status.status import Status, summarise
from imfl_pl.students import Student
from imfl_pl.students.compiled import unwrapped
from imfl_pl.students.prediction import traits_of
from imfl_pl.students.task_module import TaskModule
from imfl_pl.tables.table import OverLimit
from imfl_pl.team import Ended, Team, require_lasting_processes

Result = TypeVar("Result")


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
    With `fast_dev_run` in the Trainer, it only tries the parts out: nobody is asked, and nothing is saved.
    With a Trainer of several processes, each makes this call and gets the same result.

    Args:
        model: A shipped student, or any LightningModule with a `score_items` method.
        data: The pool, the task and the test set.
        make_trainer: Builds a new Trainer for each fit. The default suits the student.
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
            if fits.is_a_dev_run:
                fits.try_out(run)
                return replace(summarise(run.ledger), state="stopped", waiting_on=None, reason=TRIED)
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


@dataclass(eq=False)
class Fits:
    """This makes the calls of `Trainer.fit`, each with a new Trainer, in which all of a run's processes take part."""

    model: LightningModule
    data: ActiveDataModule
    make_trainer: Callable[[], Trainer] | None  # None for `default_trainer`
    callbacks: Sequence[Callback]

    def __post_init__(self) -> None:
        self.model = unwrapped(self.model)
        require_pieces(self.model, self.data)
        require_a_factory(self.make_trainer)
        self.team = Team()
        self._last_trainer: Any = None
        self._has_fitted = False
        self.all_callbacks = list(self.callbacks)

    @property
    def is_a_dev_run(self) -> bool:
        """Say whether the Trainer has `fast_dev_run`, once `join` has built one."""
        return bool(self._last_trainer.fast_dev_run)

    def work(
        self,
        run_dir: str | Path,
        seed: int | None,
        reworded: bool,
        lead: Callable[[Run], Result],
        input: InputFile | None = None,
    ) -> Result:
        """Have the first process open the run and call `lead`. The others help with its fits, and get its result."""
        data = self.data
        team = self.team
        data.embedder.share_work(team)
        data.run_folder = RunFolder(run_dir)
        self._logs = data.run_logs = RunLogs(data.run_folder)
        try:
            if self.make_trainer and was_launched():  # only the lead may open the run, so ranks come first
                data.plan = FitPlan(data.run_folder)
                with quiet_lightning():
                    team.assemble(self.make_trainer(), self.model)
            if team.rank:
                return self._help(seed)
            with working_on(run_dir, data, seed, reworded, input) as run, running_on(None):
                result = lead(run)
            team.end(result)
            return result
        except BaseException as error:
            is_ours = type(error) in (
                InputError,
                MissingColumn,
                OverLimit,
                RunStopped,
                LLMStopped,
                NeedsKey,
                OverBudget,
            )
            team.end(error if is_ours else RunStopped(f"The run's first process ended with {error!r}."))
            raise
        finally:
            data.embedder.share_work(Team())
            data.run_logs = None
            self._logs.close()

    def join(self, run: Run) -> None:
        """Check a first Trainer. From then on, `all_callbacks` has its callbacks too."""
        run.team = self.team
        share_weights(self.team, self.model)
        trainer = self._last_trainer = self._new_trainer()
        trainer.callbacks = self.all_callbacks = [*self.callbacks, *trainer.callbacks]  # type: ignore[attr-defined]
        require_lasting_processes(trainer)
        require_suitable(trainer, self.model)
        _require_no_steps_of(self.model)

    def engine(self, run: Run) -> AbstractContextManager[Tuning]:
        """Build the run's engine from our callbacks, whether the Trainer has them or they were given apart."""
        prepare_student(self.model, run)
        self.join(run)
        return engine_of(self.model, self.data, with_default_steps(self.all_callbacks))

    def try_out(self, run: Run) -> None:
        """Make the one fit of `fast_dev_run`."""
        dev_run = DevRun(run)
        self.data.plan = dev_run.plan(self.model)
        self.assemble()
        self.lead_fit([dev_run])

    def ready_to_check(self, run: Run) -> None:
        """Refuse `fast_dev_run`, and get the user's module ready to predict outside a fit, on its Trainer's device."""
        if self.is_a_dev_run:
            raise InputError("The Trainer has `fast_dev_run`, which only `fit` can try out. Leave it out here.")
        if isinstance(self.model, Student):
            return
        if is_overridden("setup", self.model) and not isinstance(self.model, TaskModule):  # which may build layers
            self.load_student(run)
        self.model.to(self._last_trainer.strategy.root_device)

    def assemble(self) -> None:
        """Start the other processes, if the Trainer has any."""
        self.team.assemble(self._last_trainer, self.model)

    def lead_fit(self, ours: Sequence[Callback]) -> None:
        """Run the fit of `data.plan` in every process. The lead's has these callbacks of ours."""
        data = self.data
        if self.team.size > 1:
            traits = traits_of(self.model)
            needs_vectors = traits.reads_embeddings or traits.grows_from_a_probe
            texts = [example.text for example in data.plan.training + data.plan.validation] if needs_vectors else []
            vectors = dict(zip(texts, data.embedder.embed(texts), strict=True))
            self.team.release(data.plan, data.embedder.recipe, vectors)
        self._fit(ours)
        self._has_fitted = True
        self.team.meet()

    def load_student(self, run: Run) -> None:
        """Give the module the weights of the handed-over student, unless a fit has left it with them.

        It takes a fit with no examples, since a Trainer may build, freeze or shard what the weights belong to.
        """
        student = fit_to_hold(run, self.model)
        if student is None or (self._has_fitted and student == run.ledger.last_fit()):
            return
        path = run.folder.path / student.checkpoint
        self.data.plan = FitPlan(run.folder, run.seed, is_a_stand_in=True)  # so that it saves and logs nothing
        self.assemble()
        self.lead_fit([_Restoring(self.team, path)])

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
                    self._fit([])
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
        if trainer not in PLACED_BY_A_STUDENT:
            choose(str(trainer.strategy.root_device))
        return trainer

    def _fit(self, ours: Sequence[Callback]) -> None:
        seed_everything(self.data.plan.seed, verbose=False)  # for weights that are first made in this fit
        trainer: Any = self._new_trainer()
        if trainer is self._last_trainer:
            raise InputError("`make_trainer` returned the same Trainer twice. Have it build a new one each time.")
        self.team.require_size_of(trainer)
        self._last_trainer = trainer
        trainer.callbacks = arranged([*self.callbacks, *trainer.callbacks], self.team, ours)
        if self.data.plan.is_a_stand_in:  # whose settings and curves would pass for the student's
            trainer.callbacks = [one for one in trainer.callbacks if not isinstance(one, SaveConfigCallback)]
            trainer.loggers = [DummyLogger() for _ in trainer.loggers]
        else:
            self._logs.take_over(trainer)
        with allowing_no_steps(self.model, self.data.plan), interruptible():
            trainer.fit(self.model, datamodule=self.data)


@dataclass(eq=False)
class _Restoring(Callback):
    """It has a class of its own, since Lightning drops a callback whose class the module's own callbacks have too."""

    team: Team
    path: Path

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        restore_weights(self.team, self.path)


def require_a_factory(make_trainer: object) -> None:
    """Refuse a Trainer where a function that builds one is wanted."""
    if make_trainer is not None and not callable(make_trainer):
        raise InputError(
            f"`make_trainer` is a {type(make_trainer).__name__}, but each fit needs a new Trainer. "
            "Give a function that builds one: `lambda: Trainer(max_epochs=3, callbacks=[...])`."
        )


def _require_no_steps_of(model: LightningModule) -> None:
    """Refuse our callbacks in `configure_callbacks`, by which Lightning would replace those of the open run."""
    for callback in callbacks_of(model):
        if isinstance(callback, EngineCallback):
            raise InputError(
                f"{type(model).__name__}.configure_callbacks returns {type(callback).__name__}, which must last for "
                "all the rounds. Give it to the Trainer, or as one of `callbacks`."
            )
