"""The data sets, each split by the seed into a pool and texts to test on."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from benchmarks.method.sets import Rows
from benchmarks.students.cases import SOURCES

# The column of each set's recorded LLM.
RECORDINGS = {
    "phrasebank-75": "o4mini_investor",
    "fomc": "gpt4",
    "stance": "gpt4o",
    "pubmed-rct": "gemma",
    "media-bias": "gpt4",
    "banking77": "gpt-label",
}
INTENTS = "clinc-60"
_MOST_IN_THE_POOL = 2000
_MOST_TESTED = 800
_DRAWN_INTENTS = 60
_TEXTS_OF_AN_INTENT = 50


@dataclass(frozen=True)
class Split:
    """Each row has a `text` and a `label`. Where an LLM was recorded, it also has `llm` and a `useless` answer."""

    pool: Rows
    test: Rows

    @property
    def labels(self) -> list[str]:
        return sorted({row["label"] for row in self.pool + self.test})


def split_of(name: str, data: Path, seed: int) -> Split:
    """At least a fifth of the texts are tested on."""
    rng = random.Random(seed)
    if name == INTENTS:
        return _intents(data, rng)
    rows = list({row["text"]: row for row in SOURCES[name].read(data)}.values())
    rows = random.Random(0).sample(rows, min(len(rows), _MOST_IN_THE_POOL + _MOST_TESTED))
    rng.shuffle(rows)
    labels = sorted({row["label"] for row in rows})
    rows = [
        {"text": row["text"], "label": row["label"], "llm": row[RECORDINGS[name]], "useless": rng.choice(labels)}
        for row in rows
    ]
    tested = max(len(rows) // 5, len(rows) - _MOST_IN_THE_POOL)
    return Split(rows[tested:], rows[:tested])


def _intents(data: Path, rng: random.Random) -> Split:
    """The pool comes from CLINC's training texts, and all the official test texts of those intents are used."""
    splits = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    drawn = rng.sample(sorted({label for _, label in splits["train"]}), _DRAWN_INTENTS)
    pool = []
    for intent in drawn:
        texts = [text for text, label in splits["train"] if label == intent]
        pool += [{"text": text, "label": intent} for text in rng.sample(texts, _TEXTS_OF_AN_INTENT)]
    return Split(pool, [{"text": text, "label": label} for text, label in splits["test"] if label in drawn])
