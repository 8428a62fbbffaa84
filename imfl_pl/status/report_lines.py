"""A fit's report, worded for a person."""

import textwrap
from collections.abc import Sequence

from imfl_pl.errors import abridged, listed
from imfl_pl.ledger.report import Doubt, LabelScore, LLMScore, Report
from imfl_pl.stats.intervals import LEVEL

_MOST_LABELS_SHOWN = 12
_MOST_LLMS_SHOWN = 6
_WIDTH = 110
_INDENT = " " * 6


def report_lines(report: Report, most: int) -> list[str]:
    """Word the report, with up to `most` confusions, and as many doubtful labels from each source."""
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
    lines += _llm_lines(report.by_llm)
    if report.measured_on != "audit" or report.rare_labels:
        lines += label_lines(report.by_label, f"the {report.measured_on}")
    if report.confusions:
        lines.append(f"The LLM's commonest confusions, of {report.answered_by_both} texts that both answered:")
        lines += [f"  {one.count:>4}  said {one.llm} for {one.person}" for one in report.confusions[:most]]
    return lines + _doubt_lines([doubt for doubt in report.doubts if doubt.is_listed], most)


def _llm_lines(scores: Sequence[LLMScore]) -> list[str]:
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
    """Word each label's figures. Of many labels, only those that the student finds least often are shown."""
    title = f"The student on {place}, by label"
    if len(scores) > _MOST_LABELS_SHOWN:
        title += f" (the {_MOST_LABELS_SHOWN} weakest of {len(scores)})"
        scores = sorted(scores, key=lambda one: one.recall.high if one.recall else 2)[:_MOST_LABELS_SHOWN]
    lines = [f"{title}:"]
    for one in scores:
        recall = f"finds {one.recall}" if one.recall else "no text there has it"
        precision = f"right on {one.precision} where it gives it" if one.precision else "never gives it"
        lines.append(f"  {one.label}: {recall}; {precision}")
    return lines if scores else []


def _doubt_lines(doubts: Sequence[Doubt], most: int) -> list[str]:
    lines = []
    for source, whose in (("human", "person's"), ("llm", "LLM's")):
        theirs = [doubt for doubt in doubts if doubt.source == source][:most]
        if theirs:
            lines.append(f"The {whose} labels that are most worth a second look, the most doubtful first:")
        for doubt in theirs:
            lines.append(f"  {doubt.label}, perhaps {doubt.likelier} (id {doubt.id})")
            lines += textwrap.wrap(doubt.text, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    if doubts:
        lines.append("To correct a label, change it in its sheet, or in an export that you give to `imfl import`.")
    return lines
