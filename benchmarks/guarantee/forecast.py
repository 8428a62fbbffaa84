"""How often the forecast of a certificate's work holds. The person is simulated. It resumes."""

import argparse
import csv
import itertools
import json
import pickle
import random
import shutil
from pathlib import Path
from typing import Any

from benchmarks import kept
from benchmarks.guarantee.runs import rows_of
from benchmarks.method.runs import replaying
from benchmarks.paper import RESULTS
from imfl_pl import Project
from imfl_pl.tables.write import write_table

TABLE = RESULTS / "forecast.csv"
FOR_THE_RULE = ("clinc150", "trec", "phrasebank-75", "fomc")
REPORTED = ("tweets", "banking77", "stance", "pubmed_rct", "media_bias")
RECORDINGS = {"phrasebank-75": "o4mini_investor", "fomc": "gpt4", "banking77": "gpt-label", "stance": "gpt4o"}
RECORDINGS |= {"pubmed_rct": "gemma"}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# By seed: the pool's rows, the rounds' labels, whether a recorded LLM helps, and a goal that is then raised.
CASES = [(1000, 100, False, (0.9, 0.95)), (2000, 200, True, (0.95, 0.98)), (2000, 200, False, (0.8, 0.9))]
CASES += [(500, 100, True, (0.85, 0.95))]
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with the data sets")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=FOR_THE_RULE + REPORTED, default=REPORTED)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=(0, 1, 2, 3, 4, 7), help="from 4 on, it evaluates first"
    )
    options = parser.parse_args()
    for seed, name in itertools.product(options.seeds, options.sets):
        folder = options.run_dir.absolute() / f"{name}-{seed}"
        saved = folder / "certificates.pickle"
        if not saved.exists():
            shutil.rmtree(folder, ignore_errors=True)
            saved.write_bytes(pickle.dumps(_certificates(name, seed, options.data_dir, folder)))
        for row, forecast in pickle.loads(saved.read_bytes()):
            low, high = forecast.texts_for(row["accuracy"])
            row |= {"low": low, "high": high, "held": low <= row["asked"] <= high}
            print(row, flush=True)
            kept.update(TABLE, [row] if name in REPORTED else [], ("set", "seed", "accuracy"))


def _certificates(name: str, seed: int, data: Path, folder: Path) -> list[tuple[Row, Any]]:
    """Make a run, and give each of its certificates with the forecast from before it."""
    size, labels, has_llm, goals = CASES[seed % len(CASES)]
    rows = list({" ".join(row["text"].split()): row for row in _rows(name, data)}.values())
    rows = random.Random(0).sample(rows, min(len(rows), max(case[0] for case in CASES)))  # so that few are embedded
    rows = random.Random(seed).sample(rows, min(len(rows), size))
    pool = folder / "pool.jsonl"
    write_table(pool, list(rows[0]), [list(row.values()) for row in rows])
    config = {"model": "EmbeddingProbe", "data.encoder": ENCODER, "seed_everything": seed, "budget.rounds": 2}
    config |= {"data.label_column": "label", "data.test_fraction": None, "annotation.human": "GoldLabels"}
    has_llm = has_llm and name in RECORDINGS
    config |= (
        replaying(pool, RECORDINGS[name], labels, labels) if has_llm else {"budget.human": labels, "budget.llm": 0}
    )
    project = Project(pool, "Which label?", sorted({row["label"] for row in rows}), folder / "run", config)
    project.fit()
    if seed >= len(CASES):
        project.evaluate(items=labels)
    found = []
    before = 0
    for accuracy in goals:
        forecast = project.forecast()
        asked = project.certify(accuracy, output=folder / "final.jsonl").asked
        row = {"set": name, "seed": seed, "rows": len(rows), "llm": has_llm, "accuracy": accuracy}
        found.append((row | {"is_first": accuracy == goals[0], "asked": asked - before}, forecast))
        before = asked
    return found


def _rows(name: str, data: Path) -> list[Row]:
    if name == "clinc150":
        domains = json.loads((data / "clinc150/domains.json").read_text(encoding="utf-8"))
        domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
        queries = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))["train"]
        return [{"text": text, "label": domain_of[intent]} for text, intent in queries]
    if name == "trec":
        lines = (data / "trec/train_5500.label").read_text(encoding="latin-1").splitlines()
        return [{"text": line.partition(" ")[2], "label": line.partition(":")[0]} for line in lines]
    files = {
        "tweets": "twitter_financial_news_sentiment/sent_valid.csv",
        "pubmed_rct": "pubmed_rct/sentences_llms.derived.csv",
        "media_bias": "media_bias/babe_llms.derived.csv",
    }
    if name not in files:
        return rows_of(name, data)
    with (data / files[name]).open(newline="", encoding="utf-8") as file:
        return [{key: row.get(key) for key in ("text", "label", "gemma")} for row in csv.DictReader(file)]


if __name__ == "__main__":
    main()
