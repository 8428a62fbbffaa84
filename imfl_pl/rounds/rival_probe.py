"""The probe that a tuned student is set against, and that takes its place where it is clearly better."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from imfl_pl.items import Item, content_id
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.fit_plan import describe_student
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.students import EmbeddingProbe
from imfl_pl.students.head import fitted_head
from imfl_pl.students.prediction import Prediction, predict

_LEAST_ANSWERS = 20  # of the person's, before the judge's own error rate is believed
_FOLDS = 5


class RivalProbe:
    """An `EmbeddingProbe` that has learnt the judge's view of every text that it reads. It takes no Trainer."""

    def __init__(self, run: Run, posterior: Posterior, barred: Collection[str] = ()) -> None:
        """`barred` are the content ids of texts that it must not see, beside the held-out ones."""
        held_out = run.ledger.held_out_ids()
        self.run = run
        self._judge = posterior.judge
        self._items = [x for x in posterior.items if x.id not in held_out and content_id(x.text) not in barred]
        self._verdicts = posterior.judge.verdicts[[posterior.rows[item.id] for item in self._items]]
        self.module = _fitted(run, self._items, [run.task.soft_target(verdict) for verdict in self._verdicts])

    def predict(self, items: Sequence[Item]) -> list[Prediction]:
        return predict(self.module, items, self.run.task)

    def expected_errors(self) -> float:
        """Give the share of its decisions that the judge expects to be wrong."""
        if len(self._judge.sample) < _LEAST_ANSWERS:
            return 1.0
        choices = np.array([one.distributions for one in self.predict(self._items)]).argmax(-1)
        return 1 - float(np.take_along_axis(self._verdicts, choices[..., None], -1).mean())

    def unlabelled_texts(self) -> set[str]:
        """Give the content ids of the texts that it has learnt from the judge alone."""
        labelled = self.run.ledger.trainable_ids()
        return {content_id(item.text) for item in self._items if item.id not in labelled}

    def temperature(self, run: Run) -> float:
        """The `run` must hold no other student's opinions, which would be taken for the probe's."""
        return student_temperature(run, self.predict, self.module, True)

    def description(self) -> dict[str, Any]:
        return describe_student(self.module, self.run).to_json() | {"unlabelled": len(self.unlabelled_texts())}


def cross_validated(run: Run, labelled: LabelledSet) -> dict[str, str]:
    """By item id, give the label of a probe that has learnt only the rest of these texts.

    It lacks the LLM's answers and the pool, and so errs towards making a probe look weak.
    """
    if len(labelled.items) < _LEAST_ANSWERS:
        return {}
    found = {}
    for fold in range(_FOLDS):
        rest = [place for place in range(len(labelled.items)) if place % _FOLDS != fold]
        targets = [run.task.target(labelled.labels[place]) for place in rest]
        probe = _fitted(run, [labelled.items[place] for place in rest], targets)
        unseen = labelled.items[fold::_FOLDS]
        for item, prediction in zip(unseen, predict(probe, unseen, run.task), strict=True):
            found[item.id] = prediction.label
    return found


def _fitted(run: Run, items: Sequence[Item], targets: Sequence[Sequence[float]]) -> EmbeddingProbe:
    vectors = torch.from_numpy(run.embedder.embed([item.text for item in items]))
    probe = EmbeddingProbe()
    probe.prepare(run.task, run.embedder)
    probe.head = fitted_head(vectors, torch.tensor(targets), run.task.has_tags)
    return probe.requires_grad_()  # since frozen weights are not saved
