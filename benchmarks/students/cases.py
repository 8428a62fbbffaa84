"""Runs of `TunedEncoder` under several ways of getting labels, which more than one benchmark reads."""

import csv
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.method.runs import Config, replaying, shared_config, stacked
from benchmarks.method.sets import SETS, Rows
from benchmarks.students.common import fitted
from imfl_pl.tables.write import write_table

ENCODER = "all-MiniLM-L6-v2"
HUMAN = 200
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Source:
    """A data set, with the column of an LLM's recorded answers if it has one."""

    read: Callable[[Path], Rows]
    recording: str | None = None
    llm_budget: int = 800


def _recorded(name: str) -> Callable[[Path], Rows]:
    data_set = next(one for one in SETS if one.name == name)
    return lambda data: data_set.read(data / "gpt_labels")


def _csv(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _pubmed_rct(data: Path) -> Rows:
    rows = _csv(data / "pubmed_rct/sentences_llms.derived.csv")
    return [{column: row[column] for column in ("text", "label", "gemma")} for row in rows]


def _media_bias(data: Path) -> Rows:
    names = {"0": "not biased", "1": "biased"}
    columns = {"label": "label", "gpt35": "gpt_3_5|zero-shot", "gpt4": "gpt_4|zero-shot"}
    return [
        {"text": row["text"]} | {ours: names.get(row[theirs], "") for ours, theirs in columns.items()}
        for row in _csv(data / "media_bias/babe_llms.derived.csv")
    ]


def _sst5(data: Path) -> Rows:
    names = ("very negative", "negative", "neutral", "positive", "very positive")
    lines = (data / "sst5/stsa.fine.train").read_text(encoding="utf-8").splitlines()
    return [{"text": line[2:], "label": names[int(line[0])]} for line in lines]


def _trec(data: Path) -> Rows:
    names = {
        "ABBR": "abbreviation",
        "DESC": "description",
        "ENTY": "entity",
        "HUM": "human",
        "LOC": "location",
        "NUM": "number",
    }
    lines = (data / "trec/train_5500.label").read_text(encoding="latin-1").splitlines()
    return [{"text": line.split(" ", 1)[1], "label": names[line.split(":")[0]]} for line in lines]


def _tweets(data: Path) -> Rows:
    names = ("bearish", "bullish", "neutral")
    rows = _csv(data / "twitter_financial_news_sentiment/sent_valid.csv")
    return [{"text": row["text"], "label": names[int(row["label"])]} for row in rows]


def _clinc(data: Path) -> Rows:
    splits = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    return [{"text": text, "label": label} for text, label in splits["train"]]


def _stance(data: Path) -> Rows:
    rows = _csv(data / "stance/gpt4o.csv")
    return [{"text": row["text"], "label": row["Y"], "gpt4o": row["Yhat (GPT4o)"]} for row in rows]


SOURCES = {
    "phrasebank-75": Source(_recorded("phrasebank-75"), "o4mini_investor"),
    "pubmed-rct": Source(_pubmed_rct, "gemma"),
    "fomc": Source(_recorded("fomc"), "gpt4", llm_budget=750),  # its pool has no room for more
    "media-bias": Source(_media_bias, "gpt35"),
    "banking77": Source(_recorded("banking77"), "gpt35-label_rep"),
    "sst5": Source(_sst5),
    "stance": Source(_stance, "gpt4o"),
    "trec": Source(_trec),
    "tweets": Source(_tweets),
    "clinc150": Source(_clinc),
}


@dataclass(frozen=True)
class Case:
    """The `method` is `default`, `no-llm`, or `random-N` for N random human labels that are learnt as they are."""

    set: str
    method: str
    seed: int
    encoder: str = ENCODER


def finished(case: Case, data: Path, root: Path) -> tuple[Path, float]:
    """Run the case, or go on with it. Return the run's folder, and its student's weighted F1 in points."""
    folder = root / "cases" / f"{case.set}-{case.method}-{case.seed}-{case.encoder}"
    folder.mkdir(parents=True, exist_ok=True)
    f1, _ = fitted(_config(case, data, folder), folder, case.seed)
    return folder / "run", f1


def _config(case: Case, data: Path, folder: Path) -> Config:
    """Write the set's table into the `folder`, and return the config of a run on it."""
    source = SOURCES[case.set]
    rows = list({row["text"]: row for row in source.read(data)}.values())
    if len(rows) > _MOST_ROWS:
        rows = random.Random(0).sample(rows, _MOST_ROWS)
    table = folder / "pool.jsonl"
    write_table(table, list(rows[0]), [list(row.values()) for row in rows])

    shared = shared_config(table, sorted({row["label"] for row in rows}))
    shared["data"]["encoder"] = f"sentence-transformers/{case.encoder}"
    shared["model"] = {"class_path": "TunedEncoder"}
    if case.method == "default":
        assert source.recording
        return stacked(shared, replaying(table, source.recording, HUMAN, source.llm_budget))
    if case.method == "no-llm":
        return stacked(shared, {"budget": {"human": HUMAN, "llm": 0}})
    budget = {"human": int(case.method.removeprefix("random-")), "llm": 0, "rounds": 1}
    return stacked(shared, {"budget": budget, "acquisition": {"strategy": "Random"}})
