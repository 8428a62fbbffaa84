"""The tables of the docs, from `results/`."""

from statistics import fmean

import numpy as np

from benchmarks import kept
from benchmarks.method import lora
from benchmarks.method.collect import OUTSIDE, REPORTS
from benchmarks.method.runs import HUMAN_BUDGETS, USELESS
from benchmarks.method.scores import Curve, Scores, recordings
from benchmarks.method.sets import SETS
from benchmarks.method.trust import CORRECTIONS
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.stats.intervals import LEVEL, exact_interval, mean_interval


def show() -> None:
    scores, reports = Scores(), kept.read(REPORTS)
    tables = [
        _rivals(scores, ""),
        _worth(scores),
        _mean_leads(scores),
        _useless(scores, reports),
        _rivals(scores, "slipshod."),
    ]
    print("\n\n".join([*tables, _lora(), _corrections(), _coverage(reports), _advice(reports)]))


def _lead(ours: np.ndarray, theirs: np.ndarray) -> str:
    """A mark shows where the default is over a point behind, or behind with an interval clear of zero."""
    low, high = mean_interval((ours - theirs).tolist()) or (np.nan, np.nan)
    lead = (ours - theirs).mean()
    return f"{lead:+.1f} ({low:+.1f} to {high:+.1f})" + " MISSED" * bool(lead < -1 or high < 0)


def _rivals(scores: Scores, prefix: str) -> str:
    rows = []
    for data_set, name in recordings():
        methods = [
            f"{name}.default-200",
            "human-only",
            f"{name}.paper",
            f"{name}.mixed-Targets",
            f"{name}.mixed-TwoMeans",
        ]
        ours, human, paper, *mixed = (scores.curve(data_set, prefix + method).finals for method in methods)
        leads = (_lead(ours, theirs) for theirs in (human, paper, max(mixed, key=np.mean)))
        rows.append([f"{data_set}, {name}", f"{ours.mean():.1f} ± {ours.std(ddof=1):.1f}", *leads])
    return markdown_table(["Data, recording", "Default", "Over human-only", "Over the paper", "Over the mix"], rows)


def _mean_leads(scores: Scores) -> str:
    """Over all the recordings, and over those that are not of Banking77."""
    every = list(recordings())
    parts = [every, [key for key in every if key[0] != "banking77"]]

    def mean(method: str, keys: list[tuple[str, str]]) -> np.ndarray:
        return np.mean([scores.curve(data_set, method.format(name)).finals for data_set, name in keys], 0)

    rows = [
        [rival, *(_lead(mean("{}.default-200", keys), mean(rival, keys)) for keys in parts)]
        for rival in (OUTSIDE, "{}.paper", "human-only")
    ]
    return markdown_table(["The default's lead over", "All seven", "Without Banking77"], rows)


def _lora() -> str:
    rows = []
    for model, f1 in lora.scores().items():
        for method, seeds in f1.items():
            lead = _lead(np.array(f1["default"]), np.array(seeds)) if method != "default" else ""
            rows.append([model, method, ", ".join(f"{one:.1f}" for one in seeds), f"{fmean(seeds):.1f}", lead])
    return markdown_table(["Student", "Method", "Each seed", "Mean", "The default's lead"], rows)


def equal_to(f1: float, random: Curve) -> str:
    """The number of random human labels that first reaches this score."""
    means = np.maximum.accumulate(random.f1.mean(0))
    if not means[0] <= f1 <= means[-1]:
        return f"under {random.human[0]}" if f1 < means[0] else f"over {random.human[-1]:,}"
    return f"{round(float(np.interp(f1, means, random.human)), -1):,.0f}"


def _worth(scores: Scores) -> str:
    rows, budgets, every = [], sorted(HUMAN_BUDGETS), []
    for data_set, name in recordings():
        random = scores.best_random(data_set)
        ours = [scores.curve(data_set, f"{name}.default-{human}").finals.mean() for human in budgets]
        theirs = np.interp(np.arange(100, 1001, 100), random.human, random.f1.mean(0))
        outside = scores.curve(data_set, OUTSIDE).finals.mean()
        every.append((ours, theirs, outside))
        rows.append([f"{data_set}, {name}", *_worth_cells(ours, random, theirs, outside)])
    ours, theirs, outside = (np.mean(part, 0) for part in zip(*every, strict=True))
    rows.append(["Mean", *_worth_cells(ours, Curve(np.arange(100, 1001, 100), theirs[None]), theirs, outside)])
    columns = ["Data, recording", *(f"{human} human" for human in budgets), "600 random", "1,000 random", OUTSIDE]
    return markdown_table(columns, rows)


def _worth_cells(ours: list[float], random: Curve, theirs: np.ndarray, outside: float) -> list[str]:
    return [
        *(f"{f1:.1f} = {equal_to(f1, random)}" for f1 in ours),
        *(f"{f1:.1f}" for f1 in (*theirs[[5, 9]], outside)),
    ]


def _useless(scores: Scores, reports: list[dict[str, str]]) -> str:
    rows = []
    for data_set in SETS:
        alone = scores.curve(data_set.name, "no-llm").finals
        cells = [f"{alone.mean():.1f}", _lead(alone, scores.curve(data_set.name, "human-only").finals)]
        for method in (f"{name}.default-200" for name in USELESS):
            warned = [
                _is_true(row["warned"]) for row in reports if (row["set"], row["method"]) == (data_set.name, method)
            ]
            cells += [_lead(scores.curve(data_set.name, method).finals, alone), f"{sum(warned)} of {len(warned)}"]
        rows.append([data_set.name, *cells])
    columns = ["Data", "No LLM", "Over human-only", "Random, over no LLM", "Warned", "One label, over no LLM", "Warned"]
    return markdown_table(columns, rows)


def _corrections() -> str:
    rows = []
    for key in recordings():
        runs = [row for row in kept.read(CORRECTIONS) if (row["set"], row["recording"]) == key]
        before, *after = (np.array([float(run[way]) for run in runs]) for way in ("before", "corrected", "reviewed"))
        cells = ((_lead(one, before), f"{(one - before).min():+.1f}") for one in after)
        rows.append([", ".join(key), f"{before.mean():.1f}", *(cell for pair in cells for cell in pair)])
    return markdown_table(["Data, recording", "Before", "Corrected", "Worst seed", "Reviewed", "Worst seed"], rows)


def _real(reports: list[dict[str, str]]) -> list[dict[str, str]]:
    return [row for row in reports if not row["method"].startswith(("slipshod", *USELESS))]


def _coverage(reports: list[dict[str, str]]) -> str:
    rows = []
    for name in ("llm", "student"):
        for human in HUMAN_BUDGETS:
            runs = [row for row in _real(reports) if row["method"].endswith(f"-{human}")]
            covered = []
            widths = []
            for run in runs:
                items = int(run[f"{name}_items"])
                low, high = exact_interval(round(float(run[f"{name}_accuracy"]) * items), items, LEVEL)
                covered.append(low <= float(run[f"{name}_true"]) <= high)
                widths.append(100 * (high - low))
            rows.append([name, str(human), str(len(runs)), f"{fmean(covered):.0%}", f"{fmean(widths):.0f}"])
    return markdown_table(["Accuracy of", "Human budget", "Runs", "Covered", "Width"], rows)


def _advice(reports: list[dict[str, str]]) -> str:
    lines = [f"The most LLM calls in a run: {max(int(row['llm_calls']) for row in reports)}."]
    for data_set, name in recordings():
        runs = [row for row in reports if (row["set"], row["method"]) == (data_set, f"{name}.default-200")]
        lost = [float(row["f1_lost_by_stopping"]) for row in runs if row["f1_lost_by_stopping"]]
        warned = sum(_is_true(row["warned"]) for row in runs)
        lines.append(f"{data_set}, {name}: {warned} of {len(runs)} warned; stopping early would have lost {lost}.")
    return "\n".join(lines)


def _is_true(cell: str) -> bool:
    return cell.lower() == "true"
