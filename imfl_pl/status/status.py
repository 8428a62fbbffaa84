"""Where a run stands, read from its ledger."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from imfl_pl.items import CHECKS, SOURCES
from imfl_pl.ledger import handover
from imfl_pl.ledger.batches import described, open_batches
from imfl_pl.ledger.cap import as_limit, pilot_spending, standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import task_changes
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.progress import (
    is_waiting as is_waiting,
    record_state as record_state,
    recording_stops as recording_stops,
)
from imfl_pl.ledger.report import Report
from imfl_pl.ledger.state import State
from imfl_pl.status.advice import advice, counts_by_label
from imfl_pl.status.agreement import Agreement, read_agreement


@dataclass(frozen=True)
class Status:
    """What `imfl status --json` prints. `docs/commands.md` describes each field."""

    state: State
    waiting_on: str | None
    reason: str | None
    labels: dict[str, int]
    budget: dict[str, int]
    other_answers: dict[str, int]
    usd: float
    unconfirmed_usd: float
    tokens: dict[str, int]
    rounds: list[dict[str, Any]]
    report: Report | None = None
    advice: list[str] = field(default_factory=list)
    selection: dict[str, Any] | None = None
    by_label: dict[str, dict[str, int]] = field(default_factory=dict)
    batches: list[dict[str, Any]] = field(default_factory=list)
    agreement: Agreement | None = None
    max_usd: float | None = None
    student: dict[str, Any] | None = field(default=None, kw_only=True)
    pilot_usd: float = 0.0
    extra_llm_answers: int = 0


def read_status(run_dir: str | Path) -> Status:
    folder = RunFolder(run_dir)
    with folder.reading() as ledger:
        return summarise(ledger, folder.is_busy())


def summarise(ledger: Ledger, busy: bool = False) -> Status:
    with ledger.snapshot():
        return _summarise(ledger, busy)


def _summarise(ledger: Ledger, busy: bool) -> Status:
    state, detail = ledger.state.progress
    if busy:
        state = "running"
    elif state == "running":
        state = "stopped"
        detail = "The process ended before it could say why. Run the same command to go on."
    answers = ledger.answers()
    purposes = Counter(answer.question.purpose for answer in answers if answer.label is not None)
    unasked = [answer for answer in answers if answer.question.is_a_second_look]
    unchanged = Counter(answer.question.purpose for answer in unasked if answer.label == answer.question.shown)
    checks = Counter(answer.question.purpose for answer in answers if answer.label and answer.is_human)
    unusable = Counter(answer.source for answer in answers if answer.label is None)
    spending = ledger.spending()
    selection = ledger.state.selection
    pilot = pilot_spending(ledger)
    extra_llm_answers = sum(not answer.question.gives_a_label for answer in answers if answer.label is not None)
    extra_llm_answers += sum(label is not None for _, _, label, _ in ledger.asked_for_predictions())
    metrics = {fit.round: fit.metrics for fit in ledger.fits() if fit.round}
    return Status(
        state=state,
        waiting_on=_where_now(detail, ledger) if state == "waiting" and detail else None,
        reason=detail if state == "stopped" else None,
        labels={source: ledger.spent(source) for source in SOURCES},
        budget=dict(ledger.state.budget.labels.items()),
        other_answers={
            "initial": purposes["initial"],
            "corrections": len(unasked) - unchanged.total(),
            "confirmed": unchanged["review"] + unchanged["revisit"],
            "holdout": purposes["holdout"],
            **{purpose: checks[purpose] for purpose in CHECKS},
            "skipped": unusable["human"],
            "unusable": unusable["llm"],
            **({"found": purposes["found"]} if purposes["found"] else {}),
            **({"from LLM columns": purposes["column"]} if purposes["column"] else {}),
        },
        usd=spending.usd,
        unconfirmed_usd=spending.unconfirmed_usd + pilot.unconfirmed_usd,
        tokens={"input": spending.input_tokens, "output": spending.output_tokens},
        rounds=[
            {"round": n, "human": ledger.spent("human", n), "llm": ledger.spent("llm", n), "metrics": metrics[n]}
            for n in sorted(metrics)
        ],
        student=handover.summary(ledger),
        report=current_report(ledger),
        advice=advice(ledger),
        selection={**selection, "picks": len(ledger.picks()), "studied": purposes["study"]} if selection else None,
        by_label=counts_by_label(ledger),
        batches=[described(batch, ledger) for batch in open_batches(ledger)],
        agreement=read_agreement(ledger),
        max_usd=as_limit(standing_cap(ledger)),
        pilot_usd=pilot.usd,
        extra_llm_answers=extra_llm_answers,
    )


def _where_now(place: str, ledger: Ledger) -> str:
    """A sheet moves with its run."""
    path = Path(place)
    if not (path.is_absolute() and ledger.home):
        return place
    if path.name == "sheets":  # of several people
        return str(ledger.home / "sheets")
    return str(ledger.home / "sheets" / path.name) if path.parent.name == "sheets" else place


def current_report(ledger: Ledger) -> Report | None:
    """The last fit's, without the doubts that a person has answered since and what no longer fits the task."""
    report = ledger.outputs.report
    if not (report and (fit := ledger.last_fit())):
        return report
    changes = {change.kind for change in task_changes(fit.task_version, ledger)}
    if changes:
        report = replace(report, confusions=[], doubts=[], by_label=[], rare_labels=[])
    if changes - {"labels renamed"}:
        report = replace(report, llm=None, student=None, tested=None, by_llm=[])
    answered = {a.item.id for a in ledger.answers(after=fit.last_answer) if a.is_human}
    return replace(report, doubts=[doubt for doubt in report.doubts if doubt.id not in answered])


def round_line(entry: dict[str, Any]) -> str:
    metrics = "".join(f"  {name} {value:.3f}" for name, value in entry["metrics"].items())
    return f"round {entry['round']}  human {entry['human']:>4}  llm {entry['llm']:>4}{metrics}"
