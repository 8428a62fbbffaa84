"""A comparison's results as tables and a plot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from imfl_pl.experiments.reporting import (
    Row,
    escaped,
    figure_cell,
    markdown_table,
    paid,
    points_cell,
    report_file,
    write_rows,
)
from imfl_pl.sequences import grouped
from imfl_pl.stats.intervals import mean_interval

_COUNTS = ("seeds", "human_labels", "llm_labels")


@dataclass(frozen=True)
class Outcome:
    """What a finished run adds to a comparison."""

    method: str
    rounds: Sequence[Row]  # its rows of rounds.csv: the labels so far, and the metrics
    usd: float | None  # what it would have cost alone; None where the prices are not known
    majority: float  # the score of always giving the test set's commonest answer


@dataclass
class Comparison:
    """The runs that have finished. Every method runs with the same seeds, in the same order."""

    metric: str
    outcomes: list[Outcome] = field(default_factory=list)
    paid_usd: float = 0.0

    def summary(self) -> list[Row]:
        """Give a row for each method. Its difference is from the first method, seed by seed."""
        rows: list[Row] = []
        baseline: list[float] = []
        for method, outcomes in self._by_method().items():
            finals = [outcome.rounds[-1] for outcome in outcomes]
            scores = _column(finals, self.metric)
            differences = [ours - theirs for ours, theirs in zip(scores, baseline, strict=False)]
            baseline = baseline or scores
            low, high = mean_interval(differences) or (None, None)
            costs = [outcome.usd for outcome in outcomes if outcome.usd is not None]
            rows.append(
                {
                    "method": method,
                    "seeds": len(scores),
                    "metric": self.metric,
                    "mean": fmean(scores),
                    "sd": _sd(scores),
                    "difference": fmean(differences) if differences else None,
                    "difference_low": low,
                    "difference_high": high,
                    "human_labels": fmean(_column(finals, "human_labels")),
                    "llm_labels": fmean(_column(finals, "llm_labels")),
                    "usd": fmean(costs) if costs else None,
                }
            )
        return rows

    def markdown(self) -> str:
        """Give the summary as a table, and say below it what the figures are set against."""
        columns = ["Method", "Seeds", "Human", "LLM", f"{self.metric} (%)", "s.d.", "Difference (95%)", "$ a run"]
        rows = [
            [
                row["method"],
                *(format(row[key], ".0f") for key in _COUNTS),
                points_cell(row, "mean"),
                points_cell(row, "sd"),
                points_cell(row, "difference", "+.1f"),
                figure_cell(row["usd"], ".4f", "not known"),
            ]
            for row in self.summary()
        ]
        return (
            f"{markdown_table(columns, rows)}\n\n"
            f"Differences are from {escaped(self.outcomes[0].method)}, paired by seed. Always giving the commonest "
            f"answer scores {100 * self._majority():.1f}. {paid(self.paid_usd, self.outcomes)}\n"
        )

    def write(self, folder: Path) -> None:
        """Write the tables and the plot."""
        write_rows(folder / "results.csv", self.summary())
        write_rows(folder / "rounds.csv", [row for outcome in self.outcomes for row in outcome.rounds])
        report_file(folder / "results.md").write_text(self.markdown())
        with report_file(folder / "quality.png").writing() as partial:
            self._plot(partial)

    def _by_method(self) -> dict[str, list[Outcome]]:
        return grouped(self.outcomes, attrgetter("method"))

    def _majority(self) -> float:
        first, *_ = self._by_method().values()
        return fmean(outcome.majority for outcome in first)

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.subplots()
        groups = self._by_method()
        lines: list[Any] = []
        for number, outcomes in enumerate(groups.values()):
            points = map(self._point, *(outcome.rounds for outcome in outcomes))
            human, score, spread = zip(*points, strict=True)
            marker = "os^D"[number // 10 % 4]  # the colours repeat after ten
            lines.append(axes.errorbar(human, score, spread, marker=marker, elinewidth=0.5))
        lines.append(axes.axhline(self._majority(), color="gray", linestyle=":"))
        axes.set(xlabel="human labels", ylabel=f"{self.metric} after each round (mean and s.d.)")
        labels = [name[-40:].replace("$", r"\$") for name in (*groups, "commonest answer")]
        figure.legend(lines, labels, loc="outside right upper", fontsize="small")
        figure.savefig(path, format="png", dpi=110)

    def _point(self, *rows: Row) -> tuple[float, float, float]:
        """Give x, y and the error bar, from each seed's row of one round."""
        scores = _column(rows, self.metric)
        return fmean(_column(rows, "human_labels")), fmean(scores), _sd(scores) or 0


def _column(rows: Iterable[Row], key: str) -> list[float]:
    return [row[key] for row in rows]


def _sd(scores: Sequence[float]) -> float | None:
    return stdev(scores) if len(scores) > 1 else None
