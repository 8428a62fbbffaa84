"""The forms in which the rounds compare the labels of people, LLMs and students."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from imfl_pl.items import Answer, Item
from imfl_pl.ledger.provenance import provenance
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.students.prediction import Predict

Labels = Mapping[str, str]  # by item id


def texts_of(records: Iterable[Item]) -> list[str]:
    return [record.text for record in records]


def given_labels(answers: Iterable[Answer]) -> dict[str, str]:
    """By item id, give the last label among the answers. Skips and unusable replies are passed over."""
    return {answer.item.id: answer.label for answer in answers if answer.label}


def predicted_labels(predict: Predict, items: Sequence[Item]) -> dict[str, str]:
    """By item id, give a student's labels."""
    return {item.id: prediction.label for item, prediction in zip(items, predict(items), strict=True)}


def distributions_of(predict: Callable[[Sequence[Item]], Sequence[Any]], items: Sequence[Item]) -> np.ndarray:
    """Give a student's probabilities, in the shape (items, decisions, alternatives)."""
    return np.array([prediction.distributions for prediction in predict(items)])


def labelled_set(answers: Sequence[Answer]) -> LabelledSet:
    return LabelledSet([answer.item for answer in answers], [str(answer.label) for answer in answers])


def ids_and_labels(texts: LabelledSet) -> list[tuple[str, str]]:
    """List each text's id and label. A row that was drawn twice is listed twice."""
    return [(item.id, label) for item, label in zip(texts.items, texts.labels, strict=True)]


def not_volunteered(answers: Iterable[Answer], histories: Mapping[str, Sequence[Answer]]) -> list[Answer]:
    """Leave out the labels that people gave only to correct a model, which would make any LLM look bad.

    Those given in bulk are left out too, since the LLM has helped to suggest them.
    """
    unswayed = (answer for answer in answers if not answer.is_in_bulk)
    return [answer for answer in unswayed if provenance(histories[answer.item.id]).kind != "volunteered"]
