"""Where a run stands, read from its ledger."""

import shlex
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from imfl_pl.items import Answer, Purpose, item_ids
from imfl_pl.ledger.batches import Batch, open_batches
from imfl_pl.ledger.cap import as_limit, pilot_spending, standing_cap
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import task_changes
from imfl_pl.ledger.handover import student_after
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Report
from imfl_pl.ledger.state import State
from imfl_pl.status.advice import advice, counts_by_label
from imfl_pl.status.agreement import Agreement, read_agreement


@dataclass(frozen=True)
class Status:
    """What `imfl status --json` prints. `docs/reference/json.md` describes each field."""

    state: State
    waiting_on: str | None
    reason: str | None
    labels: dict[Any, int]  # by source, as the budget is
    budget: dict[Any, int]
    other_answers: dict[str, int]
    usd: float
    unconfirmed_usd: float
    tokens: dict[str, int]
    rounds: list[dict[str, Any]]
    report: Report | None
    advice: list[str]
    selection: dict[str, Any] | None
    by_label: dict[str, dict[str, int]]
    batches: list[dict[str, Any]]
    agreement: Agreement | None
    max_usd: float | None
    student: dict[str, Any] | None
    pilot_usd: float
    extra_llm_answers: int


def read_status(run_dir: str | Path) -> Status:
    """Say where the run in a folder stands. Another process may be working on it."""
    folder = RunFolder(run_dir)
    with folder.reading() as ledger:
        return summarise(ledger, folder.is_busy())


def summarise(ledger: Ledger, busy: bool = False) -> Status:
    """Say where a run stands, as of one moment. `busy` says that a process holds its folder."""
    with ledger.snapshot():
        state, detail = ledger.state.progress
        if busy:
            state = "running"
        elif state == "running":
            state = "stopped"
            detail = "The process ended before it could say why. Run the same command to go on."
        usable = ledger.with_split().usable()
        purposes = Counter(answer.purpose for answer in usable)
        extra_llm_answers = sum(not answer.question.gives_a_label for answer in usable)
        extra_llm_answers += sum(label is not None for _, _, label, _ in ledger.asked_for_predictions())
        spending = ledger.spending()
        pilot = pilot_spending(ledger)
        selection = ledger.state.selection
        fits = ledger.fits()
        metrics = {fit.round: fit.metrics for fit in fits if fit.round}
        return Status(
            state=state,
            waiting_on=_where_now(detail, ledger) if state == "waiting" and detail else None,
            reason=detail if state == "stopped" else None,
            labels=ledger.spent_by_source(),
            budget=ledger.state.budget.labels,
            other_answers=_other_answers(ledger.with_split().answers(), purposes),
            usd=spending.usd,
            unconfirmed_usd=spending.unconfirmed_usd + pilot.unconfirmed_usd,
            tokens={"input": spending.input_tokens, "output": spending.output_tokens},
            rounds=[
                {"round": n, "human": ledger.spent("human", n), "llm": ledger.spent("llm", n), "metrics": metrics[n]}
                for n in sorted(metrics)
            ],
            report=current_report(ledger),
            advice=advice(ledger),
            selection={**selection, "picks": len(ledger.picks()), "studied": purposes["study"]} if selection else None,
            by_label=counts_by_label(ledger),
            batches=[_batch(batch, ledger) for batch in open_batches(ledger)],
            agreement=read_agreement(ledger),
            max_usd=as_limit(standing_cap(ledger)),
            student=_student(fits) if fits else None,
            pilot_usd=pilot.usd,
            extra_llm_answers=extra_llm_answers,
        )


def _other_answers(answers: list[Answer], usable: Counter[Purpose]) -> dict[str, int]:
    """Count the answers that are not the budget's labels. `usable` counts by purpose those that have a label."""
    second_looks = [answer for answer in answers if answer.question.is_a_second_look and not answer.is_in_bulk]
    unchanged = Counter(answer.purpose for answer in second_looks if answer.label == answer.question.shown)
    by_people = Counter(answer.purpose for answer in answers if answer.label and answer.is_human)
    unusable = Counter(answer.source for answer in answers if answer.label is None)
    rare = {"found": usable["found"], "in bulk": usable["bulk"], "from LLM columns": usable["column"]}
    only_if_any = +Counter(rare)  # `+` drops a count of 0
    return {
        "initial": usable["initial"],
        "corrections": len(second_looks) - unchanged.total(),
        "confirmed": unchanged["review"] + unchanged["revisit"],
        "holdout": usable["holdout"],
        "evaluation": by_people["evaluation"],
        "certificate": by_people["certificate"],
        "skipped": unusable["human"],
        "unusable": unusable["llm"],
        **only_if_any,
    }


def _student(fits: list[Fit]) -> dict[str, Any]:
    """Describe the student that is handed over."""
    fit = student_after(fits)
    return {"model": fit.student.class_name, "round": fit.round, "is_last": fit == fits[-1], "metrics": fit.metrics}


def _batch(batch: Batch, ledger: Ledger) -> dict[str, Any]:
    """Describe an open batch, with the command that cancels it."""
    cancel = f"curl -X POST {shlex.quote(batch.url + '/cancel')}"
    if batch.api_key_env:
        cancel += f' -H "Authorization: Bearer ${batch.api_key_env}"'
    return {
        "id": batch.id,
        "host": batch.host,
        "model": batch.model,
        "state": batch.state,
        "requests": batch.requests,
        "reserved_usd": sum(most_usd for _, most_usd in ledger.unsettled(batch.request_ids).values()),
        "sent_at": datetime.fromtimestamp(batch.sent_at, UTC).isoformat(timespec="seconds"),
        "cancel": cancel if batch.id else None,
    }


def _where_now(place: str, ledger: Ledger) -> str:
    """Give the place that the run waits on. A sheet moves with its run."""
    path = Path(place)
    if not (path.is_absolute() and ledger.home):
        return place
    sheets = ledger.home / "sheets"
    if path.name == "sheets":  # of several people
        return str(sheets)
    return str(sheets / path.name) if path.parent.name == "sheets" else place


def current_report(ledger: Ledger) -> Report | None:
    """Give the last fit's report, without the doubts that have been answered and what no longer fits the task."""
    report = ledger.outputs.report
    fit = ledger.last_fit()
    if not (report and fit):
        return report
    changes = {change.kind for change in task_changes(fit.task_version, ledger)}
    if changes:
        report = replace(report, confusions=[], doubts=[], by_label=[], rare_labels=[])
    if changes - {"labels renamed"}:
        report = replace(report, llm=None, student=None, tested=None, by_llm=[])
    answered = item_ids(ledger.by_people(after=fit.last_answer))
    return replace(report, doubts=[doubt for doubt in report.doubts if doubt.id not in answered])


def round_line(entry: dict[str, Any]) -> str:
    """Word one of `Status.rounds`."""
    metrics = "".join(f"  {name} {value:.3f}" for name, value in entry["metrics"].items())
    return f"round {entry['round']}  human {entry['human']:>4}  llm {entry['llm']:>4}{metrics}"
