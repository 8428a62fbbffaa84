"""Restoring the student before a fit, and measuring and saving it after."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lightning.pytorch import LightningModule
from torch.nn.parameter import is_lazy

from imfl_pl.console import say
from imfl_pl.items import content_id, item_ids
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.handover import handed_over
from imfl_pl.lm import hardware
from imfl_pl.rounds.assess import assess, metrics_of
from imfl_pl.rounds.best_student import with_best_student
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner, describe_student
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.status.status import round_line, summarise
from imfl_pl.students import EmbeddingProbe, weights
from imfl_pl.students.checkpoint import checkpoint_of
from imfl_pl.students.prediction import Predict, Prediction, traits_of
from imfl_pl.students.task_module import TaskModule
from imfl_pl.team import Team


def share_weights(team: Team, module: LightningModule) -> None:
    """Offer the jobs that gather and restore the weights, since sharded ones need all the processes at once."""

    def state() -> object:
        whole = weights.whole_state(module)
        return None if team.rank else whole

    def checkpoint(steps: int) -> object:
        whole = checkpoint_of(module, steps)
        return None if team.rank else whole

    team.jobs |= {"state": state, "checkpoint": checkpoint, "restore": functools.partial(weights.load_trained, module)}


def restore_weights(team: Team, path: Path) -> None:
    """Read saved weights, and load them into the module of every process."""
    team.everywhere("restore", weights.read(path))


def first_weights(run: Run, module: LightningModule) -> Path:
    """Give the path of the weights from before any training."""
    identity = describe_student(module, run).identity
    return run.folder.path / f"checkpoints/first-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}.pt"


def fit_to_hold(run: Run, module: LightningModule) -> Fit | None:
    """Give the saved student whose weights belong in a module: the handed-over one, if it can hold that."""
    last = run.ledger.last_fit()
    if last is None:
        return None
    if last.student.identity != describe_student(module, run).identity:
        say("The run's student is of another model or other labels, so `model` has not got its weights.")
        return None
    student = handed_over(run.ledger)
    if student.student.identity != last.student.identity and not isinstance(module, EmbeddingProbe):
        say("The run hands over a probe, which `Predictor` uses. `model` keeps the last fit's weights.")
        return last
    return student


def restore_student(run: Run, module: LightningModule, plan: FitPlan) -> None:
    """Load the weights that a fit starts from. Every fit does so, so that a resumed run ends like an unbroken one."""
    last = run.ledger.last_fit()
    first = first_weights(run, module)
    has_first = not traits_of(module).grows_from_a_probe and not any(map(is_lazy, module.parameters()))
    if has_first and not weights.is_whole(first):
        weights.write(run.team.everywhere("state")[0], first)
    if last and not plan.starts_afresh:
        restore_weights(run.team, run.folder.path / last.checkpoint)
    elif last and first.exists():
        restore_weights(run.team, first)


def save_fit(
    fits: FitPlanner,
    plan: FitPlan,
    steps: int,
    score: Predict,
    draw: Callable[[Fit, list[Prediction]], None],
    label: Predict | None = None,
) -> None:
    """Measure and save the student that a fit has trained for `steps`, and report on its round.

    `score` runs the student, and `label` is a faster way to the likeliest labels, if it has one. `draw` gets its
    calibrated test predictions.
    """
    run = fits.run
    ledger = fits.ledger
    in_full = _remembering(score)
    predict = _remembering(label) if label else in_full
    test = run.evaluation_set(plan.last_answer)
    predictions = []
    report = None
    if plan.round:  # a student from before the first round is not measured
        audit = run.unseen(run.held_out_set("audit"), plan.last_answer)
        predictions = predict(test.items)
        report = assess(fits, plan, test, audit, predict)

    temperature = student_temperature(run, in_full, traits_of(fits.model), bool(plan.fused))
    taught = {content_id(example.text) for example in plan.training if example.source == "judge"}
    student = replace(
        describe_student(fits.model, run),
        home=str(ledger.home),
        temperature=temperature,
        unlabelled=len(taught),
        accelerator="cpu" if hardware.spares_an_accelerator() else None,
        validation=sorted(item_ids(plan.validation)) or None,
    )
    fit = Fit(
        round=plan.round,
        last_answer=plan.last_answer,
        steps=plan.earlier_steps + steps,
        checkpoint=f"checkpoints/fit-{plan.earlier_fits + 1}.pt",
        student=student,
        metrics=metrics_of(run.task, predictions, test),
    )
    if isinstance(fits.model, TaskModule):
        fits.model.temperature = temperature
    weights.write(run.team.everywhere("checkpoint", fit.steps)[0], run.folder.path / fit.checkpoint)
    ledger.outputs.fused = {"last_answer": fit.last_answer, "by_item": plan.fused}
    if not (plan.starts_afresh or fit.is_a_probe):
        taught.update(ledger.outputs.taught)  # it still knows what earlier fits were taught
    ledger.outputs.taught = sorted(taught)
    if report:
        fit, ledger.outputs.report = with_best_student(fits, fit, report, test, audit, predict)
        draw(fit, [one.at_temperature(temperature) for one in predictions])
    ledger.add_fit(fit)
    if report:
        status = summarise(ledger)
        say("\n".join([round_line(status.rounds[-1]), *status.advice]))


def _remembering(score: Predict) -> Predict:
    cached = functools.cache(score)
    return lambda items: cached(tuple(items)) if items else []
