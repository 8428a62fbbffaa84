"""The probe that a tuned student is set against, and that takes its place where it is clearly better."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import distributions_of, texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.students import EmbeddingProbe
from imfl_pl.students.head import fitted_head
from imfl_pl.students.prediction import Prediction, predict
from imfl_pl.tasks import Task

_LEAST_ANSWERS = 20  # of the person's, before the judge's own error rate is believed
_FOLDS = 5

TextTargets = Collection[tuple[str, Sequence[float]]]  # each text with what a probe is taught of it


class RivalProbe:
    """This is an `EmbeddingProbe` that has learnt the judge's view of every text that it reads. It takes no Trainer."""

    def __init__(self, run: Run, posterior: Posterior, barred: Collection[str] = ()) -> None:
        """Fit it. `barred` are the content ids of texts that it must not see, beside the held-out ones."""
        held_out = run.ledger.held_out_ids()
        self.run = run
        self._judge = posterior.judge
        self._items = [one for one in posterior.items if one.id not in held_out and content_id(one.text) not in barred]
        self._verdicts = posterior.judge.verdicts[[posterior.rows[item.id] for item in self._items]]
        targets = list(zip(texts_of(self._items), map(run.task.soft_target, self._verdicts), strict=True))
        self.module = EmbeddingProbe()
        self.module.prepare(run.task, run.embedder)
        self.module.head = _head(run.task, run.embedder, targets).requires_grad_()  # frozen weights are not saved

    def predict(self, items: Sequence[Item]) -> list[Prediction]:
        return predict(self.module, items, self.run.task)

    def expected_errors(self) -> float:
        """Give the share of its decisions that the judge expects to be wrong."""
        if len(self._judge.sample) < _LEAST_ANSWERS:
            return 1.0
        choices = distributions_of(self.predict, self._items).argmax(-1)
        return 1 - float(np.take_along_axis(self._verdicts, choices[..., None], -1).mean())

    def unlabelled_texts(self) -> set[str]:
        """Give the content ids of the texts that it has learnt from the judge alone."""
        labelled = self.run.ledger.trainable_ids()
        return {content_id(item.text) for item in self._items if item.id not in labelled}

    def temperature(self, run: Run) -> float:
        """Calibrate it. The `run` must hold no other student's opinions, which would be taken for the probe's."""
        return student_temperature(run, self.predict, self.module, True)


def cross_validated(run: Run, answers: Sequence[Answer]) -> dict[str, str]:
    """By item id, give the label of a probe that has learnt only the rest of these answers.

    It lacks the LLM's answers and the pool, and so errs towards making a probe look weak.
    """
    if len(answers) < _LEAST_ANSWERS:
        return {}
    task = run.task

    def targets_without(withheld: set[str]) -> TextTargets:
        return [(one.item.text, task.target(str(one.label))) for one in answers if one.item.id not in withheld]

    items = [answer.item for answer in answers]
    choices = cross_validated_logits(task, run.embedder, items, targets_without).argmax(-1).tolist()
    return {item.id: task.label_of(chosen) for item, chosen in zip(items, choices, strict=True)}


def cross_validated_logits(
    task: Task, embedder: Embedder, items: Sequence[Item], targets_without: Callable[[set[str]], TextTargets]
) -> np.ndarray:
    """Score each item by a probe that has not learnt it. The result has the shape (items, decisions, alternatives).

    `targets_without` gives what a probe learns when some item ids are withheld. With nothing, it has even odds.
    """
    texts = texts_of(items)
    vectors = torch.from_numpy(embedder.embed(texts))
    logits = np.zeros((len(items), len(task.labels)))
    for fold in range(min(_FOLDS, len(items))):
        targets = targets_without({item.id for item in items[fold::_FOLDS]})
        if targets:
            logits[fold::_FOLDS] = _head(task, embedder, targets)(vectors[fold::_FOLDS]).numpy()
    return task.decision_logits(logits, texts)


def _head(task: Task, embedder: Embedder, taught: TextTargets) -> torch.nn.Linear:
    texts, targets = zip(*taught, strict=True)
    return fitted_head(torch.from_numpy(embedder.embed(list(texts))), torch.tensor(targets), task.has_tags)
