"""Scoring texts that the student was trained on, by students that are fitted without them."""

import copy
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Callback, LightningModule

from imfl_pl.callbacks.shared_work import scorer
from imfl_pl.console import say
from imfl_pl.errors import InputError, Message
from imfl_pl.items import Item, content_id, item_ids
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.handover import handed_over
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.near_copies import originals
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.left_out import run_without
from imfl_pl.rounds.rival_probe import RivalProbe
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import first_weights, restore_weights
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.sequences import take
from imfl_pl.students import Student, weights
from imfl_pl.students.prediction import Prediction, traits_of
from imfl_pl.team import Team

# The share of the training texts that one stand-in may lack, and the most stand-ins that are fitted for that.
_IF_CHEAP = (0.025, 10)
_IF_DEAR = (0.25, 4)
_NOTICEABLE = 0.05  # the share of the training texts that a stand-in lacks, from which it is noticeably weaker


@dataclass(frozen=True)
class StandIns:
    """Which texts of a sample need a stand-in, how many stand-ins share them, and what to tell the user of that."""

    seen: dict[Item, set[str]]  # as `texts_to_forget` gives them
    count: int = 0
    note: str = ""


def plan_stand_ins(run: Run, items: Sequence[Item]) -> StandIns:
    """Find the items that the run's student has been trained on, and share them out among a few stand-ins."""
    student = handed_over(run.ledger)
    trained = run.ledger.learnt_texts(student.last_answer)
    learnt = trained.keys() | run.ledger.outputs.taught
    # A much-repeated text will come again word for word, so what the student itself says of it is what counts.
    unique = [item for item in dict.fromkeys(items) if not run.pool.is_much_repeated(item)]
    seen = texts_to_forget(unique, trained, learnt)
    if not seen:
        return StandIns(seen)
    forgotten = len(set.union(*seen.values()))
    share, most = _IF_CHEAP if student.is_a_probe else _IF_DEAR
    count = min(len(seen), most, forgotten, math.ceil(forgotten / (share * len(learnt))))
    lacking = math.ceil(forgotten / count) / len(learnt)
    copies = sum(content_id(item.text) not in learnt for item in seen)
    also = f", and on near-copies of {copies:,} more" if copies else ""
    note = (
        f"The student was trained on {len(seen) - copies:,} of these texts{also}, so each of those was scored by a "
        f"stand-in: the same model, fitted without that text, its near-copies and up to {max(lacking, 0.01):.0%} of "
        "the training texts."
    )
    plain = (
        f"The model had learnt {len(seen):,} of the drawn texts, or texts nearly like them. So that it gets no credit "
        "for remembering, each of those was put to a copy of the model that was trained without it."
    )
    if lacking > _NOTICEABLE:
        note += " Such a stand-in is weaker than the student, so the figures are likely to be too low."
        plain += " Such a copy has learnt less than the model, so the figures are likely to be too low."
    return StandIns(seen, count, Message(note, plain))


def texts_to_forget(items: Sequence[Item], trained: Mapping[str, str], learnt: Collection[str]) -> dict[Item, set[str]]:
    """For each item that the student has seen, or all but seen, give the content ids that its stand-in must lack.

    `trained` are the labelled ones among the `learnt` texts. Only those can give a label away to a near-copy.
    """
    keys = list(trained)
    found = {}
    for item, places in zip(items, originals(tuple(texts_of(items)), tuple(trained.values())), strict=True):
        own = content_id(item.text)
        if places or own in learnt:
            found[item] = {own, *take(keys, places)}
    return found


def require_first_weights(run: Run, model: LightningModule) -> None:
    """Check that a stand-in can start. A shipped student can be built anew, but the user's may be trained by now."""
    path = first_weights(run, model)
    if not (isinstance(model, Student) or weights.is_whole(path)):
        raise InputError(
            f"{path} is missing or damaged, so no stand-in can start where the student did. "
            "Restore it, or measure the student on a labelled file."
        )


def stand_in_predictions(
    fits: Fits, tuning: Tuning, seen: Mapping[Item, set[str]], folds: int
) -> dict[Item, Prediction]:
    """Have stand-ins predict the `seen` items. Each goes through the student's fits, and nothing of it is saved.

    `seen` has, for each item, the content ids of the texts that its stand-in must lack.
    """
    student = handed_over(tuning.ledger)
    if student in tuning.ledger.fits():
        first = {} if tuning.fits.grows else _first_state(tuning.run, fits.model)
        predict = functools.partial(_refitted_without, fits, tuning, _lineage(tuning, student), first)
    else:
        predict = functools.partial(_rival_probe_without, tuning.run, student)
    found: dict[Item, Prediction] = {}
    fits.assemble()
    for fold in range(folds):
        part = list(seen)[fold::folds]
        say(f"Fitting stand-in {fold + 1} of {folds}, which leaves out {len(part):,} of the drawn training texts.")
        texts = {key for item in part for key in seen[item]}
        found |= zip(part, predict(texts, part), strict=True)
    return found


def _rival_probe_without(run: Run, student: Fit, texts: set[str], items: Sequence[Item]) -> list[Prediction]:
    """Predict the `items` by a stand-in for a probe that displaced the last student."""
    with run_without(run, student, texts) as other:
        probe = RivalProbe(other, other.evidence.posterior(), barred=texts)
        temperature = probe.temperature(other)
        return [one.at_temperature(temperature) for one in probe.predict(items)]


def _refitted_without(
    fits: Fits, tuning: Tuning, lineage: Sequence[Fit], first: dict[str, Any], texts: set[str], items: Sequence[Item]
) -> list[Prediction]:
    """Predict the `items` by a stand-in that goes through the `lineage` from the `first` weights."""
    options = tuning.fits.options
    carried = _CarriedWeights(tuning.run.team, first)
    learnt: set[str] = set()
    for number, fit in enumerate(lineage):
        with run_without(tuning.run, fit, texts) as run:
            planner = FitPlanner(run, fits.model, options, tuning.selector.reviews)
            plan = fits.data.plan = planner.plan(barred=texts, is_last=not fit.is_a_probe)
            new = [one for one in plan.training if one.item.id not in learnt and one.source != "judge"]
            new_ids = item_ids(new)
            learnt |= new_ids
            plan.is_a_stand_in = True
            plan.earlier_fits = number
            plan.unseen = len(new_ids)
            if number:
                plan.shorten_first_stage(new_ids)
            if new and options.train_on == "round":
                plan.first_stage = len(new_ids & item_ids(plan.training[: plan.first_stage]))
                plan.training = new
            scoring = [_Scoring(run, fit, items)] if fit is lineage[-1] else []
            if plan.training or scoring:
                fits.lead_fit([carried, *scoring])
    return scoring[0].predictions


def _lineage(tuning: Tuning, last: Fit) -> list[Fit]:
    """List the fits that went on from each other's weights. The last alone gives a tuned stand-in too few steps."""
    lineage = [last]
    if last.is_a_probe or tuning.fits.grows or tuning.fits.options.reinitialise:
        return lineage
    ledger = tuning.ledger
    fits = ledger.fits()
    for fit in reversed(fits[: fits.index(last)]):
        was_unlearnt = ledger.trainable_ids(fit.last_answer) - ledger.trainable_ids(lineage[0].last_answer)
        if was_unlearnt or fit.student.identity != last.student.identity:
            break
        lineage.insert(0, fit)
    return lineage


@dataclass(eq=False)
class _CarriedWeights(Callback):
    """Starts each fit where the last one ended. With an empty `state`, the first starts as it is."""

    team: Team
    state: dict[str, Any]

    def on_fit_start(self, trainer: Any, pl_module: LightningModule) -> None:
        if self.state:
            self.team.everywhere("restore", self.state)

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        self.state = copy.deepcopy(self.team.everywhere("state")[0])


@dataclass(eq=False)
class _Scoring(Callback):
    """Predicts the `items` at the end of a fit, and then gives the module the weights of the run's own student."""

    run: Run
    fit: Fit
    items: Sequence[Item]

    def on_fit_end(self, trainer: Any, pl_module: LightningModule) -> None:
        run = self.run
        score = scorer(trainer, run)
        traits = traits_of(pl_module)
        is_judged = bool(trainer.datamodule.plan.fused)
        temperature = student_temperature(run, lambda items: score(items) if items else [], traits, is_judged)
        if temperature == 1:  # it had too little to go by
            temperature = self.fit.student.temperature
        self.predictions = [one.at_temperature(temperature) for one in score(self.items)]
        restore_weights(run.team, run.folder.path / self.fit.checkpoint)


def _first_state(run: Run, model: LightningModule) -> dict[str, Any]:
    """Load the weights from before any training, or else build them anew."""
    path = first_weights(run, model)
    if weights.is_whole(path):
        return weights.read(path)
    new = type(model)(**{key: value for key, value in model.hparams.items() if key[0] != "_"})
    assert isinstance(new, Student)
    new.prepare(run.task, run.embedder)
    new.configure_model()
    return copy.deepcopy(weights.trained_state(new))
