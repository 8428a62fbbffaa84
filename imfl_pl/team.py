"""The processes of one run. The lead, rank 0, decides, asks and pays. The helpers do their share of what it orders."""

import atexit
import contextlib
import datetime
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from lightning.pytorch import LightningModule, Trainer
from torch import distributed

from imfl_pl.errors import InputError, RunStopped

_PATIENCE = datetime.timedelta(days=30)  # helpers wait while a person types or an LLM answers
_RELEASE = "release"
_END = "end"
Value = TypeVar("Value")


class Ended(BaseException):
    """This is raised in a helper, with the lead's result or error."""


class Team:
    """A team is one process until it is assembled. Every process offers the same `jobs`, by name."""

    rank = 0
    size = 1
    is_listening = False  # whether the helpers are waiting for the lead's next order

    def __init__(self) -> None:
        self.jobs: dict[str, Callable[..., Any]] = {}

    def assemble(self, trainer: Trainer, model: LightningModule) -> None:
        """Have the Trainer's strategy start its processes, or connect those that a launcher has started."""
        if trainer.world_size == 1 or self.size > 1:
            return
        require_lasting_processes(trainer)
        strategy = trainer.strategy
        strategy.connect(model)
        if strategy.launcher:
            strategy.launcher.launch(strategy.setup_environment)
        else:
            strategy.setup_environment()
        self._group: Any = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        self.rank = distributed.get_rank()
        self.size = distributed.get_world_size()
        self.is_listening = self.rank == 0
        atexit.register(_disconnect)

    def require_size_of(self, trainer: Trainer) -> None:
        """Refuse a fit for which Lightning would start more processes, or wait for ones that are not there."""
        if trainer.world_size != self.size:
            raise InputError(
                f"This fit's Trainer has {trainer.world_size} processes, and the run was started with {self.size}. "
                "Give every Trainer the same `accelerator`, `devices` and `num_nodes`."
            )

    def everywhere(self, job: str, *arguments: Any) -> list[Any]:
        """Have every process do a job, which only the lead may order. Returns their results by rank."""
        if not self.is_listening:
            return [self.jobs[job](*arguments)]
        self._order(job, *arguments)
        results = self._work(job, arguments)
        self.is_listening = True
        for result in results:
            if isinstance(result, InputError):
                raise result
        return results

    def meet(self) -> None:
        """Have the helpers do the lead's jobs until it releases them. Every process must call this at once."""
        if self.rank:
            self.serve()
        else:
            self.is_listening = self.size > 1

    def release(self, *arguments: Any) -> None:
        """Have the helpers' `serve` return these."""
        if self.is_listening:
            self._order(_RELEASE, *arguments)

    def end(self, outcome: object) -> None:
        """Send the helpers the lead's result or error. Busy ones learn of the end when the lead's process is gone."""
        if self.is_listening:
            with contextlib.suppress(RuntimeError):  # Ctrl-C may have reached them first
                self._order(_END, outcome)

    def serve(self) -> tuple[Any, ...]:
        """Do the lead's jobs, as a helper, until it releases us. Returns what it gave to `release`."""
        while True:
            box: list[Any] = [None]
            try:
                distributed.broadcast_object_list(box, 0, self._group)
            except RuntimeError as error:
                raise RunStopped("The run's first process has gone.") from error
            name, arguments = box[0]
            if name == _END:
                raise Ended(*arguments)
            if name == _RELEASE:
                return arguments
            self._work(name, arguments)

    def _order(self, name: str, *arguments: Any) -> None:
        self.is_listening = False
        distributed.broadcast_object_list([(name, arguments)], 0, self._group)

    def _work(self, job: str, arguments: Sequence[Any]) -> list[Any]:
        try:
            result = self.jobs[job](*arguments)
        except InputError as error:  # the lead tells the user
            result = error
        results: list[Any] = [None] * self.size
        distributed.gather_object(result, results if self.rank == 0 else None, 0, self._group)
        return results


def require_lasting_processes(trainer: Trainer) -> None:
    """Refuse a strategy whose processes end with each fit."""
    if type(trainer.strategy.launcher).__name__ in ("_MultiProcessingLauncher", "_XLALauncher"):
        raise InputError(
            "`trainer.strategy` starts new processes for every fit, and the run's ledger cannot follow them. "
            "Run a script with the strategy ddp, or set `devices` to 1."
        )


def share_of(values: Sequence[Value], part: int, parts: int) -> list[Value]:
    """Give one process's share. All are padded to one length, so that a sharded model makes as many passes for each."""
    share = list(values[part::parts])
    return share + list(values[:1]) * (len(values[::parts]) - len(share))


def joined(shares: Sequence[Sequence[Value]], count: int) -> Iterator[Value]:
    """Give the results of all the shares of `count` values, in the values' order and without the padding."""
    return (shares[index % len(shares)][index // len(shares)] for index in range(count))


def _disconnect() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
