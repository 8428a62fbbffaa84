"""What a task's labels are. A label is always one string, whatever the task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np

from imfl_pl.errors import InputError, Message, plainly
from imfl_pl.tasks.renaming import Renamed


class LabelSpace(ABC):
    """How labels are spelt, and how they become numbers. The task's other parts all build on it."""

    instruction: str
    guidelines: str
    labels: list[str]  # what a student's logits stand for; empty where answers are written
    form: Literal["one", "several", "text"] = "one"  # what a person is given to fill in
    suits_a_probe = True  # whether a label means the same for every text
    splits: Mapping[str, list[str]] = {}  # by the name of a label that the config splits, its parts

    @property
    def has_tags(self) -> bool:
        """Whether a text can have several of the `labels`, each of which is then a decision of its own."""
        return self.form == "several"

    @property
    def takes_one_choice(self) -> bool:
        """Whether an answer is one of the `choices`: a class, or an option of a question."""
        return self.form == "one"

    @property
    def has_classes(self) -> bool:
        """Whether an answer is one label, which means the same for every text."""
        return self.takes_one_choice and self.suits_a_probe

    @property
    def shares_labels(self) -> bool:
        """Whether all the texts have the same classes or tags to choose among."""
        return self.suits_a_probe and bool(self.labels)

    @property
    def takes_text(self) -> bool:
        """Whether an answer is written, and not chosen."""
        return self.form == "text"

    @property
    def advice(self) -> str:
        """What the person and the LLM annotator are told beyond the instruction."""
        return self.guidelines

    def choices(self, text: str) -> list[str]:
        """List what can be picked for an item."""
        return self.labels

    @abstractmethod
    def match(self, name: str, text: str = "") -> str | None:
        """Give the label that `name` spells, or None. `text` is the item's, where it is known."""

    @abstractmethod
    def fault(self, name: str, text: str = "") -> str:
        """Say why `match` gave None, and what to write instead."""

    def require(self, name: str, place: str, text: str = "") -> str:
        """Give the label that `name` spells, or raise an `InputError` that names its `place`."""
        label = self.match(name, text)
        if label:
            return label
        fault = self.fault(name, text)
        raise InputError(Message(f"{place}: {fault}", f"{place}: {plainly(fault)}"))

    def also_known_as(self, renamed: Renamed) -> Self:
        """Give this task as one that also knows the names that its labels had earlier in a run."""
        return self

    def accepting_split_labels(self) -> Self:
        """Give this task as one that matches the name of a split label to itself, for files from before the split."""
        return self

    def target(self, label: str) -> tuple[float, ...]:
        """Give 1 for each of `labels` that is in `label`, and 0 for the others."""
        names = self.names_in(label)
        return tuple(float(name in names) for name in self.labels)

    def names_in(self, label: str) -> list[str]:
        """List the names that a label is made of: its tags, or else itself."""
        return label.split("; ") if self.has_tags else [label]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Turn logits of shape (items, labels) into the chance of each label, or that each tag applies."""
        from scipy.special import expit, softmax  # which a quick command should not wait for

        return expit(logits) if self.has_tags else softmax(logits, 1)

    def distributions(self, probabilities: np.ndarray) -> np.ndarray:
        """Spread one text's probabilities, one for each of `labels`, over the shape (decisions, alternatives)."""
        return np.stack([1 - probabilities, probabilities], -1) if self.has_tags else probabilities[None]

    def stated_probabilities(self, label: str, confidence: float) -> dict[str, float]:
        """Give an answer's `probabilities` for a confidence in it: that of the label, or that each tag applies."""
        if not self.has_tags:
            return {label: round(confidence, 6)}
        given = zip(self.labels, self.target(label), strict=True)
        return {tag: round(confidence if applies else 1 - confidence, 6) for tag, applies in given}

    def soft_target(self, distributions: np.ndarray) -> tuple[float, ...]:
        """Give the target for probabilities of shape (decisions, alternatives)."""
        return tuple(distributions[0].tolist())

    def decision_logits(self, logits: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """Reshape logits from (items, labels) to (items, decisions, alternatives), over which a softmax runs."""
        return logits[:, None]

    def label_of(self, alternatives: Sequence[int]) -> str:
        """Give the label that takes the given alternative of each decision."""
        return self.labels[alternatives[0]]
