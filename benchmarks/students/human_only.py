"""200 human labels and no LLM, beside SetFit with as many random ones. Needs `pip install setfit`."""

import csv
import functools
import json
import random
import time
from pathlib import Path
from typing import Any

from benchmarks.method.runs import Config, shared_config
from benchmarks.method.sets import SETS
from benchmarks.students.common import Row, both_students, measure_once, parser, rows_of
from imfl_pl import Classification
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.tables.write import write_table

NAMES = ("banking77-official", "phrasebank-75", "fomc", "banking77-numbered")
HUMAN = 200
_TIMED_STEPS = 6
Pairs = list[tuple[str, str]]


def split(name: str, data: Path, seed: int) -> tuple[Pairs, Pairs]:
    """The pool and the test set. A seed for tuning never sees Banking77's official test set."""
    if not name.startswith("banking77-"):
        rows = [
            (r["text"], r["label"]) for r in next(one for one in SETS if one.name == name).read(data / "gpt_labels")
        ]
    else:
        rows, test = (_banking(data / f"banking77/{part}.csv", name) for part in ("train", "test"))
        if seed < 100:
            return rows, test
    random.Random(seed).shuffle(rows)
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def _banking(path: Path, name: str) -> Pairs:
    names = json.loads(path.with_name("categories.json").read_text(encoding="utf-8"))
    with path.open(newline="", encoding="utf-8") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    return [(text, str(names.index(label))) for text, label in rows] if name.endswith("numbered") else rows


def config_of(pool: Pairs, test: Pairs, folder: Path) -> Config:
    for name, rows in (("pool", pool), ("test", test)):
        write_table(folder / f"{name}.jsonl", ["text", "label"], rows)
    config = shared_config(folder / "pool.jsonl", sorted({label for _, label in pool}))
    config["data"] |= {"test": str(folder / "test.jsonl"), "test_fraction": None}
    return config | {"budget": {"human": HUMAN, "llm": 0}}


def ours(pool: Pairs, test: Pairs, seed: int, folder: Path) -> Row:
    return both_students(config_of(pool, test, folder), folder, seed)


def setfit(pool: Pairs, test: Pairs, seed: int, seconds: float, folder: Path) -> Row:
    """Its defaults, but for the steps: as many as fit in `seconds`, with its schedule spread over those."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    texts, labels = zip(*random.Random(seed).sample(pool, HUMAN), strict=True)

    def trained(steps: int) -> tuple[Any, float]:
        model = SetFitModel.from_pretrained(DEFAULT_ENCODER)
        options = {"max_steps": steps, "seed": seed, "save_strategy": "no", "report_to": "none"}
        trainer = Trainer(model, TrainingArguments(str(folder), **options), Dataset.from_dict(examples))
        start = time.perf_counter()
        trainer.train_embeddings(list(texts), list(labels))
        spent = time.perf_counter() - start
        return trainer, spent

    examples = {"text": list(texts), "label": list(labels)}
    steps = int(seconds / (trained(_TIMED_STEPS)[1] / _TIMED_STEPS))
    trainer, spent = trained(steps)
    trainer.train_classifier(list(texts), list(labels))
    given = list(map(str, trainer.model.predict([text for text, _ in test])))
    metrics = Classification("?", sorted({label for _, label in pool})).metrics(given, [label for _, label in test])
    return {"f1": round(100 * metrics["f1_weighted"], 2), "steps": steps, "seconds": round(spent)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=NAMES, default=NAMES)
    arguments.add_argument("--only", choices=["ours", "setfit"])
    options = arguments.parse_args()
    for seed in options.seeds:
        for name in options.sets:
            key, parts = {"set": name, "seed": seed}, split(name, options.data_dir, seed)
            if options.only != "setfit":
                measure_once("human-only", key, options.run_dir, functools.partial(ours, *parts, seed))
            for row in rows_of("human-only") if options.only != "ours" and name in NAMES[:3] else ():
                if (row["set"], row["seed"]) == (name, str(seed)):
                    rival = functools.partial(setfit, *parts, seed, 2 * int(row["seconds"]))
                    measure_once("setfit", key, options.run_dir, rival)


if __name__ == "__main__":
    main()
