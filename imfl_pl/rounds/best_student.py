"""Setting a fit's student against the earlier rounds' and a probe, and handing over one that is clearly better.

The test set, the holdout and an evaluation's labels have no say in that, so that their figures stay fair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from imfl_pl.items import Item
from imfl_pl.ledger.fits import Better, Fit
from imfl_pl.ledger.handover import displaced
from imfl_pl.ledger.report import Report
from imfl_pl.pool.pool import LabelledSet, draw
from imfl_pl.rounds.assess import WATCHED_TEXTS, text_score
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.rounds.left_out import run_without
from imfl_pl.rounds.rival_probe import RivalProbe, cross_validated
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.shortfalls import Labels, gap_from_probe, marked_gap
from imfl_pl.status.label_scores import estimate, label_scores
from imfl_pl.students import weights
from imfl_pl.students.prediction import Predict
from imfl_pl.targets import TwoMeans

_MOST_MARKED = 1000  # texts of a test set
_MOST_LEARNT = 200  # of the person's labels, on which the student is tried
_COMMANDS = "`imfl predict`, `test` or `export`"


@dataclass(frozen=True)
class Rival:
    """Another student that the run could hand over."""

    name: str
    student: Fit | RivalProbe
    labels: Labels  # of the held-out and the watched texts
    foretold: Labels  # of texts that the person has labelled, made without those labels


def with_best_student(fits: FitPlanner, fit: Fit, report: Report, predict: Predict) -> tuple[Fit, Report]:
    """Give the fit and its report as they are to be saved. `predict` runs the fit's own student."""
    contest = _Contest(fits, fit, predict)
    is_as_published = isinstance(fits.options.targets, TwoMeans)
    winner = None if is_as_published else contest.winner()
    if winner is None:
        return fit, replace(report, shortfalls=contest.warnings())
    notice = (
        f"The run hands over {winner.name}, since its last student is clearly worse: {contest.fair_gap(winner)}. "
        f"For the last one, give --round {fit.round} to {_COMMANDS}."
    )
    better = _kept(fits.run, fit, winner.student, contest.tested, notice)
    return displaced(fit, better), replace(_report_of(fits.run, winner, contest.tested, report), shortfalls=[notice])


class _Contest:
    """Making one records the new student's labels of the held-out texts, for the contests of later rounds."""

    def __init__(self, fits: FitPlanner, fit: Fit, predict: Predict) -> None:
        run = self.run = fits.run
        self.predict = predict
        self.tested = run.evaluation_set(fit.last_answer)
        self.learnt = _learnt_from_the_person(run, fit)
        audit = run.unseen(run.held_out_set("audit"), fit.last_answer)
        evaluated = run.ledger.drawn_ids(["evaluation"])
        self.audited = {key: label for key, label in _truths(audit).items() if key not in evaluated}
        self.held_out = dict(list(_truths(self.tested).items())[:_MOST_MARKED]) | _truths(audit)
        labels = _labels(predict, self.tested.items) | _labels(predict, audit.items)
        saved = run.ledger.outputs.at(fit.round)
        saved.marked = {key: labels[key] for key in self.held_out}
        self.ours = saved.marked | saved.watched["labels"]

        self.rivals = list(_earlier_students(run, fit))
        self.by_probe: Labels = {}
        self.probe_errors = 1.0
        probe = _probe(fits, fit)
        if probe:
            self.by_probe = _labels(probe.predict, run.pool.sample(WATCHED_TEXTS, run.seed + 1))
            self.probe_errors = probe.expected_errors()
            labels = _labels(probe.predict, [*self.tested.items, *audit.items]) | self.by_probe
            self.rivals.insert(0, Rival("a probe on the same labels", probe, labels, cross_validated(run, self.learnt)))

    def winner(self) -> Rival | None:
        """Of those that are clearly better, give the best on the audit. A tie goes to the probe, or else the newest."""
        credit = self.run.task.credit

        def on_the_audit(rival: Rival) -> float:
            return sum(credit(rival.labels[key], truth) for key, truth in self.audited.items() if key in rival.labels)

        return max(filter(self.fair_gap, self.rivals), key=on_the_audit, default=None)

    def fair_gap(self, rival: Rival) -> str | None:
        """Say how the student is clearly worse than the rival, by the evidence that may choose between them."""
        task = self.run.task
        return (
            marked_gap(task, self.ours, rival.labels, self.audited, "texts of the audit")
            or self._gap_on_learnt_texts(rival)
            or gap_from_probe(task, self.ours, rival.labels, self.by_probe, self.probe_errors)
        )

    def _gap_on_learnt_texts(self, rival: Rival) -> str | None:
        """Having learnt these labels flatters the student, so one that still loses on them has learnt too little."""
        if not rival.foretold:
            return None
        foretold = {key for one in self.rivals for key in one.foretold}
        ours = _labels(self.predict, [item for item in self.learnt.items if item.id in foretold])
        texts = "of the person's texts, whose labels only it had seen"
        return marked_gap(self.run.task, ours, rival.foretold, _truths(self.learnt), texts)

    def warnings(self) -> list[str]:
        """Name the probe and the newest earlier student, if any evidence at all shows them to be clearly better."""
        by_kind: dict[type, str] = {}
        for rival in self.rivals:
            gap = marked_gap(self.run.task, self.ours, rival.labels, self.held_out, "held-out texts")
            gap = gap or self.fair_gap(rival)
            if not gap:
                continue
            if isinstance(rival.student, Fit):
                advice = f"To use that one, give --round {rival.student.round} to {_COMMANDS}."
            else:
                advice = "To use one, set `model` to EmbeddingProbe and run `imfl fit`, which buys no label again."
            warning = f"Warning: the student is clearly worse than {rival.name}: {gap}. {advice}"
            by_kind.setdefault(type(rival.student), warning)
        return list(by_kind.values())


def _probe(fits: FitPlanner, fit: Fit) -> RivalProbe | None:
    """There is none without a judge, and a probe is not set against itself."""
    if fit.is_a_probe or not (fits.is_judged and fits.run.human_examples()):
        return None
    posterior = fits.run.evidence.posterior()
    return RivalProbe(fits.run, posterior) if len(posterior.judge.sample) else None


def _earlier_students(run: Run, last: Fit) -> Iterator[Rival]:
    """Yield those that could take the last one's place, newest first."""
    ledger = run.ledger
    foretold = ledger.state.foretold
    by_round = {fit.round: fit for fit in ledger.fits() if 0 < fit.round < last.round}
    for number, fit in sorted(by_round.items(), reverse=True):
        is_outdated = ledger.tasks.changes_since(fit.task_version).outdates_answers
        has_learnt_held_out_texts = ledger.trainable_ids(fit.last_answer) - ledger.trainable_ids(last.last_answer)
        if fit.student.identity != last.student.identity or is_outdated or has_learnt_held_out_texts:
            continue
        if weights.is_whole(run.folder.path / fit.checkpoint):
            saved = ledger.outputs.at(number)
            its_own = {key: one["label"] for key, one in foretold.items() if one["checkpoint"] == fit.checkpoint}
            yield Rival(f"round {number}'s student", fit, saved.marked | saved.watched["labels"], its_own)


def _learnt_from_the_person(run: Run, fit: Fit) -> LabelledSet:
    trained = run.ledger.trainable_ids(fit.last_answer)
    answers = {key: answer for key, answer in run.true_labels().items() if key in trained}
    drawn = [answers[key] for key in draw(answers, _MOST_LEARNT, run.seed)]
    return LabelledSet([answer.item for answer in drawn], [str(answer.label) for answer in drawn])


def _kept(run: Run, fit: Fit, student: Fit | RivalProbe, tested: LabelledSet, notice: str) -> Better:
    """Save a probe's weights. Note the texts that the student has learnt, for which an evaluation needs stand-ins."""
    ledger = run.ledger
    if isinstance(student, Fit):
        ledger.outputs.taught = sorted({key for row in ledger.saved_rows("taught") for key in row.value})
        return Better(checkpoint=student.checkpoint, notice=notice)
    checkpoint = fit.checkpoint.replace("fit-", "probe-")
    weights.save(student.module, run.folder.path / checkpoint)
    ledger.outputs.taught = sorted(student.unlabelled_texts().union(ledger.outputs.taught))
    with run_without(run, fit, ()) as without_opinions:
        description = student.description() | {"temperature": student.temperature(without_opinions)}
    given = [prediction.label for prediction in student.predict(tested.items)]
    metrics = run.task.metrics(given, tested.labels) if given else {}
    return Better(checkpoint=checkpoint, notice=notice, student=description, metrics=metrics)


def _report_of(run: Run, winner: Rival, tested: LabelledSet, report: Report) -> Report:
    """Put the winner's figures in the place of the last student's. It gets none from the audit, which helped choose."""
    task = run.task
    known = [place for place, item in enumerate(tested.items) if item.id in winner.labels]
    given = [winner.labels[tested.items[place].id] for place in known]
    truths = [tested.labels[place] for place in known]
    accuracy = estimate([text_score(task, label, truth) for label, truth in zip(given, truths, strict=True)])
    return replace(
        report,
        student=accuracy if report.measured_on == "holdout" else None,
        tested=accuracy if report.measured_on == "test set" else None,
        by_label=label_scores(task, given, truths),
    )


def _labels(predict: Predict, items: Sequence[Item]) -> dict[str, str]:
    return {item.id: prediction.label for item, prediction in zip(items, predict(items), strict=True)}


def _truths(labelled: LabelledSet) -> dict[str, str]:
    return {item.id: label for item, label in zip(labelled.items, labelled.labels, strict=True)}
