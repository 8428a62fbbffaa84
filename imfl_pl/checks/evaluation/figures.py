"""From marked predictions to estimates. `docs/evaluate.md` describes each field."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import risk_of_look
from imfl_pl.stats.threshold import DIGITS, Ranking, Threshold
from imfl_pl.tasks import Task

if TYPE_CHECKING:
    from imfl_pl.students.prediction import Prediction

PRECISIONS = (0.7, 0.8, 0.9, 0.95, 0.99)
Way = Literal["student", "llm", "both"]


@dataclass(frozen=True)
class Marked:
    """A prediction beside the true label. `id` is the item's, or the row of a labelled file."""

    id: str
    text: str
    label: str
    prediction: str
    confidence: float
    rows: int = 1  # of a labelled file, which have this text and label

    def is_right(self, task: Task) -> bool:
        return task.decisions(self.prediction) == task.decisions(self.label)


@dataclass(frozen=True)
class LabelFigures:
    precision: Estimate
    recall: Estimate
    support: int  # texts that have the label
    predicted: int  # texts to which the student gave it


@dataclass(frozen=True)
class Confusion:
    label: str
    prediction: str
    count: int


@dataclass(frozen=True)
class Offer:
    """What `--min_precision` would do. With no `threshold` it keeps nothing."""

    min_precision: float
    threshold: float | None
    coverage: Estimate
    items_needed: int | None


@dataclass(frozen=True)
class Choice:
    """The accuracy of each way to predict, on the same rows. `both` is None where `--ask_llm` would not weigh them."""

    llm_name: str
    items: int
    student: Estimate
    llm: Estimate
    both: Estimate | None
    use: Way
    is_clear: bool  # whether that way is clearly better than each of the others
    verdict: str

    @property
    def figures(self) -> dict[str, Estimate]:
        named = {"The student": self.student, f"The LLM ({self.llm_name})": self.llm, "Both together": self.both}
        return {name: share for name, share in named.items() if share}


@dataclass
class Evaluation:
    items: int
    confidence: float
    accuracy: Estimate
    labels: dict[str, LabelFigures]
    token_f1: Estimate | None  # of written answers that have no final answer to compare
    confusions: list[Confusion]
    mistakes: list[Marked]  # the surest first
    thresholds: list[Offer]
    look: int = 1  # how many sizes of this sample have been looked at
    source: str = ""  # what the texts are, as in "200 random texts of the pool"
    stands_for: str = "texts like them"
    warnings: list[str] = field(default_factory=list)  # reasons why the figures may be too high
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    html: str = ""
    choice: Choice | None = None  # where the LLM's answers could be had


def said(prediction: "Prediction") -> tuple[str, float]:
    """Give a prediction's label, and its confidence as a file of predictions has it."""
    return prediction.label, round(prediction.probability, DIGITS)


def level_of_look(level: float, look: int) -> float:
    """The first look's intervals are at the `level`. Later ones are wider, so that looking again flatters no figure."""
    return level if look == 1 else 1 - 2 * risk_of_look(level, look)


def measure(
    task: Task, marked: Sequence[Marked], level: float, look: int = 1, skipped: Sequence[float] = ()
) -> Evaluation:
    """`skipped` has the confidences for the drawn rows that the person skipped."""
    right = np.array([one.is_right(task) for one in marked])
    rows = np.array([one.rows for one in marked])
    mistakes = [one for one, is_right in zip(marked, right, strict=True) if not is_right]
    ranking = Ranking([one.confidence for one in marked], right.tolist(), rows.tolist(), skipped)
    overlap = None
    own_level = level_of_look(level, look)
    if task.credit_name == "token_f1":
        overlap = Estimate.of_rows(
            np.array([task.credit(one.prediction, one.label) for one in marked]), rows, own_level
        )
    return Evaluation(
        items=int(rows.sum()),
        confidence=level,
        accuracy=Estimate.of_rows(right, rows, own_level),
        labels=_by_label(task, marked, own_level) if task.suits_a_probe else {},
        token_f1=overlap,
        confusions=_confusions(task, mistakes) if task.suits_a_probe else [],
        mistakes=_surest_first(mistakes),
        thresholds=[_offer(ranking.threshold(precision, level, look)) for precision in PRECISIONS],
        look=look,
    )


def _surest_first(mistakes: Sequence[Marked]) -> list[Marked]:
    """A text that a sample holds several times is listed once, with all its rows."""
    listed = [replace(one, rows=one.rows * times) for one, times in Counter(mistakes).items()]
    return sorted(listed, key=lambda one: -one.confidence)


def _offer(threshold: Threshold) -> Offer:
    share = threshold.kept / threshold.items  # which is certain if it keeps everything, or nothing
    coverage = (
        Estimate.of(threshold.kept, threshold.items, threshold.level) if threshold.least else Estimate(*[share] * 3)
    )
    return Offer(threshold.precision, threshold.least, coverage, threshold.items_needed)


def _by_label(task: Task, marked: Sequence[Marked], level: float) -> dict[str, LabelFigures]:
    targets = {label: task.target(label) for one in marked for label in (one.label, one.prediction)}
    has = np.array([targets[one.label] for one in marked], bool)
    said = np.array([targets[one.prediction] for one in marked], bool)
    rows = np.array([one.rows for one in marked])
    return {
        label: LabelFigures(
            precision=Estimate.of_rows(true[given], rows[given], level),
            recall=Estimate.of_rows(given[true], rows[true], level),
            support=int(rows[true].sum()),
            predicted=int(rows[given].sum()),
        )
        for label, true, given in zip(task.labels, has.T, said.T, strict=True)
    }


def _confusions(task: Task, mistakes: Sequence[Marked]) -> list[Confusion]:
    wrong = Counter[tuple[str, str]]()
    for one in mistakes:
        for true, given in zip(task.decisions(one.label), task.decisions(one.prediction), strict=True):
            if true != given:
                wrong[true, given] += one.rows
    confusions = [Confusion(label, said, count) for (label, said), count in sorted(wrong.items())]
    return sorted(confusions, key=lambda confusion: -confusion.count)
