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
from imfl_pl.experiments.reporting import escaped, markdown_table, paid, report_file, write_rows
from imfl_pl.stats.intervals import exact_interval, mean_interval, share_interval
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
    are_random: bool = True  # the items, without which no interval would hold for other texts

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
        scores = (
            f"{best.title} scores {fmean(ours.values()):.0%}{self._by_what}, where {rival} scores "
            f"{fmean(free[rival]):.0%} for nothing"
        )
        if not self.are_random:
            return f"On these items alone, {scores}. They may have been chosen, so other texts may give other figures."
        low, high = mean_interval([a - b for a, b in zip(ours.values(), free[rival], strict=True)]) or (-1, 1)
        facts = f"{scores} (a difference of {100 * low:+.0f} to {100 * high:+.0f} points)."
        if low > 0:
            return f"Worth using: {facts}"
        if high <= 0:
            return f"Not worth using: at best, {facts} Set `budget.llm: 0`, or try a stronger model or guidelines."
        return f"Not shown to be worth using: at best, {facts} More items would narrow that down."

    def markdown(self) -> str:
        unit = "(%, 95%)" if self.are_random else "(%)"
        scores = [f"{name} {unit}" for name in self._measures]
        columns = ["Annotator", "Examples", *scores, "Kappa", "Unusable", "$ a 1,000"]
        rows = self.summary()
        free = [f"{fmean(self._credits(labels).values()):.1%} by {name}" for name, labels in self.baselines.items()]
        confused = [(trial, row) for trial, row in zip(self.trials, rows, strict=True) if row["confusions"]]
        confusions = (f"- {escaped(trial.title)}: {escaped(row['confusions'])}" for trial, row in confused)
        parts = [
            f"{len(self.truth)} items from {self.origin}. {paid(self.paid_usd, self.trials)}",
            markdown_table(columns, [_cells(row, self._measures) for row in rows]),
            textwrap.fill(f"With no LLM{self._by_what}: {', and '.join(free)}.", 110),
            (listed := "\n".join(confusions)) and f"The commonest confusions (true, then given):\n\n{listed}",
            *(f"{escaped(name)} stopped: {escaped(cause)}" for name, cause in self.stopped.items()),
            textwrap.fill(self.verdict(), 110, break_on_hyphens=False) if self.trials else "",
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def write(self, folder: Path) -> None:
        rows = self.summary()
        if rows:
            write_rows(folder / "results.csv", rows)
        report_file(folder / "results.md").write_text(self.markdown())

    @property
    def _measures(self) -> list[str]:
        """Accuracy, and the task's own measure if it gives credit for a part of an answer."""
        return list(dict.fromkeys(["accuracy", self.task.credit_name]))

    @property
    def _by_what(self) -> str:
        return "" if self.task.credit_name == "accuracy" else f" in {self.task.credit_name}"

    def _estimate(self, name: str, credits: Sequence[float]) -> dict[str, float | None]:
        low = high = None
        if credits and self.are_random:
            # Student's interval is too narrow for a few shares that are nearly all 1.
            is_whole = name == "accuracy"
            low, high = share_interval(credits) if is_whole else exact_interval(sum(credits), len(credits), 0.95)
        return {name: fmean(credits) if credits else None, f"{name}_low": low, f"{name}_high": high}

    def _credits(self, labels: Sequence[str | None]) -> dict[int, float]:
        return {index: self.task.credit(label, self.truth[index]) for index, label in enumerate(labels) if label}

    def _row(self, trial: Trial) -> dict[str, Any]:
        credits = list(self._credits(trial.labels).values())
        usable = (pair for pair in zip(self.truth, trial.labels, strict=True) if pair[1])
        decided = [list(zip(*(self.task.decisions(str(one)) for one in pair), strict=True)) for pair in usable]
        kappas = [measures.kappa(*zip(*pairs, strict=True)) for pairs in zip(*decided, strict=True)]
        defined = [kappa for kappa in kappas if not math.isnan(kappa) and self.task.labels]
        wrong = Counter(pair for pairs in decided for pair in pairs if pair[0] != pair[1])
        are_right = [float(all(true == given for true, given in pairs)) for pairs in decided]
        estimates = self._estimate("accuracy", are_right) | self._estimate(self.task.credit_name, credits)
        return {
            "annotator": trial.annotator,
            "examples": trial.examples,
            "items": len(self.truth),
            **estimates,
            "kappa": fmean(defined) if defined else None,
            "unusable": len(self.truth) - len(credits),
            "usd_per_1000": 1000 * trial.usd / len(credits) if credits and trial.usd is not None else None,
            "confusions": ", ".join(
                f"{shown(true, 40)} as {shown(given, 40)} ({count})"
                for (true, given), count in wrong.most_common(_CONFUSIONS_SHOWN)
            ),
        }


def _score(row: Mapping[str, Any], name: str) -> str:
    if row[name] is None:
        return ""
    if row[f"{name}_low"] is None:
        return f"{100 * row[name]:.1f}"
    return f"{100 * row[name]:.1f} ({100 * row[f'{name}_low']:.1f} to {100 * row[f'{name}_high']:.1f})"


def _cells(row: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return [
        row["annotator"],
        row["examples"],
        *(_score(row, name) for name in names),
        "" if row["kappa"] is None else f"{row['kappa']:.2f}",
        str(row["unusable"]),
        "not known" if row["usd_per_1000"] is None else f"{row['usd_per_1000']:.2f}",
    ]
