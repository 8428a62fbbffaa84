"""The rounds: one `Trainer.fit` after another, until the budget is spent or a person is needed."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything

from imfl_pl import console
from imfl_pl.callbacks.curves import ContinuingLogger
from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.callbacks.rounds import Rounds, others_than_ours, prepare_student, require_pieces
from imfl_pl.callbacks.teamwork import Convene
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.ledger import Ledger
from imfl_pl.opening import DEFAULT_RUN_DIR, quiet_lightning, taking_part, working_on
from imfl_pl.run_folder import RunFolder
from imfl_pl.status import Status, is_waiting, record_state, recording_stops, summarise
from imfl_pl.students import Student
from imfl_pl.team import Ended, Team, was_launched

_SENT_TO_HELPERS = ("seed", "training", "validation", "starts_afresh", "has_rare_label")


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
) -> Status:
    """Run the rounds, or resume those in `run_dir`. Returns when they are done or are waiting for a person.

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

    Raises:
        InputError: A file or a setting is wrong.
        RunStopped: The run cannot go on for now. Calling again resumes it.
    """
    require_pieces(model, data)
    if make_trainer is not None and not callable(make_trainer):
        raise InputError(
            f"`make_trainer` is a {type(make_trainer).__name__}, but each fit needs a new Trainer. "
            "Give a function that builds one: `lambda: Trainer(max_epochs=3, callbacks=[...])`."
        )
    fits = _Fits(model, data, make_trainer or (lambda: default_trainer(model, data)), callbacks)
    data.join(fits.team)
    try:
        if make_trainer and was_launched():  # only the lead may open the run, so the ranks must be known first
            with contextlib.closing(Ledger(":memory:")) as data.ledger, quiet_lightning():
                data.folder = RunFolder(run_dir)
                fits.team.assemble(make_trainer(), model)
        if fits.team.rank:
            return fits.help(seed)
        with working_on(run_dir, data, seed, reworded):
            status = fits.lead(on_checked)
        fits.team.end(status)
        return status
    except BaseException as error:
        is_ours = type(error) in (InputError, RunStopped)
        fits.team.end(error if is_ours else RunStopped(f"The run's first process ended with {error!r}."))
        raise
    finally:
        data.join(Team())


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
        fresh = data.ledger.answers(after=last.last_answer if last and not data.starts_afresh else 0)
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


class _Fits:
    def __init__(
        self,
        model: LightningModule,
        data: ActiveDataModule,
        make_trainer: Callable[[], Trainer],
        callbacks: Sequence[Callback],
    ) -> None:
        self.model, self.data, self.make_trainer, self.callbacks = model, data, make_trainer, callbacks
        self.team = Team()
        self._last_trainer: Any = None

    def lead(self, on_checked: Callable[[], None] | None) -> Status:
        data, ledger = self.data, self.data.ledger
        prepare_student(self.model, data)
        self._last_trainer = self.make_trainer()
        rounds = Rounds(self.model, data, [*self.callbacks, *self._last_trainer.callbacks])
        self.team.check(self._last_trainer)
        rounds.check_and_record()
        if on_checked:
            on_checked()
        rounds.annotation.look_back(data)
        self.team.assemble(self._last_trainer, self.model)
        if rounds.is_done():
            record_state(ledger, "done")
            return summarise(ledger)
        with recording_stops(ledger):
            rounds.collect()
            if is_waiting(ledger) and rounds.has_lost_weights():
                self._lead_fit(rounds.load_next_fit(buys=False))
            while not (is_waiting(ledger) or rounds.is_done()):
                with rounds.advancing():
                    self._lead_fit(rounds.load_next_fit())
            if not is_waiting(ledger):
                record_state(ledger, "done")
        return summarise(ledger)

    def help(self, seed: int | None) -> Status:
        """A helper reads no file of the run's. For each fit it is sent the examples and a copy of the ledger."""
        data = self.data
        console.mute()
        try:
            with taking_part(data, seed):
                while True:
                    image, data.embedder.given, sent = self.team.serve()
                    vars(data).update(sent)
                    if isinstance(self.model, Student) and self._last_trainer is None:
                        self.model.prepare(data.task, data.embedder)
                    with contextlib.closing(Ledger.from_bytes(image)) as data.ledger:
                        self._fit([Convene()])
        except InputError:
            console.mute(False)  # its own, such as a model that only this machine lacks
            raise
        except Ended as ended:
            (outcome,) = ended.args
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _lead_fit(self, ours: Sequence[Callback]) -> None:
        self._send_helpers()
        self._fit(ours)
        self.team.is_listening = self.team.size > 1

    def _send_helpers(self) -> None:
        if self.team.size > 1:
            data, reads_embeddings = self.data, getattr(self.model, "reads_embeddings", False)
            texts = [example.text for example in data.training if reads_embeddings]
            vectors = dict(zip(texts, data.embedder.embed(texts), strict=True))
            self.team.dismiss(data.ledger.as_bytes(), vectors, {name: getattr(data, name) for name in _SENT_TO_HELPERS})

    def _fit(self, ours: Sequence[Callback]) -> None:
        seed_everything(self.data.seed, verbose=False)  # for weights that are first made in this fit
        trainer: Any = self.make_trainer()
        if trainer is self._last_trainer:
            raise InputError("`make_trainer` returned the same Trainer twice. Have it build a new one each time.")
        self._last_trainer = trainer
        trainer.callbacks = [*others_than_ours([*self.callbacks, *trainer.callbacks]), *ours]
        trainer.fit(self.model, datamodule=self.data)
