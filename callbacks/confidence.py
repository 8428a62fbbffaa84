"""The temperature at which a student's confidence is its chance of being right."""

from collections.abc import Sequence

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.callbacks.candidates import Predict
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.fusion.calibration import best_temperature
from imfl_pl.items import HELD_OUT, Answer, Item
from imfl_pl.judging import Hearing

_LEAST_ANSWERS = 20
_LEAST_TEXTS, _MOST_TEXTS = 50, 1000


def student_temperature(data: ActiveDataModule, module: LightningModule, predict: Predict) -> float:
    """1 where there is too little to go by. The test set is never used.

    A student that reads embeddings knows what the judge knows, so the judge's calibrated view of other texts can
    stand for the truth. Any other is set against the person's answers on texts that it had not been trained on.
    """

    def distributions(items: Sequence[Item]) -> list[np.ndarray]:
        return [np.asarray(one.distributions) for one in predict(items)]

    if not data.task.labels:
        return 1.0
    if data.fused and getattr(module, "reads_embeddings", False):
        hearing = data.hearing()
        rows = _unlearned_rows(hearing, data.trainable_labels())
        if min(len(hearing.judge.sample), len(rows)) >= _LEAST_ANSWERS:
            said = np.array(distributions([hearing.items[row] for row in rows]))
            return best_temperature(said, hearing.judge.verdicts[rows])
    held, opinions = data.held_out_set(*HELD_OUT), data.court.opinions()
    foretold = [
        answer
        for answer in data.trainable_labels()
        if answer.question.source == "human" and answer.question.ask and answer.question.item.id in opinions
    ]
    items = [*held.items, *(answer.question.item for answer in foretold)]
    if len(items) < _LEAST_ANSWERS:
        return 1.0
    said = np.array([*distributions(held.items), *(opinions[answer.question.item.id] for answer in foretold)])
    choices = data.court.choices_of([*held.labels, *(str(answer.label) for answer in foretold)], items)
    return best_temperature(said, choices[..., None] == np.arange(said.shape[-1]))


def _unlearned_rows(hearing: Hearing, trained_on: Sequence[Answer]) -> list[int]:
    """A student agrees with the judge on its own training texts, so the LLM's serve only where the pool is used up."""
    sources = {answer.question.item.id: answer.question.source for answer in trained_on}
    rows = [row for item_id, row in hearing.rows.items() if item_id not in sources]
    if len(rows) < _LEAST_TEXTS:
        rows = [row for item_id, row in hearing.rows.items() if sources.get(item_id) != "human"]
    return rows[:_MOST_TEXTS]  # in the order of their hashes, so a fair sample
