"""The tables and the picture of docs/benchmarks/certify.md, from `results/`."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks import kept
from benchmarks.paper import RESULTS
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.stats.intervals import mean_interval

PICTURE = RESULTS.parents[1] / "docs/images/certify.png"
NAMES = {
    ("phrasebank-75", "o4mini_investor"): "PhraseBank 75, o4-mini",
    ("phrasebank-75", "gpt35_investor"): "PhraseBank 75, GPT-3.5",
    ("phrasebank-all", "gpt35_instruct"): "PhraseBank all-agree, GPT-3.5",
    ("banking77", "gpt35-label_rep"): "Banking77, GPT-3.5",
    ("banking77", "gpt-label"): "Banking77, GPT-4",
    ("stance", "gpt4o"): "Stance, GPT-4o",
    ("fomc", "gpt4"): "FOMC, GPT-4",
    ("fomc", "gpt35"): "FOMC, GPT-3.5",
    ("phrasebank-75", "useless"): "PhraseBank 75, useless",
    ("phrasebank-75", "miscalibrated"): "PhraseBank 75, badly calibrated",
}
_REAL = 8  # recordings, which come first


class Runs:
    """Those of one recording, a seed each."""

    def __init__(self, rows: list[dict[str, str]]) -> None:
        self.rows = rows

    def __getitem__(self, column: str) -> np.ndarray:
        return np.array([float(row[column] or "nan") for row in self.rows])

    def percent(self, column: str) -> str:
        return "" if np.isnan(mean := self[column].mean()) else f"{100 * mean:.1f}"


def _with_interval(shares: np.ndarray) -> str:
    low, high = mean_interval((100 * shares).tolist()) or (0, 100)
    return f"{100 * shares.mean():.1f} ({low:.1f} to {high:.1f})"


def _labels(runs: Runs) -> dict[str, str]:
    return {
        "Rows": f"{runs['rows'][0]:,.0f}",
        "The command": _with_interval(runs["by_person"] / runs["rows"]),
        "Its repeats": _with_interval(runs["mean_by_person"]),
        "BARGAIN, LLM's confidence": runs.percent("bargain_own"),
        "BARGAIN, our judge": runs.percent("bargain_judge"),
        "Sheets": f"{runs['sheets'].mean():.1f}",
    }


def _failures(runs: Runs) -> dict[str, str]:
    return {
        "Repeats": f"{runs['repeats'].sum():.0f}",
        "The bound failed": f"{runs['failed'].sum():.0f}",
        "With hidden errors": f"{runs['failed_hidden'].sum():.0f}",
        "The file's true accuracy, %": runs.percent("accuracy"),
    }


def _unseen(runs: Runs) -> dict[str, str]:
    names = {"The model": "model_right", "Its mean confidence": "model_confidence", "The LLM": "llm_right"}
    return {name: runs.percent(column) for name, column in names.items()}


def _picture(cases: dict[str, Runs]) -> Figure:
    figure, names = Figure(figsize=(9, 5), layout="constrained"), list(cases)[:_REAL]
    axes, places = figure.subplots(), np.arange(_REAL)
    bars = {
        "imfl certify": ("tab:red", lambda runs: runs["by_person"] / runs["rows"]),
        "BARGAIN, ranked by our judge": ("tab:blue", lambda runs: runs["bargain_judge"]),
        "BARGAIN, ranked by the LLM's confidence, where it gave one": ("gray", lambda runs: runs["bargain_own"]),
    }
    for step, (label, (colour, shares)) in enumerate(bars.items()):
        means = [100 * shares(cases[name]).mean() for name in names]
        drawn = axes.barh(places + 0.28 * (step - 1), means, 0.27, color=colour, label=label)
        axes.bar_label(drawn, fmt="%.0f%%", padding=3, size="small")
    axes.set(xlim=(0, 100), xlabel="rows that the person labels in all, %")
    axes.set_title("For 95% of a file's labels to be right, with 90% confidence", size="medium")
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def _by_recording(rows: list[dict[str, str]]) -> dict[str, Runs]:
    found = {name: [row for row in rows if (row["set"], row["recording"]) == key] for key, name in NAMES.items()}
    return {name: Runs(own) for name, own in found.items() if own}


def main() -> None:
    rows = kept.read(RESULTS / "certify.csv")
    cases = _by_recording(rows)
    for cells_of in (_labels, _failures, _unseen):
        cells = [{"Data, LLM": name} | cells_of(runs) for name, runs in cases.items()]
        print(markdown_table(list(cells[0]), [list(row.values()) for row in cells]), end="\n\n")
    every = Runs(rows)
    print(f"The command's bound failed in {(every['accuracy'] < every['stated']).sum()} of {len(rows)} runs.")
    _picture(cases).savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main()
