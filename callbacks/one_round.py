"""A bare `Trainer.fit` with our callbacks: it trains on the labels so far, and buys the next round's."""

import contextlib
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.callbacks.steps import engine_of, others_than_ours, plan_next_fit
from imfl_pl.console import say
from imfl_pl.datamodule import require_pieces
from imfl_pl.device import running_on
from imfl_pl.errors import InputError
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR, working_on
from imfl_pl.rounds.tuning import prepare_student
from imfl_pl.status.status import is_waiting, record_state

_HOW_TO_RUN_ALL = "call `imfl_pl.fit_rounds(model, data, make_trainer)`, or use `imfl_pl.RoundsCLI`"
_NEXT = "To train on the new labels and buy the next, fit a new Trainer in the same way."


class OneRound(Callback):
    """It holds the run open from `begin` until the fit ends."""

    def begin(self, trainer: Any, module: LightningModule) -> None:
        data = trainer.datamodule
        require_pieces(module, data)
        _require_a_plain_fit(trainer)
        with contextlib.ExitStack() as stack:
            stack.enter_context(running_on(str(trainer.strategy.root_device)))
            run = stack.enter_context(working_on(Path(trainer.default_root_dir, DEFAULT_RUN_DIR), data, None, False))
            prepare_student(module, run)
            self._engine = stack.enter_context(engine_of(module, data, trainer.callbacks))
            self._engine.start()
            stack.enter_context(self._engine.resumed())
            begin, evaluation, *self._steps, end = plan_next_fit(self._engine, data)
            trainer.callbacks = [*others_than_ours(trainer.callbacks), begin, evaluation, *self._steps, self, end]
            self._open = stack.pop_all()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def buy() -> None:
            for step in self._steps:
                step.on_fit_end(trainer, pl_module)

        engine = self._engine
        ledger = self._engine.ledger
        path = self._engine.run.folder.path
        with self._open:
            engine.repeat(buy, until=engine.fits.is_due)
            if is_waiting(ledger):
                say(f"With those answers, fit a new Trainer in the same way. For all rounds, {_HOW_TO_RUN_ALL}.")
            elif engine.is_done():
                say(f"All {ledger.closed_rounds()} rounds are done. The run is in {path}.")
            else:
                record_state(ledger, "stopped", _NEXT)
                done = f"{ledger.closed_rounds()} of {len(ledger.state.quotas)} rounds are labelled"
                say(f"{done}, in {path}. {_NEXT} For all rounds, {_HOW_TO_RUN_ALL}.")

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
