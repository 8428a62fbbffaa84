"""Time and memory as the pool, the input of `predict` and the number of rounds grow. Each case has its own process."""

import argparse
import csv
import json
import os
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from transformers import AutoTokenizer

from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, Predictor, certify, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TICKETS = read_table(Path(__file__).parents[1] / "configs/demo_tickets.csv", {"text": "", "label": ""}).rows
CASES = [("fit", 3000), ("fit", 1_000_000), ("predict", 10_000), ("predict", 100_000), ("rounds", 30)]
CASES += [("certify", 100_000), ("certify", 1_000_000)]


def texts(count: int, seed: int) -> Iterator[list[str]]:
    """The demo's tickets, each cut short and made distinct by a number."""
    rng = random.Random(seed)
    for number in range(count):
        ticket = rng.choice(TICKETS)
        yield [f"{' '.join(ticket['text'].split()[:12])} ({seed}-{number})", ticket["label"]]


class Clock(Callback):
    """At the start of each fit: the seconds so far, embedding aside; the texts embedded; and the memory in use."""

    def __init__(self) -> None:
        self.start, self.embedding, self.embedded = time.perf_counter(), 0.0, 0
        self.marks: list[tuple[float, int, float]] = []
        encode = Embedder._encode

        def timed(embedder: Embedder, batch: Sequence[str]) -> np.ndarray:
            start, vectors = time.perf_counter(), encode(embedder, list(batch))
            self.embedding, self.embedded = self.embedding + time.perf_counter() - start, self.embedded + len(batch)
            return vectors

        Embedder._encode = timed

    def on_fit_start(self, trainer: Trainer | None = None, module: LightningModule | None = None) -> None:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        self.marks.append((time.perf_counter() - self.start - self.embedding, self.embedded, pages * 4096 / 1e9))


def fit(folder: Path, rows: int, rounds: int = 5) -> dict[str, Any]:
    write_table(pool := folder / "pool.csv", ["text", "label"], texts(rows, 0))
    write_table(test := folder / "test.csv", ["text", "label"], texts(200, 1))
    task = Classification("Which team?", sorted({ticket["label"] for ticket in TICKETS}))

    def run(*others: Callback) -> None:
        data = ActiveDataModule(pool, task, test, label_column="label", encoder=ENCODER)
        budget = BudgetDecay(200, 800, rounds, schedule="halving" if rounds == 5 else "equal")
        callbacks = [Annotation(GoldLabels(), GoldLabels()), budget, *others]
        fit_rounds(EmbeddingProbe(), data, callbacks=callbacks, run_dir=folder / "run")

    run(clock := Clock())
    clock.on_fit_start()
    run()
    clock.on_fit_start()
    seconds, embedded, memory = zip(*clock.marks, strict=True)
    *each_fit, reopening = (round(after - before, 2) for before, after in pairwise(seconds))
    return {
        "opening_seconds": round(seconds[0], 1),
        "reopening_seconds": reopening,
        "seconds_by_fit": each_fit,
        "embedded_by_fit": [after - before for before, after in pairwise(embedded[:-1])],
        "gb_by_fit": [round(one, 3) for one in memory[1:-1]],
    }


def predict(folder: Path, rows: int) -> dict[str, Any]:
    write_table(source := folder / "input.csv", ["text", "label"], texts(rows, 2))
    start = time.perf_counter()
    Predictor(folder.with_name("fit-3000") / "run").predict_file(source, folder / "output.csv")
    return {"seconds": round(time.perf_counter() - start, 1)}


def certified(folder: Path, rows: int) -> dict[str, Any]:
    """The encoder averages random word vectors, since a real one would take hours. One label in 50 is random."""
    static = StaticEmbedding(AutoTokenizer.from_pretrained(ENCODER), embedding_dim=384)
    SentenceTransformer(modules=[static]).save(encoder := str(folder / "encoder"), create_model_card=False)
    rng, labels = random.Random(0), sorted({ticket["label"] for ticket in TICKETS})
    noisy = ([text, rng.choice(labels) if rng.random() < 0.02 else label] for text, label in texts(rows, 0))
    write_table(pool := folder / "pool.csv", ["text", "label"], noisy)
    data = ActiveDataModule(pool, Classification("Which team?", labels), label_column="label", encoder=encoder)
    parts = {"callbacks": [Annotation(GoldLabels(), GoldLabels()), BudgetDecay(200, 800)], "run_dir": folder / "run"}
    fit_rounds(EmbeddingProbe(), data, **parts)
    start, output = time.perf_counter(), folder / "final.csv"
    result = certify(EmbeddingProbe(), data, accuracy=0.95, output=output, **parts)
    seconds = round(time.perf_counter() - start)
    with output.open(newline="", encoding="utf-8-sig") as file:
        right = sum(row["final_label"] == row["label"] for row in csv.DictReader(file)) / rows
    ledger = round((folder / "run/ledger.sqlite").stat().st_size / 1e6)
    stated = {"by_person": result.by_person, "stated": result.accuracy_at_least}
    return {"seconds": seconds, **stated, "accuracy": right, "ledger_mb": ledger}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--case", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        kind, size = options.case[0], int(options.case[1])
        folder = options.run_dir / f"{kind}-{size}"
        os.environ["IMFL_CACHE_DIR"] = str(folder / "cache")
        cases = {"fit": fit, "predict": predict, "certify": certified}
        figures = fit(folder, 3000, size) if kind == "rounds" else cases[kind](folder, size)
        peak = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)
        (folder / "figures.json").write_text(json.dumps({"case": kind, "size": size, "peak_gb": peak} | figures))
        return
    for kind, size in CASES:
        if not (figures_path := options.run_dir / f"{kind}-{size}/figures.json").is_file():
            command = [sys.executable, "-m", "benchmarks.large_pool", *sys.argv[1:], "--case", kind, str(size)]
            subprocess.run(command, check=True)
        print(figures_path.read_text(), flush=True)


if __name__ == "__main__":
    main()
