"""The tables of the pages on students and probabilities, from `results/`."""

from collections.abc import Sequence

import numpy as np

from benchmarks.method.scores import recordings
from benchmarks.students import probabilities
from benchmarks.students.cases import SOURCES
from benchmarks.students.common import rows_of
from benchmarks.students.recordings import HUMAN_BUDGETS
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.stats.intervals import mean_interval

SEEDS = range(3)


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


def _recordings(human: int) -> str:
    columns = ("probe", "tuned", "seconds")
    cases = {
        f"{data_set}, {name}": np.array([by_seed("recordings", one, recording=name, human=human) for one in columns])
        for data_set, name in recordings()
    }
    cases["Mean"] = np.mean(list(cases.values()), 0)
    rows = [
        [name, *_means(probe, tuned), _lead(tuned, probe), f"{np.median(seconds) / 60:.1f}"]
        for name, (probe, tuned, seconds) in cases.items()
    ]
    return markdown_table([f"{human} human", "Probe", "Tuned", "Lead", "Minutes"], rows)


def _pooled(runs: Sequence[dict[str, str]], kind: str) -> list[str]:
    """The mean that was stated and the share that was right, the calibration error, and the worst run's gap."""
    runs = [run for run in runs if int(run[f"{kind}_count"])]
    if not runs:
        return ["", "", ""]
    counts, stated, true = np.array(
        [[run[f"{kind}_{one}"] for run in runs] for one in ("count", "stated", "true")], float
    )
    # A cell that starts with a minus is saved behind a quote, so that no spreadsheet takes it for a formula.
    gaps = np.array([run[f"{kind}_gaps"].lstrip("'").split() for run in runs], float).sum(0)
    means = f"{np.average(stated, weights=counts):.2f}, {np.average(true, weights=counts):.2f}"
    return [means, f"{np.abs(gaps).sum() / counts.sum():.3f}", f"{max(stated - true, key=abs):+.2f}"]


def _probabilities(encoder: str, kind: str) -> str:
    """The `kind` is `predict`, or the source of the rows whose `fused_confidence` is meant."""
    every = [row for row in rows_of(probabilities.TABLE) if row["encoder"] == encoder and int(row[f"{kind}_count"])]
    rows = []
    for method in probabilities.METHODS:
        for name in SOURCES:
            if runs := [row for row in every if (row["set"], row["method"]) == (name, method)]:
                by_student = ([run for run in runs if run["student"] == one] for one in probabilities.STUDENTS)
                rows.append([name, method, *(cell for own in by_student for cell in _pooled(own, kind))])
    parts = ("stated, right", "error", "worst run")
    columns = [f"{student}: {part}" for student in probabilities.STUDENTS for part in parts]
    lines = [markdown_table([f"{encoder}, {kind}", "Method", *columns], rows)]
    for student in probabilities.STUDENTS:
        own = [row for row in every if row["student"] == student]
        gaps = np.array([float(row[f"{kind}_stated"]) - float(row[f"{kind}_true"]) for row in own])
        within = (np.abs(gaps) <= 0.05).sum()
        lines.append(f"{student}: {within} of {len(gaps)} runs within 0.05, and a mean gap of {gaps.mean():+.3f}.")
    return "\n".join(lines)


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


def main() -> None:
    tables = [*map(_recordings, HUMAN_BUDGETS), _human_only(), _setfit()]
    tables += [_pairs("demo", ["lora", "probe"], {"demo": {}})]
    tables += [_pairs("reading", ["with", "without"], {case: {"case": case} for case in _distinct("reading", "case")})]
    for encoder in _distinct(probabilities.TABLE, "encoder"):
        tables += [_probabilities(encoder, kind) for kind in ("predict", "llm", "human")]
    print("\n\n".join(tables))


if __name__ == "__main__":
    main()
