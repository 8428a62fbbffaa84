"""The finished runs that the checks start from: the default method and a simulated person."""

import csv
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.method.runs import replaying, saved, shared_config
from benchmarks.method.sets import SETS, Rows
from benchmarks.paper import imfl
from imfl_pl import read_status
from imfl_pl.pool.pool import draw
from imfl_pl.tables.write import write_table

RECORDINGS = {one.name: list(one.llm_budgets) for one in SETS} | {"stance": ["gpt4o"]}
RECORDINGS["phrasebank-75"] += ["useless", "miscalibrated"]
_UNSEEN_SHARE = 0.2


def rows_of(name: str, data: Path) -> Rows:
    """One for each distinct text. A recording's confidence is in the column of its name and `_confidence`."""
    if name == "stance":
        with (data / "stance/gpt4o.csv").open(newline="", encoding="utf-8") as file:
            names = {"text": "text", "label": "Y", "gpt4o": "Yhat (GPT4o)", "gpt4o_confidence": "confidence"}
            rows = [{ours: row[theirs] for ours, theirs in names.items()} for row in csv.DictReader(file)]
    else:
        rows = next(one for one in SETS if one.name == name).read(data / "gpt_labels")
    rows = list({" ".join(row["text"].split()): row for row in reversed(rows)}.values())[::-1]
    return list(_with_confidences_and_bad_llms(rows, data)) if name == "phrasebank-75" else rows


def _with_confidences_and_bad_llms(rows: Rows, data: Path) -> Iterator[dict[str, Any]]:
    """`useless` answers at random. `miscalibrated` has o4-mini's labels, and is sure of most of the wrong ones."""
    stated, rng = {}, random.Random(0)
    for name in ("gpt35_investor", "o4mini_investor"):
        with (data / f"gpt_labels/fpb_75agree/{name}.jsonl").open(encoding="utf-8") as file:
            stated[f"{name}_confidence"] = {one["text"]: one["confidence"] for one in map(json.loads, file)}
    labels = sorted({row["label"] for row in rows})
    for row in rows:
        is_sure = rng.random() < (0.3 if row["o4mini_investor"] == row["label"] else 0.8)
        bad = {"useless": rng.choice(labels), "useless_confidence": rng.randrange(50, 101)}
        bad |= {"miscalibrated": row["o4mini_investor"], "miscalibrated_confidence": 99 if is_sure else 55}
        yield row | {column: values[row["text"]] for column, values in stated.items()} | bad


def make(
    name: str, recording: str, seeds: Sequence[int], data: Path, root: Path, student: str = "EmbeddingProbe"
) -> None:
    """A fifth of each set but stance stays out of the pool, as new texts."""
    rows, folder = rows_of(name, data), root / name
    unseen = set(draw((row["text"] for row in rows), round(_UNSEEN_SHARE * len(rows)) * (name != "stance"), 0))
    for part, is_unseen in (("pool", False), ("unseen", True)):
        if not (path := folder / f"{part}.jsonl").exists() and (unseen or not is_unseen):
            write_table(path, list(rows[0]), [list(r.values()) for r in rows if (r["text"] in unseen) == is_unseen])
    pool = folder / "pool.jsonl"
    config = replaying(pool, recording, 200, 750 if name == "fomc" else 800)
    if (column := f"{recording}_confidence") in rows[0]:
        config["annotation"]["llm"]["init_args"]["confidence_column"] = column
    shared = shared_config(pool, sorted({row["label"] for row in rows}))
    shared["data"]["test_fraction"], shared["annotation"] = None, shared["annotation"] | config["annotation"]
    path = saved(shared | {"budget": config["budget"], "model": student}, folder, recording)
    for seed in seeds:
        run = folder / recording / f"seed-{seed}"
        if not (run.exists() and read_status(run).state == "done"):
            imfl("fit", "--config", path, "--run_dir", run, "--seed_everything", seed)
