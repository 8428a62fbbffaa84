"""What a run can say of itself without gold labels. `docs/concepts/method.md` describes it."""

from dataclasses import dataclass, field
from typing import Literal

from imfl_pl.items import Source

Finding = Literal["settled", "useless_llm"]
LEAST_DOUBT: dict[Source, float] = {"human": 0.25, "llm": 0.5}  # the judge's doubt from which a label is listed


@dataclass(frozen=True)
class Accuracy:
    """A share of some random texts, with its 90% interval, under the names that reports and `status` give them."""

    accuracy: float
    low: float
    high: float
    items: int

    def __str__(self) -> str:
        texts = "1 text" if self.items == 1 else f"{self.items} texts"
        return f"{self.accuracy:.0%} ({self.low:.0%} to {self.high:.0%}, from {texts})"


@dataclass(frozen=True)
class LabelScore:
    """How well the student does on one label. Each figure is None where it would rest on no text."""

    label: str
    recall: Accuracy | None
    precision: Accuracy | None


@dataclass(frozen=True)
class LLMScore:
    """How often one LLM or column agrees with the person. Each is None where it would rest on no text."""

    name: str
    compared: Accuracy | None  # on the texts by which the LLMs are ranked, which were picked and so are harder
    audited: Accuracy | None


@dataclass(frozen=True)
class Disagreement:
    """How often the LLM gave one label where the person gave another."""

    person: str
    llm: str
    count: int


@dataclass(frozen=True)
class Doubt:
    """A label that the judge disputes. `likelier` is its best other one.

    The judge takes a hard text for a slip, so its doubt serves to rank the labels and is no chance that one is wrong.
    """

    id: str
    text: str
    source: Source
    label: str
    likelier: str
    chance_wrong: float | None = None  # only in the reports of formats up to 6, and never shown

    @property
    def is_listed(self) -> bool:
        """Say whether the doubt is strong enough to show. The first format kept slight ones too."""
        return self.chance_wrong is None or self.chance_wrong >= LEAST_DOUBT[self.source]


@dataclass(frozen=True)
class Report:
    """What a run has measured after a fit. What could not be measured is None or empty."""

    round: int
    llm: Accuracy | None = None
    student: Accuracy | None = None
    answered_by_both: int = 0
    confusions: list[Disagreement] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    llm_gain: float | None = None
    stability: float | None = None
    findings: list[Finding] = field(default_factory=list)
    llms: list[str] = field(default_factory=list)  # the one that the figures are of, and then those that it replaced
    llm_is_untested: bool = False
    measured_on: Literal["test set", "holdout", "audit"] = "audit"  # where `by_label` comes from
    by_label: list[LabelScore] = field(default_factory=list)
    rare_labels: list[str] = field(default_factory=list)
    by_tag: bool = False  # only in formats up to 6, whose figures count single tags and are not shown
    near_copies: int = 0  # of training texts, which are left out of the texts that the student is measured on
    shortfalls: list[str] = field(default_factory=list)  # warnings that another student is clearly better
    tested: Accuracy | None = None  # the student on the test set
    by_llm: list[LLMScore] = field(default_factory=list)  # the best first; empty where the run asks a lone LLM
