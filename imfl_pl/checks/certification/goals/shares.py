"""The goal that each label's share of the rows is known within a margin, in the whole file and in each group.

The stated shares arise in three files:

1. `imfl_pl/stats/survey.py` picks the next sheet.
2. `imfl_pl/stats/sample.py` gives each checked text its weight.
3. `imfl_pl/stats/shares.py` corrects the model's counts by the weighted errors, and gives the intervals.
"""

from dataclasses import replace

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.goals.base import Goal, Proved
from imfl_pl.checks.certification.groups import Groups
from imfl_pl.checks.certification.llm_help import sparing_work
from imfl_pl.checks.certification.percents import percent, points, points_up
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.checks.certification.tally import tally_of
from imfl_pl.errors import shown
from imfl_pl.stats import survey
from imfl_pl.stats.proof import NextChecks
from imfl_pl.stats.shares import Tally

_METHOD = (
    "Each share is the count of the model's labels, corrected by the errors that the expert found in the random "
    "checks, each weighted by the inverse of its chance of being drawn (a difference estimator, as in "
    "prediction-powered inference). The intervals rest on a normal approximation, and their width was looked at after "
    "each batch of checks to decide whether to go on."
)
_ASSUMPTION = "Each interval holds by itself, so among many a few will miss."


class SharesGoal(Goal):
    """Every share's interval ends within `margin` of its value."""

    def __init__(
        self, state: CertificateState, model: LightningModule, confidence: float, margin: float, groups: Groups | None
    ) -> None:
        super().__init__(state, model, confidence)
        self.margin = margin
        self.groups = groups

    @property
    def name(self) -> str:
        return f"margin {self.margin}"

    def update(self, proof: FileProof) -> None:
        """Let the model learn only while that can narrow the shares, since it may cost another goal its proof."""
        if self._is_learning(proof).any() or not proof.is_labelled_throughout:
            super().update(proof)

    def is_reached(self, proof: FileProof) -> bool:
        return self._tally(proof).is_within(self.margin)

    def worth_asking(self, proof: FileProof, is_new: np.ndarray, most: int) -> np.ndarray:
        def labels_for(doubts: np.ndarray) -> float:
            return survey.labels_needed(self._tally_to_plan(proof, doubts), self.margin)

        is_wanted = is_new & self._is_learning(proof)
        return sparing_work(proof, is_wanted, most, labels_for) if is_wanted.any() else np.zeros(0, int)

    def next_checks(self, proof: FileProof, most: float, rng: np.random.Generator) -> NextChecks:
        tally = self._tally_to_plan(proof, proof.chances_wrong)
        checks, sample = survey.next_sheet(tally, self.margin, most, rng)
        if sample:
            self.state.set_sample(sample)
        return checks

    def so_far(self, proof: FileProof) -> str:
        if not self.state.sample.is_frozen.any():
            return "Only random checks can narrow the shares, and none has been made yet."
        return f"So far, each share is known within {points_up(self._tally(proof).widest)}."

    def outcome(self, proof: FileProof) -> Proved:
        within = points(self.margin) if self.is_reached(proof) else points_up(self._tally(proof).widest)
        where = f", in the whole file and in each group by {shown(self.groups.column)}," if self.groups else ""
        statement = (
            f"Each label's share of the rows{where} is within {within} of its stated value, with "
            f"{percent(self.confidence)} confidence for each."
        )
        return Proved(f"A margin of {points(self.margin)}", statement, _METHOD, _ASSUMPTION)

    def _is_learning(self, proof: FileProof) -> np.ndarray:
        """Tell which texts are unchecked, and have been in no draw."""
        return self.state.is_among(proof.unchecked) & ~self.state.sample.is_frozen

    def _tally(self, proof: FileProof) -> Tally:
        return tally_of(self.state, proof, self.groups, self.confidence)

    def _tally_to_plan(self, proof: FileProof, doubts: np.ndarray) -> Tally:
        """Give the tally as it would be if the texts that have been in no draw had these `doubts` frozen now."""
        return replace(self._tally(proof), sample=self.state.sample.with_doubts(doubts, proof.unchecked))
