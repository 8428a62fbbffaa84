"""Making the report that follows each fit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from imfl_pl.fusion.evidence import UNANSWERED
from imfl_pl.items import Item, Source
from imfl_pl.ledger.findings import stopped_by
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import LEAST_DOUBT, Accuracy, Disagreement, Doubt, Finding, LLMScore, Report
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import Labels, given_labels, ids_and_labels, predicted_labels
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.llm_ranking import labels_to_compare
from imfl_pl.rounds.run import Run
from imfl_pl.stats.kappa import Pairs, kappa
from imfl_pl.status.label_scores import estimate, label_scores
from imfl_pl.students.prediction import Predict, Prediction
from imfl_pl.tasks import Task

WATCHED_TEXTS = 200
SETTLED_KAPPA = 0.95  # in each of the last two rounds
_MOST_LISTED = 10
_MOST_CHARACTERS = 1000


def assess(fits: FitPlanner, plan: FitPlan, test: LabelledSet, audit: LabelledSet, predict: Predict) -> Report:
    """Report on the LLM, and on the student that the `plan` has made, which `predict` runs.

    `test` is the test set or the holdout. Neither it nor the `audit` has a near-copy of a text that was trained on.
    """
    run = fits.run
    task = run.task
    llm = check_llm(run, fits.is_judged)
    posterior = llm.posterior
    stability, is_settled = _stability(run, plan.round, predict)
    if fits.grows and plan.is_last:  # tuning changes the predictions, and must not start the rounds again
        is_settled |= stopped_by(run.ledger, "settled")
    findings: list[Finding] = []
    if llm.is_useless:
        findings.append("useless_llm")
    if is_settled:
        findings.append("settled")
    report = Report(
        round=plan.round,
        llm=accuracy(task, llm.audited),
        answered_by_both=len(llm.unbiased),
        confusions=_confusions(task, llm.unbiased) if task.labels else [],
        doubts=_doubts(task, posterior) if posterior else [],
        llm_gain=llm.gain,
        stability=stability,
        findings=findings,
        llms=llm.names,
        by_llm=_llm_scores(run),
        llm_is_untested=llm.is_untested,
        rare_labels=posterior.rare_labels(task) if posterior else [],
        near_copies=test.copies + audit.copies,
    )
    report = with_figures(report, task, _pairs(predict, audit))
    if test.items:
        report = replace(report, measured_on="test set" if run.dataset.test.items else "holdout")
        report = with_figures(report, task, _pairs(predict, test))
    return report


def with_figures(report: Report, task: Task, pairs: Pairs) -> Report:
    """Put a student's figures into a report, from the (true, given) labels of the texts that it is `measured_on`."""
    by_label = label_scores(task, [given for _, given in pairs], [truth for truth, _ in pairs])
    if report.measured_on == "test set":
        return replace(report, by_label=by_label, tested=accuracy(task, pairs))
    return replace(report, by_label=by_label, student=accuracy(task, pairs))


def accuracy(task: Task, pairs: Pairs) -> Accuracy | None:
    """Estimate the share of right texts from some (true, given) labels.

    A text's tags count as one. Most apply to few texts, so never tagging would otherwise get a high figure.
    """
    return estimate([float(given == truth) if task.has_tags else task.credit(given, truth) for truth, given in pairs])


def metrics_of(task: Task, predictions: Sequence[Prediction], test: LabelledSet) -> dict[str, float]:
    """Give the task's metrics of the predictions for a test set, or none if there are no predictions."""
    return task.metrics([one.label for one in predictions], test.labels) if predictions else {}


def paired(truths: Iterable[tuple[str, str]], given: Labels) -> Pairs:
    """From each (item id, true label) that was `given` a label too, make the pair (true, given)."""
    return [(truth, given[key]) for key, truth in truths if key in given]


def watched_texts(run: Run) -> list[Item]:
    """Give the fixed sample on which each round's student is compared with others."""
    return run.pool.sample(WATCHED_TEXTS, run.seed + 1)


def _pairs(predict: Predict, texts: LabelledSet) -> Pairs:
    return [(truth, one.label) for truth, one in zip(texts.labels, predict(texts.items), strict=True)]


def _llm_scores(run: Run) -> list[LLMScore]:
    """Measure each LLM, the best first, where the run has columns or several to choose among."""
    ledger = run.ledger
    names = ledger.state.llm_ranking or ledger.column_authors()
    if not names:
        return []
    compared = labels_to_compare(ledger).items()
    audited = ids_and_labels(run.held_out_set("audit"))

    def score(name: str) -> LLMScore:
        given = given_labels(ledger.by_llm(name))
        return LLMScore(name, accuracy(run.task, paired(compared, given)), accuracy(run.task, paired(audited, given)))

    return list(map(score, names))


def _confusions(task: Task, both: Pairs) -> list[Disagreement]:
    """List the commonest ways in which the LLM differs from the person."""
    wrong = []
    for person, llm in both:
        decisions = zip(task.decisions(person), task.decisions(llm), strict=True)
        wrong += [(true, given) for true, given in decisions if true != given]
    return [Disagreement(*pair, count) for pair, count in Counter(sorted(wrong)).most_common(_MOST_LISTED)]


def _doubts(task: Task, posterior: Posterior) -> list[Doubt]:
    """List the labels that the judge doubts most, first the person's and then the LLM's.

    The held-out ones are never among them: changing only those that the models dispute would flatter the models.
    """
    evidence = posterior.judge.evidence
    verdicts = posterior.judge.verdicts

    def doubts(source: Source, rows: np.ndarray, answers: np.ndarray) -> Iterator[Doubt]:
        wrong = 1 - np.take_along_axis(verdicts[rows], answers[rows, :, None], -1).prod((1, 2))
        count = min(_MOST_LISTED, (wrong >= LEAST_DOUBT[source]).sum())
        for row in rows[np.argsort(-wrong, kind="stable")[:count]]:
            item = posterior.items[row]
            text = item.text if len(item.text) <= _MOST_CHARACTERS else item.text[:_MOST_CHARACTERS] + "..."
            likelier = _best_other(verdicts[row], answers[row])
            yield Doubt(item.id, text, source, task.label_of(answers[row].tolist()), task.label_of(likelier))

    unchecked = np.setdiff1d(np.flatnonzero(posterior.newest_llm[:, 0] != UNANSWERED), evidence.by_person)
    return [*doubts("human", evidence.by_person, evidence.human), *doubts("llm", unchecked, posterior.newest_llm)]


def _best_other(verdict: np.ndarray, answer: np.ndarray) -> list[int]:
    """Give the likeliest alternatives that differ from the answer in some decision."""
    best = verdict.argmax(-1)
    if (best == answer).all():
        weakest = verdict.max(-1).argmin()
        best[weakest] = np.argsort(-verdict[weakest], kind="stable")[1]
    return best.tolist()


def _had_learnt_the_round(ledger: Ledger, number: int) -> bool:
    """Say whether the last student had most of this round's answers, or it had none. Agreement is then no news."""
    if not any(ledger.spent_by_source(number).values()):
        return True
    earlier = max((fit.last_answer for fit in ledger.fits() if fit.round < number), default=0)
    known = (answer.question for answer in ledger.usable(through=earlier) if answer.is_human)
    ahead = sum(question.round == number and question.ask > 0 for question in known)
    return 2 * ahead > ledger.spent("human", number)


def _stability(run: Run, number: int, predict: Predict) -> tuple[float | None, bool]:
    """Measure how far this round's student agrees with the last round's, and say whether it has settled."""
    if not run.task.labels:  # written answers are slow to get, and seldom the same twice
        return None, False
    ledger = run.ledger
    now = predicted_labels(predict, watched_texts(run))
    pairs = paired(ledger.watched_labels(number - 1).items(), now)
    agreement = None
    if pairs and not _had_learnt_the_round(ledger, number):
        before, after = zip(*pairs, strict=True)
        agreement = kappa(run.task, before, after)
    earlier = ledger.outputs.at(number - 1).watched["kappa"]
    ledger.outputs.at(number).watched = {"labels": now, "kappa": agreement}
    return agreement, min(agreement or 0, earlier or 0) >= SETTLED_KAPPA
