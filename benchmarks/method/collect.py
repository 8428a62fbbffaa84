"""From the run folders to the tables of figures that are kept in `results/`."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from benchmarks import kept
from benchmarks.method.outside import margin_sampling
from benchmarks.method.runs import Config
from benchmarks.method.sets import DataSet
from benchmarks.paper import RESULTS
from imfl_pl import ActiveDataModule, Classification, read_status
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.saved_rows import load_rows
from imfl_pl.rounds.assess import SETTLED_KAPPA
from imfl_pl.status.status import Status

SCORES, REPORTS = RESULTS / "method-scores.csv", RESULTS / "method-reports.csv"
OUTSIDE = "scikit-activeml"
_KEY = ("set", "method", "seed")


def run_outside(shared: Config, folder: Path, seeds: Sequence[int]) -> None:
    rows = []
    for seed in seeds:
        data = ActiveDataModule(**shared["data"] | {"task": Classification(**shared["data"]["task"]["init_args"])})
        with contextlib.closing(Ledger(":memory:")) as ledger:
            run = data.open(RunFolder(folder), ledger, seed)
        rows.append({"set": folder.name, "method": OUTSIDE, "seed": seed} | _curve(list(margin_sampling(run))))
    kept.update(SCORES, rows, _KEY)


def gather(root: Path, data_set: DataSet) -> None:
    scores, reports = [], []
    with (root / f"{data_set.name}.jsonl").open(encoding="utf-8") as file:
        recorded = list(map(json.loads, file))
    for method, seed, run, status in _finished(root / data_set.name):
        key = {"set": data_set.name, "method": method, "seed": seed}
        spent = accumulate(entry["human"] for entry in status.rounds)
        curve = [(human, entry["metrics"]["f1_weighted"]) for human, entry in zip(spent, status.rounds, strict=True)]
        scores.append(key | _curve(curve if method.startswith(("random-", "human-only")) else curve[-1:]))
        if ".default-" in method:
            reports.append(key | _checked_report(run, status, recorded))
    kept.update(SCORES, scores, _KEY)
    kept.update(REPORTS, reports, _KEY)


def _finished(folder: Path) -> Iterator[tuple[str, int, RunFolder, Status]]:
    for path in sorted(folder.glob("runs/*/seed-*")):
        if (status := read_status(path)).state == "done":
            yield path.parent.name, int(path.name.removeprefix("seed-")), RunFolder(path), status


def _curve(points: Sequence[Sequence[float]]) -> dict[str, str]:
    return {"human": " ".join(str(n) for n, _ in points), "f1": " ".join(f"{100 * f1:.2f}" for _, f1 in points)}


def _checked_report(run: RunFolder, status: Status, recorded: Sequence[dict[str, str]]) -> dict[str, Any]:
    """The run's own estimates beside the truth: the LLM's accuracy on the pool, and the student's on the test set."""
    config = yaml.safe_load(run.config_path.read_text(encoding="utf-8"))
    task = Classification("?", config["data"]["task"]["init_args"]["labels"])
    column = config["annotation"]["llm"]["init_args"]["label_column"]
    pool = (row for row, kept in zip(recorded, load_rows(run.pool_path), strict=True) if not kept.left_out)
    answers = [(task.parse(row[column] or ""), row["label"]) for row in pool]
    truths = {
        "llm": fmean(answer == gold for answer, gold in answers if answer),
        "student": status.rounds[-1]["metrics"]["accuracy"],
    }
    report = status.report
    assert report
    cells: dict[str, Any] = {"llm_calls": status.labels["llm"] + status.other_answers["unusable"]}
    for name, truth in truths.items():
        estimate = getattr(report, name)
        cells |= {f"{name}_true": round(truth, 3), f"{name}_items": estimate.items}
        cells[f"{name}_accuracy"] = round(estimate.accuracy, 3)
    with run.reading() as ledger:
        kappas = [ledger.outputs.at(entry["round"]).watched["kappa"] or 0 for entry in status.rounds]
    f1 = [entry["metrics"]["f1_weighted"] for entry in status.rounds]
    settled = next((n for n in range(1, len(f1) - 1) if min(kappas[n - 1 : n + 1]) >= SETTLED_KAPPA), None)
    lost = None if settled is None else round(100 * (f1[-1] - f1[settled]), 2)
    return cells | {"warned": "useless_llm" in report.findings, "f1_lost_by_stopping": lost}
