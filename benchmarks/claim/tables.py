"""The tables of the page on labels, and the README's picture, from `results/`."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from benchmarks.claim.runs import HUMAN
from benchmarks.claim.splits import INTENTS, RECORDINGS
from benchmarks.leads import mean_lead
from benchmarks.paper import RESULTS
from benchmarks.students.common import rows_of
from imfl_pl.experiments.reporting import markdown_table

PICTURE = RESULTS.parents[1] / "docs/images/quality.png"
SMALL, DEFAULT = "all-MiniLM-L6-v2", "all-mpnet-base-v2"
NAMES = {
    "phrasebank-75": "PhraseBank",
    "fomc": "FOMC",
    "stance": "Stance",
    "pubmed-rct": "PubMed RCT",
    "media-bias": "Media bias",
    "banking77": "Banking77",
}
_SEEDS = range(5)

Scores = Callable[[str], np.ndarray]  # from a data set to a score for each seed, which is NaN if it was not run


def scores(method: str, column: str = "f1", encoder: str = SMALL) -> Scores:
    rows = [row for row in rows_of("scores", "claim") if (row["encoder"], row["method"]) == (encoder, method)]
    found = {(row["set"], int(row["seed"])): float(row[column]) for row in rows if row[column]}
    return lambda name: np.array([found.get((name, seed), np.nan) for seed in _SEEDS])


def table(means: dict[str, Scores], leads: dict[str, tuple[Scores, Scores]]) -> str:
    """It has a row for each data set, and two of means. A mean lead leaves out a set that lacks that rival."""
    groups = {NAMES[name]: [name] for name in RECORDINGS}
    groups["Mean"] = list(RECORDINGS)
    groups["Mean without Banking77"] = [name for name in RECORDINGS if name != "banking77"]
    rows = []
    for title, names in groups.items():
        cells = [title]
        for of_set in means.values():
            mean = _mean(np.mean([of_set(name) for name in names], 0))
            cells.append(f"{mean:.1f}" if np.isfinite(mean) else "")
        for ours, theirs in leads.values():
            found = _by_seed([ours(name) - theirs(name) for name in names])
            cells.append(_lead(found))
        rows.append(cells)
    return markdown_table(["Data", *means, *leads], rows)


def _by_seed(of_sets: Sequence[np.ndarray]) -> np.ndarray:
    """Give the mean over the sets, for each seed that all of them have."""
    measured = [one for one in of_sets if np.isfinite(one).any()]
    means = np.mean(measured, 0) if measured else np.zeros(0)
    return means[np.isfinite(means)]


def _lead(leads: np.ndarray) -> str:
    """Two seeds give no useful interval, so each is shown."""
    if len(leads) > 2:
        return mean_lead(leads.tolist())
    return ", ".join(f"{lead:+.1f}" for lead in leads)


def _against_random(encoder: str) -> list[str]:
    whole, part = scores("all", encoder=encoder), scores("800", encoder=encoder)
    random = {count: scores(f"random-{count}", encoder=encoder) for count in (200, 600, 1000)}
    counts = (600, 1000) if encoder == SMALL else (600,)
    rivals = {f"{count:,} random": random[count] for count in counts}
    return [
        table({"Ours": whole} | rivals, {f"Over {name}": (whole, rival) for name, rival in rivals.items()}),
        table({"Ours": part, "200 random": random[200]}, {"Over 200 random": (part, random[200])}),
    ]


def _against_no_llm() -> str:
    alone = scores("alone-200")
    methods = {"A useless LLM": "useless", "The LLM on 800": "800", "The LLM on all": "all"}
    leads = {"Over 200 random": (alone, scores("random-200"))}
    return table({"No LLM": alone}, leads | {name: (scores(method), alone) for name, method in methods.items()})


def _at_prediction(method: str) -> str:
    student, llm, both = (scores(method, column) for column in ("f1", "llm_f1", "both_f1"))

    def better(name: str) -> np.ndarray:
        return max(student(name), llm(name), key=np.nanmean)

    means = {"Student": student, "LLM": llm, "Both": both, "Rows asked, %": scores(method, "asked_percent")}
    return table(means, {"Both over the better": (both, better)})


def _calibration() -> str:
    rows = [row for row in rows_of("scores", "claim") if not row["method"].startswith(("random", "names"))]
    gaps = np.array([float(row["confidence"]) - float(row["accuracy"]) for row in rows])
    within = f"{(np.abs(gaps) <= 5).sum()} of {len(gaps)} runs within 5 points"
    return f"Confidence less accuracy: {gaps.mean():+.1f} on average, {within}, at worst {max(gaps, key=abs):+.1f}."


def picture() -> Figure:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    panels = figure.subplots(2, len(RECORDINGS) // 2).ravel()
    counts = [200, 600, 1000]
    ours = [
        ("with the LLM on the whole pool", HUMAN, scores("all"), "o", "tab:red"),
        ("and on 30% of the new texts too", HUMAN, scores("all", "both_f1"), "*", "tab:purple"),
        ("with the LLM on 800 texts", HUMAN - 45, scores("800"), "D", "tab:orange"),
        ("with no LLM", HUMAN + 45, scores("alone-200"), "s", "tab:blue"),
    ]
    for axes, name in zip(panels, RECORDINGS, strict=True):
        random = [_mean(scores(f"random-{count}")(name)) for count in counts]
        axes.plot(counts, random, "o-", color="gray", label="random human labels")
        axes.axhline(_mean(scores("all", "llm_f1")(name)), color="tab:green", linestyle="--", label="the LLM by itself")
        for label, place, of_set, marker, colour in ours:
            axes.plot(place, _mean(of_set(name)), marker, color=colour, markersize=8, label=f"ours, {label}")
        axes.set(title=NAMES[name], xlabel="human labels", ylabel="weighted F1", xticks=counts, xlim=(80, 1080))
        axes.grid(alpha=0.3)
    title = f"Every student is TunedEncoder on {SMALL}. Ours has 200 human labels. Each point is a mean over seeds."
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, title=title)
    return figure


def _mean(by_seed: np.ndarray) -> float:
    return float(np.nanmean(by_seed)) if np.isfinite(by_seed).any() else np.nan


def main() -> None:
    picks = table({}, {"The student's picks over the judge's": (scores("student-picks"), scores("all"))})
    intents = [f"{INTENTS}, {method}: {scores(method)(INTENTS)}" for method in ("alone-60", "random-60", "names")]
    parts = [*_against_random(SMALL), *_against_random(DEFAULT), _against_no_llm(), picks, *intents, _calibration()]
    print("\n\n".join([*parts, *map(_at_prediction, ("all", "800"))]))
    picture().savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
