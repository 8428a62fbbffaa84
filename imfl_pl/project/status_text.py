"""Where a run stands, in words and a table."""

from pathlib import Path
from typing import Any, Self

from imfl_pl.console import Shown, dollars
from imfl_pl.errors import abridged
from imfl_pl.status.agreement import agreement_lines
from imfl_pl.status.report_lines import report_lines
from imfl_pl.status.status import Status

_REPORT_ROWS = 3
_MOST_LABELS = 12


class ShownText(Shown, str):
    """A text that shows its lines, and not its quotes and escapes."""


class ShownStatus(Shown, Status):
    """A `Status` that prints as `imfl status` does."""

    _run_dir: str | Path = "The run"

    @classmethod
    def of(cls, status: Status, run_dir: str | Path) -> Self:
        shown = cls(**vars(status))
        shown._run_dir = run_dir
        return shown

    def __str__(self) -> str:
        others = ", ".join(f"{count} {kind}" for kind, count in self.other_answers.items() if count)
        lines = [
            f"{self._run_dir}: {self.state}" + (f" on {self.waiting_on}" if self.waiting_on else ""),
            self.reason,
            f"Labels: {self.labels['human']} of {self.budget['human']} human, "
            f"{self.labels['llm']} of {self.budget['llm']} LLM" + (f" ({others})." if others else "."),
            _counts_line(self.by_label),
            _picks_line(self.selection) if self.selection else None,
            _cost_line(self),
            *(agreement_lines(self.agreement) if self.agreement else []),
            *map(_batch_lines, self.batches),
            *(report_lines(self.report, _REPORT_ROWS) if self.report else []),
            *self.advice,
        ]
        return _table(self.rounds) + "\n".join(filter(None, lines))


def _table(rounds: list[dict[str, Any]]) -> str:
    if not rounds:
        return ""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    counts = ("round", "human", "llm")
    names = list(dict.fromkeys(name for entry in rounds for name in entry["metrics"]))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in (*counts, *names):
        table.add_column(column, justify="right")
    for entry in rounds:
        cells = {name: f"{value:.3f}" for name, value in entry["metrics"].items()}
        table.add_row(*(str(entry[key]) for key in counts), *map(cells.get, names))
    console = Console(width=1000, color_system=None, force_jupyter=False)  # a narrow one would cut the names short
    with console.capture() as printed:
        console.print(table)
    return printed.get()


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
    """Count each label's texts. Of many labels, only those with the most and the fewest are named."""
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
    studied = f" It studied {selection['studied']} of the labels." if selection["studied"] else ""
    return f"{selection['method']} has picked {selection['picks']} of {selection['count']} examples.{studied}"
