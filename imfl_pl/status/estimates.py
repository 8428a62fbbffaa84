"""What a run knows today of its model's accuracy, and of how common each label is. Each figure has its interval."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from imfl_pl.ledger.freshness import Change, changes_since, standing_evaluation
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Evaluated
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import LEVEL, level_of_look
from imfl_pl.status.advice import about_random_checks
from imfl_pl.status.status import current_report
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class ModelAccuracy:
    """How often the handed-over student is right, with an interval at `LEVEL`."""

    share: Estimate
    texts: int
    source: Literal["evaluation", "labelled file", "test set", "set aside"]
    caveats: list[str] = field(default_factory=list)  # in plain words


@dataclass(frozen=True)
class LabelShares:
    """Each label's share of the file's rows."""

    by_label: dict[str, Estimate]
    confidence: float
    source: Literal["certificate", "evaluation"]
    drawn: int = 0  # the random rows of an evaluation
    skipped: int = 0  # those of them that have no label
    lacks_the_test_set: bool = False  # whether some of the file's rows could not be drawn


def model_accuracy(ledger: Ledger) -> ModelAccuracy | None:
    """Give the standing evaluation's figure, or else that of the last round, if its texts are still a fair sample."""
    saved = standing_evaluation(ledger)
    if saved:
        share = Estimate.of_rows(np.array(saved.right), np.array(saved.rows), level_of_look(LEVEL, saved.look))
        source: Literal["evaluation", "labelled file"] = "evaluation" if saved.is_of_the_pool else "labelled file"
        return ModelAccuracy(share, sum(saved.rows), source, saved.plain_warnings or saved.warnings)
    report = current_report(ledger)
    measured = report and not report.by_tag and (report.tested or report.student)
    if not (report and measured) or (not report.tested and any(about_random_checks(ledger))):
        return None
    share = Estimate(measured.accuracy, measured.low, measured.high)
    return ModelAccuracy(share, measured.items, "test set" if report.tested else "set aside")


def label_shares(ledger: Ledger, task: Task) -> LabelShares | None:
    """Give the certificate's shares, or else those of the largest random sample that the expert has labelled.

    Neither rests on the student or on a file that was written, so each outlives a change of those.
    """
    if not ledger.fixed_labels():
        return None
    certificate = ledger.last_certificate()
    if certificate and certificate.shares and _kinds(changes_since(certificate, ledger)) <= {"file"}:
        by_label = {label: Estimate(**share) for label, share in certificate.shares.items()}
        return LabelShares(by_label, certificate.confidence, "certificate")
    by_size = sorted(ledger.evaluations(), key=lambda saved: len(saved.ids))
    for saved in reversed(by_size):
        if saved.is_of_the_pool and _kinds(changes_since(saved, ledger)) <= {"retrained"}:
            return _shares_of_a_sample(saved, task, bool(ledger.state.split))
    return None


def _shares_of_a_sample(saved: Evaluated, task: Task, lacks_the_test_set: bool) -> LabelShares:
    """Count the expert's own labels. A skipped row is one of the file's too, and has none of them."""
    drawn = len(saved.truths) + len(saved.skipped)
    counts = np.sum([task.target(label) for label in saved.truths], 0).tolist()
    level = level_of_look(LEVEL, saved.look)
    by_label = {label: Estimate.of(count, drawn, level) for label, count in zip(task.labels, counts, strict=True)}
    return LabelShares(by_label, LEVEL, "evaluation", drawn, len(saved.skipped), lacks_the_test_set)


def _kinds(changes: list[Change]) -> set[str]:
    return {change.kind for change in changes}
