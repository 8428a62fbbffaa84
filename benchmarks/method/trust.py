"""Whether the default's probabilities are true, and what right corrections do to its other labels."""

import random
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks import kept
from benchmarks.method.sets import DataSet
from benchmarks.paper import RESULTS, imfl
from imfl_pl import Predictor, export_labels, import_corrections, read_status
from imfl_pl.items import content_id
from imfl_pl.pool.saved_rows import load_rows
from imfl_pl.run import RunFolder
from imfl_pl.tables import read_table, write_table

CALIBRATION, CORRECTIONS = RESULTS / "method-calibration.csv", RESULTS / "method-corrections.csv"
KINDS = ("fused", "doubts", "predict")
BINS, CHECKED_ROWS = 10, 400

Marks = list[tuple[float, bool]]  # a stated probability, and whether the thing was so


def gather(root: Path, data_set: DataSet) -> None:
    table = read_table(root / f"{data_set.name}.jsonl", {})
    gold = dict(zip(map(content_id, reversed(table.values("text"))), reversed(table.values("label")), strict=True))
    for name in data_set.llm_budgets:
        key, corrected = {"set": data_set.name, "recording": name}, []
        marks: dict[str, Marks] = {}
        for run in sorted(root.glob(f"{data_set.name}/runs/{name}.default-200/seed-*")):
            for kind, found in _marks(run, gold):
                marks.setdefault(kind, []).extend(found)
            corrected.append(key | {"seed": run.name.removeprefix("seed-")} | _corrected(run, gold))
        rows = [key | {"kind": kind} | calibration(found) for kind, found in marks.items() if found]
        kept.update(CALIBRATION, rows, (*key, "kind"))
        kept.update(CORRECTIONS, corrected, (*key, "seed"))


def calibration(marks: Marks) -> dict[str, float]:
    """`error` is the expected calibration error, over bins of equal width."""
    stated, true = np.array(marks, float).T
    gaps = np.bincount(np.minimum(stated * BINS, BINS - 1).astype(int), stated - true)
    figures = {"stated": stated.mean(), "true": true.mean(), "error": np.abs(gaps).sum() / len(marks)}
    return {"count": len(marks)} | {name: round(float(value), 4) for name, value in figures.items()}


def _marks(run: Path, gold: Mapping[str, str]) -> Iterator[tuple[str, Marks]]:
    rows, report = _exported(run), read_status(run).report
    assert report
    for kind, source in (("fused", "llm"), ("fused, person", "human")):
        judged = (row for row in rows if row["fused_label"] and row["source"] == source)
        yield kind, [(float(row["fused_confidence"]), row["fused_label"] == gold[row["id"]]) for row in judged]
    for kind, doubts in (
        ("doubts", report.doubts),
        ("doubts, person", [d for d in report.doubts if d.source == "human"]),
    ):
        yield kind, [(doubt.chance_wrong, doubt.label != gold[doubt.id]) for doubt in doubts]
    tested = {row.item: row.text for row in load_rows(RunFolder(run).pool_path) if row.left_out == "test"}
    predictions = zip(tested, Predictor(run).predict(list(tested.values())), strict=True)
    yield "predict", [(confidence, label == gold[key]) for key, (label, confidence) in predictions]


def _corrected(run: Path, gold: Mapping[str, str]) -> dict[str, Any]:
    """A simulated person checks some of the LLM's rows. The figures are of the fused labels of its other rows."""
    by_llm = [row for row in _exported(run) if row["source"] == "llm" and row["fused_label"]]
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
            import_corrections(copy, edited, "simulated", reviewed=way == "reviewed")
            imfl("fit", "--run_dir", copy)
            figures[way] = accuracy(_exported(copy))
    return figures


def _exported(run: Path) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        export_labels(run, path := Path(folder, "labels.jsonl"))
        return read_table(path, {}).rows
