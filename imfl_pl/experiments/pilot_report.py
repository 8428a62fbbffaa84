"""What a pilot found, in figures and in plain words."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from imfl_pl.errors import shown
from imfl_pl.experiments.reporting import escaped, markdown_table, paid, write_rows
from imfl_pl.intervals import mean_interval, share_interval
from imfl_pl.tables import write_whole
from imfl_pl.tasks import Task, measures

_CONFUSIONS_SHOWN = 3
_SETTINGS = {"none": "no examples", "random": "random examples", "similar": "similar examples"}


@dataclass(frozen=True)
class Trial:
    """One annotator with one kind of `examples`. An unusable answer is None, and so is an unknown price."""

    annotator: str
    examples: str
    labels: Sequence[str | None]
    usd: float | None

    @property
    def title(self) -> str:
        return f"{self.annotator} with {_SETTINGS[self.examples]}" if self.examples in _SETTINGS else self.annotator


@dataclass
class Pilot:
    task: Task
    truth: Sequence[str]
    votes: Sequence[str]  # each item's nearest labelled neighbours', which cost nothing
    origin: str
    trials: list[Trial] = field(default_factory=list)
    stopped: dict[str, str] = field(default_factory=dict)  # by annotator, the cause
    paid_usd: float = 0.0

    @property
    def baselines(self) -> dict[str, Sequence[str]]:
        commonest = [self.task.commonest(self.truth)] * len(self.truth)
        return {"always giving the commonest answer": commonest, "copying the most similar labelled items": self.votes}

    def summary(self) -> list[dict[str, Any]]:
        """A row for each trial. It marks the usable answers alone, since a run replaces the others."""
        return [self._row(trial) for trial in self.trials]

    def verdict(self) -> str:
        """Whether the best trial beats, item by item, what the labelled items give for nothing."""
        usable = [trial for trial in self.trials if 2 * len(self._credits(trial.labels)) >= len(self.truth)]
        if not usable:
            return "Not worth using as it stands: no annotator gave a usable answer for even half of the items."
        best = max(usable, key=lambda trial: fmean(self._credits(trial.labels).values()))
        ours = self._credits(best.labels)
        marked = {name: self._credits(labels) for name, labels in self.baselines.items()}
        free = {name: [credits[index] for index in ours] for name, credits in marked.items()}
        rival = max(free, key=lambda name: fmean(free[name]))
        low, high = mean_interval([a - b for a, b in zip(ours.values(), free[rival], strict=True)]) or (-1, 1)
        facts = (
            f"{best.title} scores {fmean(ours.values()):.0%}, where {rival} scores {fmean(free[rival]):.0%} for "
            f"nothing (a difference of {100 * low:+.0f} to {100 * high:+.0f} points)."
        )
        if low > 0:
            return f"Worth using: {facts}"
        if high <= 0:
            return f"Not worth using: at best, {facts} Set `budget.llm: 0`, or try a stronger model or guidelines."
        return f"Not shown to be worth using: at best, {facts} More items would narrow that down."

    def markdown(self) -> str:
        columns = ["Annotator", "Examples", f"{self.task.credit_name} (%, 95%)", "Kappa", "Unusable", "$ a 1,000"]
        rows = self.summary()
        free = [f"{fmean(self._credits(labels).values()):.1%} by {name}" for name, labels in self.baselines.items()]
        confused = [(trial, row) for trial, row in zip(self.trials, rows, strict=True) if row["confusions"]]
        confusions = (f"- {escaped(trial.title)}: {escaped(row['confusions'])}" for trial, row in confused)
        parts = [
            f"{len(self.truth)} items from {self.origin}. {paid(self.paid_usd, self.trials)}",
            markdown_table(columns, list(map(_cells, rows))),
            textwrap.fill(f"With no LLM: {', and '.join(free)}.", 110),
            (listed := "\n".join(confusions)) and f"The commonest confusions (true, then given):\n\n{listed}",
            *(f"{escaped(name)} stopped: {escaped(cause)}" for name, cause in self.stopped.items()),
            textwrap.fill(self.verdict(), 110, break_on_hyphens=False) if self.trials else "",
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def write(self, folder: Path) -> None:
        if rows := self.summary():
            write_rows(folder / "results.csv", rows)
        with write_whole(folder / "results.md") as partial:
            partial.write_text(self.markdown(), encoding="utf-8")

    def _credits(self, labels: Sequence[str | None]) -> dict[int, float]:
        return {index: self.task.credit(label, self.truth[index]) for index, label in enumerate(labels) if label}

    def _row(self, trial: Trial) -> dict[str, Any]:
        credits = list(self._credits(trial.labels).values())
        usable = (pair for pair in zip(self.truth, trial.labels, strict=True) if pair[1])
        decided = [list(zip(*(self.task.decisions(str(one)) for one in pair), strict=True)) for pair in usable]
        kappas = [measures.kappa(*zip(*pairs, strict=True)) for pairs in zip(*decided, strict=True)]
        defined = [kappa for kappa in kappas if not math.isnan(kappa) and self.task.labels]
        wrong = Counter(pair for pairs in decided for pair in pairs if pair[0] != pair[1])
        low, high = share_interval(credits) if credits else (None, None)
        return {
            "annotator": trial.annotator,
            "examples": trial.examples,
            "items": len(self.truth),
            "accuracy": fmean(credits) if credits else None,
            "accuracy_low": low,
            "accuracy_high": high,
            "kappa": fmean(defined) if defined else None,
            "unusable": len(self.truth) - len(credits),
            "usd_per_1000": 1000 * trial.usd / len(credits) if credits and trial.usd is not None else None,
            "confusions": ", ".join(
                f"{shown(true, 40)} as {shown(given, 40)} ({count})"
                for (true, given), count in wrong.most_common(_CONFUSIONS_SHOWN)
            ),
        }


def _cells(row: Mapping[str, Any]) -> list[str]:
    accuracy = [100 * (row[key] or 0) for key in ("accuracy", "accuracy_low", "accuracy_high")]
    return [
        row["annotator"],
        row["examples"],
        "" if row["accuracy"] is None else "{:.1f} ({:.1f} to {:.1f})".format(*accuracy),
        "" if row["kappa"] is None else f"{row['kappa']:.2f}",
        str(row["unusable"]),
        "not known" if row["usd_per_1000"] is None else f"{row['usd_per_1000']:.2f}",
    ]
