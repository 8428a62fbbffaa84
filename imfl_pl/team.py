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
    """Raised in a helper with the lead's result or error."""


class Team:
    """Until it is `assemble`d it is one process. Every process offers the same `jobs`, by name."""

    def __init__(self) -> None:
        self.rank = 0
        self.size = 1
        self.jobs: dict[str, Callable[..., Any]] = {}
        self.is_listening = False  # whether the helpers are waiting for the lead's next order
        self._group: Any = None

    @staticmethod
    def check(trainer: Trainer) -> None:
        if type(trainer.strategy.launcher).__name__ in ("_MultiProcessingLauncher", "_XLALauncher"):
            raise InputError(
                "`trainer.strategy` starts new processes for every fit, and the run's ledger cannot follow them. "
                "Run a script with the strategy ddp, or set `devices` to 1."
            )

    def assemble(self, trainer: Trainer, model: LightningModule) -> None:
        """Have the Trainer's strategy start its processes, or connect those that a launcher has started."""
        if trainer.world_size == 1 or self.size > 1:
            return
        self.check(trainer)
        strategy = trainer.strategy
        strategy.connect(model)
        strategy.launcher.launch(strategy.setup_environment) if strategy.launcher else strategy.setup_environment()
        self._group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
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
        """From the lead: have every process do a job. Returns their results by rank."""
        if not self.is_listening:
            return [self.jobs[job](*arguments)]
        self.order(job, *arguments)
        results = self._work(job, arguments)
        self.is_listening = True
        error = next((result for result in results if isinstance(result, InputError)), None)
        if error:
            raise error
        return results

    def order(self, name: str, *arguments: Any) -> None:
        self.is_listening = False
        distributed.broadcast_object_list([(name, arguments)], 0, self._group)

    def meet(self) -> None:
        """From every process at once. The helpers then do the lead's jobs until it releases them."""
        if self.rank:
            self.serve()
        else:
            self.is_listening = self.size > 1

    def release(self, *arguments: Any) -> None:
        """Have the helpers' `serve` return these."""
        if self.is_listening:
            self.order(_RELEASE, *arguments)

    def end(self, outcome: object) -> None:
        """Helpers that are in the middle of something else learn of the end when the lead's process is gone."""
        if self.is_listening:
            with contextlib.suppress(RuntimeError):  # Ctrl-C may have reached them first
                self.order(_END, outcome)

    def serve(self) -> tuple[Any, ...]:
        """In a helper: do the lead's jobs until it releases them."""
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

    def _work(self, job: str, arguments: Sequence[Any]) -> list[Any]:
        try:
            result = self.jobs[job](*arguments)
        except InputError as error:  # the lead tells the user
            result = error
        results: list[Any] = [None] * self.size
        distributed.gather_object(result, results if self.rank == 0 else None, 0, self._group)
        return results


def share_of(values: Sequence[Value], part: int, parts: int) -> list[Value]:
    """Every share has the same length, so that none is empty and a sharded model makes as many passes for each."""
    share = list(values[part::parts])
    return share + list(values[:1]) * (len(values[::parts]) - len(share))


def joined(shares: Sequence[Sequence[Value]], count: int) -> Iterator[Value]:
    """The results of all the shares of `count` values, in the values' order."""
    return (shares[index % len(shares)][index // len(shares)] for index in range(count))


def _disconnect() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
