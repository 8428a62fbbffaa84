"""What a frozen model is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from imfl_pl.annotators.examples import Shot
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.dataset import Dataset
from imfl_pl.tasks import Task

Query = tuple[Item, Sequence[Shot]]  # the examples are in the prompt's order


@dataclass(frozen=True)
class Guess:
    """A frozen model's answer for one text."""

    label: str | None  # None where the reply gives no answer
    probability: float | None = None
    confidence: float = -np.inf  # the mean log-probability of the answer's tokens
    distributions: np.ndarray | None = None  # (decisions, alternatives)


class OpenRun(Protocol):
    """What prompting needs of a run."""

    task: Task
    seed: int
    embedder: Embedder
    dataset: Dataset
    ledger: Ledger
    folder: RunFolder


class Prompter(ABC):
    """A frozen model. It loads, or is called, only when it is asked something."""

    title: str
    gives_probabilities = False
    is_causal = False  # and at hand, so that it can score any text

    @abstractmethod
    def prepare(self, task: Task, max_usd: float | None) -> None:
        """Raise `InputError` for whatever can be found wrong before a model loads or money is spent."""

    @abstractmethod
    def render(self, task: Task, query: Query) -> str:
        """Give the prompt as the model reads it."""

    @abstractmethod
    def fits(self, task: Task, query: Query, most_tokens: int | None) -> bool:
        """Say whether the prompt is within `most_tokens` and the model's context."""

    @abstractmethod
    def guess(self, task: Task, queries: Sequence[Query]) -> list[Guess]:
        """Give the best answer to each query."""

    @abstractmethod
    def sample(self, task: Task, queries: Sequence[Query], count: int, temperature: float) -> list[list[str | None]]:
        """Draw `count` labels for each query, apart from each other."""

    def release(self) -> None:  # noqa: B027
        """Let go of a loaded model."""

    def require(self, user: str, causal: bool = False) -> None:
        """Refuse, in the name of a method or a setting, a model that has no token probabilities."""
        if not self.gives_probabilities or (causal and not self.is_causal):
            lack = "is an encoder-decoder" if self.gives_probabilities else "gives none"
            kind = "local causal" if causal else "local"
            raise InputError(
                f"{user} needs the token probabilities of a {kind} model, and {self.title} {lack}. "
                "Name one with `--model LoRAModule --model.name NAME`, or as the selector's own `model`."
            )


def majority(task: Task, labels: Sequence[str | None]) -> Guess:
    """Take the commonest final answer, with its share of the samples. The first seen decides a tie."""
    usable = [label for label in labels if label]
    if not usable:
        return Guess(None)
    finals = [tuple(task.decisions(label)) for label in usable]
    ((winner, votes),) = Counter(finals).most_common(1)
    return Guess(usable[finals.index(winner)], votes / len(labels))
