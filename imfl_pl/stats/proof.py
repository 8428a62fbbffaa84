"""What the checks so far prove of a file, and which texts to check next."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from imfl_pl.stats.bets import Draw, Stakes, most_wrong, pivotal_sample
from imfl_pl.stats.planning import Plan, cheapest_plan

LEAST_SHEET = 40
MOST_SHEET = 5000
_SPARE = 6  # labels beyond the plan in a short last sheet, so that it usually is the last
_SHARE_OF_PLAN = 0.3  # that one sheet takes, so that the next can profit from it
_HOPE = (
    0.85  # of the expected errors, that a plan allows for: bad luck costs another sheet, and good luck ends the work
)
_SURE_DRAW = 0.7  # texts with so high a chance are asked outright, and the model learns from them
_LEAST_OUTRIGHT = 30  # such texts, for which a sheet of them is asked
_GROWTH = 0.5  # the most that such a sheet adds to the labels so far
_GREED = 4  # outright texts go by this power of their doubt, so that some sure ones test the model too
_LEAST_DOUBT = 0.0005
# The prior of the line from stated log-odds to true ones.
_SLOPE = 0.75
_SLOPE_SPREAD = 0.13  # small, since the checked texts are the doubtful ones, and say little of the sure ones
_SHIFT_SPREAD = 0.3


@dataclass(frozen=True)
class Tolerance:
    """How many rows may be wrong, at what risk, and with how many labels at most that is to be proved."""

    allowed: int  # wrong rows
    risk: float
    most_labels: float = math.inf  # that may still be asked for

    @classmethod
    def of(cls, accuracy: float, confidence: float, rows: int, most_labels: float = math.inf) -> "Tolerance":
        """Give the wrong rows that are allowed if at least this share of some rows is right."""
        return cls(math.floor((1 - accuracy) * rows + 1e-9), 1 - confidence, most_labels)


@dataclass(frozen=True)
class NextChecks:
    """The texts that the person is to check next."""

    texts: np.ndarray
    draw: Draw | None = None  # None for texts that are asked outright


@dataclass(frozen=True)
class Proof:
    """The checks so far, and the bound that they prove.

    Each array has an entry for each text. One that has left the file has no `rows`.
    """

    rows: np.ndarray
    doubts: np.ndarray  # the model's stated chance of being wrong; 0 for an answered text that it did not choose
    stakes: Stakes
    is_answered: np.ndarray  # a skip is an answer too
    differs: np.ndarray  # whether the person's answer is not the model's label

    @functools.cached_property
    def unchecked(self) -> np.ndarray:
        return np.flatnonzero((self.rows > 0) & ~self.is_answered)

    def accuracy_at_least(self, risk: float) -> float:
        """Give the share of the final file's rows that is right, but for that `risk`. A certificate states this."""
        rows = int(self.rows.sum())
        return (rows - self.most_wrong(risk)) / rows

    def reaches(self, tolerance: Tolerance) -> bool:
        return self.most_wrong(tolerance.risk) <= tolerance.allowed

    def most_wrong(self, risk: float) -> int:
        """Give the most rows that can be wrong in the final file, but for that `risk`. Checked rows are right."""
        texts = self.unchecked
        return most_wrong(self.stakes.log_factor[texts], self.rows[texts], self.log_wealth, risk)

    @property
    def log_wealth(self) -> float:
        """Sum the bets on the labels that were found wrong.

        A text that left the file unanswered counts as wrong, if that costs wealth.
        """
        factors = self.stakes.log_factor
        is_gone = (self.rows == 0) & ~self.is_answered
        return float(factors[self.differs].sum() + factors[is_gone].clip(max=0).sum())

    @functools.cached_property
    def chances_wrong(self) -> np.ndarray:
        """Fit the doubts to the errors that were found. They guide the checks, and no bound rests on them."""
        odds = logit(self.doubts.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
        seen = self.is_answered & (self.doubts > 0)
        signs = np.where(self.differs[seen], 1, -1)
        of_seen = odds[seen]

        def line(values: np.ndarray, of: np.ndarray) -> np.ndarray:
            return _SHIFT_SPREAD * values[0] + (_SLOPE + _SLOPE_SPREAD * values[1]) * of

        def cost(values: np.ndarray) -> float:
            return values @ values / 2 - log_expit(signs * line(values, of_seen)).sum()

        return expit(line(minimize(cost, np.zeros(2)).x, odds))

    def plan(self, tolerance: Tolerance, chances_wrong: np.ndarray) -> Plan:
        """Plan the checks of the unchecked texts, if they have these chances of being wrong."""
        texts = self.unchecked
        needed = -math.log(tolerance.risk) - self.log_wealth
        factors = self.stakes.log_factor[texts]
        return cheapest_plan(
            chances_wrong[texts], self.rows[texts], factors, needed, tolerance.allowed, tolerance.most_labels
        )

    def labels_for_certainty(self, tolerance: Tolerance) -> int:
        """Count the labels after which so few rows are unchecked that all of them may be wrong."""
        return int((self.rows[self.worst_first[::-1]].cumsum() > tolerance.allowed).sum())

    def next_sheet(self, tolerance: Tolerance, rng: np.random.Generator) -> NextChecks:
        """Take the most doubtful texts outright where that is cheapest, and otherwise draw a part of the plan."""
        texts = self.unchecked
        plan = self.plan(tolerance, _HOPE * self.chances_wrong)
        planned = plan.labels
        for_certainty = self.labels_for_certainty(tolerance)
        least = min(LEAST_SHEET, planned + _SPARE)
        size = int(min(max(least, _SHARE_OF_PLAN * planned), MOST_SHEET, tolerance.most_labels))
        if for_certainty <= min(max(planned, size), tolerance.most_labels) or planned > tolerance.most_labels:
            return NextChecks(self.worst_first[: min(for_certainty, size)])
        outright = (plan.part(1).chances >= _SURE_DRAW).sum()
        if outright >= _LEAST_OUTRIGHT:
            ranks = -_GREED * np.log((self.chances_wrong * self.rows)[texts]) - rng.gumbel(size=len(texts))
            taught = max(LEAST_SHEET, min(_SHARE_OF_PLAN * outright, _GROWTH * self.is_answered.sum()))
            return NextChecks(texts[np.argsort(ranks)[: min(size, int(taught))]])
        share = size / planned
        rates = self.stakes.log_factor[texts] / self.rows[texts]
        behind = (rates.max() - rates) * self.rows[texts] / plan.bets  # new rows and labels catch up in one sheet
        part = plan.part(share + max(0, 1 - share) * behind.clip(max=1))
        of_all = np.zeros((2, len(self.rows)))
        of_all[:, texts] = part
        draw = Draw(*of_all)
        return NextChecks(np.flatnonzero(pivotal_sample(draw.chances, self.worst_first, rng)), draw)

    @functools.cached_property
    def worst_first(self) -> np.ndarray:
        """Order the unchecked texts by how many wrong rows each is expected to have."""
        return self.unchecked[np.argsort(-(self.chances_wrong * self.rows)[self.unchecked], kind="stable")]
