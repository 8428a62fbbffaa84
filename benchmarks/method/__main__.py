import argparse
import shutil
from pathlib import Path

from benchmarks import paper
from benchmarks.method import __doc__ as description
from benchmarks.method import collect, runs, tables
from benchmarks.method.sets import SETS

STUDIES = {"rivals": runs.rivals, "worth": runs.worth, "faults": runs.faults}


def lora(data: Path, folder: Path, student: str) -> None:
    """Human-only scores 1,000 texts a round, about as many as the default does."""
    recording = paper.replaying(data / "gpt_labels/fpb_75agree/gpt35_investor.jsonl")
    model = ["--model", "LoRAModule", "--model.name", student]
    human_only = runs.human_only() | {
        "acquisition": {"strategy": {"class_path": "Margin", "init_args": {"sample_size": 1000}}}
    }
    methods = ["method/default", "method/paper", runs.saved(human_only, folder, "human-only")]
    budget = ["--budget.human", 200, "--budget.llm", 800]
    paper.imfl("compare", *methods, *paper.phrasebank(data), *recording, *model, *budget, "--run_dir", folder)
    shutil.copy(folder / "results.csv", paper.RESULTS / "method-lora.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("steps", nargs="+", choices=[*STUDIES, "outside", "collect", "tables", "lora"])
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=[one.name for one in SETS], help="default: all")
    parser.add_argument("--first-seed", type=int, default=0, help="tune on 100 and up, which are never reported")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--student", default="EleutherAI/pythia-70m", help="the model of the step `lora`")
    options = parser.parse_args()
    root, seeds = options.run_dir.absolute(), range(options.first_seed, options.first_seed + options.seeds)
    chosen = [one for one in SETS if one.name in (options.sets or [one.name])]
    for step in options.steps:
        if step == "lora":
            lora(options.data_dir, root / "lora", options.student)
        elif step == "collect":
            collect.gather(root)
        elif step == "tables":
            tables.show()
        else:
            for data_set in chosen:
                folder, table = root / data_set.name, root / f"{data_set.name}.jsonl"
                shared = runs.shared_config(table, data_set.write(options.data_dir, table))
                if step == "outside":
                    collect.run_outside(shared, folder, seeds)
                else:
                    runs.compare(STUDIES[step](data_set, table), shared, folder, seeds.start, len(seeds))


main()
