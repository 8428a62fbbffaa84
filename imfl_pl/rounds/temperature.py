"""The temperature at which a student's confidence is its chance of being right."""

import numpy as np

from imfl_pl.fusion.calibration import TEMPERATURE_SPREAD, WIDE_SPREAD, label_temperature, tempered
from imfl_pl.fusion.evidence import UNANSWERED
from imfl_pl.items import content_id, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import distributions_of
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take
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
    if is_judged and (traits.reads_embeddings or traits.grows_from_a_probe):
        start = _by_the_judge(run, predict, traits)
        if start:
            return _by_real_answers(run, predict, start, _SPREAD_AFTER_JUDGE)
    return _by_real_answers(run, predict, 1.0, TEMPERATURE_SPREAD)


def temperature_beside(said: np.ndarray, chances: np.ndarray, say: float) -> float:
    """Find the temperature of a student that `said` these probabilities where the judge has these `chances`.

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
    rows = _unlearnt_rows(posterior, run.ledger)[:most]
    if min(len(posterior.judge.sample), len(rows)) < _LEAST_ANSWERS:
        return None
    said = distributions_of(predict, take(posterior.items, rows))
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
    foretold = [one for one in run.ledger.human_trainable() if one.question.ask and one.item.id in opinions]
    items = held.items + [answer.item for answer in foretold]
    if len(items) < _LEAST_ANSWERS:
        return start
    labels = held.labels + [str(answer.label) for answer in foretold]
    said = np.array([*distributions_of(predict, held.items), *(opinions[answer.item.id] for answer in foretold)])
    choices = run.evidence.choices_of(labels, items)
    truth = choices[..., None] == np.arange(said.shape[-1])
    return round(start * label_temperature(tempered(said, start), truth, spread=spread), 3)


def _unlearnt_rows(posterior: Posterior, ledger: Ledger) -> list[int]:
    """List the judge's rows that the student was not trained on, since it agrees with the judge on the others.

    The LLM's texts serve only where the pool is used up.
    """
    unlearnt = posterior.rows.keys() - item_ids(ledger.trainable())
    if len(unlearnt) < _LEAST_TEXTS:
        unlearnt = posterior.rows.keys() - item_ids(ledger.human_trainable())
    rows = [row for key, row in posterior.rows.items() if key in unlearnt]
    return sorted(rows, key=lambda row: content_id(posterior.items[row].text))  # so the first are a fair sample
