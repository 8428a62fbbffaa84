"""The Lightning parts that a program gives a `Project` as objects. No config can hold them, so none is saved."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from imfl_pl.errors import InputError

if TYPE_CHECKING:
    from lightning.pytorch import Callback, LightningModule, Trainer


@dataclass(frozen=True)
class OwnParts:
    """These are arguments of `fit_rounds`, and the `collate` of `ActiveDataModule`."""

    model: LightningModule | None = None
    make_trainer: Callable[[], Trainer] | None = None
    callbacks: Sequence[Callback] = ()
    collate: Callable[..., Any] | None = None

    def __bool__(self) -> bool:
        return any([self.model is not None, self.make_trainer, self.callbacks, self.collate])

    def steps(self) -> dict[str, Any]:
        """Find the budget, acquisition and annotation among the callbacks and the Trainer's, by their keys."""
        from imfl_pl.loop.fit import require_a_factory
        from imfl_pl.loop.saved_config import STEPS
        from imfl_pl.rounds.opening import quiet_lightning

        require_a_factory(self.make_trainer)
        callbacks = list(self.callbacks)
        if self.make_trainer:
            with quiet_lightning():
                callbacks += self.make_trainer().callbacks  # type: ignore[attr-defined]
        return {key: one for key, kind in STEPS.items() for one in reversed(callbacks) if isinstance(one, kind)}

    def require_no_rival(self, keys: Collection[str]) -> None:
        """Refuse keys of the same call's `config` that an object would overrule without a word."""
        for section, rival in self._sections():
            for key in keys:
                if f"{key}.".startswith(f"{section}."):
                    raise InputError(f"`config` sets `{key}`, and so does {rival}. Keep one of the two.")

    def _sections(self) -> Iterator[tuple[str, str]]:
        if self.model is not None:
            yield "model", "your own `model`"
        if self.make_trainer:
            yield "trainer", "`make_trainer`"
        if self.make_trainer or self.callbacks:
            for key, step in self.steps().items():
                yield key, f"the callback {type(step).__name__}"


def needs_own_code(run_dir: object) -> InputError:
    """Make the error for a run whose saved config has no `model`, and that is not given one."""
    return InputError(
        f"{run_dir} is trained by your own code, which is not at hand here. Go on with your RoundsCLI, or give "
        "`Project` the same `model` and Trainer. If the config names the classes, run this from the folder that holds "
        "their files."
    )
