"""Setting a fit's student against the earlier rounds' and a probe, and handing over one that is clearly better.

The test set, the holdout and an evaluation's labels have no say in that, so that their figures stay fair.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from imfl_pl.items import Answer
from imfl_pl.ledger.fits import Better, Fit
from imfl_pl.ledger.handover import displaced
from imfl_pl.ledger.report import Report
from imfl_pl.pool.pool import LabelledSet, draw
from imfl_pl.rounds.assess import metrics_of, paired, watched_texts, with_figures
from imfl_pl.rounds.fit_plan import FitPlanner, describe_student
from imfl_pl.rounds.labels import Labels, given_labels, ids_and_labels, predicted_labels
from imfl_pl.rounds.left_out import run_without
from imfl_pl.rounds.rival_probe import RivalProbe, cross_validated
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.shortfalls import gap_from_probe, marked_gap
from imfl_pl.sequences import take
from imfl_pl.students import weights
from imfl_pl.students.checkpoint import checkpoint_of
from imfl_pl.students.prediction import Predict

_MOST_MARKED = 1000  # texts of a test set
_MOST_LEARNT = 200  # of the person's labels, on which the student is tried
_COMMANDS = "`imfl predict`, `test` or `export`"


@dataclass(frozen=True)
class Rival:
    """A rival is another student that the run could hand over."""

    name: str
    student: Fit | RivalProbe
    labels: Labels  # of the held-out and the watched texts
    foretold: Labels  # of texts that the person has labelled, made without those labels


def with_best_student(
    fits: FitPlanner, fit: Fit, report: Report, test: LabelledSet, audit: LabelledSet, predict: Predict
) -> tuple[Fit, Report]:
    """Give the fit and its report as they are to be saved. The last three arguments are those of `assess`."""
    run = fits.run
    contest = _Contest(fits, fit, test, audit, predict)
    winner = None if fits.options.is_as_published else contest.winner()
    if winner is None:
        return fit, replace(report, shortfalls=contest.warnings())
    notice = (
        f"The run hands over {winner.name}, since its last student is clearly worse: {contest.fair_gap(winner)}. "
        f"For the last one, give --round {fit.round} to {_COMMANDS}."
    )
    # The winner's figures replace the last student's. It gets none from the audit, which helped to choose it.
    report = replace(report, student=None, shortfalls=[notice])
    report = with_figures(report, run.task, paired(ids_and_labels(test), winner.labels))
    return displaced(fit, _kept(run, fit, winner.student, test, notice)), report


class _Contest:
    """A contest compares a new student with its rivals.

    Making one records the student's labels of the held-out texts, for the contests of later rounds.
    """

    def __init__(self, fits: FitPlanner, fit: Fit, test: LabelledSet, audit: LabelledSet, predict: Predict) -> None:
        run = fits.run
        self.task = run.task
        self.predict = predict
        self.learnt = _learnt_from_the_person(run, fit)
        audited = ids_and_labels(audit)
        evaluated = run.ledger.drawn_ids(["evaluation"])
        self.audited = {key: label for key, label in audited if key not in evaluated}
        tested = dict(ids_and_labels(test))  # in which a text that was drawn twice counts once
        self.held_out = dict([*islice(tested.items(), _MOST_MARKED), *audited])
        labels = predicted_labels(predict, test.items) | predicted_labels(predict, audit.items)
        saved = run.ledger.outputs.at(fit.round)
        saved.marked = {key: labels[key] for key in self.held_out}
        self.ours = saved.marked | saved.watched["labels"]

        self.rivals = list(_earlier_students(run, fit))
        self.by_probe: Labels = {}
        self.probe_errors = 1.0
        # There is no probe without a judge, and a probe is not set against itself.
        posterior = run.evidence.informed_posterior() if fits.is_judged and not fit.is_a_probe else None
        if posterior:
            probe = RivalProbe(run, posterior)
            self.by_probe = predicted_labels(probe.predict, watched_texts(run))
            self.probe_errors = probe.expected_errors()
            labels = predicted_labels(probe.predict, test.items + audit.items) | self.by_probe
            self.rivals.insert(0, Rival("a probe on the same labels", probe, labels, cross_validated(run, self.learnt)))

    def winner(self) -> Rival | None:
        """Of those that are clearly better, give the best on the audit. A tie goes to the probe, or else the newest."""

        def on_the_audit(rival: Rival) -> float:
            return sum(self.task.credit(given, truth) for truth, given in paired(self.audited.items(), rival.labels))

        return max(filter(self.fair_gap, self.rivals), key=on_the_audit, default=None)

    def fair_gap(self, rival: Rival) -> str | None:
        """Say how the student is clearly worse than the rival, by the evidence that may choose between them."""
        return (
            marked_gap(self.task, self.ours, rival.labels, self.audited, "texts of the audit")
            or self._gap_on_learnt_texts(rival)
            or gap_from_probe(self.task, self.ours, rival.labels, self.by_probe, self.probe_errors)
        )

    def _gap_on_learnt_texts(self, rival: Rival) -> str | None:
        """Compare on the person's texts. Having learnt them flatters the student, so to lose there is telling."""
        if not rival.foretold:
            return None
        foretold = {key for one in self.rivals for key in one.foretold}
        ours = predicted_labels(self.predict, [answer.item for answer in self.learnt if answer.item.id in foretold])
        texts = "of the person's texts, whose labels only it had seen"
        return marked_gap(self.task, ours, rival.foretold, given_labels(self.learnt), texts)

    def warnings(self) -> list[str]:
        """Name the probe and the newest earlier student, if any evidence at all shows them to be clearly better."""
        by_kind: dict[type, str] = {}
        for rival in self.rivals:
            gap = marked_gap(self.task, self.ours, rival.labels, self.held_out, "held-out texts")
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


def _earlier_students(run: Run, last: Fit) -> Iterator[Rival]:
    """Yield the students that could take the last one's place, newest first."""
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


def _learnt_from_the_person(run: Run, fit: Fit) -> list[Answer]:
    truths = run.true_labels()
    learnt = run.ledger.trainable_ids(fit.last_answer).intersection(truths)
    return take(truths, draw(learnt, _MOST_LEARNT, run.seed))


def _kept(run: Run, fit: Fit, student: Fit | RivalProbe, test: LabelledSet, notice: str) -> Better:
    """Save a probe's weights. Note the texts that the student has learnt, for which an evaluation needs stand-ins."""
    ledger = run.ledger
    if isinstance(student, Fit):
        ledger.outputs.taught = sorted({key for row in ledger.saved_rows("taught") for key in row.value})
        return Better(checkpoint=student.checkpoint, notice=notice)
    checkpoint = fit.checkpoint.replace("fit-", "probe-")
    taught = student.unlabelled_texts()
    ledger.outputs.taught = sorted(taught.union(ledger.outputs.taught))
    with run_without(run, fit, ()) as without_opinions:
        temperature = student.temperature(without_opinions)
    student.module.temperature = temperature
    weights.write(checkpoint_of(student.module), run.folder.path / checkpoint)
    record = replace(describe_student(student.module, run), temperature=temperature, unlabelled=len(taught))
    metrics = metrics_of(run.task, student.predict(test.items), test)
    return Better(checkpoint=checkpoint, notice=notice, student=record.to_json(), metrics=metrics)
