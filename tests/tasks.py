"""A small data set for each kind of task. The right answer can be told from an item's text."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from imfl_pl.tasks.base import build_task
from imfl_pl.tasks.multiple_choice import options_of
from tests.conftest import LABELS, WORDS, label_of, make_rows

TAGS = ["billing", "late, lost", "007"]


@dataclass
class Case:
    class_path: str
    init_args: dict
    data: dict
    row: object  # from a text, the pool's other columns
    answer: object  # from an item's text, its label
    wrong: str  # no label of any item
    probe: bool = True

    @property
    def task(self):
        return build_task({"class_path": f"imfl_pl.tasks.{self.class_path}", "init_args": self.init_args})

    def set_up(self, project, tiny_model=None):
        rows = [{"text": row["text"], **self.row(row["text"])} for row in make_rows(60)]
        Path("pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
        task = {"class_path": self.class_path, "init_args": dict(self.init_args)}
        encoder = project.config["data"]["encoder"]
        project.config["data"] = {"pool": "pool.jsonl", "test_fraction": 0.2, "encoder": encoder, "task": task}
        project.config["data"] |= self.data
        project.config["budget"] = {"human": 6, "llm": 6, "rounds": 2}
        project.config["annotation"] = {"human": "GoldLabels", "examples": 2}
        if tiny_model:
            project.use_lora(tiny_model())


def tags_of(text):
    marks = (label_of(text) == "billing", label_of(text) == "shipping", "card" in text.split())
    return dict(zip(TAGS, map(int, marks), strict=True))


def options(text):
    rng = random.Random(text)
    offered = [label_of(text), *[label for label in LABELS if label != label_of(text)][: rng.choice([1, 2])]]
    rng.shuffle(offered)
    return {"options": [f"the\n{label} team" for label in offered], "label": "ABC"[offered.index(label_of(text))]}


def solution(text):
    return f"=SUM of {WORDS[label_of(text)][0]}\n#### {LABELS.index(label_of(text)) - 1}"


GOLD = {"label_column": "label"}
CASES = {
    "Classification": Case(
        "Classification",
        {"instruction": "Which team?", "labels": LABELS, "descriptions": {"Billing": "money"}},
        GOLD,
        lambda text: {"label": label_of(text)},
        label_of,
        "biling",
    ),
    "Tags": Case(
        "Tags",
        {"instruction": "What about?", "tags": TAGS, "descriptions": {"billing": "Is it about money?"}},
        {},
        tags_of,
        lambda text: "; ".join(tag for tag, applies in tags_of(text).items() if applies) or "none",
        "billing; late",
    ),
    "MultipleChoice": Case(
        "MultipleChoice",
        {"instruction": "Who answers?"},
        GOLD,
        options,
        lambda text: next(k for k, words in options_of(text).items() if label_of(text.split("\n")[0]) in words),
        "D",
        probe=False,
    ),
    "FreeText": Case(
        "FreeText",
        {"instruction": "Solve it.", "final_marker": "####", "max_answer_tokens": 24},
        GOLD,
        lambda text: {"label": solution(text)},
        solution,
        "no final line",
        probe=False,
    ),
}
