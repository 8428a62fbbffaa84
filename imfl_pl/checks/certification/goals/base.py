"""What the engine of a certificate asks of a goal."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.checks.certification.whole_pool import label_if_due
from imfl_pl.stats.proof import NextChecks


@dataclass(frozen=True)
class Proved:
    """What the checks have shown of one goal."""

    wanted: str  # words that can go before "is not proved"
    statement: str  # the sentence to quote, which is true whether or not the goal is reached
    method: str  # how the figure was found, for a methods paragraph. It holds whichever goal has asked the checks
    assumption: str  # what the statement does not say
    figures: dict[str, Any] = field(default_factory=dict)  # further fields of the `Certificate`


class Goal(ABC):
    """Something to prove of a file. The engine saves the state and asks the questions, and a goal chooses them."""

    outright = "among the most doubtful"  # the texts that it asks about without a draw

    def __init__(self, state: CertificateState, model: LightningModule, confidence: float) -> None:
        self.state = state
        self.model = model
        self.confidence = confidence

    @property
    @abstractmethod
    def name(self) -> str:
        """Tell this goal from any other. The model labels again, and the LLM is asked again, for a new one."""

    def update(self, proof: FileProof) -> None:
        """Let the model learn from the answers so far. The engine calls this before each sheet."""
        label_if_due(self.state, proof, self.model, self.name)

    @abstractmethod
    def is_reached(self, proof: FileProof) -> bool:
        """Say whether the answers so far prove it."""

    @abstractmethod
    def worth_asking(self, proof: FileProof, is_new: np.ndarray, most: int) -> np.ndarray:
        """Choose at most so many of the entries that are new to the LLM, where it should spare the person work."""

    @abstractmethod
    def next_checks(self, proof: FileProof, most: float, rng: np.random.Generator) -> NextChecks:
        """Choose at most so many entries for the person. A draw is noted in the state, its `sample` included."""

    @abstractmethod
    def so_far(self, proof: FileProof) -> str:
        """Say in a sentence how far the checks have come."""

    @abstractmethod
    def outcome(self, proof: FileProof) -> Proved:
        """Word what is proved."""
