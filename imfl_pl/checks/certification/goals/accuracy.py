"""The goal that a share of the file's rows is right.

The stated accuracy arises in three files:

1. Here, `outcome` states the proof's `accuracy_at_least`.
2. `imfl_pl/stats/proof.py` sums the bets on the labels that were found wrong, and picks the next sheet.
3. `imfl_pl/stats/bets.py` turns that wealth into the bound on the wrong rows, in `most_wrong`.

Better labels need fewer checks, but the bound holds whatever they are.
"""

import math

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.goals.base import Goal, Proved
from imfl_pl.checks.certification.llm_help import worth_asking
from imfl_pl.checks.certification.percents import percent, percent_down
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.stats.proof import NextChecks, Tolerance

_METHOD = (
    "The number of wrong labels that remain was bounded by a betting martingale (after Shekhar and others, 2023), "
    "which stays valid whenever the checks stop."
)
_ASSUMPTION = "It is about the file as a whole: one label, or one part of the file, can be worse."


class AccuracyGoal(Goal):
    """At least the share `accuracy` of the rows have the label that the expert would give."""

    def __init__(self, state: CertificateState, model: LightningModule, confidence: float, accuracy: float) -> None:
        super().__init__(state, model, confidence)
        self.accuracy = accuracy

    @property
    def name(self) -> str:
        return f"accuracy {self.accuracy}"

    def tolerance(self, most_labels: float = math.inf) -> Tolerance:
        return Tolerance.of(self.accuracy, self.confidence, self.state.filled_rows, most_labels)

    def is_reached(self, proof: FileProof) -> bool:
        return proof.reaches(self.tolerance())

    def worth_asking(self, proof: FileProof, is_new: np.ndarray, most: int) -> np.ndarray:
        return worth_asking(proof, self.tolerance(), is_new, most)

    def next_checks(self, proof: FileProof, most: float, rng: np.random.Generator) -> NextChecks:
        state = self.state
        checks = proof.next_sheet(self.tolerance(most), rng)
        if checks.draw:
            state.stakes = state.stakes.after(checks.draw, state.is_among(checks.texts))
            state.add_to_sample(proof, checks.draw.chances, checks.texts)
        return checks

    def so_far(self, proof: FileProof) -> str:
        return f"The checks so far prove an accuracy of {self._proved(proof)}."

    def outcome(self, proof: FileProof) -> Proved:
        wanted = percent(self.accuracy)
        statement = (
            f"With {percent(self.confidence)} confidence, at least "
            f"{wanted if self.is_reached(proof) else self._proved(proof)} of these labels are what the expert would say"
        )
        statement += ", with every tag right." if self.state.run.task.has_tags else "."
        if proof.rows @ self.state.is_empty(proof.final):
            statement += " An empty row counts as right only if they would skip it."
        return Proved(wanted, statement, _METHOD, _ASSUMPTION)

    def _proved(self, proof: FileProof) -> str:
        return percent_down(proof.accuracy_at_least(1 - self.confidence))
