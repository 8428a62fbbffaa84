"""From marked predictions to estimates. `docs/reference/json.md` describes each field."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Literal

import numpy as np

from imfl_pl.errors import Message
from imfl_pl.items import content_id
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import level_of_look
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


class MarkedSample:
    """All that is measured, whether the texts were drawn or came in a file.

    `skipped` has the student's confidences for the rows that the person skipped.
    """

    def __init__(self, task: Task, texts: Iterable[Marked], skipped: Iterable[float] = ()) -> None:
        self.task = task
        self.texts = list(texts)
        self.skipped = list(skipped)
        self.confidences = [one.confidence for one in self.texts]
        self.rows = np.array([one.rows for one in self.texts])
        self.right = self.marks_of([one.prediction for one in self.texts])
        # A later evaluation knows a text with its label by this hash.
        self.digests = [content_id(f"{one.text} {one.label}") for one in self.texts]

    def marks_of(self, given: Sequence[str | None]) -> np.ndarray:
        """Say of each text whether the label that it was `given` is right. A missing one is not."""
        decisions = self.task.decisions
        pairs = zip(given, self.texts, strict=True)
        return np.array([label is not None and decisions(label) == decisions(one.label) for label, one in pairs])


@dataclass(frozen=True)
class LabelFigures:
    """How well the student does on one label."""

    precision: Estimate
    recall: Estimate
    support: int  # texts that have the label
    predicted: int  # texts to which the student gave it


@dataclass(frozen=True)
class Confusion:
    """How often the student gave a `prediction` where the person gave another `label`."""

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
        student = Message("The student", "The model")
        named = {student: self.student, f"The LLM ({self.llm_name})": self.llm, "Both together": self.both}
        return {name: share for name, share in named.items() if share}


@dataclass
class Evaluation:
    """How good a student is, as `imfl evaluate --json` prints it."""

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

    @property
    def offers(self) -> list[Offer]:
        """List the `thresholds` that keep any prediction."""
        return [offer for offer in self.thresholds if offer.threshold is not None]


def confidence_of(prediction: "Prediction") -> float:
    """Give a prediction's confidence as a file of predictions has it."""
    return round(prediction.probability, DIGITS)


def measure(sample: MarkedSample, level: float, look: int = 1) -> Evaluation:
    """Work out the figures, for the `look`-th size at which this sample is evaluated."""
    task = sample.task
    rows = sample.rows
    # A text that a sample holds several times is listed once, with all its rows.
    wrong = Counter(compress(sample.texts, ~sample.right))
    mistakes = [replace(one, rows=one.rows * times) for one, times in wrong.items()]
    ranking = Ranking(sample.confidences, sample.right, rows, sample.skipped)
    own_level = level_of_look(level, look)
    overlap = None
    if task.credit_name == "token_f1":
        credits = np.array([task.credit(one.prediction, one.label) for one in sample.texts])
        overlap = Estimate.of_rows(credits, rows, own_level)
    return Evaluation(
        items=int(rows.sum()),
        confidence=level,
        accuracy=Estimate.of_rows(sample.right, rows, own_level),
        labels=_by_label(task, sample.texts, rows, own_level) if task.suits_a_probe else {},
        token_f1=overlap,
        confusions=_confusions(task, mistakes) if task.suits_a_probe else [],
        mistakes=sorted(mistakes, key=lambda one: -one.confidence),
        thresholds=[_offer(ranking.threshold(precision, level, look)) for precision in PRECISIONS],
        look=look,
    )


def _offer(threshold: Threshold) -> Offer:
    coverage = Estimate.of(threshold.kept, threshold.items, threshold.level)
    if not threshold.least:  # it keeps everything, or nothing, which is certain
        coverage = Estimate(coverage.value, coverage.value, coverage.value)
    return Offer(threshold.precision, threshold.least, coverage, threshold.items_needed)


def _by_label(task: Task, marked: Sequence[Marked], rows: np.ndarray, level: float) -> dict[str, LabelFigures]:
    target = functools.cache(task.target)
    has = np.array([target(one.label) for one in marked], bool)
    said = np.array([target(one.prediction) for one in marked], bool)
    return {
        label: LabelFigures(
            precision=Estimate.of_rows(true[given], rows[given], level),
            recall=Estimate.of_rows(given[true], rows[true], level),
            support=int(rows @ true),
            predicted=int(rows @ given),
        )
        for label, true, given in zip(task.labels, has.T, said.T, strict=True)
    }


def _confusions(task: Task, mistakes: Sequence[Marked]) -> list[Confusion]:
    wrong: Counter[tuple[str, str]] = Counter()
    for one in mistakes:
        for true, given in zip(task.decisions(one.label), task.decisions(one.prediction), strict=True):
            if true != given:
                wrong[true, given] += one.rows
    commonest_first = sorted(wrong, key=lambda pair: (-wrong[pair], pair))
    return [Confusion(*pair, wrong[pair]) for pair in commonest_first]
