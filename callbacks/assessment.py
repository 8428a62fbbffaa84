"""Making the report that follows each fit."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.fusion import given_answers
from imfl_pl.intervals import share_interval
from imfl_pl.items import SOURCES, Answer, Item, Source
from imfl_pl.judging import Hearing
from imfl_pl.report import LEVEL, Confusion, Doubt, Estimate, Finding, Report
from imfl_pl.tasks import Task

WATCHED_TEXTS = 200
SETTLED_KAPPA = 0.95  # in each of the last two rounds
LEAST_CHECKED = 20  # of the person's labels, before the LLM can be called useless
LEAST_GAIN = 2.0  # nats
_MOST_LISTED = 10
_MOST_CHARACTERS = 300


def assess(data: ActiveDataModule, number: int, predict: Callable[[Sequence[Item]], list[str]]) -> Report:
    """`predict` gives the labels of the student of round `number`."""
    task, answers = data.task, [answer for answer in data.ledger.answers() if answer.label is not None]
    said = {s: {a.question.item.id: str(a.label) for a in answers if a.question.source == s} for s in SOURCES}
    audit = [item for item in _audited(answers) if item.id in said["human"]]
    truth = {item.id: said["human"][item.id] for item in audit}
    both = [(label, said["llm"][key]) for key, label in said["human"].items() if key in said["llm"]]
    hearing = data.hearing() if data.is_judged and data.human_examples() else None
    gain = _llm_gain(hearing) if hearing else None
    llm = _estimate(task, said["llm"], truth)
    stability, is_settled = _stability(data, number, predict)
    is_useless = gain < LEAST_GAIN if gain is not None else _is_no_better_than_a_guess(task, llm, truth)
    findings: dict[Finding, bool] = {"useless_llm": is_useless, "settled": is_settled}
    return Report(
        round=number,
        llm=llm,
        student=_estimate(task, dict(zip(truth, predict(audit), strict=True)), truth),
        answered_by_both=len(both),
        confusions=_confusions(task, both) if task.labels else [],
        doubts=_doubts(task, hearing) if hearing else [],
        llm_gain=gain,
        stability=stability,
        findings=[finding for finding, holds in findings.items() if holds],
    )


def kappa(task: Task, before: Sequence[str], after: Sequence[str]) -> float:
    """Cohen's, pooled over the decisions. A student that gives one answer to everything gets 0: it has not settled."""
    old, new = (np.array([task.decisions(label) for label in labels]) for labels in (before, after))
    by_chance = 0.0
    for earlier, later in zip(old.T, new.T, strict=True):
        counts = Counter(later.tolist())
        by_chance += 1 - sum(counts[value] for value in earlier.tolist()) / len(before) ** 2
    return float(1 - (old != new).mean(0).sum() / by_chance) if by_chance else 0.0


def _audited(answers: Sequence[Answer]) -> list[Item]:
    return [a.question.item for a in answers if (a.question.source, a.question.purpose) == ("human", "audit")]


def _estimate(task: Task, given: Mapping[str, str], truth: Mapping[str, str]) -> Estimate | None:
    credits = [task.credit(given[key], label) for key, label in truth.items() if key in given]
    return Estimate(float(np.mean(credits)), *share_interval(credits, LEVEL), len(credits)) if credits else None


def _confusions(task: Task, both: Sequence[tuple[str, str]]) -> list[Confusion]:
    pairs = (pair for labels in both for pair in zip(*map(task.decisions, labels), strict=True))
    wrong = Counter(sorted(pair for pair in pairs if pair[0] != pair[1]))
    return [Confusion(person, llm, count) for (person, llm), count in wrong.most_common(_MOST_LISTED)]


def _llm_gain(hearing: Hearing) -> float | None:
    evidence = hearing.judge.evidence
    return hearing.judge.llm_gain() if min(len(evidence.by_person), len(evidence.by_llm)) >= LEAST_CHECKED else None


def _is_no_better_than_a_guess(task: Task, llm: Estimate | None, truth: Mapping[str, str]) -> bool:
    if llm is None or llm.items < LEAST_CHECKED:
        return False
    guess = task.commonest(list(truth.values()))
    return llm.accuracy <= float(np.mean([task.credit(guess, label) for label in truth.values()]))


def _doubts(task: Task, hearing: Hearing) -> list[Doubt]:
    """The held-out labels are never doubted: changing only those that the models dispute would flatter the models."""
    judge, evidence = hearing.judge, hearing.judge.evidence
    checked, unchecked = evidence.by_person, np.setdiff1d(evidence.by_llm, evidence.by_person)
    unseen = judge.unseen_beliefs
    cases: dict[Source, tuple[np.ndarray, ...]] = {
        "human": (checked, evidence.human[checked], unseen, given_answers(unseen, evidence.human[checked])),
        "llm": (unchecked, evidence.llm[unchecked], judge.beliefs[unchecked], judge.beliefs[unchecked]),
    }
    doubts = []
    for source, (rows, answers, beliefs, verdicts) in cases.items():
        wrong = 1 - np.take_along_axis(verdicts, answers[..., None], -1).prod((1, 2))
        disputed = np.flatnonzero((beliefs.argmax(-1) != answers).any(1))
        for place in disputed[np.argsort(-wrong[disputed], kind="stable")][:_MOST_LISTED]:
            item = hearing.items[rows[place]]
            label, likelier = task.label_of(answers[place].tolist()), task.label_of(beliefs[place].argmax(-1).tolist())
            chance = round(float(wrong[place]), 4)
            doubts.append(Doubt(item.id, item.text[:_MOST_CHARACTERS], source, label, likelier, chance))
    return doubts


def _stability(
    data: ActiveDataModule, number: int, predict: Callable[[Sequence[Item]], list[str]]
) -> tuple[float | None, bool]:
    """How far this round's student agrees with the last round's on a fixed sample, and whether it has settled."""
    if not data.task.labels:  # written answers are slow to get, and seldom the same twice
        return None, False
    ledger, pool = data.ledger, data.dataset.pool
    items = pool.sample(WATCHED_TEXTS, data.seed + 1)
    now = dict(zip((item.id for item in items), predict(items), strict=True))
    before = ledger.get(f"watched/{number - 1}", {"labels": {}, "kappa": None})
    shared = [key for key in now if key in before["labels"]]
    value = (
        kappa(data.task, [before["labels"][key] for key in shared], [now[key] for key in shared]) if shared else None
    )
    ledger.set(f"watched/{number}", {"labels": now, "kappa": value})
    return value, min(value or 0, before["kappa"] or 0) >= SETTLED_KAPPA
