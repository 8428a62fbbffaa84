"""How many labels `imfl certify` takes, and how often its word fails, beside BARGAIN and ppi-python. It resumes."""

import argparse
import contextlib
import io
import itertools
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import kept
from benchmarks.guarantee import rivals, runs
from benchmarks.paper import RESULTS, imfl
from imfl_pl import Predictor
from imfl_pl.checks.certification.certify import Certifying
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import best_recipe
from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.stats.proof import Proof, Tolerance
from imfl_pl.stats.shares import label_counts

TABLES = {"EmbeddingProbe": RESULTS / "certify.csv", "TunedEncoder": RESULTS / "certify-tuned.csv"}
KEY = ("set", "recording", "seed")
ACCURACY, LEVEL = 0.95, 0.9
REPEATS, RIVAL_REPEATS = 40, 4  # for each seed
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
            if not (saved := run.with_suffix(".json")).exists():
                runs.make(name, recording, [seed], options.data_dir, root, options.student)
                saved.write_text(json.dumps(_measured(run, recording, seed)))
            row = {"set": name, "recording": recording, "seed": seed} | json.loads(saved.read_text())
            print(row, flush=True)
            kept.update(TABLES[options.student], [row] * (seed < 100), KEY)


def _measured(run: Path, recording: str, seed: int) -> Row:
    """One run of the whole command on a copy, and repeats of its random sheets."""
    before: list[tuple[Certifying, Proof, Tolerance, np.ndarray]] = []
    ask_person = Certifying._ask_person

    def watched(engine: Certifying, proof: Proof, rng: np.random.Generator) -> bool:
        before.append((engine, proof, engine.goal, engine.state.model.copy()))
        return ask_person(engine, proof, rng)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Certifying, "_ask_person", watched):
        copy, output = shutil.copytree(run, Path(folder, "run")), Path(folder, "final.jsonl")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            pool = ["--data.pool", run.parents[1] / "pool.jsonl"]
            imfl("certify", copy, "--accuracy", ACCURACY, "--confidence", LEVEL, "--output", output, "--json", *pool)
        rows, stated = list(map(json.loads, output.read_text().splitlines())), json.loads(printed.getvalue())
        with RunFolder(copy).reading() as ledger:
            requests = sum(answer.source == "llm" for answer in ledger.answers())
    task, (engine, *_) = Predictor(run).task, before[0]
    code = {label: place for place, label in enumerate(task.labels)} | {None: UNANSWERED}
    truth, final = (np.array([code[row[column]] for row in rows]) for column in ("label", "final_label"))
    llm = np.array([code[task.parse(row[recording] or "")] for row in rows])
    is_model = np.array([row["label_source"] == "model" for row in rows])
    both = is_model & (llm != UNANSWERED)
    # The last state in which nothing had been drawn.
    _, proof, goal, model = [one for one in before if not one[1].stakes.weight.any()][-1]
    by_entry = np.zeros(len(model), int)
    recoded = np.array([*(code[name] for name in engine.state.names), UNANSWERED])
    by_entry[engine.state.entries] = truth
    return {
        "rows": stated["rows"],
        "by_person": stated["by_person"],
        "sheets": len(before),
        "llm_answers": requests,
        "stated": stated["accuracy_at_least"],
        "accuracy": (final == truth).mean(),
        "model_right": (final == truth)[both].mean(),
        "llm_right": (llm == truth)[both].mean(),
        "model_confidence": np.mean([row["confidence"] for row in itertools.compress(rows, both)]),
        **_repeated(proof, goal, recoded[model], by_entry, len(task.labels), seed),
        **_of_rivals(run, rows, f"{recording}_confidence", truth, llm, stated["by_person"], seed),
    }


def _played(proof: Proof, goal: Tolerance, is_wrong: np.ndarray, rng: np.random.Generator) -> Proof:
    while proof.most_wrong(goal.risk) > goal.allowed:
        sheet, is_asked = proof.next_sheet(goal, rng), np.zeros(len(is_wrong), bool)
        is_asked[sheet.texts] = True
        stakes = proof.stakes.after(sheet.draw, is_asked) if sheet.draw else proof.stakes
        answers = {"is_answered": proof.is_answered | is_asked, "differs": proof.differs | (is_asked & is_wrong)}
        proof = replace(proof, stakes=stakes, **answers)
    return proof


def _repeated(start: Proof, goal: Tolerance, model: np.ndarray, truth: np.ndarray, labels: int, seed: int) -> Row:
    """`hidden` is the hardest case: the model is wrong only where it is surest, and just too often."""
    is_wrong, hidden, found = model != truth, np.zeros(len(truth), bool), []
    hidden[start.unchecked[np.argsort(start.doubts[start.unchecked])[: round(1.1 * goal.allowed)]]] = True
    counts, missed, widths = np.bincount(truth, minlength=labels), np.zeros(labels, int), []
    for repeat in range(REPEATS):
        proof, worst = (_played(start, goal, one, np.random.default_rng([seed, repeat])) for one in (is_wrong, hidden))
        final = np.where(proof.is_answered, truth, model)
        _, low, high = label_counts(proof, model, final, np.eye(labels), np.zeros(labels), LEVEL)
        missed += (counts < low) | (counts > high)
        widths.append((high - low).mean() / len(truth))
        fails = (
            is_wrong[proof.unchecked].sum() > proof.most_wrong(goal.risk),
            hidden[worst.unchecked].sum() > goal.allowed,
        )
        found.append((proof.is_answered.mean(), *fails))
    share, failed, failed_hidden = np.sum(found, 0).tolist()
    return {
        "repeats": REPEATS,
        "mean_by_person": share / REPEATS,
        "failed": int(failed),
        "failed_hidden": int(failed_hidden),
        "shares_missed": " ".join(map(str, missed)),
        "share_width": np.mean(widths),
    }


def _of_rivals(run: Path, rows: list[Row], column: str, truth: np.ndarray, llm: np.ndarray, n: int, seed: int) -> Row:
    """The judge has the run's own human labels, and the LLM's answer to every row. PPI is not charged for those."""
    with RunFolder(run).reading() as ledger:
        theirs = {answer.item.text for answer in ledger.answers() if answer.source == "human"}
    texts, labels = [row["text"].strip() for row in rows], np.eye(truth.max() + 1)
    embedder = Embedder(DEFAULT_ENCODER, best_recipe(DEFAULT_ENCODER))
    known, points = np.isin(texts, list(theirs)), smoothed(embedder.embed(texts))
    sure = np.where(llm == UNANSWERED, np.nan, [float(row.get(column) or "nan") for row in rows])
    human = np.where(known, truth, UNANSWERED)[:, None]
    beliefs = Judge(Evidence(points, human, llm[:, None], len(labels), confidences=sure[:, None])).verdicts[:, 0]
    rankings = {"judge": (beliefs[np.arange(len(rows)), llm], known)}
    rankings |= {"own": (np.nan_to_num(sure / np.nanmax(sure)), known & False)} if column in rows[0] else {}
    seeds, row = range(seed * RIVAL_REPEATS, (seed + 1) * RIVAL_REPEATS), dict[str, Any](bargain_own=None)
    for name, ranking in rankings.items():
        found = [rivals.bargain(truth, llm, *ranking, ACCURACY, 1 - LEVEL, one)[0] for one in seeds]
        row[f"bargain_{name}"] = np.mean(found)
    shares = labels[truth].mean(0)
    for name, predicted in {"llm": labels[llm] * (llm != UNANSWERED)[:, None], "judge": beliefs}.items():
        low, high = np.array(
            [list(rivals.ppi_intervals(labels[truth], predicted, n, 1 - LEVEL, one)) for one in seeds]
        ).T
        row[f"ppi_{name}_width"] = (high - low).mean()
        row[f"ppi_{name}_missed"] = ((shares[:, None] < low) | (shares[:, None] > high)).mean()
    return row


if __name__ == "__main__":
    main()
