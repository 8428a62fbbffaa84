"""What the last report has found, as far as the run acts on it, and taking it back when it no longer holds."""

from dataclasses import replace
from typing import Any

from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Finding


def stopped_by(ledger: Ledger, finding: Finding) -> bool:
    """Say whether the run was told to act on this finding, and has made it."""
    return finding in ledger.state.stop_when and finding in ledger.last_report().findings


def forget_llm(ledger: Ledger) -> None:
    """Clear what the report says of the LLM, because another has taken over."""
    _retract(
        ledger,
        "useless_llm",
        llm=None,
        llms=[],
        answered_by_both=0,
        confusions=[],
        llm_gain=None,
        llm_is_untested=False,
    )


def forget_settling(ledger: Ledger) -> None:
    """Clear the earlier rounds' agreement, which shows nothing once the texts or the labels have changed."""
    report = ledger.outputs.report
    if report:
        _retract(ledger, "settled", stability=None)
        for number in (report.round - 1, report.round):
            ledger.outputs.at(number).watched = {"labels": {}, "kappa": None}


def _retract(ledger: Ledger, finding: Finding, **figures: Any) -> None:
    """Take a finding out of the report, and blank the figures that it rested on."""
    report = ledger.outputs.report
    if report:
        findings = [other for other in report.findings if other != finding]
        ledger.outputs.report = replace(report, findings=findings, **figures)
