"""The tables of the in-context methods. Each lead is over random picks of its own kind, on the seeds that both have."""

from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.in_context.sets import SETS
from benchmarks.leads import mean_lead
from benchmarks.paper import RESULTS
from imfl_pl.cli.studies import METHODS
from imfl_pl.experiments.reporting import markdown_table

SCORES, PICKS = RESULTS / "in-context.csv", RESULTS / "in-context-picks.csv"
KEY = ("model", "set", "method", "seed")
GROUPS = [
    [*METHODS[:-3], "none", "probe"],
    ["Random-4", "LearnedPolicy", "BestOfN"],
    ["Random-4-uncalibrated", "LatentConcept"],  # which does not calibrate
    ["Random-100", "FastVoteK-100", "probe-100"],
]
Accuracies = dict[str, dict[str, float]]  # by method and seed


def table() -> str:
    parts, copied = [], _read(PICKS)
    for title, prompted in _read(SCORES).items():
        pairs = [(method, group[0]) for group in GROUPS for method in group if method in prompted]
        rows = [
            [pair[0], str(len(prompted[pair[0]])), *_cells(prompted, *pair), *_cells(copied.get(title, {}), *pair)]
            for pair in pairs
        ]
        parts.append(markdown_table([title, "Seeds", "Prompted", "Lead", "Nearest pick", "Lead"], rows))
    return "\n\n".join(parts)


def _read(path: Path) -> dict[str, Accuracies]:
    found: dict[str, Accuracies] = {}
    for row in (row for row in (kept.read(path) if path.exists() else []) if row["set"] in SETS):
        methods = found.setdefault(f"{SETS[row['set']].title}, {row['model']}", {})
        methods.setdefault(row["method"], {})[row["seed"]] = 100 * float(row["accuracy"])
    return found


def _cells(accuracies: Accuracies, method: str, baseline: str) -> list[str]:
    ours, theirs = accuracies.get(method, {}), accuracies.get(baseline, {})
    leads = [ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys()]
    mean = f"{fmean(ours.values()):.1f}" if ours else ""
    return [mean, mean_lead(leads) if len(leads) > 1 and method != baseline else ""]
