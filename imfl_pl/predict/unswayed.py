"""The person's labels, beside what the student makes of those texts when it has not learnt them."""

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from imfl_pl.device import running_on
from imfl_pl.errors import InputError
from imfl_pl.fusion.calibration import tempered
from imfl_pl.fusion.pair import calibrated
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.pool import Pool
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.judging import RunEvidence
from imfl_pl.students.head import fitted_head
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks.decisions import choices_of, on_offer

if TYPE_CHECKING:
    from imfl_pl.predict.predictor import Predictor

_ENOUGH_TRUTHS = 50  # from which other people's labels and initial ones are left out, since they have other mistakes
_ENOUGH_OPINIONS = 20  # from which texts that have none are left out
_MOST_TEXTS = 1000
_FOLDS = 5
_MOST_TAUGHT = 3000  # texts, to the probe of one fold
_LEAST_OPINION = 5e-5  # saved ones are rounded, and 0 would say that a label is not on offer


@dataclass(frozen=True)
class Unswayed:
    keys: list[str]  # content ids
    opinions: np.ndarray  # (texts, decisions, alternatives), calibrated
    labels: np.ndarray  # (texts, decisions)


def unswayed_opinions(student: "Predictor", ledger: Ledger) -> Unswayed | None:
    """Gather them for the texts that both a person and an LLM have answered. Gives None if there is none.

    A text that the student has not learnt is scored by it. For the others, the run may have saved an opinion that was
    formed without the answer. Failing that, a student on an encoder has a cross-validated probe stand in.
    Where that leaves few texts, a task with no judge takes the others too, with even odds.
    """
    answers = _telling_answers(ledger)
    learnt = ledger.learnt_texts(student.fit.last_answer)
    saved = RunEvidence(Pool([]), student.task, student.embedder, ledger, seed=0).opinions()
    if student.notice and student.fit.is_a_probe:  # the saved opinions are of the student that it displaced
        saved = {}
    new = [answer for answer in answers if content_id(answer.item.text) not in learnt]
    trained_on = [answer for answer in answers if content_id(answer.item.text) in learnt]
    foretold = [answer for answer in trained_on if answer.item.id in saved]
    others = [answer for answer in trained_on if answer.item.id not in saved]

    opinions = [np.asarray(one.distributions) for one in student.predictions([answer.item.text for answer in new])]
    for answer in foretold:
        (is_offered,) = on_offer(student.task, [answer.item.text])
        opinion = tempered(np.maximum(saved[answer.item.id], _LEAST_OPINION) * is_offered, student.temperature)
        opinions.append(opinion * is_offered)
    used = [*new, *foretold]
    if others and student.is_an_encoder:
        with running_on(student.fit.student.accelerator):
            probes = _kept_or_cross_validated(student, ledger, [answer.item for answer in others])
        opinions.extend(calibrated(probes, _labels_of(student, others)))
        used += others
    elif others and len(used) < _ENOUGH_OPINIONS and not student.task.suits_a_probe:
        # No LLM had a say in picking these, so they show fairly how often it is right.
        is_offered = on_offer(student.task, [answer.item.text for answer in others])
        opinions.extend(is_offered / is_offered.sum(-1, keepdims=True))
        used += others
    if not used:
        return None
    return Unswayed([content_id(answer.item.text) for answer in used], np.array(opinions), _labels_of(student, used))


def _labels_of(student: "Predictor", answers: Sequence[Answer]) -> np.ndarray:
    return choices_of(student.task, [str(answer.label) for answer in answers], [answer.item.text for answer in answers])


def _telling_answers(ledger: Ledger) -> list[Answer]:
    """Leave out the labels that measure, and corrections, which were chosen for being a model's mistakes."""
    by_llms = {content_id(answer.item.text) for answer in ledger.answers() if answer.is_llm and answer.label}
    measuring = ledger.drawn_ids(["evaluation"]) - ledger.drawn_ids(["audit", "holdout"])
    barred = measuring.union(ledger.state.tested_ids)
    histories = ledger.histories()
    usable = {}
    for key, answer in ledger.labels().items():
        if not answer.is_human or key in barred or content_id(answer.item.text) not in by_llms:
            continue
        if provenance(histories[key]).kind in ("asked", "initial"):
            usable[key] = answer
    truths = usable.keys() & ledger.truths().keys()
    keys = truths if len(truths) >= _ENOUGH_TRUTHS else usable.keys()
    return [usable[key] for key in draw(keys, _MOST_TEXTS, 0)]


def _kept_or_cross_validated(student: "Predictor", ledger: Ledger, items: Sequence[Item]) -> np.ndarray:
    """They are kept in the run's folder where that can be written to, since they take some seconds."""
    answers = [(answer.question.id, answer.label) for answer in ledger.answers()]
    basis = (student.fit.checkpoint, answers, ledger.state.rows_digest, [item.id for item in items])
    name = hashlib.sha256(repr(basis).encode()).hexdigest()[:16]
    path = student.folder.path / f"checkpoints/folds-{name}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    opinions = _cross_validated(student, ledger, items)
    with contextlib.suppress(OSError, InputError), write_whole(path) as partial, partial.open("wb") as file:
        np.save(file, opinions)
    return opinions


def _cross_validated(student: "Predictor", ledger: Ledger, items: Sequence[Item]) -> np.ndarray:
    """Give each item the opinion of a probe whose judge has heard no answer about it, not even an LLM's."""
    task = student.task
    evidence = RunEvidence(_pool_for_the_judge(student, ledger), task, student.embedder, ledger, seed=0)
    vectors = torch.from_numpy(student.embedder.embed([item.text for item in items]))
    logits = np.zeros((len(items), len(task.labels)))
    for fold in range(min(_FOLDS, len(items))):
        withheld = {item.id for item in items[fold::_FOLDS]}
        targets = _targets(evidence, withheld)
        if targets:
            taught = torch.from_numpy(student.embedder.embed(list(targets)))
            head = fitted_head(taught, torch.tensor(list(targets.values())), task.has_tags)
            logits[fold::_FOLDS] = head(vectors[fold::_FOLDS]).numpy()
    odds = torch.from_numpy(task.decision_logits(logits, [item.text for item in items]))
    return odds.softmax(-1).numpy()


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


def _pool_for_the_judge(student: "Predictor", ledger: Ledger) -> Pool:
    """Take the texts that have a label and some others from the run's own copy, since the user's file may be gone."""
    items = {content_id(answer.item.text): answer.item for answer in ledger.labels().values()}
    with contextlib.suppress(OSError, ValueError):
        for text in student.pool_texts(max(0, _MOST_TAUGHT - len(items))):
            items.setdefault(content_id(text), Item(content_id(text), text))
    return Pool(list(items.values()))
