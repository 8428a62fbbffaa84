"""What a pilot found, in figures and in plain words."""

import math
import operator
import textwrap
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import fmean

from imfl_pl.errors import shown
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
from imfl_pl.stats.intervals import exact_interval, mean_interval, share_interval
from imfl_pl.tasks import Task, measures

_CONFUSIONS_SHOWN = 3
_WITH_EXAMPLES = {"none": " with no examples", "random": " with random examples", "similar": " with similar examples"}

Labels = Mapping[str, str]  # by item id


@dataclass(frozen=True)
class Trial:
    """One annotator's answers, with one kind of `examples`."""

    annotator: str
    examples: str
    labels: Labels  # the usable answers alone, since a run replaces the others
    usd: float | None  # None where the prices are not known

    @property
    def title(self) -> str:
        return self.annotator + _WITH_EXAMPLES.get(self.examples, "")


@dataclass
class Pilot:
    """The trials of a pilot, and what they are marked against."""

    task: Task
    truth: Labels
    votes: Labels  # each item's nearest labelled neighbours', which cost nothing
    origin: str
    are_random: bool  # the items, without which no interval would hold for other texts
    trials: list[Trial] = field(default_factory=list)
    stopped: dict[str, str] = field(default_factory=dict)  # by annotator, the cause
    paid_usd: float = 0.0

    def summary(self) -> list[Row]:
        """Give a row of figures for each trial."""
        return list(map(self._row, self.trials))

    def verdict(self) -> str:
        """Say whether the best trial beats, item by item, what the labelled items give for nothing."""
        usable = [trial for trial in self.trials if 2 * len(trial.labels) >= len(self.truth)]
        if not usable:
            return "Not worth using as it stands: no annotator gave a usable answer for even half of the items."
        best = max(usable, key=lambda trial: fmean(self._credits(trial.labels)))
        ours = self._credits(best.labels)
        free = self._free_credits(best.labels)
        rival = max(free, key=lambda name: fmean(free[name]))
        scores = (
            f"{best.title} scores {fmean(ours):.0%}{self._by_what}, where {rival} scores "
            f"{fmean(free[rival]):.0%} for nothing"
        )
        if not self.are_random:
            return f"On these items alone, {scores}. They may have been chosen, so other texts may give other figures."
        low, high = mean_interval(list(map(operator.sub, ours, free[rival]))) or (-1, 1)
        facts = f"{scores} (a difference of {100 * low:+.0f} to {100 * high:+.0f} points)."
        if low > 0:
            return f"Worth using: {facts}"
        if high <= 0:
            return f"Not worth using: at best, {facts} Set `budget.llm: 0`, or try a stronger model or guidelines."
        return f"Not shown to be worth using: at best, {facts} More items would narrow that down."

    def markdown(self) -> str:
        """Give the whole report: the table, the scores with no LLM, the confusions and the verdict."""
        rows = self.summary()
        free = [f"{fmean(credits):.1%} by {name}" for name, credits in self._free_credits(self.truth).items()]
        parts = [
            f"{len(self.truth)} items from {self.origin}. {paid(self.paid_usd, self.trials)}",
            self._table(rows),
            textwrap.fill(f"With no LLM{self._by_what}: {', and '.join(free)}.", 110),
        ]
        confusions = [
            f"- {escaped(trial.title)}: {escaped(row['confusions'])}"
            for trial, row in zip(self.trials, rows, strict=True)
            if row["confusions"]
        ]
        if confusions:
            parts += ["The commonest confusions (true, then given):", "\n".join(confusions)]
        parts += [f"{escaped(name)} stopped: {escaped(cause)}" for name, cause in self.stopped.items()]
        if rows:
            parts.append(textwrap.fill(self.verdict(), 110, break_on_hyphens=False))
        return "\n\n".join(parts) + "\n"

    def write(self, folder: Path) -> None:
        """Write the report, and its figures as a table."""
        if self.trials:
            write_rows(folder / "results.csv", self.summary())
        report_file(folder / "results.md").write_text(self.markdown())

    @property
    def _by_what(self) -> str:
        name = self.task.credit_name
        return "" if name == "accuracy" else f" in {name}"

    def _table(self, rows: Sequence[Row]) -> str:
        """Show accuracy, and beside it the task's own measure if that gives credit for a part of an answer."""
        names = dict.fromkeys(["accuracy", self.task.credit_name])
        unit = " (%, 95%)" if self.are_random else " (%)"
        columns = ["Annotator", "Examples", *(name + unit for name in names), "Kappa", "Unusable", "$ a 1,000"]
        cells = [
            [
                row["annotator"],
                row["examples"],
                *(points_cell(row, name) for name in names),
                figure_cell(row["kappa"], ".2f"),
                str(row["unusable"]),
                figure_cell(row["usd_per_1000"], ".2f", "not known"),
            ]
            for row in rows
        ]
        return markdown_table(columns, cells)

    def _credits(self, labels: Labels) -> list[float]:
        return [self.task.credit(label, self.truth[key]) for key, label in labels.items()]

    def _free_credits(self, ids: Collection[str]) -> dict[str, list[float]]:
        """Mark the two ways of labelling some items with no LLM."""
        commonest = self.task.commonest(list(self.truth.values()))
        return {
            "always giving the commonest answer": self._credits(dict.fromkeys(ids, commonest)),
            "copying the most similar labelled items": self._credits({key: self.votes[key] for key in ids}),
        }

    def _estimate(self, name: str, credits: Sequence[float]) -> dict[str, float | None]:
        low = high = None
        if credits and self.are_random:
            # Student's interval is too narrow for a few shares that are nearly all 1.
            is_whole = name == "accuracy"
            low, high = share_interval(credits) if is_whole else exact_interval(sum(credits), len(credits), 0.95)
        return {name: fmean(credits) if credits else None, f"{name}_low": low, f"{name}_high": high}

    def _row(self, trial: Trial) -> Row:
        task = self.task
        labels = trial.labels
        truths = [task.decisions(self.truth[key]) for key in labels]  # (items, decisions)
        answers = list(map(task.decisions, labels.values()))
        kappas = map(measures.kappa, zip(*truths, strict=True), zip(*answers, strict=True))
        defined = [kappa for kappa in kappas if not math.isnan(kappa) and task.labels]
        pairs = zip(chain(*truths), chain(*answers), strict=True)
        wrong = Counter((true, given) for true, given in pairs if true != given)
        return {
            "annotator": trial.annotator,
            "examples": trial.examples,
            "items": len(self.truth),
            **self._estimate("accuracy", list(map(operator.eq, truths, answers))),
            **self._estimate(task.credit_name, self._credits(labels)),
            "kappa": fmean(defined) if defined else None,
            "unusable": len(self.truth) - len(labels),
            "usd_per_1000": 1000 * trial.usd / len(labels) if labels and trial.usd is not None else None,
            "confusions": ", ".join(
                f"{shown(true, 40)} as {shown(given, 40)} ({count})"
                for (true, given), count in wrong.most_common(_CONFUSIONS_SHOWN)
            ),
        }
