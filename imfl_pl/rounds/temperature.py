"""The temperature at which a student's confidence is its chance of being right."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.calibration import best_temperature, tempered
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.students import Predict
from imfl_pl.students.prediction import Traits

_LEAST_ANSWERS = 20
_LEAST_TEXTS, _MOST_TEXTS, _MOST_IF_TUNED = 50, 1000, 200


def student_temperature(run: Run, predict: Predict, traits: Traits, is_judged: bool) -> float:
    """1 where there is too little to go by. The test set and an evaluation's labels are never used.

    A probe reads what the judge reads, so the judge's view of other texts can stand for the person's answers. Any other
    student is set against real answers, on texts that it had not been trained on. One that grew from a probe starts
    from the judge's view, since it often has no such answers.
    """

    def distributions(items: Sequence[Item]) -> list[np.ndarray]:
        return [np.asarray(one.distributions) for one in predict(items)]

    if not run.task.labels:
        return 1.0
    start = 1.0
    if is_judged and (traits.reads_embeddings or traits.grows_from_a_probe):
        posterior = run.evidence.posterior()
        posterior = posterior.with_words if traits.lessons.by_words else posterior
        rows = _unlearned_rows(posterior, run.ledger.trainable())
        rows = rows[: _MOST_TEXTS if traits.reads_embeddings else _MOST_IF_TUNED]
        if min(len(posterior.judge.sample), len(rows)) >= _LEAST_ANSWERS:
            said = np.array(distributions([posterior.items[row] for row in rows]))
            start = best_temperature(said, posterior.judge.expected_answers(rows))
            if traits.reads_embeddings:
                return start
    held, opinions = run.held_out_set("holdout", "audit", unless="evaluation"), run.evidence.opinions()
    asked = (answer for answer in run.ledger.trainable() if answer.source == "human" and answer.question.ask)
    foretold = [answer for answer in asked if answer.item.id in opinions]
    items = [*held.items, *(answer.item for answer in foretold)]
    if len(items) < _LEAST_ANSWERS:
        return start
    said = np.array([*distributions(held.items), *(opinions[answer.item.id] for answer in foretold)])
    choices = run.evidence.choices_of([*held.labels, *(str(answer.label) for answer in foretold)], items)
    return round(start * best_temperature(tempered(said, start), choices[..., None] == np.arange(said.shape[-1])), 3)


def _unlearned_rows(posterior: Posterior, trained_on: Sequence[Answer]) -> list[int]:
    """A student agrees with the judge on its own training texts, so the LLM's serve only where the pool is used up."""
    sources = {answer.item.id: answer.source for answer in trained_on}
    rows = [row for item_id, row in posterior.rows.items() if item_id not in sources]
    if len(rows) < _LEAST_TEXTS:
        rows = [row for item_id, row in posterior.rows.items() if sources.get(item_id) != "human"]
    return sorted(rows, key=lambda row: content_id(posterior.items[row].text))  # so the first are a fair sample
