"""What right corrections do to the default's other labels, and how true stated probabilities are."""

import random
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks import kept
from benchmarks.method.sets import DataSet
from benchmarks.paper import RESULTS, imfl
from imfl_pl import export_labels
from imfl_pl.items import content_id
from imfl_pl.label_files.corrections import import_file
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

CORRECTIONS = RESULTS / "method-corrections.csv"
BINS = 10
CHECKED_ROWS = 400

Marks = list[tuple[float, bool]]  # a stated probability, and whether the thing was so


def gather(root: Path, data_set: DataSet) -> None:
    table = read_table(root / f"{data_set.name}.jsonl", {})
    gold = dict(zip(map(content_id, reversed(table.values("text"))), reversed(table.values("label")), strict=True))
    for name in data_set.llm_budgets:
        key = {"set": data_set.name, "recording": name}
        runs = sorted(root.glob(f"{data_set.name}/runs/{name}.default-200/seed-*"))
        corrected = [key | {"seed": run.name.removeprefix("seed-")} | _corrected(run, gold) for run in runs]
        kept.update(CORRECTIONS, corrected, (*key, "seed"))


def calibration(marks: Marks) -> dict[str, float]:
    """`error` is the expected calibration error, over bins of equal width."""
    stated, true = np.array(marks, float).T
    figures = {"stated": stated.mean(), "true": true.mean(), "error": np.abs(bin_gaps(marks)).sum() / len(marks)}
    return {"count": len(marks)} | {name: round(float(value), 4) for name, value in figures.items()}


def bin_gaps(marks: Marks) -> np.ndarray:
    """For each bin, the sum of its stated probabilities less the number that came true. Those of runs add up."""
    stated, true = np.array(marks, float).T
    bins = np.minimum(stated * BINS, BINS - 1).astype(int)
    return np.bincount(bins, stated - true, BINS)


def _corrected(run: Path, gold: Mapping[str, str]) -> dict[str, Any]:
    """A simulated person checks some of the LLM's rows. The figures are of the fused labels of its other rows."""
    by_llm = [row for row in exported_rows(run) if row["source"] == "llm" and row["fused_label"]]
    random.Random(0).shuffle(by_llm)
    checked, others = by_llm[:CHECKED_ROWS], {row["id"] for row in by_llm[CHECKED_ROWS:]}

    def accuracy(rows: Sequence[Mapping[str, str]]) -> float:
        return round(100 * fmean(row["fused_label"] == gold[row["id"]] for row in rows if row["id"] in others), 2)

    figures = {"before": accuracy(by_llm)}
    for way in ("corrected", "reviewed"):
        with tempfile.TemporaryDirectory() as folder:
            copy, edited = shutil.copytree(run, Path(folder, "run")), Path(folder, "edited.csv")
            write_table(
                edited, list(checked[0]), [list((row | {"label": gold[row["id"]]}).values()) for row in checked]
            )
            import_file(copy, edited, "simulated", reviewed=way == "reviewed")
            imfl("fit", "--run_dir", copy)
            figures[way] = accuracy(exported_rows(copy))
    return figures


def exported_rows(run: Path) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        export_labels(run, path := Path(folder, "labels.jsonl"))
        return read_table(path, {}).rows
