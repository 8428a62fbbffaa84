"""Embedding, the exported model, the first sheet and refusals. Run it on idle cores."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks import kept
from benchmarks.method.sets import SETS
from benchmarks.paper import RESULTS
from imfl_pl import Predictor, export_model
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import Recipe, best_recipe
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.saved_rows import load_rows
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.predict.shipping.predict import Model
from imfl_pl.tables.write import write_table

Figures = Iterator[tuple[str, float]]
_TIMED_TEXTS, _REPEATS = 256, 3


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def throughput(texts: Sequence[str], export: Path) -> Figures:
    """They take turns, so that a busy moment of the machine hits them alike."""
    from sentence_transformers import SentenceTransformer

    contestants: dict[str, Callable[[list[str]], object]] = {
        "sentence-transformers": SentenceTransformer(DEFAULT_ENCODER).encode,
        "embedding in 32 bits": Embedder(DEFAULT_ENCODER, Recipe())._encode,
        "embedding": Embedder(DEFAULT_ENCODER, best_recipe(DEFAULT_ENCODER))._encode,
        "export": Model(export).predict,
    }
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for repeat in range(-1, _REPEATS):
        some = random.Random(repeat).sample(texts, 16 if repeat < 0 else _TIMED_TEXTS)
        for name, run in contestants.items():
            times[name].append(_seconds(lambda: run(some)))  # noqa: B023
    yield from ((f"texts a second, {name}", _TIMED_TEXTS / median(own[1:])) for name, own in times.items())


def exported(run: Path, export: Path, gold: dict[str, str]) -> Figures:
    predictor, texts = Predictor(run), [row.text for row in load_rows(RunFolder(run).pool_path) if row.left_out]
    labels = [answer["label"] for answer in Model(export).predict(texts)]
    yield "F1, export", 100 * predictor.task.metrics(labels, [gold[text] for text in texts])["f1_weighted"]
    yield "F1, run", 100 * predictor.fit.metrics["f1_weighted"]
    yield "MB on the disk", sum(file.stat().st_size for file in export.iterdir()) / 1e6
    starts = []
    for _ in range(_REPEATS):
        start, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen([sys.executable, export / "predict.py"], stdin=pipe, stdout=pipe, bufsize=0) as process:
            process.stdin.write(f"{texts[0]}\n".encode())
            assert json.loads(process.stdout.readline())["label"] == labels[0]
            seconds, status = time.perf_counter() - start, Path(f"/proc/{process.pid}/status").read_text()
        starts.append((seconds, int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6))
    yield from zip(
        ("seconds to the first answer", "MB at the peak"), map(median, zip(*starts, strict=True)), strict=True
    )


def _imfl(folder: Path, *arguments: str, code: int) -> float:
    places = {"PYTHONPATH": str(Path(__file__).parents[2]), "IMFL_CACHE_DIR": str(folder / "cache")}
    start, command = time.perf_counter(), [sys.executable, "-m", "imfl_pl", *arguments]
    ended = subprocess.run(command, cwd=folder, env=os.environ | places, capture_output=True, text=True)
    assert ended.returncode == code, ended.stderr
    return time.perf_counter() - start


def first_sheet(texts: Sequence[str], folder: Path) -> Figures:
    """Each text is the first 40 words of some sentences in a row. The cache is empty."""
    rows = [[" ".join(" ".join(texts[start : start + 9]).split()[:40])] for start in range(3000)]
    write_table(folder / "pool.csv", ["text"], rows)
    _imfl(folder, "init", "pool.csv", "--instruction", "Which?", "--labels", "good,bad,neither", code=0)
    yield "seconds to the first sheet", _imfl(folder, "fit", "--config", "imfl.yaml", code=75)


def refusals(run: Path, folder: Path) -> Figures:
    starts = [[name, "--config", "imfl.yaml"] for name in ("plan", "fit", "select", "pilot")]
    starts += [["compare", "method/default", "--config", "imfl.yaml"], ["evaluate", str(run)], ["icl", str(run)]]
    starts += [["certify", str(run), "--accuracy", "0.9", "--output", "o.csv"]]
    commands = [[*start, "--data.text_column", "body"] for start in starts]
    column = ["--input", "pool.csv", "--text_column", "body"]
    commands += [[name, str(run), *column] for name in ("test", "evaluate", "icl")]
    commands += [["predict", str(run), *column, "--output", "o.csv"], ["import", str(run), *column]]
    commands += [["init", "pool.csv", "--text_column", "body", "--output", "other.yaml"]]
    yield "seconds to a refusal", max(_imfl(folder, *words, code=2) for words in commands)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--run-dir", type=Path, required=True, help="a folder for this script, which it empties")
    parser.add_argument("--run", type=Path, required=True, help="a finished run of `recordings` on phrasebank-75")
    options = parser.parse_args()
    root, run = options.run_dir.absolute() / "speed", options.run.absolute()
    shutil.rmtree(root, ignore_errors=True)
    export_model(run, export := root / "model")
    gold = {row["text"].strip(): row["label"] for row in SETS[0].read(options.data_dir / "gpt_labels")}
    parts = [throughput(list(gold), export), exported(run, export, gold), first_sheet(list(gold), root)]
    for name, value in (figure for part in [*parts, refusals(run, root)] for figure in part):
        print(f"{name}: {value:.2f}", flush=True)
        kept.update(RESULTS / "students-speed.csv", [{"figure": name, "value": round(value, 2)}], ["figure"])


if __name__ == "__main__":
    main()
