"""A bare `Trainer.fit` with our callbacks: it trains on the labels so far, and buys the next round's."""

import contextlib
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.callbacks.base import active_data
from imfl_pl.callbacks.rounds import Rounds, others_than_ours, prepare_student, require_pieces
from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.opening import DEFAULT_RUN_DIR, working_on
from imfl_pl.status import is_waiting, record_state, recording_stops

_HOW_TO_RUN_ALL = "call `imfl_pl.fit_rounds(model, data, make_trainer)`, or use `imfl_pl.RoundsCLI`"
_NEXT = "To train on the new labels and buy the next, fit a new Trainer in the same way."


class OneRound(Callback):
    """It holds the run open from `begin` until the fit ends."""

    def begin(self, trainer: Any, module: LightningModule) -> None:
        data = active_data(trainer)
        _require_a_plain_fit(trainer)
        require_pieces(module, data)
        with contextlib.ExitStack() as stack:
            ledger = stack.enter_context(working_on(Path(trainer.default_root_dir, DEFAULT_RUN_DIR), data, None, False))
            prepare_student(module, data)
            self._rounds = Rounds(module, data, trainer.callbacks)
            self._rounds.check_and_record()
            self._rounds.annotation.look_back(data)
            stack.enter_context(recording_stops(ledger))
            self._rounds.collect()
            *ours, last = self._rounds.load_next_fit()
            trainer.callbacks = [*others_than_ours(trainer.callbacks), *ours, self, last]
            self._open = stack.pop_all()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rounds, ledger = self._rounds, self._rounds.ledger
        with self._open:
            # A round takes another ask for each batch of answers that were of no use.
            while not (is_waiting(ledger) or rounds.is_done()) and rounds.answers_to_learn() is None:
                with rounds.advancing():
                    for callback in (rounds.acquisition, rounds.annotation, rounds.decay):
                        callback.on_fit_end(trainer, pl_module)
            if is_waiting(ledger):
                say(f"With those answers, fit a new Trainer in the same way. For all rounds, {_HOW_TO_RUN_ALL}.")
            elif rounds.is_done():
                record_state(ledger, "done")
                say(f"All {ledger.closed_rounds()} rounds are done. The run is in {rounds.data.folder.path}.")
            else:
                record_state(ledger, "stopped", _NEXT)
                done = f"{ledger.closed_rounds()} of {len(ledger.get('quotas'))} rounds are labelled"
                say(f"{done}, in {rounds.data.folder.path}. {_NEXT} For all rounds, {_HOW_TO_RUN_ALL}.")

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
