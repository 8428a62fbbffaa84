"""What a run can say of itself without gold labels, and the advice that follows. `docs/method.md` describes it."""

from dataclasses import dataclass, field
from typing import Literal

from imfl_pl.errors import shown
from imfl_pl.items import Source
from imfl_pl.ledger import Ledger

Finding = Literal["settled", "useless_llm"]
LEVEL = 0.9


@dataclass(frozen=True)
class Estimate:
    """An accuracy on the audit, with its 90% interval."""

    accuracy: float
    low: float
    high: float
    items: int

    def __str__(self) -> str:
        return f"{self.accuracy:.0%} ({self.low:.0%} to {self.high:.0%}, from {self.items} texts)"


@dataclass(frozen=True)
class Confusion:
    person: str
    llm: str
    count: int


@dataclass(frozen=True)
class Doubt:
    """A label that the judge would change to `likelier`."""

    id: str
    text: str
    source: Source
    label: str
    likelier: str
    chance_wrong: float


@dataclass(frozen=True)
class Report:
    """Made after each fit. What could not be measured is None or empty."""

    round: int
    llm: Estimate | None = None
    student: Estimate | None = None
    answered_by_both: int = 0
    confusions: list[Confusion] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    llm_gain: float | None = None
    stability: float | None = None
    findings: list[Finding] = field(default_factory=list)


def last_report(ledger: Ledger) -> Report | None:
    if (saved := ledger.get("report")) is None:
        return None
    parts = {key: Estimate(**saved[key]) for key in ("llm", "student") if saved[key]}
    confusions, doubts = [Confusion(**one) for one in saved["confusions"]], [Doubt(**one) for one in saved["doubts"]]
    return Report(**saved | parts | {"confusions": confusions, "doubts": doubts})


def stopped_by(ledger: Ledger, finding: Finding) -> bool:
    """Whether the run was told to act on this finding, and has made it."""
    return finding in ledger.get("stop_when", []) and finding in ledger.get("report", {}).get("findings", [])


def advice(ledger: Ledger) -> list[str]:
    findings, lines = ledger.get("report", {}).get("findings", []), []
    if "useless_llm" in findings:
        action = (
            "It is no longer asked, because `budget.stop_useless_llm` is true."
            if stopped_by(ledger, "useless_llm")
            else "Try another annotator or clearer guidelines, or set `budget.stop_useless_llm` to stop paying for it."
        )
        lines.append(
            f"Warning: the LLM is adding nothing. So far its answers do not help to foretell the person's. {action}"
        )
    if "settled" in findings:
        action = (
            "No new round is begun, because `budget.stop_when_settled` is true."
            if stopped_by(ledger, "settled")
            else "More labels at this pace are unlikely to change much; `budget.stop_when_settled` ends a run here."
        )
        lines.append(f"The student's predictions have settled. {action}")
    return lines


def report_lines(report: Report, most: int) -> list[str]:
    """For a person to read, with up to `most` confusions, and as many doubtful labels from each source."""
    lines = [
        f"The {name} agrees with the person on {estimate}."
        for name, estimate in (("LLM", report.llm), ("student", report.student))
        if estimate
    ]
    if report.confusions:
        lines.append(f"The LLM's commonest confusions, of {report.answered_by_both} texts that both answered:")
        lines += [f"  {one.count:>4}  said {one.llm} for {one.person}" for one in report.confusions[:most]]
    for source, whose in (("human", "person's"), ("llm", "LLM's")):
        if doubts := [doubt for doubt in report.doubts if doubt.source == source][:most]:
            lines.append(f"The {whose} labels that are most likely wrong:")
            lines += [
                f"  {one.chance_wrong:>4.0%}  {one.id}  {one.label}, perhaps {one.likelier}: {shown(one.text, 70)}"
                for one in doubts
            ]
    return lines
