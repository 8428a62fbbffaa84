"""Show where a run stands. It is safe while the run is working."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from imfl_pl.cli import DONE
from imfl_pl.cli.options import run_parser
from imfl_pl.console import dollars, printable
from imfl_pl.errors import abridged
from imfl_pl.ledger.report import report_lines
from imfl_pl.status.agreement import agreement_lines
from imfl_pl.status.status import Status, read_status

_REPORT_ROWS = 3
_MOST_LABELS = 12


def main(arguments: list[str]) -> int:
    parser = run_parser("status", __doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    options = parser.parse_args(arguments)
    status = read_status(options.run_dir)
    if options.json:
        print(json.dumps(asdict(status), indent=2))
    else:
        print_status(status, options.run_dir)
    return DONE


def print_status(status: Status, run_dir: str | Path) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if status.rounds:
        names = list(dict.fromkeys(name for entry in status.rounds for name in entry["metrics"]))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for column in ("round", "human", "llm", *names):
            table.add_column(column, justify="right")
        for entry in status.rounds:
            metrics = (f"{entry['metrics'][name]:.3f}" if name in entry["metrics"] else "" for name in names)
            table.add_row(*(str(entry[key]) for key in ("round", "human", "llm")), *metrics)
        Console(width=1000).print(table)  # a narrow terminal would cut the metrics' names short
    others = ", ".join(f"{count} {kind}" for kind, count in status.other_answers.items() if count)
    lines = [
        f"{run_dir}: {status.state}" + (f" on {status.waiting_on}" if status.waiting_on else ""),
        status.reason,
        f"Labels: {status.labels['human']} of {status.budget['human']} human, "
        f"{status.labels['llm']} of {status.budget['llm']} LLM" + (f" ({others})." if others else "."),
        _counts_line(status.by_label),
        _picks_line(status.selection) if status.selection else None,
        _cost_line(status),
        *(agreement_lines(status.agreement) if status.agreement else []),
        *map(_batch_lines, status.batches),
        *(report_lines(status.report, _REPORT_ROWS) if status.report else []),
        *status.advice,
    ]
    print(printable("\n".join(filter(None, lines))))


def _cost_line(status: Status) -> str:
    parts = [f"${status.usd:.4f} for {sum(status.tokens.values()):,} tokens"]
    if status.pilot_usd:
        parts.append(f"${status.pilot_usd:.4f} for the pilot")
    if status.unconfirmed_usd:
        parts.append(f"at most ${status.unconfirmed_usd:.4f} for requests with no reply")
    line = f"Cost: {', and '.join(parts)}."
    if status.extra_llm_answers:
        line += f" That includes {status.extra_llm_answers:,} more LLM answers, outside the budget."
    if status.max_usd is not None:
        line += f" The cap is {dollars(status.max_usd)}."
    return line


def _counts_line(by_label: dict[str, dict[str, int]]) -> str | None:
    """Of many labels, those with the most and the fewest texts."""
    ranked = sorted(by_label.items(), key=lambda pair: -sum(pair[1].values()))
    parts = [f"{label} {counts['human']} + {counts['llm']}" for label, counts in ranked]
    parts = abridged(parts, _MOST_LABELS, "labels (see --json)")
    has_any = any(any(counts.values()) for counts in by_label.values())
    return f"Texts by label (from the person + from the LLM only): {', '.join(parts)}." if has_any else None


def _batch_lines(batch: dict[str, Any]) -> str:
    what = f"{batch['requests']:,} requests to {batch['model']} at {batch['host']}"
    if not batch["id"]:
        return f"A batch of {what} was being sent. The next run looks for it there before it sends anything."
    return (
        f"Batch {batch['id']}: {what}, sent {batch['sent_at']}, last seen as {batch['state']}. "
        f"${batch['reserved_usd']:.4f} is reserved for it. To cancel it, and pay only for what is done:\n"
        f"  {batch['cancel']}"
    )


def _picks_line(selection: dict[str, Any]) -> str:
    studied = f" It studied {selection['studied']} of the labels." * bool(selection["studied"])
    return f"{selection['method']} has picked {selection['picks']} of {selection['count']} examples.{studied}"
