"""The best-first search on Banking77 with a tuned student, beside full scoring, 3 labels and lm-evaluation-harness.

Needs `pip install lm-eval`. The tuning resumes. The measurements are all made in one go, so that they can be compared.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.paper import imfl
from benchmarks.speed_contestants import Work, score_lm_eval
from imfl_pl import Classification, LoRAModule, Predictor
from imfl_pl.lm import search
from imfl_pl.lm.model import AnswerScores

MODEL, TUNED_ON, TEXTS = "HuggingFaceTB/SmolLM2-135M-Instruct", 1000, 100


def work(data: Path, name: str, count: int) -> Work:
    return Work(str(data), MODEL, "fp32", "cpu", "dolly", name, "score", "", count, {})


def tune(data: Path, run: Path) -> None:
    """On random texts of the training file. The texts that are scored come from the test file."""
    task, _ = work(data, "banking77", 0).load(0)
    arguments = ["--data.pool", data / "banking77/train.csv", "--data.label_column", "category"]
    arguments += ["--data.task", "Classification", "--data.task.instruction", task.instruction]
    arguments += ["--data.task.labels", json.dumps(task.labels), "--annotation.human", "GoldLabels"]
    arguments += ["--model", "LoRAModule", "--model.name", MODEL, "--model.prompt_format", "dolly"]
    arguments += ["--budget", f"{{human: {TUNED_ON}, rounds: 1}}", "--acquisition.strategy", "Random"]
    imfl("fit", *arguments, "--run_dir", run)


def timed(score: Callable[[list], list[AnswerScores]], prompts: list) -> tuple[float, np.ndarray]:
    """Texts a second, and the sums."""
    score(prompts[:2])
    start = time.perf_counter()
    scores = score(prompts)
    return len(prompts) / (time.perf_counter() - start), np.array([one.sums for one in scores])


def measure(data: Path, run: Path) -> dict[str, Any]:
    predictor = Predictor(run, LoRAModule(MODEL, prompt_format="dolly", precision="fp32"))
    lm, temperature = predictor.model.lm, predictor.temperature
    task, rows = work(data, "banking77", 0).load(TEXTS)
    other_task, other_rows = work(data, "phrasebank", 0).load(TEXTS)
    prompts, rates = [task.prompt(item) for item, _ in rows], dict[str, float]()
    three = Classification(task.instruction, task.labels[:: len(task.labels) // 3 + 1])
    for name, (own, texts) in {"3 of the labels": (three, rows), "phrasebank": (other_task, other_rows)}.items():
        rates[name], _ = timed(lambda some: lm.score(some, None), [own.prompt(item) for item, _ in texts])
    rates["in full"], sums = timed(lambda some: lm.score(some, None), prompts)
    exact, searches = softmax(sums / temperature, 1), {}
    for leftover in (search.LEFTOVER, 0.01):
        rate, found = timed(lambda some, most=leftover: lm.likeliest(some, most, temperature, None), prompts)
        gaps = np.abs(softmax(found / temperature, 1).max(1) - exact.max(1))
        same = int((found.argmax(1) == sums.argmax(1)).sum())
        searches[leftover] = {"rate": rate, "same_label": same, "largest_gap": gaps.max(), "mean_gap": gaps.mean()}
    peers = [replace(work(data, "banking77", 1), setting={"batch_size": size}) for size in (1, 4)]
    rates["lm-eval"] = score_lm_eval(max(peers, key=lambda one: score_lm_eval(replace(one, requests=8))["rate"]))[
        "rate"
    ]
    accuracy = np.mean([task.labels[best] == label for best, (_, label) in zip(sums.argmax(1), rows, strict=True)])
    return {"texts": TEXTS, "accuracy": accuracy, "temperature": temperature, "rates": rates, "searches": searches}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds financial_phrasebank/ and banking77/")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--results", type=Path, help="a JSON file; without one, it only tunes")
    options = parser.parse_args()
    tune(options.data_dir, options.run_dir)
    if options.results:
        options.results.write_text(json.dumps(measure(options.data_dir, options.run_dir), indent=2) + "\n")


if __name__ == "__main__":
    main()
