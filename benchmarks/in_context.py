"""Every way of choosing in-context examples, by `imfl compare`. The same command resumes."""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.method.runs import saved
from benchmarks.paper import RESULTS, imfl
from imfl_pl.cli.studies import METHODS
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.intervals import mean_interval
from imfl_pl.pool import draw
from imfl_pl.tables import read_table, write_table

POOL, TESTED, SOLVED = 300, 200, 30
SCORES = RESULTS / "in-context.csv"
TIED_MODEL = "distilbert/distilgpt2"  # learns the latent concepts, whichever model is prompted
NO_MODEL = METHODS[:5]
TREC = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "thing",
    "HUM": "person",
    "LOC": "place",
    "NUM": "number",
}
SST5 = dict(zip("01234", ["terrible", "bad", "okay", "good", "great"], strict=True))
SETS = {
    "trec": ("trec/train_5500.label", "latin-1", TREC, "What kind of answer does this question ask for?"),
    "sst5": ("sst5/stsa.fine.train", "utf-8", SST5, "What does this review say of the film?"),
}


def classes(name: str, data: Path, folder: Path, model: str, seeds: range) -> None:
    """Each seed splits the same 500 texts anew."""
    file, encoding, names, instruction = SETS[name]
    lines = (line.partition(" ") for line in (data / file).read_text(encoding).split("\n") if line)
    labels = {text: names[code.partition(":")[0]] for code, _, text in lines}
    write_table(
        pool := folder / "texts.jsonl", ["text", "label"], [[t, labels[t]] for t in draw(labels, POOL + TESTED, 0)]
    )
    task = {"class_path": "Classification", "init_args": {"instruction": instruction, "labels": list(names.values())}}
    shared = {
        "data": {"pool": str(pool), "label_column": "label", "test_fraction": TESTED / (POOL + TESTED), "task": task},
        "model": {"class_path": "LoRAModule", "init_args": {"name": model}},
        "annotation": {"human": "GoldLabels"},
    }
    retrieved = {"icl": {"retrieval": "similar", "shots": 5, "nearest_last": True}}
    methods = {method: {"method": method, "count": 18} | retrieved for method in METHODS[:-3]}
    methods |= {method: {"method": method} for method in METHODS[-3:]}
    methods["LatentConcept"] = {"method": {"class_path": "LatentConcept", "init_args": {"model": TIED_MODEL}}}
    methods["Random-4"] = {"method": "Random", "count": 4, "icl": {"retrieval": "fixed", "calibrate": True}}
    methods |= {f"{method}-100": {"method": method, "count": 100} | retrieved for method in NO_MODEL}
    methods["probe-100"] = {"model": "EmbeddingProbe", "budget": {"human": 100}}
    compare(methods, shared, folder, seeds)


def gsm8k(data: Path, folder: Path, model: str) -> None:
    """Picks among 30 questions, and is tested on 30 others."""
    files = {"pool": "train_first1000.jsonl", "test": "test.jsonl"}
    for key, file in files.items():
        table = read_table(data / "gsm8k" / file, {})
        write_table(folder / f"{key}.jsonl", table.columns, [list(row.values()) for row in table.rows[:SOLVED]])
    shared = {
        "data": {key: str(folder / f"{key}.jsonl") for key in files},
        "model": {"class_path": "LoRAModule", "init_args": {"name": model}},
        "icl": {"retrieval": "fixed"},
        "count": 4,
    }
    methods = {method: {"method": method} for method in ("Random", "ActivePrompt")}
    compare(methods, shared, folder, range(1), "--config", "task/gsm8k")


def compare(methods: dict[str, dict], shared: dict, folder: Path, seeds: range, *first: str) -> None:
    paths = [saved(config, folder, name) for name, config in methods.items()]
    arguments = [*first, "--config", saved(shared, folder, "shared"), "--metric", "accuracy"]
    imfl("compare", *paths, *arguments, "--seed_everything", seeds.start, "--seeds", len(seeds), "--run_dir", folder)
    columns = ("method", "seed", "human_labels", "accuracy")
    rows = [{"set": folder.name} | {key: row[key] for key in columns} for row in kept.read(folder / "rounds.csv")]
    kept.update(SCORES, rows, ("set", "method", "seed"))  # of a method's rounds, the last stays


def table() -> str:
    """Each method's lead is over random picks of its own kind, paired by seed."""
    accuracy: dict[tuple[str, str], list[float]] = {}
    labels: dict[str, int] = {}
    for row in kept.read(SCORES):
        accuracy.setdefault((row["set"], row["method"]), []).append(100 * float(row["accuracy"]))
        labels[row["method"]] = max(labels.get(row["method"], 0), int(row["human_labels"]))
    groups = [METHODS[:-3], ["Random-4", *METHODS[-3:]], [f"{name}-100" for name in (*NO_MODEL, "probe")]]
    titles = {name: title for name, title in {"trec": "TREC", "sst5": "SST-5"}.items() if (name, "Random") in accuracy}
    rows = []
    for baseline, method in ((group[0], method) for group in groups for method in group):
        cells = [method, str(labels[method])]
        for name in titles:
            ours, theirs = accuracy[name, method], accuracy[name, baseline]
            leads = [one - other for one, other in zip(ours, theirs, strict=True)]
            interval = " ({:+.0f} to {:+.0f})".format(*bounds) if (bounds := mean_interval(leads)) else ""
            cells += [f"{fmean(ours):.1f}", f"{fmean(leads):+.1f}{interval}" * (method != baseline)]
        rows.append(cells)
    columns = [column for title in titles.values() for column in (title, "Over random")]
    return markdown_table(["Method", "Most labels", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=[*SETS, "gsm8k", "table"])
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--model", default="EleutherAI/pythia-70m")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in options.sets:
        folder = options.run_dir.absolute() / name
        if name == "table":
            print(table())
        elif name == "gsm8k":
            gsm8k(options.data_dir, folder, options.model)
        else:
            classes(name, options.data_dir, folder, options.model, seeds)


if __name__ == "__main__":
    main()
