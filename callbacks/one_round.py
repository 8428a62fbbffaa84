"""A bare `Trainer.fit` with our callbacks: it trains on the labels so far, and then gets the next round's."""

import contextlib
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.callbacks.any_trainer import allowing_no_steps, arranged, require_suitable
from imfl_pl.callbacks.dev_run import TRIED, DevRun
from imfl_pl.callbacks.wiring import engine_of, plan_next_fit
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule, bare_run_folder, require_pieces
from imfl_pl.device import running_on
from imfl_pl.errors import InputError
from imfl_pl.ledger.progress import is_waiting, record_state
from imfl_pl.rounds.opening import working_on
from imfl_pl.rounds.tuning import prepare_student
from imfl_pl.students.compiled import keep_logging_uncompiled

_HOW_TO_RUN_ALL = "call `imfl_pl.fit_rounds(model, data, make_trainer)`, or use `imfl_pl.RoundsCLI`"
_NEXT = "To train on the new labels and buy the next, fit a new Trainer in the same way."


class OneRound(Callback):
    """This callback holds the run open from `begin` until the fit ends."""

    def begin(self, trainer: Any, module: LightningModule, callbacks: Sequence[Callback]) -> None:
        """Open the run with the settings of these `callbacks`, plan the fit, and arrange the Trainer's callbacks."""
        data = trainer.datamodule
        require_pieces(module, data)
        _require_a_plain_fit(trainer)
        require_suitable(trainer, module)
        keep_logging_uncompiled(module)
        with contextlib.ExitStack() as stack:
            # A subclass may have overridden these two hooks. A second call does nothing.
            ActiveDataModule.prepare_data(data)
            stack.callback(ActiveDataModule.teardown, data, "fit")
            stack.enter_context(running_on(str(trainer.strategy.root_device)))
            run = stack.enter_context(working_on(bare_run_folder(trainer).path, data, None, False))
            prepare_student(module, run)
            engine = self._engine = stack.enter_context(engine_of(module, data, callbacks))
            if trainer.fast_dev_run:
                dev_run = DevRun(run)
                data.plan = dev_run.plan(module)
                ours: list[Any] = [dev_run]
            else:
                engine.start()
                stack.enter_context(engine.resumed())
                ours = plan_next_fit(engine, data)
            self._steps = ours[1:]
            stack.enter_context(allowing_no_steps(module, data.plan))
            trainer.callbacks = arranged(callbacks, run.team, [*ours, self])
            self._open = stack.pop_all()

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        """Query until the round has its labels, and tell the user how to go on."""

        def query() -> None:
            for step in self._steps:
                step.on_fit_end(trainer, pl_module)

        engine = self._engine
        ledger = engine.ledger
        path = engine.run.folder.path
        with self._open:
            if trainer.fast_dev_run:
                return say(TRIED)
            engine.repeat(query, until=engine.fits.is_due)
            if is_waiting(ledger):
                say(f"With those answers, fit a new Trainer in the same way. For all rounds, {_HOW_TO_RUN_ALL}.")
            elif engine.is_done():
                say(f"All {ledger.closed_rounds()} rounds are done. The run is in {path}.")
            else:
                record_state(ledger, "stopped", _NEXT)
                say(
                    f"{ledger.closed_rounds()} of {len(ledger.state.quotas)} rounds are labelled, in {path}. {_NEXT} "
                    f"For all rounds, {_HOW_TO_RUN_ALL}."
                )

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._open.__exit__(type(exception), exception, exception.__traceback__)


def _require_a_plain_fit(trainer: Any) -> None:
    if any(isinstance(callback, OneRound) for callback in trainer.callbacks):
        raise InputError(
            "This Trainer has done its round, and Lightning would train no step with it. "
            f"Make a new one, or {_HOW_TO_RUN_ALL}."
        )
    if trainer.world_size > 1:
        raise InputError(f"A bare `Trainer.fit` cannot share a round among processes. For that, {_HOW_TO_RUN_ALL}.")
    if trainer.ckpt_path:
        raise InputError("`ckpt_path` is set, but a run resumes from its own folder. Leave it out.")
