"""The temperature at which a student's confidence is its chance of being right."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.calibration import TEMPERATURE_SPREAD, WIDE_SPREAD, label_temperature, tempered
from imfl_pl.fusion.evidence import UNANSWERED
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import Predict, Traits

_LEAST_ANSWERS = 20
_LEAST_TEXTS = 50
_MOST_TEXTS = 1000
_MOST_IF_TUNED = 200
# The power to which a student's probabilities count beside the judge's. They were chosen on seeds from 100 up.
_PROBES_SAY = 0.05
_TUNED_SAY = 0.28
_SAY_ON_TAUGHT_TEXTS = 0.1  # where the judge has the LLM's answer too, and the student has learnt it
_SPREAD_AFTER_JUDGE = 0.2  # the judge's view rests on all the person's answers, and an audit on about twenty
_NO_SLIP = 1e-4  # since the judge's chances have the slips in them already


def student_temperature(run: Run, predict: Predict, traits: Traits, is_judged: bool) -> float:
    """Find the temperature, which is 1 where there is too little to go by.

    A student that the judge taught from embeddings starts from the judge's view of other texts, since there are often
    no real answers to set it against. Every student is then set against the person's answers on texts that it had not
    been trained on. The test set and an evaluation's labels are never used.
    """
    if not run.task.labels:
        return 1.0
    start = None
    if is_judged and (traits.reads_embeddings or traits.grows_from_a_probe):
        start = _by_the_judge(run, predict, traits)
    spread = TEMPERATURE_SPREAD if start is None else _SPREAD_AFTER_JUDGE
    return _by_real_answers(run, predict, start or 1.0, spread)


def temperature_beside(said: np.ndarray, chances: np.ndarray, say: float) -> float:
    """The temperature of a student that `said` these probabilities where the judge has these `chances`.

    By the judge's chances alone, a student could never be right more often than the judge, though a tuned one usually
    is. So the two views are pooled, the student's to the power `say`. It is first scaled by how well it agrees with
    the judge, so one that has learnt nothing gets no say.
    """
    agreeing = label_temperature(said, chances, _NO_SLIP, WIDE_SPREAD)
    pooled = chances * tempered(said, agreeing) ** say
    pooled /= pooled.sum(-1, keepdims=True)
    return label_temperature(said, pooled, _NO_SLIP, WIDE_SPREAD)


def _by_the_judge(run: Run, predict: Predict, traits: Traits) -> float | None:
    posterior = run.evidence.posterior()
    if traits.lessons.by_words:
        posterior = posterior.with_words
    most = _MOST_TEXTS if traits.reads_embeddings else _MOST_IF_TUNED
    rows = _unlearned_rows(posterior, run.ledger.trainable())[:most]
    if min(len(posterior.judge.sample), len(rows)) < _LEAST_ANSWERS:
        return None
    said = np.array(_distributions(predict, [posterior.items[row] for row in rows]))
    if traits.reads_embeddings:
        say = _PROBES_SAY
    elif (posterior.newest_llm[rows] != UNANSWERED).mean() > 0.5:
        say = _SAY_ON_TAUGHT_TEXTS
    else:
        say = _TUNED_SAY
    return temperature_beside(said, posterior.judge.chances[rows], say)


def _by_real_answers(run: Run, predict: Predict, start: float, spread: float) -> float:
    held = run.held_out_set("holdout", "audit", unless="evaluation")
    opinions = run.evidence.opinions()
    asked = (answer for answer in run.ledger.trainable() if answer.is_human and answer.question.ask)
    foretold = [answer for answer in asked if answer.item.id in opinions]
    items = [*held.items, *(answer.item for answer in foretold)]
    if len(items) < _LEAST_ANSWERS:
        return start
    said = np.array([*_distributions(predict, held.items), *(opinions[answer.item.id] for answer in foretold)])
    choices = run.evidence.choices_of([*held.labels, *(str(answer.label) for answer in foretold)], items)
    truth = choices[..., None] == np.arange(said.shape[-1])
    return round(start * label_temperature(tempered(said, start), truth, spread=spread), 3)


def _distributions(predict: Predict, items: Sequence[Item]) -> list[np.ndarray]:
    return [np.asarray(one.distributions) for one in predict(items)]


def _unlearned_rows(posterior: Posterior, trained_on: Sequence[Answer]) -> list[int]:
    """A student agrees with the judge on its own training texts, so the LLM's serve only where the pool is used up."""
    sources = {answer.item.id: answer.source for answer in trained_on}
    rows = [row for item_id, row in posterior.rows.items() if item_id not in sources]
    if len(rows) < _LEAST_TEXTS:
        rows = [row for item_id, row in posterior.rows.items() if sources.get(item_id) != "human"]
    return sorted(rows, key=lambda row: content_id(posterior.items[row].text))  # so the first are a fair sample
