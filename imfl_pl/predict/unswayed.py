"""The person's labels, beside what the student makes of those texts when it has not learnt them."""

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from imfl_pl.device import running_on
from imfl_pl.errors import InputError
from imfl_pl.fusion.calibration import tempered
from imfl_pl.fusion.pair import calibrated
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.pool import Pool
from imfl_pl.pool.pool import draw
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.rounds.judging import RunEvidence
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.rival_probe import cross_validated_logits
from imfl_pl.sequences import take
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks.decisions import choices_of, on_offer

_ENOUGH_TRUTHS = 50  # from which other people's labels and initial ones are left out, since they have other mistakes
_ENOUGH_OPINIONS = 20  # from which texts that have none are left out
_MOST_TEXTS = 1000
_MOST_TAUGHT = 3000  # texts, to the probe of one fold
_LEAST_OPINION = 5e-5  # saved ones are rounded, and 0 would say that a label is not on offer


@dataclass(frozen=True)
class Unswayed:
    """Texts on which to learn how far an LLM can be trusted beside the student."""

    keys: list[str]  # content ids
    opinions: np.ndarray  # (texts, decisions, alternatives), calibrated
    labels: np.ndarray  # (texts, decisions)


def unswayed_opinions(student: SavedStudent, ledger: Ledger) -> Unswayed | None:
    """Gather opinions of the texts that both a person and an LLM have answered. Gives None if there is none.

    A text that the student has not learnt is scored by it. For the others, the run may have saved an opinion that was
    formed without the answer. Failing that, a student on an encoder has a cross-validated probe stand in.
    Where that leaves few texts, a task with no judge takes the others too, with even odds.
    """
    task = student.task
    labels = _telling_labels(ledger)
    learnt = ledger.learnt_texts(student.fit.last_answer)
    saved = {}
    if not student.is_a_rival_probe:  # or else they are of the student that it displaced
        saved = RunEvidence(Pool([]), task, student.embedder, ledger, seed=0).opinions()
    new = [item for item in labels if content_id(item.text) not in learnt]
    trained_on = [item for item in labels if content_id(item.text) in learnt]
    foretold = [item for item in trained_on if item.id in saved]
    others = [item for item in trained_on if item.id not in saved]

    def choices(items: Sequence[Item]) -> np.ndarray:
        return choices_of(task, take(labels, items), texts_of(items))

    opinions = [one.distributions for one in student.predictions(texts_of(new))]
    for item in foretold:
        (is_offered,) = on_offer(task, [item.text])
        opinion = tempered(np.maximum(saved[item.id], _LEAST_OPINION) * is_offered, student.temperature)
        opinions.append(opinion * is_offered)
    used = new + foretold
    if others and student.is_an_encoder:
        with running_on(student.record.accelerator):
            probes = _kept_or_cross_validated(student, ledger, others)
        opinions.extend(calibrated(probes, choices(others)))
        used += others
    elif others and len(used) < _ENOUGH_OPINIONS and not task.suits_a_probe:
        # No LLM had a say in picking these, so they show fairly how often it is right.
        is_offered = on_offer(task, texts_of(others))
        opinions.extend(is_offered / is_offered.sum(-1, keepdims=True))
        used += others
    if not used:
        return None
    return Unswayed([content_id(item.text) for item in used], np.array(opinions), choices(used))


def _telling_labels(ledger: Ledger) -> dict[Item, str]:
    """Give people's labels, but not those that measure, or corrections, which were chosen for being mistakes."""
    by_llms = {content_id(answer.item.text) for answer in ledger.by_llms() if answer.label}
    measuring = ledger.drawn_ids(["evaluation"]) - ledger.drawn_ids(["audit", "holdout"])
    theirs = ledger.human_labels()
    histories = ledger.histories()
    usable = {
        key
        for key in theirs.keys() - measuring.union(ledger.state.tested_ids)
        if content_id(theirs[key].item.text) in by_llms and provenance(histories[key]).kind in ("asked", "initial")
    }
    truths = usable.intersection(ledger.truths())
    drawn = draw(truths if len(truths) >= _ENOUGH_TRUTHS else usable, _MOST_TEXTS, 0)
    return {answer.item: str(answer.label) for answer in take(theirs, drawn)}


def _kept_or_cross_validated(student: SavedStudent, ledger: Ledger, items: Sequence[Item]) -> np.ndarray:
    """Give each item the opinion of a probe whose judge has heard no answer about it, not even an LLM's.

    The opinions are kept in the run's folder where that can be written to, since they take some seconds.
    """
    answers = [(answer.question.id, answer.label) for answer in ledger.answers()]
    basis = (student.fit.checkpoint, answers, ledger.state.rows_digest, [item.id for item in items])
    name = hashlib.sha256(repr(basis).encode()).hexdigest()[:16]
    path = student.folder.path / f"checkpoints/folds-{name}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    evidence = RunEvidence(_pool_for_the_judge(student, ledger), student.task, student.embedder, ledger, seed=0)
    logits = cross_validated_logits(student.task, student.embedder, items, lambda ids: _targets(evidence, ids).items())
    opinions = torch.from_numpy(logits).softmax(-1).numpy()
    with contextlib.suppress(OSError, InputError), write_whole(path) as partial, partial.open("wb") as file:
        np.save(file, opinions)
    return opinions


def _targets(evidence: RunEvidence, withheld: set[str]) -> dict[str, tuple[float, ...]]:
    """By text, give what a probe would be taught had nobody answered the `withheld` items."""
    ledger = evidence.ledger
    task = evidence.task
    answers = [answer for answer in ledger.trainable() if answer.item.id not in withheld]
    theirs = {answer.item.id for answer in answers if answer.is_human}
    if not (theirs and ledger.outputs.fused["by_item"]):  # a run with no judge trains on the labels as they are
        return {answer.item.text: task.target(str(answer.label)) for answer in answers}
    posterior = evidence.posterior(withheld)
    verdicts = posterior.verdicts()
    texts = {item.id: item.text for item in posterior.items}
    others = draw(texts.keys() - theirs - withheld - ledger.held_out_ids(), max(0, _MOST_TAUGHT - len(theirs)), 0)
    return {texts[key]: task.soft_target(verdicts[key]) for key in [*sorted(theirs), *others]}


def _pool_for_the_judge(student: SavedStudent, ledger: Ledger) -> Pool:
    """Take the texts that have a label and some others from the run's own copy, since the user's file may be gone."""
    items = {content_id(answer.item.text): answer.item for answer in ledger.labels().values()}
    with contextlib.suppress(OSError, ValueError):
        for text in student.pool_texts(max(0, _MOST_TAUGHT - len(items))):
            items.setdefault(content_id(text), Item(content_id(text), text))
    return Pool(list(items.values()))
