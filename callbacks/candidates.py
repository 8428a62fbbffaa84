"""The pool as a selector sees it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from imfl_pl.budget import Quota
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.items import Item, Source
from imfl_pl.metrics import Prediction
from imfl_pl.selection.base import Candidates, closest_calls

Predict = Callable[[Sequence[Item]], list[Prediction]]
_SCORED_FOR_EACH_QUESTION = 3


def plain_candidates(data: ActiveDataModule, available: np.ndarray, predict: Predict) -> Candidates:
    """With the encoder's embeddings and the student's scores."""
    take = data.dataset.pool.take
    return Candidates(
        available,
        lambda indices: data.embedder.embed([item.text for item in take(indices)]),
        lambda indices: np.array([one.confidence for one in predict(take(indices))]),
        _labels(data),
        lambda indices: np.array([one.distributions for one in predict(take(indices))]),
    )


def judged_candidates(
    data: ActiveDataModule, free: dict[Source, np.ndarray], left: Quota, student: Predict | None
) -> Candidates:
    """With the judge's points and beliefs. A `student` is heard on a shortlist, and only that is then available."""
    pool, hearing = data.dataset.pool, data.hearing()
    heard = np.array(sorted(pool.positions[key] for key in hearing.rows if key in pool.positions), int)
    available = np.intersect1d(heard, free["human"] if left["human"] and len(free["human"]) else free["llm"])
    asked_llm = np.setdiff1d(available, free["llm"])

    def rows(indices: np.ndarray) -> list[int]:
        return [hearing.rows[pool.ids[index]] for index in indices]

    by_person = len(hearing.judge.evidence.by_person)
    if student and by_person:
        new = np.setdiff1d(available, asked_llm)
        doubts = closest_calls(hearing.judge.beliefs_without_student[rows(new)]).round(6)
        shortlist = new[np.argsort(doubts, kind="stable")][: _SCORED_FOR_EACH_QUESTION * sum(left.values())]
        available = np.union1d(asked_llm, shortlist)
        unchecked = [answer.question.item for answer in data.trainable_labels() if answer.question.source == "llm"]
        items = {item.id: item for item in [*pool.take(available), *unchecked]}

        def opinions(asked: Sequence[Item]) -> list[Any]:
            return [one.distributions for one in student(asked)]

        data.court.consult_student(list(items.values()), opinions)
        hearing = data.hearing()
    return Candidates(
        available,
        lambda indices: hearing.judge.evidence.points[rows(indices)],
        lambda indices: np.log(hearing.judge.beliefs[rows(indices)].max(-1)).sum(-1),
        _labels(data),
        lambda indices: hearing.judge.beliefs[rows(indices)],
        by_person,
        frozenset(asked_llm.tolist()),
    )


def _labels(data: ActiveDataModule) -> dict[int, str]:
    positions = data.dataset.pool.positions
    return {positions[key]: str(answer.label) for key, answer in data.ledger.labels().items() if key in positions}
