"""The loggers of all the Trainers of one call. Each Trainer counts its steps from 0, and here they go on."""

import contextlib
import hashlib
import secrets
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.logs.rejoin import FolderLogger, rejoin
from imfl_pl.patching import replaced
from imfl_pl.tables.whole import write_whole

Scalars = Mapping[str, float]


class RunLogger(TensorBoardLogger):
    """This logger writes the run's own TensorBoard folder."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.path, name="", version=folder.curves.name, default_hp_metric=False)

    def log_metrics(self, metrics: Scalars, step: int | None = None) -> None:
        super().log_metrics({name: value for name, value in metrics.items() if name != "epoch"}, step)


class RunLogs:
    """Takes over each Trainer's loggers, until it is closed.

    The run's TensorBoard folder gets a copy of what they are given. It also keeps the id by which they find the run
    again, and the next free step, so that no step comes twice after a fit that was cut off.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.own = RunLogger(folder)
        self._id_path = folder.curves / "run-id"
        self._step_path = folder.curves / "next-step"
        self._first_step = 0  # of the present Trainer
        self._next_step = 0
        self._trains = True
        self._kept: dict[object, Logger] = {}
        self._as_built: dict[int, Callable[..., None]] = {}  # by a logger's id, its own `log_metrics`
        self._present: list[Logger] = []
        self._has_hyperparameters = False  # whether a logger has been given them
        self._undo = contextlib.ExitStack()

    def take_over(self, trainer: Any) -> None:
        """Have a Trainer that has not begun its fit log where the run has logged so far."""
        if trainer.fast_dev_run or not trainer.is_global_zero:
            return
        self._first_step = self._next_step = _number_in(self._step_path)
        self._has_hyperparameters |= bool(self._present)
        self._keep(self.own)
        self._continue(trainer)

    def take_over_to_measure(self, trainer: Any) -> None:
        """Have a Trainer that only measures log at the run's last step. Nothing is written to the run's folder."""
        if trainer.fast_dev_run or not (trainer.is_global_zero and self._id_path.is_file()):
            return
        self._trains = False
        self._first_step = max(0, _number_in(self._step_path) - 1) - trainer.global_step
        self._continue(trainer)

    def start_after(self, steps: int) -> None:
        """Have the present fit begin no sooner than this, for a run whose TensorBoard folder does not say."""
        self._first_step = max(self._first_step, steps)

    def log_round(self, number: int, human_labels: int, steps: int, scalars: Scalars, metrics: Scalars) -> None:
        """Log the `scalars` of a round whose fit took so many `steps`, and its student's `metrics`.

        TensorBoard gives each curve an axis of its own. Other loggers have only the step, so there they stand at that.
        """
        self._advance_to(self._first_step + steps)
        by_round = {f"by_round/{name}": value for name, value in metrics.items()} | dict(scalars)
        for logger in [self.own, *(one for one in self._present if one is not self.own)]:
            log = self._as_built[id(logger)]
            if isinstance(logger, TensorBoardLogger):
                log(by_round, number)
                log({f"by_human_labels/{name}": value for name, value in metrics.items()}, human_labels)
            else:
                log(by_round | {"round": number, "human_labels": human_labels}, max(0, self._next_step - 1))
            logger.save()

    def close(self) -> None:
        """Give the loggers back as they were built."""
        self._undo.close()

    def _continue(self, trainer: Any) -> None:
        self._present = [self._continued(logger, place) for place, logger in enumerate(trainer.loggers)]
        trainer.loggers = self._present
        if self._has_hyperparameters:  # MLflow refuses a value that has changed
            trainer.enable_autolog_hparams = False

    def _continued(self, logger: Logger, place: int) -> Logger:
        """Give the logger that takes this one's place: the first that wrote where it would."""
        if isinstance(logger, RunLogger):
            return self.own
        key: object = (type(logger), place)
        if key not in self._kept:
            self._has_hyperparameters |= rejoin(logger, self._run_id())
        if isinstance(logger, FolderLogger):  # a user may give each fit a folder of its own
            key = (type(logger), logger.log_dir)
        logger = self._kept.setdefault(key, logger)
        self._keep(logger)
        return logger

    def _keep(self, logger: Logger) -> None:
        """Add the earlier steps to what a logger is given."""
        if id(logger) in self._as_built:
            return
        log = self._as_built[id(logger)] = logger.log_metrics

        def log_metrics(metrics: Scalars, step: int | None = None) -> None:
            if step is None:
                return log(dict(metrics), max(0, self._first_step, self._next_step - 1))
            log(dict(metrics), self._first_step + step)
            if self._trains:
                self._note(logger, metrics, self._first_step + step)

        enter = self._undo.enter_context
        if isinstance(logger, TensorBoardLogger):
            # It stays open. Each fit would begin a file, and of those of one second TensorBoard can mistake the order.
            self._undo.callback(logger.finalize, "finished")
            enter(replaced(logger, "finalize", lambda status: logger.save()))
        enter(replaced(logger, "log_metrics", log_metrics))

    def _note(self, logger: Logger, metrics: Scalars, step: int) -> None:
        self._advance_to(step + 1)
        if logger is self._present[0] and self.own not in self._present:
            numbers = {name: value for name, value in metrics.items() if isinstance(value, Real)}
            self._as_built[id(self.own)](numbers, step)
            self.own.save()

    def _advance_to(self, step: int) -> None:
        if step > self._next_step:
            self._next_step = step
            self._step_path.parent.mkdir(exist_ok=True)
            self._step_path.write_text(str(step), encoding="ascii")

    def _run_id(self) -> str:
        if not self._id_path.is_file():
            with write_whole(self._id_path) as partial:
                partial.write_text(secrets.token_hex(8), encoding="ascii")
        # Its hash is fit for a path and a query, whatever the file holds.
        return hashlib.sha256(self._id_path.read_bytes()).hexdigest()[:16]


def _number_in(path: Path) -> int:
    """Read a file of one number. A kill may have left it empty."""
    try:
        return int(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return 0
