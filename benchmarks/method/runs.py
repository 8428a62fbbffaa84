"""The methods as configs, and the `imfl compare` that runs them on a data set."""

from pathlib import Path
from typing import Any

import yaml

from benchmarks.method.sets import DataSet
from benchmarks.paper import imfl
from imfl_pl.project.config_files import find_config, read_config

Config = dict[str, Any]
HUMAN_BUDGETS = (200, 100, 50)
PENALTIES = (0.005, 0.03, 0.15)
USELESS = ("random", "constant")
_SLIPSHOD = {"annotation": {"human": "benchmarks.method.people.WrongOneInTen"}}


def stacked(*configs: Config) -> Config:
    keys = dict.fromkeys(key for config in configs for key in config)
    return {key: {k: v for config in configs for k, v in config.get(key, {}).items()} for key in keys}


def replaying(table: Path, column: str, human: int, llm: int) -> Config:
    annotator = {"class_path": "ReplayAnnotator", "init_args": {"path": str(table), "label_column": column}}
    return {"annotation": {"llm": annotator}, "budget": {"human": human, "llm": llm}}


def human_only() -> Config:
    return stacked(read_config(find_config("experiment/human-only")), {"budget": {"human": 200}})


def rivals(data_set: DataSet, table: Path) -> dict[str, Config]:
    """The default with 200 human labels, and the three that it must never be behind."""
    methods = {"human-only": human_only()}
    for name, llm in data_set.llm_budgets.items():
        methods[f"{name}.default-200"] = replaying(table, name, 200, llm)
        paper = read_config(find_config("method/paper"))
        methods[f"{name}.paper"] = stacked(paper, replaying(table, name, 200, min(llm, 800)))
        for targets in ("Targets", "TwoMeans"):
            mixed = {"acquisition": {"strategy": "Random"}, "budget": {"rounds": 1}, "data": {"targets": targets}}
            methods[f"{name}.mixed-{targets}"] = stacked(mixed, replaying(table, name, 200, llm))
    return methods


def worth(data_set: DataSet, table: Path) -> dict[str, Config]:
    """Smaller budgets, and the curve of random human labels that they are read against."""
    methods = {}
    for name, llm in data_set.llm_budgets.items():
        methods |= {f"{name}.default-{human}": replaying(table, name, human, llm) for human in HUMAN_BUDGETS[1:]}
    budget = {"human": data_set.most_random, "llm": 0, "rounds": data_set.most_random // 100, "schedule": "equal"}
    for l2 in PENALTIES:
        model = {"class_path": "EmbeddingProbe", "init_args": {"l2": l2}}
        methods[f"random-{l2}"] = {"acquisition": {"strategy": "Random"}, "budget": budget, "model": model}
    return methods


def faults(data_set: DataSet, table: Path) -> dict[str, Config]:
    methods = {
        f"{name}.default-200": replaying(table, name, 200, max(data_set.llm_budgets.values())) for name in USELESS
    }
    methods["no-llm"] = {"budget": {"human": 200, "llm": 0}}
    return methods | {f"slipshod.{name}": stacked(one, _SLIPSHOD) for name, one in rivals(data_set, table).items()}


def shared_config(table: Path, labels: list[str]) -> Config:
    task = {"class_path": "Classification", "init_args": {"instruction": "Which label?", "labels": labels}}
    data = {"pool": str(table), "label_column": "label", "test_fraction": 0.2, "task": task}
    return {"data": data, "model": "EmbeddingProbe", "annotation": {"human": "GoldLabels"}}


def saved(config: Config, folder: Path, name: str) -> Path:
    path = folder / f"configs/{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def compare(methods: dict[str, Config], shared: Config, folder: Path, first_seed: int, seeds: int) -> None:
    paths = [saved(config, folder, name) for name, config in methods.items()]
    shared_path = saved(shared | {"seed_everything": first_seed}, folder, "shared")
    imfl("compare", *paths, "--config", shared_path, "--seeds", seeds, "--run_dir", folder)
