"""What a second file's certificate costs, beside the first's, a fresh run and adding it to the pool. It resumes."""

import argparse
import contextlib
import io
import itertools
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks import kept
from benchmarks.guarantee import runs
from benchmarks.guarantee.replay import repeated
from benchmarks.method.runs import replaying, saved, shared_config
from benchmarks.paper import RESULTS, imfl
from imfl_pl.checks.certification.goals.accuracy import AccuracyGoal
from imfl_pl.checks.certification.state import FileProof
from imfl_pl.items import item_ids
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.pool import draw
from imfl_pl.stats.proof import NextChecks
from imfl_pl.tables.write import write_table

TABLE = RESULTS / "next-file.csv"
KEY = ("set", "recording", "seed", "first_half")
RECORDINGS = {"phrasebank-75": "o4mini_investor", "banking77": "gpt-label"}
ACCURACY = 0.95
LEVEL = 0.9
Row = dict[str, Any]


class Cost(NamedTuple):
    """The person's answers for a half, and the true accuracy of its final labels."""

    labels: int
    accuracy: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with gpt_labels")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=list(RECORDINGS), default=list(RECORDINGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(2), help="100 and up are not kept")
    options = parser.parse_args()
    for seed, name in itertools.product(options.seeds, options.sets):
        folder = options.run_dir.absolute() / name / f"seed-{seed}"
        result = folder / "result.json"
        if not result.exists():
            shutil.rmtree(folder, ignore_errors=True)
            rows = runs.rows_of(name, options.data_dir)
            result.write_text(json.dumps(_measured(rows, RECORDINGS[name], seed, folder)))
        for found in json.loads(result.read_text()):
            row = {"set": name, "recording": RECORDINGS[name], "seed": seed} | found
            print(row, flush=True)
            if seed < 100:
                kept.update(TABLE, [row], KEY)


def _measured(rows: list[Row], recording: str, seed: int, folder: Path) -> list[Row]:
    """Split the rows at random. Each half is the first file once, and that run is the other order's fresh one."""
    labels = sorted({row["label"] for row in rows})
    confidence = f"{recording}_confidence" if f"{recording}_confidence" in rows[0] else None
    in_a = set(draw((row["text"] for row in rows), len(rows) // 2, seed))
    both = _written(folder / "both.jsonl", rows)
    files = {
        "a": _written(folder / "a.jsonl", [row for row in rows if row["text"] in in_a]),
        "b": _written(folder / "b.jsonl", [row for row in rows if row["text"] not in in_a]),
    }
    alone = {}
    for half, file in files.items():
        alone[half] = _certified(_fitted(folder / half, file, recording, confidence, labels, seed), file)
    found = []
    for first, second in itertools.permutations(files):
        row = {"first_half": first, "rows": len(_read(files[second])), "first": alone[first].labels}
        run = shutil.copytree(folder / first, folder / f"{first}-input")
        by_input, repeats = _certified_and_repeated(run, files[second], seed)
        run = shutil.copytree(folder / first, folder / f"{first}-appended")
        appended = _certified(run, files[second], "--data.pool", both, "--annotation.llm.path", both)
        for way, cost in {"input": by_input, "fresh": alone[second], "appended": appended}.items():
            row |= {way: cost.labels, f"{way}_accuracy": cost.accuracy}
        found.append(row | repeats)
    return found


def _written(path: Path, rows: list[Row]) -> Path:
    write_table(path, list(rows[0]), [list(row.values()) for row in rows])
    return path


def _fitted(run: Path, pool: Path, recording: str, confidence: str | None, labels: list[str], seed: int) -> Path:
    """Run the default method, with the LLM's answers in a column of the pool's file."""
    config = shared_config(pool, labels)
    llm = replaying(pool, recording, 200, 800)
    llm["annotation"]["llm"]["init_args"]["confidence_column"] = confidence
    config["data"]["test_fraction"] = None
    config["annotation"] |= llm["annotation"]
    path = saved(config | {"budget": llm["budget"]}, run.parent, run.name)
    with contextlib.redirect_stdout(io.StringIO()):
        imfl("fit", "--config", path, "--run_dir", run, "--seed_everything", seed)
    return run


def _certified(run: Path, half: Path, *arguments: object) -> Cost:
    """Certify, and count the person's answers since the last certificate, or else since the run began."""
    output = run.with_name(f"{run.name}-final.jsonl")
    with RunFolder(run).reading() as ledger:
        last = ledger.last_certificate()
    with contextlib.redirect_stdout(io.StringIO()):
        imfl("certify", run, "--accuracy", ACCURACY, "--confidence", LEVEL, "--output", output, *arguments)
    texts = {row["text"] for row in _read(half)}
    accuracy = np.mean([row["final_label"] == row["label"] for row in _read(output) if row["text"] in texts])
    with RunFolder(run).reading() as ledger:
        return Cost(len(item_ids(ledger.by_people(after=last.basis.last_answer if last else 0))), float(accuracy))


def _certified_and_repeated(run: Path, half: Path, seed: int) -> tuple[Cost, Row]:
    """Certify a half as an input, and repeat its random sheets from the last state in which none had been drawn."""
    undrawn: list[tuple[AccuracyGoal, FileProof]] = []
    next_checks = AccuracyGoal.next_checks

    def watched(goal: AccuracyGoal, proof: FileProof, *arguments: Any) -> NextChecks:
        if not proof.stakes.log_factor.any():
            undrawn.append((goal, proof))
        return next_checks(goal, proof, *arguments)

    with mock.patch.object(AccuracyGoal, "next_checks", watched):
        cost = _certified(run, half, "--input", half)
    goal, proof = undrawn[-1]
    state = goal.state
    gold = state.run.gold_labels()
    is_wrong = np.zeros(len(state.keys), bool)
    is_wrong[state.entries] = proof.final[state.entries] != state.codes(gold[key] for key in state.pool.ids)
    return cost, repeated(proof, goal.tolerance(), is_wrong, seed)


def _read(path: Path) -> list[Row]:
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


if __name__ == "__main__":
    main()
