"""The data sets. Each has development texts, on which the model and the sets were chosen, and the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imfl_pl.items import Item, content_id
from imfl_pl.pool.pool import draw
from imfl_pl.tasks import Classification

DEVELOPMENT, POOL, TESTED = 600, 300, 200
PICKS, SHOTS = 18, 5
TREC = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "thing",
    "HUM": "person",
    "LOC": "place",
    "NUM": "number",
}
SST2 = {"0": "negative", "1": "negative", "3": "positive", "4": "positive"}  # SST-5 without its middle class
CLINC = {"credit_cards": "cards", "kitchen_and_dining": "food", "auto_and_commute": "car", "small_talk": "chat"}


def _coded(path: Path, encoding: str, names: dict[str, str]) -> dict[str, str]:
    lines = (line.partition(" ") for line in path.read_text(encoding).split("\n") if line)
    return {text: name for code, _, text in lines if (name := names.get(code.partition(":")[0]))}


def _clinc(data: Path) -> dict[str, str]:
    domains, splits = (json.loads((data / f"clinc150/{name}.json").read_text()) for name in ("domains", "data_full"))
    names = {intent: CLINC.get(domain, domain) for domain, intents in domains.items() for intent in intents}
    return {text: names[intent] for text, intent in splits["train"]}


@dataclass(frozen=True)
class Set:
    title: str
    instruction: str
    read: Callable[[Path], dict[str, str]]

    def texts(self, data: Path, development: bool) -> dict[str, str]:
        """Each text's label, in a random order."""
        labels = self.read(data)
        order = draw(labels, len(labels), 0)
        return {text: labels[text] for text in (order[:DEVELOPMENT] if development else order[DEVELOPMENT:])}

    def development_items(self, data: Path) -> list[tuple[Item, str]]:
        return [(Item(content_id(text), text), label) for text, label in self.texts(data, development=True).items()]

    def task(self, data: Path) -> Classification:
        return Classification(self.instruction, sorted(set(self.read(data).values())))


SETS = {
    "trec": Set(
        "TREC",
        "What kind of answer does this question ask for?",
        lambda data: _coded(data / "trec/train_5500.label", "latin-1", TREC),
    ),
    "sst2": Set(
        "SST-2",
        "What does this review say of the film?",
        lambda data: _coded(data / "sst5/stsa.fine.train", "utf-8", SST2),
    ),
    "clinc": Set("CLINC", "What is this request to an assistant about?", _clinc),
}
