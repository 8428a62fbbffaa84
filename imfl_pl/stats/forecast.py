"""How many more texts a proof will ask about. No bound rests on it.

The range is wide, since nobody knows before the checks whether the model doubts too much or too little, or how much it
will learn from them. `docs/benchmarks/certify.md` says how its constants were chosen, and how often it holds.
"""

import math

from scipy.special import expit, logit

from imfl_pl.stats.intervals import require_share
from imfl_pl.stats.proof import LEAST_SHEET, Proof, Tolerance

_LUCKY_ODDS = 1 / 8  # of a wrong label, against those that the model states
_LEAST_OF_PLAN = 0.3
_MOST_OF_PLAN = 1.6
_STEP = 10  # texts, to which the range is rounded outwards


class Forecast:
    """The work that a certificate will take, from the checks so far and the model's doubts of the other texts."""

    def __init__(self, proof: Proof) -> None:
        self._proof = proof

    def texts_for(self, accuracy: float, confidence: float = 0.9) -> tuple[int, int]:
        """Give the range of how many more texts the expert will be asked about, to prove that `accuracy`."""
        if accuracy != 1:
            require_share("`accuracy`", accuracy)
        require_share("`confidence`", confidence)
        proof = self._proof
        tolerance = Tolerance.of(accuracy, confidence, int(proof.rows.sum()))
        if proof.reaches(tolerance):
            return 0, 0
        planned = proof.plan(tolerance, proof.chances_wrong).labels
        if_lucky = proof.plan(tolerance, expit(logit(proof.chances_wrong) + math.log(_LUCKY_ODDS))).labels
        low = _STEP * math.floor(max(if_lucky, _LEAST_OF_PLAN * planned) / _STEP)
        high = _STEP * math.ceil((_MOST_OF_PLAN * planned + LEAST_SHEET) / _STEP)
        most = proof.labels_for_certainty(tolerance)
        return min(max(1, low), most), min(high, most)
