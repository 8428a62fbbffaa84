"""How many labels `imfl certify` takes, and how often its word fails, beside BARGAIN. It resumes."""

import argparse
import contextlib
import io
import itertools
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import kept
from benchmarks.guarantee import rivals, runs
from benchmarks.guarantee.replay import repeated
from benchmarks.paper import RESULTS, imfl
from imfl_pl import Predictor
from imfl_pl.checks.certification.goals.accuracy import AccuracyGoal
from imfl_pl.checks.certification.state import FileProof
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import best_recipe
from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.stats.proof import NextChecks, Proof

TABLES = {"EmbeddingProbe": RESULTS / "certify.csv", "TunedEncoder": RESULTS / "certify-tuned.csv"}
KEY = ("set", "recording", "seed")
ACCURACY = 0.95
LEVEL = 0.9
RIVAL_REPEATS = 4  # for each seed
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with gpt_labels and stance")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=list(runs.RECORDINGS), default=list(runs.RECORDINGS))
    parser.add_argument("--recordings", nargs="+", help="default: all")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(5), help="100 and up are for tuning, and not kept"
    )
    parser.add_argument("--student", choices=list(TABLES), default="EmbeddingProbe")
    options = parser.parse_args()
    root = options.run_dir.absolute() / options.student
    for seed, name in itertools.product(options.seeds, options.sets):
        for recording in (one for one in runs.RECORDINGS[name] if one in (options.recordings or [one])):
            run = root / name / recording / f"seed-{seed}"
            saved = run.with_suffix(".json")
            if not saved.exists():
                runs.make(name, recording, [seed], options.data_dir, root, options.student)
                saved.write_text(json.dumps(_measured(run, recording, seed)))
            row = {"set": name, "recording": recording, "seed": seed} | json.loads(saved.read_text())
            print(row, flush=True)
            kept.update(TABLES[options.student], [row] * (seed < 100), KEY)


def _measured(run: Path, recording: str, seed: int) -> Row:
    """Run the whole command once on a copy, and repeat its random sheets."""
    undrawn: list[tuple[AccuracyGoal, Proof, np.ndarray]] = []  # the states in which nothing had been drawn
    next_checks = AccuracyGoal.next_checks

    def watched(goal: AccuracyGoal, proof: FileProof, *arguments: Any) -> NextChecks:
        if not proof.stakes.log_factor.any():
            undrawn.append((goal, proof, goal.state.model.copy()))
        return next_checks(goal, proof, *arguments)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(AccuracyGoal, "next_checks", watched):
        copy = shutil.copytree(run, Path(folder, "run"))
        output = Path(folder, "final.jsonl")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            pool = ["--data.pool", run.parents[1] / "pool.jsonl"]
            imfl("certify", copy, "--accuracy", ACCURACY, "--confidence", LEVEL, "--output", output, "--json", *pool)
        rows = list(map(json.loads, output.read_text().splitlines()))
        stated = json.loads(printed.getvalue())
        with RunFolder(copy).reading() as ledger:
            requests = len(ledger.by_llms())
            sheets = {question.ask for question in ledger.questions_for("certificate") if question.is_human}
    task = Predictor(run).task
    code = {label: place for place, label in enumerate(task.labels)} | {None: UNANSWERED}
    truth = np.array([code[row["label"]] for row in rows])
    final = np.array([code[row["final_label"]] for row in rows])
    llm = np.array([code[task.parse(row[recording] or "")] for row in rows])
    is_model = np.array([row["label_source"] == "model" for row in rows])
    both = is_model & (llm != UNANSWERED)
    goal, proof, model = undrawn[-1]
    entries = goal.state.entries
    recoded = np.array([*(code[name] for name in goal.state.names), UNANSWERED])
    is_wrong = np.zeros(len(model), bool)
    is_wrong[entries] = recoded[model[entries]] != truth
    return {
        "rows": stated["rows"],
        "by_person": stated["by_person"],
        "sheets": len(sheets),
        "llm_answers": requests,
        "stated": stated["accuracy_at_least"],
        "accuracy": (final == truth).mean(),
        "model_right": (final == truth)[both].mean(),
        "llm_right": (llm == truth)[both].mean(),
        "model_confidence": np.mean([row["confidence"] for row in itertools.compress(rows, both)]),
        **repeated(proof, goal.tolerance(), is_wrong, seed),
        **_of_bargain(run, rows, f"{recording}_confidence", truth, llm, seed),
    }


def _of_bargain(run: Path, rows: list[Row], column: str, truth: np.ndarray, llm: np.ndarray, seed: int) -> Row:
    """Give it the LLM's own ranking, and that of a judge with the run's human labels and the LLM's every answer."""
    with RunFolder(run).reading() as ledger:
        theirs = {answer.item.text for answer in ledger.by_people()}
    texts = [row["text"].strip() for row in rows]
    known = np.isin(texts, list(theirs))
    points = smoothed(Embedder(DEFAULT_ENCODER, best_recipe(DEFAULT_ENCODER)).embed(texts))
    sure = np.where(llm == UNANSWERED, np.nan, [float(row.get(column) or "nan") for row in rows])
    human = np.where(known, truth, UNANSWERED)[:, None]
    beliefs = Judge(Evidence(points, human, llm[:, None], truth.max() + 1, confidences=sure[:, None])).verdicts[:, 0]
    rankings = {"judge": (beliefs[np.arange(len(rows)), llm], known)}
    if column in rows[0]:
        rankings["own"] = (np.nan_to_num(sure / np.nanmax(sure)), np.zeros_like(known))
    seeds = range(seed * RIVAL_REPEATS, (seed + 1) * RIVAL_REPEATS)
    row: Row = {"bargain_own": None}
    for name, ranking in rankings.items():
        found = [rivals.bargain(truth, llm, *ranking, ACCURACY, 1 - LEVEL, one)[0] for one in seeds]
        row[f"bargain_{name}"] = np.mean(found)
    return row


if __name__ == "__main__":
    main()
