"""Whether a student is clearly worse than the probe would be, or than an earlier round's student was."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np
import torch
from scipy.stats import binomtest

from imfl_pl.items import Item
from imfl_pl.pool import LabelledSet
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.students import Predict, weights
from imfl_pl.students.head import fitted_head

_MOST_MARKED = 1000  # texts of a test set
_LEAST_GAP, _RISK = 0.03, 0.02
_LEAST_ANSWERS = 20  # of the person's, before the judge's own error rate is believed
_MARGIN = 0.05  # for the chance in a sample of 200 texts

Labels = Mapping[str, str]  # by item id


def shortfalls(
    run: Run,
    number: int,
    predict: Predict,
    sets: Sequence[LabelledSet],
    watched: Sequence[Item],
    posterior: Posterior | None,
) -> list[str]:
    """Warnings about the student of round `number`. Without a `posterior`, it is not set against the probe."""
    items, truths, ours = [], {}, {}
    for one in sets:
        for item, truth, guess in list(zip(one.items, one.labels, predict(one.items), strict=True))[:_MOST_MARKED]:
            items.append(item)
            truths[item.id], ours[item.id] = truth, guess.label
    run.ledger.outputs.at(number).marked = ours
    ours = ours | run.ledger.outputs.at(number).watched["labels"]
    probe, errors = _probe(run, posterior, [*items, *watched]) if posterior else ({}, 1.0)

    def gap(theirs: Labels) -> str | None:
        return _marked_gap(run, ours, theirs, truths) or _gap_from_probe(run, ours, theirs, watched, probe, errors)

    warnings = []
    if probe and (found := gap(probe)):
        advice = "Set `model` to EmbeddingProbe and run `imfl fit`, which buys no label again."
        warnings.append(f"Warning: the student is clearly worse than a probe on the same labels: {found}. {advice}")
    for earlier, theirs in _earlier_students(run, number):
        if found := gap(theirs):
            advice = f"That one is kept: give --round {earlier} to `imfl predict`, `test` or `export`."
            return [*warnings, f"Warning: the student is clearly worse than round {earlier}'s: {found}. {advice}"]
    return warnings


def _earlier_students(run: Run, number: int) -> Iterator[tuple[int, Labels]]:
    """Newest first, those that can still be used."""
    by_round = {fit.round: fit for fit in run.ledger.fits() if 0 < fit.round < number}
    for earlier, fit in sorted(by_round.items(), reverse=True):
        if fit.student["task"]["labels"] == run.task.labels and weights.is_whole(run.folder.path / fit.checkpoint):
            saved = run.ledger.outputs.at(earlier)
            yield earlier, saved.marked | saved.watched["labels"]


def _marked_gap(run: Run, ours: Labels, theirs: Labels, truths: Labels) -> str | None:
    """A sign test, on the texts whose labels neither has learnt."""
    pairs = [[run.task.credit(one[key], truths[key]) for one in (ours, theirs)] for key in truths if key in theirs]
    wins, losses = sum(own > other for own, other in pairs), sum(own < other for own, other in pairs)
    if not losses or binomtest(losses, wins + losses, alternative="greater").pvalue > _RISK:
        return None
    own, other = np.mean(pairs, 0)
    return (
        f"it scores {own:.0%} against {other:.0%} on {len(pairs):,} held-out texts"
        if other - own >= _LEAST_GAP
        else None
    )


def _gap_from_probe(
    run: Run, ours: Labels, theirs: Labels, watched: Sequence[Item], probe: Labels, errors: float
) -> str | None:
    """With no labels. Each student's error rate is within the probe's `errors` of how often it differs from it."""
    if not (keys := [item.id for item in watched if item.id in probe and item.id in theirs]):
        return None
    own, other = (1 - fmean(run.task.credit(one[key], probe[key]) for key in keys) for one in (ours, theirs))
    if own - other <= 2 * errors + _MARGIN:
        return None
    compared = "" if theirs is probe else f", where that one differed on {other:.0%}"
    return (
        f"it differs from the probe on {own:.0%} of {len(keys):,} texts{compared}, too many to be the probe's mistakes"
    )


def _probe(run: Run, posterior: Posterior, items: Sequence[Item]) -> tuple[dict[str, str], float]:
    """Its labels, and the share of its decisions that the judge expects to be wrong."""
    task, verdicts = run.task, posterior.judge.verdicts
    known, new = (run.embedder.embed([item.text for item in group]) for group in (posterior.items, items))
    targets = torch.tensor([task.soft_target(verdict) for verdict in verdicts])
    head = fitted_head(torch.from_numpy(known), targets, task.form == "several")
    on_known, on_new = (task.decision_logits(head(torch.from_numpy(x)).numpy(), []).argmax(-1) for x in (known, new))
    errors = 1 - float(np.take_along_axis(verdicts, on_known[..., None], -1).mean())
    labels = {item.id: task.label_of(choices) for item, choices in zip(items, on_new.tolist(), strict=True)}
    return labels, errors if len(posterior.judge.sample) >= _LEAST_ANSWERS else 1.0
