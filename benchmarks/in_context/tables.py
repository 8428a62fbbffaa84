"""The table of the in-context methods. Each lead is over random picks of its own kind, on the seeds that both have."""

from statistics import fmean

from benchmarks import kept
from benchmarks.in_context.sets import SETS
from benchmarks.leads import mean_lead
from benchmarks.paper import RESULTS
from imfl_pl.cli.studies import METHODS
from imfl_pl.experiments.reporting import markdown_table

SCORES = RESULTS / "in-context.csv"
GROUPS = [
    [*METHODS[:-3], "none", "probe"],
    ["Random-4", *METHODS[-3:]],
    ["Random-100", "FastVoteK-100", "probe-100"],
]


def table() -> str:
    accuracy: dict[str, dict[str, dict[str, float]]] = {}
    for row in (row for row in kept.read(SCORES) if row["set"] in SETS):
        methods = accuracy.setdefault(f"{SETS[row['set']].title}, {row['model']}", {})
        methods.setdefault(row["method"], {})[row["seed"]] = 100 * float(row["accuracy"])
    parts = []
    for name in accuracy:
        rows = []
        for baseline, method in ((group[0], method) for group in GROUPS for method in group):
            if ours := accuracy[name].get(method):
                theirs = accuracy[name].get(baseline, {})
                leads = [ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys()]
                lead = mean_lead(leads) if len(leads) > 1 and method != baseline else ""
                rows.append([method, str(len(ours)), f"{fmean(ours.values()):.1f}", lead])
        parts.append(markdown_table([name, "Seeds", "Accuracy", "Lead"], rows))
    return "\n\n".join(parts)
