"""The tables of docs/benchmarks/students.md and the README's picture, from `results/`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from benchmarks.method.collect import OUTSIDE
from benchmarks.method.scores import Curve, Scores, recordings
from benchmarks.method.tables import equal_to
from benchmarks.paper import RESULTS
from benchmarks.students.common import rows_of
from benchmarks.students.recordings import HUMAN_BUDGETS
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.intervals import mean_interval

PICTURE = RESULTS.parents[1] / "docs/quality.png"
SEEDS = range(3)
_RANDOM = np.arange(100, 1201, 100)


def by_seed(table: str, column: str, **key: object) -> np.ndarray:
    rows = {int(row["seed"]): row for row in rows_of(table) if all(row[name] == str(key[name]) for name in key)}
    return np.array([float(rows[seed][column]) if seed in rows else np.nan for seed in SEEDS])


def _lead(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Over the seeds that both have."""
    leads = (ours - theirs)[np.isfinite(ours - theirs)]
    interval = mean_interval(leads.tolist())
    return f"{leads.mean():+.1f}" + (" ({:+.1f} to {:+.1f})".format(*interval) if interval else "")


def _means(*columns: np.ndarray) -> list[str]:
    return [f"{np.nanmean(column):.1f}" for column in columns]


def _each(*columns: np.ndarray) -> list[str]:
    return [", ".join(f"{value:.1f}" for value in column[np.isfinite(column)]) for column in columns]


def _recordings(scores: Scores, human: int) -> str:
    names, cases = [], []
    for data_set, name in recordings():
        ours = (by_seed("recordings", column, recording=name, human=human) for column in ("probe", "tuned", "seconds"))
        random = scores.best_random(data_set)
        names.append(f"{data_set}, {name}")
        before = scores.curve(data_set, f"{name}.default-{human}").finals
        cases.append((before, *ours, np.interp(_RANDOM, random.human, random.f1.mean(0))))
    cases.append(tuple(np.mean(part, 0) for part in zip(*cases, strict=True)))
    rows = []
    for name, (old, probe, tuned, seconds, random) in zip([*names, "Mean"], cases, strict=True):
        worth = equal_to(tuned.mean(), Curve(_RANDOM, random[None]))
        rows.append([name, *_means(old, probe, tuned), _lead(tuned, old), worth, f"{np.median(seconds) / 60:.1f}"])
    return markdown_table([f"{human} human", "Before", "Probe", "Tuned", "Lead", "Random labels", "Minutes"], rows)


def _rivals(scores: Scores) -> Iterator[str]:
    ours = np.mean([by_seed("recordings", "tuned", recording=name, human=200) for _, name in recordings()], 0)
    for rival in (OUTSIDE, "{}.paper", "human-only"):
        theirs = np.mean([scores.curve(data, rival.format(name)).finals for data, name in recordings()], 0)
        yield f"Over {rival}, which scores {theirs.mean():.1f}: {_lead(ours, theirs)}"


def _distinct(table: str, column: str) -> list[str]:
    return list(dict.fromkeys(row[column] for row in rows_of(table)))


def _human_only() -> str:
    rows = []
    for name in _distinct("human-only", "set"):
        probe, tuned = (by_seed("human-only", column, set=name) for column in ("probe", "tuned"))
        rows.append([name, *_means(probe, tuned), *_each(tuned)])
    return markdown_table(["No LLM", "Probe", "Tuned", "Tuned, by seed"], rows)


def _setfit() -> str:
    rows = []
    for name in _distinct("setfit", "set"):
        f1, steps, spent = (by_seed("setfit", column, set=name) for column in ("f1", "steps", "seconds"))
        tuned, seconds = (
            np.where(np.isfinite(f1), by_seed("human-only", column, set=name), np.nan)
            for column in ("tuned", "seconds")
        )
        rows.append([name, *_each(tuned, f1), _lead(tuned, f1), *_means(seconds / 60, spent / 60, steps)])
    return markdown_table(["Data", "Tuned", "SetFit", "Lead", "Our minutes", "Its minutes", "Its steps"], rows)


def _pairs(table: str, columns: Sequence[str], cases: dict[str, dict[str, str]]) -> str:
    found = {name: [by_seed(table, column, **key) for column in columns] for name, key in cases.items()}
    return markdown_table(
        [table, *columns, "Lead"], [[name, *_means(*two), _lead(*two)] for name, two in found.items()]
    )


def _picture(scores: Scores) -> Figure:
    figure, budgets = Figure(figsize=(12, 5.5), layout="constrained"), sorted(HUMAN_BUDGETS)
    *panels, spare = figure.subplots(2, 4).ravel()
    for axes, (data_set, name) in zip(panels, recordings(), strict=True):
        ours = [by_seed("recordings", "tuned", recording=name, human=human).mean() for human in budgets]
        axes.plot(budgets, ours, "o-", color="tab:red", label="imfl_pl's default, with the LLM", zorder=3)
        others = {
            "scikit-activeml, margin sampling": (scores.curve(data_set, OUTSIDE), "tab:blue", "-"),
            "random human labels": (scores.best_random(data_set), "gray", "-"),
            "the paper's rule, with the LLM": (scores.curve(data_set, f"{name}.paper"), "black", "x"),
        }
        for label, (curve, colour, style) in others.items():
            shown = curve.human >= 40
            axes.plot(curve.human[shown], curve.f1.mean(0)[shown], style, color=colour, label=label)
        axes.set(xscale="log", title=f"{data_set}, {name}", xlabel="human labels", ylabel="weighted F1")
        axes.set_xticks([50, 100, 200, 600, 1200], ["50", "100", "200", "600", "1,200"])
        axes.minorticks_off()
        axes.title.set_size("medium")
        axes.grid(alpha=0.3)
    spare.axis("off")
    title = "The default tunes the encoder.\nThe others fit a linear model to it."
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False, title=title)
    return figure


def main() -> None:
    scores = Scores(SEEDS)
    tables = [*(_recordings(scores, human) for human in HUMAN_BUDGETS), *_rivals(scores), _human_only(), _setfit()]
    tables += [_pairs("demo", ["lora", "probe"], {"demo": {}})]
    cases = {case: {"case": case} for case in _distinct("reading", "case")}
    tables += [_pairs("reading", columns, cases) for columns in (["with", "without"], ["stated", "right"])]
    print("\n\n".join(tables))
    _picture(scores).savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
