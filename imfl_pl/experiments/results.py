"""A comparison's results as tables and a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from imfl_pl.experiments.reporting import escaped, markdown_table, paid, report_file, write_rows
from imfl_pl.stats.intervals import mean_interval


@dataclass(frozen=True)
class Outcome:
    """A finished run. `usd` is what it would have cost alone, and None where the prices are not known."""

    method: str
    seed: int
    rounds: Sequence[Mapping[str, Any]]
    usd: float | None
    majority: Mapping[str, float]  # the metrics of always giving the test set's commonest answer

    def labels(self, source: str) -> list[int]:
        return list(accumulate(entry[source] for entry in self.rounds))

    def curve(self, metric: str) -> list[float]:
        return [entry["metrics"][metric] for entry in self.rounds]


@dataclass
class Comparison:
    methods: list[str]
    metric: str
    outcomes: list[Outcome] = field(default_factory=list)
    paid_usd: float = 0.0

    @property
    def majority(self) -> float:
        return fmean(outcome.majority[self.metric] for outcome in self._of(self.methods[0]))

    def summary(self) -> list[dict[str, Any]]:
        """A row for each method. Its difference is from the first method, seed by seed."""
        first = {outcome.seed: outcome.curve(self.metric)[-1] for outcome in self._of(self.methods[0])}
        rows = []
        for method in filter(self._of, self.methods):
            outcomes = self._of(method)
            finals = {outcome.seed: outcome.curve(self.metric)[-1] for outcome in outcomes}
            differences = [final - first[seed] for seed, final in finals.items() if method != self.methods[0]]
            low, high = mean_interval(differences) or (None, None)
            costs = [outcome.usd for outcome in outcomes if outcome.usd is not None]
            rows.append(
                {
                    "method": method,
                    "seeds": len(finals),
                    "metric": self.metric,
                    "mean": fmean(finals.values()),
                    "sd": stdev(finals.values()) if len(finals) > 1 else None,
                    "difference": fmean(differences) if differences else None,
                    "difference_low": low,
                    "difference_high": high,
                    "human_labels": fmean(outcome.labels("human")[-1] for outcome in outcomes),
                    "llm_labels": fmean(outcome.labels("llm")[-1] for outcome in outcomes),
                    "usd": fmean(costs) if costs else None,
                }
            )
        return rows

    def markdown(self) -> str:
        columns = ["Method", "Seeds", "Human", "LLM", f"{self.metric} (%)", "s.d.", "Difference (95%)", "$ a run"]
        return (
            f"{markdown_table(columns, [_cells(row) for row in self.summary()])}\n\n"
            f"Differences are from {escaped(self.methods[0])}, paired by seed. Always giving the commonest answer "
            f"scores {100 * self.majority:.1f}. {paid(self.paid_usd, self.outcomes)}\n"
        )

    def write(self, folder: Path) -> None:
        rounds = [
            {"method": one.method, "seed": one.seed, "round": entry["round"], "human_labels": human, "llm_labels": llm}
            | entry["metrics"]
            for one in self.outcomes
            for entry, human, llm in zip(one.rounds, one.labels("human"), one.labels("llm"), strict=True)
        ]
        write_rows(folder / "results.csv", self.summary())
        write_rows(folder / "rounds.csv", rounds)
        report_file(folder / "results.md").write_text(self.markdown())
        with report_file(folder / "quality.png").writing() as partial:
            self._figure().savefig(partial, format="png", dpi=110)

    def _of(self, method: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.method == method]

    def _figure(self) -> Any:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.subplots()
        names = list(filter(self._of, self.methods))
        lines: list[Any] = []
        for number, method in enumerate(names):
            outcomes = self._of(method)
            human = [fmean(seeds) for seeds in zip(*(one.labels("human") for one in outcomes), strict=False)]
            scores = list(zip(*(one.curve(self.metric) for one in outcomes), strict=False))
            spread = [stdev(seeds) if len(seeds) > 1 else 0 for seeds in scores]
            marker = "os^D"[number // 10 % 4]  # the colours repeat after ten
            lines.append(axes.errorbar(human, list(map(fmean, scores)), spread, marker=marker, elinewidth=0.5))
        lines.append(axes.axhline(self.majority, color="gray", linestyle=":"))
        axes.set(xlabel="human labels", ylabel=f"{self.metric} after each round (mean and s.d.)")
        labels = [name[-40:].replace("$", r"\$") for name in (*names, "commonest answer")]
        figure.legend(lines, labels, loc="outside right upper", fontsize="small")
        return figure


def _cells(row: Mapping[str, Any]) -> list[str]:
    def points(key: str, sign: str = "") -> str:
        return "" if row[key] is None else f"{100 * row[key]:{sign}.1f}"

    interval = f" ({points('difference_low', '+')} to {points('difference_high', '+')})"
    return [
        row["method"],
        *(f"{row[key]:.0f}" for key in ("seeds", "human_labels", "llm_labels")),
        points("mean"),
        points("sd"),
        points("difference", "+") + interval * (row["difference_low"] is not None),
        "not known" if row["usd"] is None else f"{row['usd']:.4f}",
    ]
