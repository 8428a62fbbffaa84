"""Scoring texts that the student was trained on, by students that are fitted without them."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule

from imfl_pl.callbacks.shared_work import SharedWork, scorer
from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.handover import handed_over
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.near_copies import originals
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.rounds.left_out import run_without
from imfl_pl.rounds.rival_probe import RivalProbe
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import first_weights
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.students import Student, weights
from imfl_pl.students.prediction import Prediction, traits_of
from imfl_pl.team import Team

# The share of the training texts that one stand-in may lack, and the most stand-ins that are fitted for that.
_IF_CHEAP = (0.025, 10)
_IF_DEAR = (0.25, 4)


def count_stand_ins(fit: Fit, drawn: int, trained_on: int) -> int:
    share, most = _IF_CHEAP if fit.is_a_probe else _IF_DEAR
    return min(most, drawn, math.ceil(drawn / (share * trained_on)))


def texts_to_forget(items: Sequence[Item], trained: Mapping[str, str], learnt: Collection[str]) -> dict[Item, set[str]]:
    """For each item that the student has seen, or all but seen, give the content ids that its stand-in must lack.

    `trained` are the labelled ones among the `learnt` texts. Only those can give a label away to a near-copy.
    """
    keys = list(trained)
    found = dict[Item, set[str]]()
    for item, places in zip(items, originals(tuple(x.text for x in items), tuple(trained.values())), strict=True):
        if places or content_id(item.text) in learnt:
            found[item] = {content_id(item.text), *(keys[place] for place in places)}
    return found


def require_first_weights(run: Run, model: LightningModule) -> None:
    """A shipped student can be built anew. A module of the user's may have been trained by now."""
    if not (isinstance(model, Student) or weights.is_whole(first_weights(run, model))):
        raise InputError(
            f"{first_weights(run, model)} is missing or damaged, so no stand-in can start where the student did. "
            "Restore it, or measure the student on a labelled file."
        )


def stand_in_predictions(
    fits: Fits, tuning: Tuning, seen: Mapping[Item, set[str]], folds: int
) -> dict[Item, Prediction]:
    """Each stand-in goes through the student's fits, from its first weights. Nothing of it is saved.

    `seen` has, for each item, the content ids of the texts that its stand-in must lack.
    """
    student = handed_over(tuning.ledger)
    is_a_rival_probe = student not in tuning.ledger.fits()
    lineage = [] if is_a_rival_probe else _lineage(tuning, student)
    first = {} if is_a_rival_probe or tuning.fits.grows else _first_state(tuning.run, fits.model)
    found: dict[Item, Prediction] = {}
    fits.assemble()
    for fold in range(folds):
        part = list(seen)[fold::folds]
        texts = set[str]().union(*(seen[item] for item in part))
        say(f"Fitting stand-in {fold + 1} of {folds}, which leaves out {len(part):,} of the drawn training texts.")
        if is_a_rival_probe:
            predictions = _of_a_probe_without(tuning.run, student, part, texts)
        else:
            predictions = _predictions_without(fits, tuning, part, texts, lineage, first)
        found |= zip(part, predictions, strict=True)
    return found


def _of_a_probe_without(run: Run, student: Fit, items: Sequence[Item], texts: set[str]) -> list[Prediction]:
    """Give those of a stand-in for a probe that displaced the last student."""
    with run_without(run, student, texts) as other:
        probe = RivalProbe(other, other.evidence.posterior(), barred=texts)
        temperature = probe.temperature(other)
        return [one.at_temperature(temperature) for one in probe.predict(items)]


def _predictions_without(
    fits: Fits, tuning: Tuning, items: Sequence[Item], texts: set[str], lineage: Sequence[Fit], first: dict[str, Any]
) -> list[Prediction]:
    """Those of one stand-in, which is fitted without the `texts`."""
    team = tuning.run.team
    options = tuning.fits.options
    carried = _CarriedWeights(team, first)
    learnt = set[str]()
    for number, fit in enumerate(lineage):
        with run_without(tuning.run, fit, texts) as run:
            planner = FitPlanner(run, fits.model, options, tuning.selector.reviews)
            plan = fits.data.plan = planner.plan(barred=texts, is_last=not fit.is_a_probe)
            new = [one for one in plan.training if one.item.id not in learnt and one.source != "judge"]
            new_ids = {example.item.id for example in new}
            learnt |= new_ids
            plan.is_a_stand_in = True
            plan.earlier_fits = number
            plan.unseen = len(new_ids)
            if number:
                plan.shorten_first_stage(new_ids)
            if new and options.train_on == "round":
                plan.first_stage = len(new_ids & {one.item.id for one in plan.training[: plan.first_stage]})
                plan.training = new
            scoring = [_Scoring(run, fit, items)] if fit is lineage[-1] else []
            if plan.training or scoring:
                fits.lead_fit([SharedWork(team, begins=True), carried, *scoring, SharedWork(team, begins=False)])
    return scoring[0].predictions


def _lineage(tuning: Tuning, last: Fit) -> list[Fit]:
    """The fits that went on from each other's weights. With the last alone, a tuned stand-in gets too few steps."""
    ledger = tuning.ledger
    earlier = ledger.fits()[: ledger.fits().index(last)]
    if last.is_a_probe or tuning.fits.grows or tuning.fits.options.reinitialise:
        return [last]
    lineage = [last]
    for fit in reversed(earlier):
        was_unlearnt = ledger.trainable_ids(fit.last_answer) - ledger.trainable_ids(lineage[0].last_answer)
        if was_unlearnt or fit.student.identity != last.student.identity:
            break
        lineage.insert(0, fit)
    return lineage


class _CarriedWeights(Callback):
    """Each fit starts where the last one ended. With no `first` weights, the first starts as it is."""

    def __init__(self, team: Team, first: dict[str, Any]) -> None:
        self.team = team
        self.state = first

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        if self.state:
            self.team.everywhere("restore", self.state)

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        self.state = copy.deepcopy(self.team.everywhere("state")[0])


class _Scoring(Callback):
    """It leaves the module with the weights of the run's own student."""

    predictions: list[Prediction]

    def __init__(self, run: Run, fit: Fit, items: Sequence[Item]) -> None:
        self.run = run
        self.fit = fit
        self.items = items

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        run = self.run
        score = scorer(trainer, self.run)
        traits = traits_of(pl_module)
        is_judged = bool(trainer.datamodule.plan.fused)
        temperature = student_temperature(run, lambda items: score(items) if items else [], traits, is_judged)
        if temperature == 1:  # it had too little to go by
            temperature = self.fit.student.temperature
        self.predictions = [one.at_temperature(temperature) for one in score(self.items)]
        run.team.everywhere("restore", weights.read(run.folder.path / self.fit.checkpoint))


def _first_state(run: Run, model: LightningModule) -> dict[str, Any]:
    if weights.is_whole(path := first_weights(run, model)):
        return weights.read(path)
    new = type(model)(**{key: value for key, value in model.hparams.items() if key[0] != "_"})
    assert isinstance(new, Student)
    new.prepare(run.task, run.embedder)
    new.configure_model()
    return copy.deepcopy(weights.trained_state(new))
