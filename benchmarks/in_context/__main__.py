"""Every way of choosing in-context examples, by `imfl compare`. The same command resumes."""

import argparse
from pathlib import Path

from benchmarks import kept
from benchmarks.in_context.sets import PICKS, POOL, SETS, SHOTS, TESTED
from benchmarks.in_context.tables import KEY, SCORES, table
from benchmarks.method.runs import saved
from benchmarks.paper import imfl
from imfl_pl.cli.studies import METHODS
from imfl_pl.pool.pool import draw
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

SOLVED = 30
RETRIEVED = {"icl": {"retrieval": "similar", "shots": SHOTS, "nearest_last": True}}
ROWS: dict[str, dict] = {
    **{method: {"method": method, "count": PICKS} | RETRIEVED for method in METHODS[:-3]},
    "none": {"method": "Random", "count": 0},
    "probe": {"model": "EmbeddingProbe", "budget": {"human": PICKS, "rounds": 1}},
    "Random-4": {"method": "Random", "count": 4, "icl": {"retrieval": "fixed", "calibrate": True}},
    "Random-4-uncalibrated": {"method": "Random", "count": 4, "icl": {"retrieval": "fixed"}},
    **{method: {"method": method} for method in METHODS[-3:]},
    **{f"{method}-100": {"method": method, "count": 100} | RETRIEVED for method in ("Random", "FastVoteK")},
    "probe-100": {"model": "EmbeddingProbe", "budget": {"human": 100}},
}


def classes(name: str, data: Path, folder: Path, model: dict, seed: int, rows: list[str]) -> None:
    """Each seed draws its own pool and test texts. Rows that are in the results already are passed over."""
    labels, task = SETS[name].texts(data, development=False), SETS[name].task(data)
    drawn = [[text, labels[text]] for text in draw(labels, POOL + TESTED, seed + 1)]
    files = {"pool": drawn[:POOL], "test": drawn[POOL:]}
    for key, own in files.items():
        write_table(folder / f"{key}.jsonl", ["text", "label"], own)
    described = {"class_path": "Classification", "init_args": {"instruction": task.instruction, "labels": task.labels}}
    shared = {
        "data": {key: str(folder / f"{key}.jsonl") for key in files} | {"label_column": "label", "task": described},
        "model": model,
        "annotation": {"human": "GoldLabels"},
    }
    done = {tuple(row[column] for column in KEY) for row in (kept.read(SCORES) if SCORES.exists() else [])}
    for row in (row for row in rows if (_title(model), name, row, str(seed)) not in done):
        compare(name, {row: ROWS[row]}, shared, folder / row, seed)


def gsm8k(data: Path, folder: Path, model: dict) -> None:
    """Picks among 30 questions, and is tested on 30 others."""
    files = {"pool": "train_first1000.jsonl", "test": "test.jsonl"}
    for key, file in files.items():
        found = read_table(data / "gsm8k" / file, {})
        write_table(folder / f"{key}.jsonl", found.columns, [list(row.values()) for row in found.rows[:SOLVED]])
    shared = {"data": {key: str(folder / f"{key}.jsonl") for key in files}, "model": model}
    methods = {method: {"method": method} for method in ("Random", "ActivePrompt")}
    compare("gsm8k", methods, shared | {"icl": {"retrieval": "fixed"}, "count": 4}, folder, 0, "--config", "task/gsm8k")


def compare(name: str, methods: dict[str, dict], shared: dict, folder: Path, seed: int, *first: str) -> None:
    paths = [saved(config, folder, method) for method, config in methods.items()]
    arguments = [*first, "--config", saved(shared, folder, "shared"), "--metric", "accuracy"]
    imfl("compare", *paths, *arguments, "--seed_everything", seed, "--seeds", 1, "--run_dir", folder)
    columns = ("method", "seed", "human_labels", "accuracy")
    known = {"model": _title(shared["model"]), "set": name}
    rows = [known | {key: row[key] for key in columns} for row in kept.read(folder / "rounds.csv")]
    kept.update(SCORES, rows, KEY)  # of a method's rounds, the last stays


def _title(model: dict) -> str:
    return Path(model["init_args"]["name"]).name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=[*SETS, "gsm8k", "table"])
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--prompt-format", default="plain")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    model = {"class_path": "LoRAModule", "init_args": {"name": options.model, "prompt_format": options.prompt_format}}
    data, runs = options.data_dir, options.run_dir.absolute() / _title(model)
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for name in (name for name in options.sets if name in SETS):
            classes(name, data, runs / name / f"seed-{seed}", model, seed, options.rows)
    if "gsm8k" in options.sets:
        gsm8k(data, runs / "gsm8k", model)
    if "table" in options.sets:
        print(table())


if __name__ == "__main__":
    main()
