"""What a run can say of itself without gold labels. `docs/method.md` describes it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from imfl_pl.errors import abridged, listed
from imfl_pl.items import Source

Finding = Literal["settled", "useless_llm"]
LEVEL = 0.9
LEAST_DOUBT: dict[Source, float] = {"human": 0.25, "llm": 0.5}  # the judge's doubt from which a label is listed
_MOST_LABELS_SHOWN = 12
_MOST_LLMS_SHOWN = 6
_WIDTH = 110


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
    """Each is None where it would rest on no text."""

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
        """The first format kept slight doubts too."""
        return self.chance_wrong is None or self.chance_wrong >= LEAST_DOUBT[self.source]


@dataclass(frozen=True)
class Report:
    """Made after each fit. What could not be measured is None or empty."""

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

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Report":
        def estimates(holder: dict[str, Any], *keys: str) -> dict[str, Any]:
            return holder | {key: Accuracy(**holder[key]) for key in keys if holder.get(key)}

        lists: dict[str, Any] = {
            "confusions": [Disagreement(**one) for one in saved["confusions"]],
            "doubts": [Doubt(**one) for one in saved["doubts"]],
            "by_label": [LabelScore(**estimates(one, "recall", "precision")) for one in saved.get("by_label", [])],
            "by_llm": [LLMScore(**estimates(one, "compared", "audited")) for one in saved.get("by_llm", [])],
        }
        return cls(**estimates(saved, "llm", "student", "tested") | lists)


def report_lines(report: Report, most: int) -> list[str]:
    """For a person to read, with up to `most` confusions, and as many doubtful labels from each source."""
    lines = [
        f"The {name} agrees with the person on {estimate}."
        for name, estimate in (("LLM", report.llm), ("student", report.student))
        if estimate and not report.by_tag
    ]
    if lines:
        lines.append(f"Those texts are random, and each range is a {LEVEL:.0%} interval.")
    if report.near_copies:
        lines.append(
            f"{report.near_copies:,} texts that the student would be measured on are near-copies of its training "
            "texts, and are left out."
        )
    if report.rare_labels and (lines or report.by_label):
        lines.append(f"Few texts are {listed(report.rare_labels)}, so accuracy and weighted F1 say little about them.")
    if len(report.llms) > 1:
        others = ", ".join(abridged(report.llms[1:], _MOST_LLMS_SHOWN, "LLMs"))
        lines.append(f"What is said of the LLM is of {report.llms[0]} alone, and not of {others}.")
    lines += llm_lines(report.by_llm)
    if report.measured_on != "audit" or report.rare_labels:
        lines += label_lines(report.by_label, f"the {report.measured_on}")
    if report.confusions:
        lines.append(f"The LLM's commonest confusions, of {report.answered_by_both} texts that both answered:")
        lines += [f"  {one.count:>4}  said {one.llm} for {one.person}" for one in report.confusions[:most]]
    doubtful = [doubt for doubt in report.doubts if doubt.is_listed]
    for source, whose in (("human", "person's"), ("llm", "LLM's")):
        doubts = [doubt for doubt in doubtful if doubt.source == source][:most]
        if doubts:
            lines.append(f"The {whose} labels that are most worth a second look, the most doubtful first:")
            lines += [line for doubt in doubts for line in _doubt_lines(doubt)]
    if doubtful:
        lines.append("To correct a label, change it in its sheet, or in an export that you give to `imfl import`.")
    return lines


def llm_lines(scores: Sequence[LLMScore]) -> list[str]:
    """Say which LLM is the best, and how each of the best few agrees with the person."""
    if not any(one.compared for one in scores):
        return []
    lines = []
    if len(scores) > 1:
        lines.append(f"The best LLM so far, by its agreement with the person beyond chance, is {scores[0].name}.")
    lines.append(f"Agreement with the person on the picked texts, which are the harder ones ({LEVEL:.0%} intervals):")
    for one in scores[:_MOST_LLMS_SHOWN]:
        line = f"  {one.name}: {one.compared or 'it has answered none of them'}"
        lines.append(f"{line}; on the audit {one.audited}" if one.audited else line)
    if len(scores) > _MOST_LLMS_SHOWN:
        lines.append(f"  and {len(scores) - _MOST_LLMS_SHOWN} more, which `imfl status --json` lists.")
    return lines


def label_lines(scores: Sequence[LabelScore], place: str) -> list[str]:
    """Of many labels, those that the student finds least often."""
    title = f"The student on {place}, by label"
    if len(scores) > _MOST_LABELS_SHOWN:
        title += f" (the {_MOST_LABELS_SHOWN} weakest of {len(scores)})"
        scores = sorted(scores, key=lambda one: one.recall.high if one.recall else 2)[:_MOST_LABELS_SHOWN]
    lines = [
        f"  {one.label}: "
        + (f"finds {one.recall}" if one.recall else "no text there has it")
        + (f"; right on {one.precision} where it gives it" if one.precision else "; never gives it")
        for one in scores
    ]
    return [f"{title}:", *lines] if lines else []


def _doubt_lines(doubt: Doubt) -> list[str]:
    head = f"  {doubt.label}, perhaps {doubt.likelier} (id {doubt.id})"
    return [head, *textwrap.wrap(doubt.text, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)]
