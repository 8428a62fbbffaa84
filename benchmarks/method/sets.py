"""The data sets and their recordings, each written as one table."""

import csv
import json
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imfl_pl.tables.write import write_table

Rows = list[dict[str, str]]


@dataclass(frozen=True)
class DataSet:
    """`llm_budgets` is by recording. Each fits the pool, and leaves room for unusable answers in 1,000 calls."""

    name: str
    read: Callable[[Path], Rows]
    llm_budgets: dict[str, int]
    most_random: int = 1200

    def write(self, data: Path, path: Path) -> list[str]:
        """Adds two useless annotators to the recordings. Returns the labels."""
        rows, rng = self.read(data / "gpt_labels"), random.Random(0)
        counts = Counter(row["label"] for row in rows)
        labels = sorted(counts)
        rows = [row | {"random": rng.choice(labels), "constant": counts.most_common(1)[0][0]} for row in rows]
        write_table(path, list(rows[0]), [list(row.values()) for row in rows])
        return labels


def _csv(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _phrasebank_75(folder: Path) -> Rows:
    rows: dict[str, dict[str, str]] = {}
    for name in ("gpt35_investor", "o4mini_investor"):
        with (folder / f"fpb_75agree/{name}.jsonl").open(encoding="utf-8") as file:
            for one in map(json.loads, file):
                rows.setdefault(one["text"], {"text": one["text"], "label": one["gold"]})[name] = one["label"] or ""
    return list(rows.values())


def _phrasebank_all(folder: Path) -> Rows:
    rows = _csv(folder / "fpb_allagree/gpt35_instruct_result.csv")
    return [{"text": r["text"], "label": r["sentiment"], "gpt35_instruct": r["predicted_sentiment_3.5"]} for r in rows]


def _banking77(folder: Path) -> Rows:
    names = {row["label"]: row["label_name"] for row in _csv(folder / "banking77/train.csv")}
    columns = ("label", "gpt35-label_rep", "gpt-label")
    return [
        {"text": row["text"]} | {column: names.get(row[column], "") for column in columns}
        for row in _csv(folder / "banking77/test.csv")
    ]


def _fomc(folder: Path) -> Rows:
    """The files disagree on four sentences' gold labels. Each takes its commonest."""
    gold: dict[str, Counter[str]] = {}
    replies: dict[str, dict[str, str]] = {}
    for name, pattern in (("gpt35", "chatgpt_*.csv"), ("gpt4", "gpt4_*.csv")):
        for row in (row for path in sorted((folder / "fomc").glob(pattern)) for row in _csv(path)):
            text = row["original_sent"]
            gold.setdefault(text, Counter())[("dovish", "hawkish", "neutral")[int(row["true_label"])]] += 1
            replies.setdefault(text, {}).setdefault(name, row["text_output"].strip().splitlines()[0])
    return [{"text": text, "label": gold[text].most_common(1)[0][0], **replies[text]} for text in gold]


SETS = [
    DataSet("phrasebank-75", _phrasebank_75, {"gpt35_investor": 1000, "o4mini_investor": 1000}),
    DataSet("phrasebank-all", _phrasebank_all, {"gpt35_instruct": 850}),
    DataSet("banking77", _banking77, {"gpt35-label_rep": 975, "gpt-label": 1000}),
    DataSet("fomc", _fomc, {"gpt35": 750, "gpt4": 750}, most_random=900),
]
