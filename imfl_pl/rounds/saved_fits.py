"""Restoring the student before a fit, and measuring and saving it after."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lightning.pytorch import LightningModule
from torch.nn.parameter import is_lazy

from imfl_pl.console import say
from imfl_pl.items import content_id
from imfl_pl.ledger.fits import Fit
from imfl_pl.lm import hardware
from imfl_pl.rounds.assess import assess
from imfl_pl.rounds.best_student import with_best_student
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner, describe_student
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.status.status import round_line, summarise
from imfl_pl.students import weights
from imfl_pl.students.prediction import Predict, Prediction, traits_of
from imfl_pl.team import Team


def share_weights(team: Team, module: LightningModule) -> None:
    """Sharded weights can only be gathered or restored by all the processes at once."""

    def state() -> object:
        whole = weights.whole_state(module)
        return None if team.rank else whole

    team.jobs |= {"state": state, "restore": functools.partial(weights.load_trained, module)}


def first_weights(run: Run, module: LightningModule) -> Path:
    """Where those from before any training are kept."""
    identity = describe_student(module, run).identity
    return run.folder.path / f"checkpoints/first-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}.pt"


def restore_student(run: Run, module: LightningModule, plan: FitPlan) -> None:
    """Weights are loaded anew for every fit, so that a resumed run cannot differ from an unbroken one."""
    last = run.ledger.last_fit()
    first = first_weights(run, module)
    has_first = not traits_of(module).grows_from_a_probe and not any(map(is_lazy, module.parameters()))
    if has_first and not weights.is_whole(first):
        weights.write(run.team.everywhere("state")[0], first)
    if last and not plan.starts_afresh:
        run.team.everywhere("restore", weights.read(run.folder.path / last.checkpoint))
    elif last and first.exists():
        run.team.everywhere("restore", weights.read(first))


def save_fit(
    fits: FitPlanner,
    plan: FitPlan,
    steps: int,
    score: Predict,
    draw: Callable[[Fit, list[Prediction]], None],
    label: Predict | None = None,
) -> None:
    """`score` runs the student, which has been trained for `steps`. `draw` gets its calibrated test predictions.

    `label` is a faster way to the likeliest labels, if the student has one.
    """
    run = fits.run
    ledger = fits.ledger
    module = fits.model
    in_full = _remembering(score)
    predict = _remembering(label) if label else in_full
    number = plan.round
    test = run.evaluation_set(plan.last_answer)
    predictions = predict(test.items) if number else []
    tested = [one.label for one in predictions]
    report = assess(run, plan, fits, predict) if number else None
    temperature = student_temperature(run, in_full, traits_of(module), bool(plan.fused))
    taught = {content_id(example.text) for example in plan.training if example.source == "judge"}
    student = replace(
        describe_student(module, run),
        home=str(ledger.home),
        temperature=temperature,
        unlabelled=len(taught),
        accelerator="cpu" if hardware.spares_an_accelerator() else None,
    )
    fit = Fit(
        round=number,
        last_answer=plan.last_answer,
        steps=plan.earlier_steps + steps,
        checkpoint=f"checkpoints/fit-{plan.earlier_fits + 1}.pt",
        student=student,
        metrics=run.task.metrics(tested, test.labels) if tested else {},
    )
    weights.write(run.team.everywhere("state")[0], run.folder.path / fit.checkpoint)
    ledger.outputs.fused = {"last_answer": fit.last_answer, "by_item": plan.fused}
    remembers = not (plan.starts_afresh or fit.is_a_probe)  # what earlier fits were taught
    ledger.outputs.taught = sorted(taught.union(ledger.outputs.taught if remembers else ()))
    if report:
        fit, report = with_best_student(fits, fit, report, predict)
        ledger.outputs.report = report
        draw(fit, [one.at_temperature(temperature) for one in predictions])
    ledger.add_fit(fit)
    if report:
        status = summarise(ledger)
        say("\n".join([round_line(status.rounds[-1]), *status.advice]))


def _remembering(score: Predict) -> Predict:
    cached = functools.cache(score)
    return lambda items: cached(tuple(items)) if items else []
