"""One run of a method on a split, through the command line, and its scores."""

import contextlib
import io
import time
from pathlib import Path
from statistics import fmean

from sklearn.metrics import f1_score

from benchmarks import kept
from benchmarks.claim.splits import Split
from benchmarks.method.runs import Config, replaying, saved, stacked
from benchmarks.method.sets import Rows
from benchmarks.paper import imfl
from benchmarks.students.common import Row
from imfl_pl import Classification
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.tables.write import write_table

HUMAN = 200
ASKED_SHARE = 0.3
_SPARE = 13  # texts of a small pool, to replace an LLM's unusable answers


def measure(split: Split, method: str, seed: int, encoder: str, settings: list[str], folder: Path) -> Row:
    """Run the method, or go on with it. The run never sees the test texts, except in the LLM's recording."""
    _write(folder / "pool.jsonl", split.pool, ["text", "label"])
    _write(folder / "test.jsonl", split.test, ["text"])
    _write(folder / "recorded.jsonl", split.pool + split.test, list(split.pool[0]))
    config = saved(_config(split, method, encoder, folder), folder, "run")
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        imfl("fit", "--config", config, "--run_dir", folder / "run", "--seed_everything", seed, *settings)
    row: Row = {"cpu_seconds": round(time.process_time() - start)}
    row["is_tuned"] = not SavedStudent(folder / "run").fit.is_a_probe

    truth = [one["label"] for one in split.test]
    predicted = _predicted(folder, "student.csv")
    row["f1"] = weighted_f1(truth, [one["prediction"] for one in predicted])
    row["accuracy"] = round(
        100 * fmean(one["prediction"] == true for one, true in zip(predicted, truth, strict=True)), 2
    )
    row["confidence"] = round(100 * fmean(float(one["confidence"]) for one in predicted), 2)
    if method in ("all", "800"):
        task = Classification("?", split.labels)
        row["llm_f1"] = weighted_f1(truth, [task.parse(one["llm"]) or "" for one in split.test])
        predicted = _predicted(folder, "both.csv", "--ask_llm", ASKED_SHARE)
        row["both_f1"] = weighted_f1(truth, [one["prediction"] for one in predicted])
        row["asked_percent"] = round(100 * fmean(one["predicted_by"] != "student" for one in predicted), 1)
    return row


def _config(split: Split, method: str, encoder: str, folder: Path) -> Config:
    """The `method` is `all`, `800`, `useless`, `student-picks`, `alone-N` or `random-N`, where N counts labels."""
    task = {"class_path": "Classification", "init_args": {"instruction": "Which label?", "labels": split.labels}}
    shared: Config = {
        "data": {"pool": str(folder / "pool.jsonl"), "label_column": "label", "task": task, "encoder": encoder},
        "model": {"class_path": "TunedEncoder"},
        "annotation": {"human": "GoldLabels"},
    }
    kind, _, count = method.partition("-")
    if kind == "alone":
        return stacked(shared, {"budget": {"human": int(count), "llm": 0}})
    if kind == "random":
        budget = {"human": int(count), "llm": 0, "rounds": 1}
        return stacked(shared, {"budget": budget, "acquisition": {"strategy": "Random"}})

    column = "useless" if method == "useless" else "llm"
    config = stacked(shared, replaying(folder / "recorded.jsonl", column, HUMAN, 800))
    if method in ("all", "student-picks"):
        config["budget"]["llm"] = "all"
    else:
        config["budget"]["llm"] = min(800, len(split.pool) - HUMAN - _SPARE)
    if method == "student-picks":
        config["model"]["init_args"] = {"when": "always"}
    return config


def _write(path: Path, rows: Rows, columns: list[str]) -> None:
    write_table(path, columns, [[row[column] for column in columns] for row in rows])


def _predicted(folder: Path, name: str, *arguments: object) -> Rows:
    imfl("predict", folder / "run", "--input", folder / "test.jsonl", "--output", folder / name, *arguments)
    return kept.read(folder / name)


def weighted_f1(truth: list[str], given: list[str]) -> float:
    return round(100 * f1_score(truth, given, average="weighted"), 2)
