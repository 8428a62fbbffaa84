import argparse
import re
from pathlib import Path

from benchmarks.method import __doc__ as description, collect, lora, runs, tables, trust
from benchmarks.method.sets import SETS

STUDIES = {"rivals": runs.rivals, "worth": runs.worth, "faults": runs.faults}


def main() -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("steps", nargs="+", choices=[*STUDIES, "outside", "collect", "trust", "tables", "lora"])
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=[one.name for one in SETS], help="default: all")
    parser.add_argument("--methods", default="", metavar="REGEX", help="run only those whose names match")
    parser.add_argument("--first-seed", type=int, default=0, help="tune on 100 and up, which are never reported")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--model", default="EleutherAI/pythia-70m", help="the student of `lora`")
    options = parser.parse_args()
    root, seeds = options.run_dir.absolute(), range(options.first_seed, options.first_seed + options.seeds)
    chosen = [one for one in SETS if one.name in (options.sets or [one.name])]
    for step in options.steps:
        if step == "lora":
            rows = SETS[0].read(options.data_dir / "gpt_labels")
            lora.run(rows, options.data_dir, root / "lora", seeds, options.model)
        elif step == "collect":
            for data_set in chosen:
                collect.gather(root, data_set)
            lora.gather(root / "lora")
        elif step == "trust":
            for data_set in chosen:
                trust.gather(root, data_set)
        elif step == "tables":
            tables.show()
        else:
            for data_set in chosen:
                folder, table = root / data_set.name, root / f"{data_set.name}.jsonl"
                shared = runs.shared_config(table, data_set.write(options.data_dir, table))
                if step == "outside":
                    collect.run_outside(shared, folder, seeds)
                else:
                    methods = STUDIES[step](data_set, table)
                    wanted = {name: one for name, one in methods.items() if re.search(options.methods, name)}
                    runs.compare(wanted, shared, folder, seeds.start, len(seeds))


main()
