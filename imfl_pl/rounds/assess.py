"""Making the report that follows each fit."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.evidence import UNANSWERED
from imfl_pl.items import Item, Source
from imfl_pl.ledger.report import LEAST_DOUBT, Accuracy, Disagreement, Doubt, Finding, LLMScore, Report
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.llm_ranking import labels_to_compare
from imfl_pl.rounds.run import Run
from imfl_pl.stats.kappa import Pairs, kappa
from imfl_pl.status.advice import stopped_by
from imfl_pl.status.label_scores import estimate, label_scores
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task

WATCHED_TEXTS = 200
SETTLED_KAPPA = 0.95  # in each of the last two rounds
_MOST_LISTED = 10
_MOST_CHARACTERS = 1000


def assess(run: Run, plan: FitPlan, fits: FitPlanner, predict: Predict) -> Report:
    """`predict` runs the student that the `plan` has made."""
    task = run.task
    number = plan.round
    llm = check_llm(run, fits.is_judged)
    posterior = llm.posterior
    audit = run.held_out_set("audit")
    watched = run.pool.sample(WATCHED_TEXTS, run.seed + 1)
    stability, is_settled = _stability(run, plan, predict, watched)
    if fits.grows and plan.is_last:  # tuning changes the predictions, and must not start the rounds again
        is_settled |= stopped_by(run.ledger, "settled")
    findings: dict[Finding, bool] = {"useless_llm": llm.is_useless, "settled": is_settled}
    new_in_audit = run.unseen(audit, plan.last_answer)
    evaluation = run.evaluation_set(plan.last_answer)
    on_audit = ([one.label for one in predict(new_in_audit.items)], new_in_audit.labels)
    tested = [one.label for one in predict(evaluation.items)]
    on_evaluation = (tested, evaluation.labels) if tested else on_audit
    has_test_set = bool(tested and run.dataset.test.items)
    score = functools.partial(text_score, task)
    return Report(
        round=number,
        llm=estimate([score(given, person) for person, given in llm.audited]),
        student=estimate(list(map(score, *(on_audit if has_test_set else on_evaluation)))),
        answered_by_both=len(llm.unbiased),
        confusions=_confusions(task, llm.unbiased) if task.labels else [],
        doubts=_doubts(task, posterior) if posterior else [],
        llm_gain=llm.gain,
        stability=stability,
        findings=[finding for finding, holds in findings.items() if holds],
        llms=llm.names,
        by_llm=_llm_scores(run, audit),
        llm_is_untested=llm.is_untested,
        measured_on="test set" if has_test_set else "holdout" if tested else "audit",
        by_label=label_scores(task, *on_evaluation),
        rare_labels=posterior.rare_labels(task) if posterior else [],
        near_copies=evaluation.copies + new_in_audit.copies,
        tested=estimate(list(map(score, *on_evaluation))) if has_test_set else None,
    )


def _llm_scores(run: Run, audit: LabelledSet) -> list[LLMScore]:
    """Measure each LLM, the best first, where the run has columns or several to choose among."""
    ledger = run.ledger
    said: dict[str, dict[str, str]] = {name: {} for name in ledger.state.llm_ranking or ledger.column_authors()}
    if not said:
        return []
    for answer in ledger.answers():
        if answer.is_llm and answer.label is not None and answer.author in said:
            said[answer.author][answer.item.id] = answer.label
    audited = [(item.id, label) for item, label in zip(audit.items, audit.labels, strict=True)]
    compared = list(labels_to_compare(ledger).items())

    def agreement(given: dict[str, str], labels: list[tuple[str, str]]) -> Accuracy | None:
        return estimate([text_score(run.task, given[key], label) for key, label in labels if key in given])

    return [LLMScore(name, agreement(given, compared), agreement(given, audited)) for name, given in said.items()]


def text_score(task: Task, given: str, truth: str) -> float:
    """Most tags apply to few texts, so counting each by itself would give a high figure for never tagging."""
    return float(given == truth) if task.has_tags else task.credit(given, truth)


def _confusions(task: Task, both: Pairs) -> list[Disagreement]:
    pairs = (pair for labels in both for pair in zip(*map(task.decisions, labels), strict=True))
    wrong = Counter(sorted(pair for pair in pairs if pair[0] != pair[1]))
    return [Disagreement(person, llm, count) for (person, llm), count in wrong.most_common(_MOST_LISTED)]


def _doubts(task: Task, posterior: Posterior) -> list[Doubt]:
    """The held-out labels are never doubted: changing only those that the models dispute would flatter the models."""
    evidence = posterior.judge.evidence
    verdicts = posterior.judge.verdicts
    doubts = []
    unchecked = np.setdiff1d(np.flatnonzero(posterior.newest_llm[:, 0] != UNANSWERED), evidence.by_person)
    cases: dict[Source, tuple[np.ndarray, np.ndarray]] = {
        "human": (evidence.by_person, evidence.human),
        "llm": (unchecked, posterior.newest_llm),
    }
    for source, (rows, answers) in cases.items():
        wrong = 1 - np.take_along_axis(verdicts[rows], answers[rows, :, None], -1).prod((1, 2))
        for place in np.argsort(-wrong, kind="stable")[: min(_MOST_LISTED, (wrong >= LEAST_DOUBT[source]).sum())]:
            row = rows[place]
            item = posterior.items[row]
            label = task.label_of(answers[row].tolist())
            text = item.text if len(item.text) <= _MOST_CHARACTERS else item.text[:_MOST_CHARACTERS] + "..."
            likelier = task.label_of(_best_other(verdicts[row], answers[row]).tolist())
            doubts.append(Doubt(item.id, text, source, label, likelier))
    return doubts


def _best_other(verdict: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """The likeliest alternatives that differ from the answer in some decision."""
    best = verdict.argmax(-1)
    if (best == answer).all():
        weakest = verdict.max(-1).argmin()
        best[weakest] = np.argsort(-verdict[weakest], kind="stable")[1]
    return best


def _had_learnt_the_round(run: Run, plan: FitPlan) -> bool:
    """The last student may have had most of this round's answers from the page. Then it is no news that they agree."""
    earlier = max((fit.last_answer for fit in run.ledger.fits() if fit.round < plan.round), default=0)
    known = (answer for answer in run.ledger.answers(through=earlier) if answer.is_human and answer.label)
    ahead = sum(answer.question.round == plan.round and answer.question.ask > 0 for answer in known)
    return 2 * ahead > run.ledger.spent("human", plan.round)


def _stability(run: Run, plan: FitPlan, predict: Predict, items: Sequence[Item]) -> tuple[float | None, bool]:
    """How far this round's student agrees with the last round's on a fixed sample, and whether it has settled."""
    if not run.task.labels:  # written answers are slow to get, and seldom the same twice
        return None, False
    ledger = run.ledger
    number = plan.round
    now = {item.id: one.label for item, one in zip(items, predict(items), strict=True)}
    before = ledger.watched_labels(number - 1)
    shared = [] if _had_learnt_the_round(run, plan) else [key for key in now if key in before]
    value = kappa(run.task, [before[key] for key in shared], [now[key] for key in shared]) if shared else None
    earlier_value = ledger.outputs.at(number - 1).watched["kappa"]
    ledger.outputs.at(number).watched = {"labels": now, "kappa": value}
    return value, min(value or 0, earlier_value or 0) >= SETTLED_KAPPA
