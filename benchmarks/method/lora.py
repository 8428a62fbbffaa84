"""The LoRA student on PhraseBank. Only its last round is tested, since testing each would take a fifth of the time."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks import kept, paper
from benchmarks.method import runs
from imfl_pl import Predictor
from imfl_pl.items import content_id
from imfl_pl.pool.pool import draw
from imfl_pl.project.config_files import find_config, read_config
from imfl_pl.tables.write import write_table

SCORES = paper.RESULTS / "method-lora.csv"
METHODS = ("default", "human-only", "paper")
_SCORED = 1000  # texts a round by human-only, about as many as the default scores


def run(rows: Sequence[dict[str, str]], data: Path, folder: Path, seeds: Sequence[int], model: str) -> None:
    labelled = {content_id(row["text"]): [row["text"], row["label"]] for row in reversed(rows)}
    margin = {"acquisition": {"strategy": {"class_path": "Margin", "init_args": {"sample_size": _SCORED}}}}
    human_only = runs.saved(runs.human_only() | margin, folder, "human-only")
    task = read_config(find_config("task/phrasebank"))["data"]["task"]
    for seed in seeds:
        tested = set(draw(labelled, round(len(labelled) / 5), seed))
        pool, test = folder / f"pool-{seed}.jsonl", folder / f"test-{seed}.jsonl"
        for path, is_test in ((pool, False), (test, True)):
            write_table(path, ["text", "label"], [row for key, row in labelled.items() if (key in tested) == is_test])
        given = {"pool": str(pool), "label_column": "label", "task": task}
        shared = ["--config", runs.saved({"data": given}, folder, f"data-{seed}"), "--model", "LoRAModule"]
        shared += ["--model.name", model, "--annotation.human", "GoldLabels"]
        shared += paper.replaying(data / "gpt_labels/fpb_75agree/gpt35_investor.jsonl")
        shared += ["--budget.human", 200, "--budget.llm", 800, "--seed_everything", seed]
        for method, config in zip(METHODS, ("method/default", human_only, "method/paper"), strict=True):
            run_dir = folder / model.rpartition("/")[2] / f"{method}/seed-{seed}"
            if not (result := run_dir / "test.json").is_file():
                paper.imfl("fit", *shared, "--config", config, "--run_dir", run_dir)
                result.write_text(json.dumps(Predictor(run_dir).test(test)), encoding="utf-8")


def gather(folder: Path) -> None:
    rows = [
        {"model": path.parents[2].name, "method": path.parents[1].name, "seed": path.parent.name.removeprefix("seed-")}
        | json.loads(path.read_bytes())
        for path in sorted(folder.glob("*/*/seed-*/test.json"))
    ]
    kept.update(SCORES, rows, ("model", "method", "seed"))


def scores() -> dict[str, dict[str, list[float]]]:
    """By model and method, each seed's weighted F1 in points."""
    found: dict[str, dict[str, list[float]]] = {}
    for row in kept.read(SCORES):
        methods = found.setdefault(row["model"], {method: [] for method in METHODS})
        methods[row["method"]].append(100 * float(row["f1_weighted"]))
    return found
