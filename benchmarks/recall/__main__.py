"""The reading that it takes to prove 95% recall on systematic reviews, with a simulated person. A command resumes."""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from benchmarks import kept
from benchmarks.recall.repeats import cases, replay
from benchmarks.recall.reviews import COHEN, CONFIDENCE, ENCODER, FILES, RECALL, llm_columns, review
from benchmarks.recall.rival import asreview_with_buscar
from imfl_pl.experiments.reporting import markdown_table

RESULTS = Path(__file__).parents[1] / "results/recall.csv"
REPEATS = RESULTS.with_name("recall-repeats.csv")
BY_LLM = RESULTS.with_name("recall-llms.csv")
BUDGET = 30  # labels in the run's one round


def ours(frame: pd.DataFrame, seed: int, folder: Path, has_llm: bool) -> list[int]:
    """Give the rows that are read, in the round and for the certificate."""
    from imfl_pl import Project

    config: dict[str, Any] = {"model": "EmbeddingProbe", "seed_everything": seed, "data.encoder": ENCODER}
    config |= {"data.text_column": "text", "data.label_column": "label", "data.test_fraction": None}
    config |= {"budget.human": BUDGET, "budget.rounds": 1, "annotation.human": "GoldLabels"}
    columns = ["text", "label"]
    if has_llm:
        columns.append("llm")
        config["data.llm_columns"] = ["llm"]
    project = Project(frame[columns], "Is it relevant?", ["0", "1"], folder, config)
    project.fit()
    certified = project.certify(recall={"1": RECALL}, confidence=CONFIDENCE)
    return frame.index[certified.table_with_sources["label_source"] == "human"].tolist()


def measure(method: str, name: str, seeds: range, data: Path, root: Path) -> None:
    frame = review(name, data)
    if method == "ours-llm" and "llm" not in frame:
        return
    done = {(row["method"], row["review"], row["seed"]) for row in kept.read(RESULTS)} if RESULTS.exists() else ()
    for seed in seeds:
        if (method, name, str(seed)) in done:
            continue
        if method == "asreview":
            read = asreview_with_buscar(frame, seed)
        else:
            read = ours(frame, seed, root / method / name / f"seed-{seed}", method == "ours-llm")
        row = {"method": method, "review": name, "seed": seed, "texts": len(frame), "read": len(read)}
        row |= {"relevant": frame["label"].sum(), "found": frame["label"][read].sum()}
        kept.update(RESULTS, [row], ("method", "review", "seed"))


def repeat(name: str, seeds: range, data: Path) -> None:
    for case, clues, truth in cases(review(name, data)):
        proofs = [replay(clues, truth, seed) for seed in seeds]
        row = {"review": name, "case": case, "repeats": len(proofs)}
        row["failures"] = sum(proof.found / truth.sum() < proof.recall_at_least for proof in proofs)
        row["saved"] = f"{100 * fmean(1 - proof.is_answered.mean() for proof in proofs):.1f}"
        kept.update(REPEATS, [row], ("review", "case"))


def hide_from_the_rival(name: str, seeds: range, data: Path) -> None:
    frame = review(name, data)
    truth = next(truth for case, _, truth in cases(frame) if case == "just enough hidden")
    reads = [asreview_with_buscar(frame.assign(label=truth.astype(int)), seed) for seed in seeds]
    row = {"review": name, "case": "just enough hidden, asreview", "repeats": len(reads)}
    row["failures"] = sum(truth[read].sum() < RECALL * truth.sum() for read in reads)
    row["saved"] = f"{100 * fmean(1 - len(read) / len(truth) for read in reads):.1f}"
    kept.update(REPEATS, [row], ("review", "case"))


def try_every_llm(seeds: range, data: Path) -> None:
    """Replay depression with each recording in turn. As in the product, even odds are no answer."""
    _, clues, truth = next(cases(review("depression", data)))
    for column in llm_columns(data):
        stated = pd.to_numeric(review("depression", data, column)["llm"], errors="coerce")
        with_llm = replace(clues, said=stated.mask(stated == 0.5).to_numpy()[:, None])
        saved = fmean(1 - replay(with_llm, truth, seed).is_answered.mean() for seed in seeds)
        kept.update(BY_LLM, [{"column": column, "repeats": len(seeds), "saved": f"{100 * saved:.1f}"}], ["column"])


def show() -> None:
    runs = pd.read_csv(RESULTS)
    runs["saved"] = 100 * (1 - runs["read"] / runs["texts"])
    runs["recall"] = 100 * runs["found"] / runs["relevant"]
    for figure in ("saved", "recall"):
        means = runs.pivot_table(figure, "review", "method")
        means.loc["Mean of Cohen's"] = means[means.index.isin(COHEN)].mean()
        means.loc["Mean of all"] = means.drop("Mean of Cohen's").mean(skipna=False)
        print(markdown_table([figure, *means], [[name, *map("{:.1f}".format, row)] for name, row in means.iterrows()]))
    if REPEATS.exists():
        rows = kept.read(REPEATS)
        print(markdown_table(list(rows[0]), [list(row.values()) for row in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "step", choices=["ours", "ours-llm", "asreview", "repeats", "asreview-hidden", "every-llm", "table"]
    )
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--reviews", nargs="+", choices=FILES, default=[*COHEN, "depression"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.step == "table":
        return show()
    if options.step == "every-llm":
        return try_every_llm(range(options.seeds), options.data_dir)
    for name in options.reviews:
        if options.step == "repeats":
            repeat(name, range(options.seeds), options.data_dir)
        elif options.step == "asreview-hidden":
            hide_from_the_rival(name, range(options.seeds), options.data_dir)
        else:
            measure(options.step, name, range(options.seeds), options.data_dir, options.run_dir)


if __name__ == "__main__":
    main()
