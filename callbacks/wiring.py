"""Connecting a fit's callbacks to the engine of an open run."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from lightning.pytorch import Callback, LightningModule

from imfl_pl.callbacks.save_student import SaveStudent
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.fit_plan import VALIDATION_FRACTION
from imfl_pl.rounds.schedule import BudgetStep
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.students.task_module import TaskModule

Kind = TypeVar("Kind")


class EngineCallback(Callback):
    """Such a callback has an `engine` while its run is open."""

    engine: Tuning


@contextlib.contextmanager
def engine_of(model: LightningModule, data: ActiveDataModule, callbacks: Sequence[Callback]) -> Iterator[Tuning]:
    """Build the engine for the open run of `data`, and lend it to our callbacks.

    They must include each of the three steps. The first of each kind gives that step's settings.
    """

    def first(kind: type[Kind]) -> Kind:
        return next(callback for callback in callbacks if isinstance(callback, kind))

    steps = (first(AcquisitionStep), first(AnnotationStep), first(BudgetStep))
    options = data.training_options
    watchers = [*callbacks, *callbacks_of(model)]
    is_watched = any(str(getattr(callback, "monitor", "")).startswith("val_") for callback in watchers)
    if is_watched and isinstance(model, TaskModule) and options.validation_fraction is None:
        options = replace(options, validation_fraction=VALIDATION_FRACTION)
    engine = Tuning(data.run, model, options, *steps)
    ours = [callback for callback in callbacks if isinstance(callback, EngineCallback)]
    for callback in ours:
        callback.engine = engine
    try:
        yield engine
    finally:
        for callback in ours:
            callback.__dict__.pop("engine", None)


def callbacks_of(model: LightningModule) -> Sequence[Callback]:
    """List the callbacks that a module asks for, which Lightning adds once a fit has begun."""
    given = model.configure_callbacks()
    return given if isinstance(given, Sequence) else [given]


def plan_next_fit(engine: Tuning, data: ActiveDataModule) -> list[Any]:
    """Give `data` its examples. Returns the callbacks for that fit: the one that saves it, and then the three steps."""
    data.plan = engine.fits.plan()
    return [SaveStudent(engine.fits), engine.acquisition, engine.annotation, engine.budget]


def others_than_ours(callbacks: Sequence[Callback]) -> list[Callback]:
    """Leave out the three steps, which `plan_next_fit` puts in their order."""
    return [callback for callback in callbacks if not isinstance(callback, EngineCallback)]
