"""The weight of each checked text: for how many texts like it the random draws make it stand.

There are two kinds of draw. A sheet for another goal has chances of its own. The survey is a single draw that goes on
over several sheets, since its chances only ever grow. Each draw gives every text a weight whose mean is 1, and the
weights of the draws are averaged by their precision. With the survey alone, a weight is one over the text's chance.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import norm

CENSUS = -1  # the `sheet` of a text that had been answered before the survey came to it
_LEAST_ODDS = 1e-9
_MOST_ODDS = 1e9
_BY_CHANCE = 3  # standard deviations, by which the deleted texts' weights may stray from their number
_HARMLESS = 0.5  # of the standard error of the count of wrong rows


class WeightedSample(NamedTuple):
    """What the random draws have made of each text. One that has been in no draw has only zeros."""

    doubts: np.ndarray  # the chance that its label was wrong, as it was held to be at its first draw
    # These four are sums over the sheets of other goals.
    hazard: np.ndarray  # minus the logarithm of the chance of being passed over
    precision: np.ndarray
    shortfall: np.ndarray  # of the weight from 1, times the precision
    variance: np.ndarray  # the shortfall's
    # These three are the survey's.
    chances: np.ndarray
    earlier_chances: np.ndarray  # before its last sheet
    sheet: np.ndarray  # the number of the one that drew the text, or 0

    @classmethod
    def none(cls, texts: int) -> Self:
        """Give the sample from before any draw."""
        return cls(*np.zeros((len(cls._fields), texts)))

    @property
    def is_frozen(self) -> np.ndarray:
        """Tell which texts have been in a draw, and so are measured against the label that they had then."""
        return self.doubts > 0

    def with_doubts(self, doubts: np.ndarray, unchecked: np.ndarray) -> "WeightedSample":
        """Freeze the doubts of the `unchecked` texts that are new to the draws."""
        frozen = self.doubts.copy()
        new = unchecked[~self.is_frozen[unchecked]]
        frozen[new] = doubts[new].astype(np.float16).clip(min=1e-6)
        return self._replace(doubts=frozen)

    def after_sheet(
        self, chances: np.ndarray, is_drawn: np.ndarray, is_open: np.ndarray, rows: np.ndarray
    ) -> "WeightedSample":
        """Add another goal's sheet, which was drawn with these `chances` from the texts that were open.

        The sheet's precision is found apart for texts that joined the file at different times.
        """
        odds = odds_against(chances)
        errors = is_open * self.doubts * rows**2
        _, cohorts = np.unique(self.precision, return_inverse=True)
        mean_odds = np.bincount(cohorts, errors * odds) / np.bincount(cohorts, errors).clip(min=1e-12)
        precision = (rows > 0) / mean_odds.clip(min=0.01)[cohorts]
        at_stake = precision * is_open * (chances > 0)
        return self._replace(
            hazard=self.hazard + is_open * hazard_of(chances),
            precision=self.precision + precision,
            shortfall=self.shortfall + at_stake * np.where(is_drawn, -odds, 1),
            variance=self.variance + at_stake**2 * odds,
        )

    def grown(self, chances: np.ndarray, is_drawn: np.ndarray, is_answered: np.ndarray) -> "WeightedSample":
        """Add a sheet of the survey, which has raised its chances to these."""
        sheet = np.where(is_drawn, self.sheet.max(initial=0) + 1, self.sheet)
        sheet[self.is_census(is_answered)] = CENSUS
        return self._replace(chances=chances, earlier_chances=self.chances, sheet=sheet)

    def is_census(self, is_answered: np.ndarray | bool) -> np.ndarray:
        """Tell which texts the survey need not draw, since they were answered before it gave them a chance."""
        return (self.sheet == CENSUS) | (is_answered & (self.chances == 0))

    def as_answered(self, is_open: np.ndarray) -> "WeightedSample":
        """Leave out the survey's last sheet while any of it is open, since those who answer may pick and choose."""
        is_last = self.sheet == self.sheet.max(initial=1)
        if not (is_last & is_open).any():
            return self
        return self._replace(chances=self.earlier_chances, sheet=np.where(is_last, 0, self.sheet))

    def weights(self) -> np.ndarray:
        """Give each text's weight. It is 0 for one that every draw has passed over, and 1 for one that was in none."""
        surveyed = self._survey_precision(self.chances)
        in_survey = np.select([self.sheet > 0, self.sheet == CENSUS], [-odds_against(self.chances), 0], 1)
        shortfall = self.shortfall + surveyed * in_survey
        return (1 - shortfall / (self.precision + surveyed).clip(min=1e-300)).round(9)

    def inclusion_chances(self, rng: np.random.Generator) -> np.ndarray:
        """Give one over each weight, or 0 for a text that has none.

        Only another goal's sheets can leave a weight below 1. It becomes 1 or 0 at random, which keeps its mean.
        """
        weights = self.weights()
        return (rng.random(len(weights)) < weights) / weights.clip(min=1)

    def variances(self, chances: np.ndarray, is_answered: np.ndarray | bool = False) -> np.ndarray:
        """Give the variance of each text's weight, if the survey has these `chances`.

        Chances above today's need `is_answered` too, to tell which texts would join the survey as a census.
        """
        surveyed = self._survey_precision(chances)
        return (self.variance + surveyed * ~self.is_census(is_answered)) / ((self.precision + surveyed) ** 2).clip(
            min=1e-300
        )

    def is_refuted(self, is_wrong: np.ndarray, is_unasked: np.ndarray, rows: np.ndarray, risk: float) -> bool:
        """Say whether more rows have been corrected, unasked, than the errors that were drawn leave room for."""
        weights = self.weights()
        is_passed_over = weights == 0
        if not (is_unasked & is_passed_over).any():
            return False
        found = is_wrong & (weights > 1)
        more = (rows * (weights - 1))[found]
        usual = self.variances(self.chances)[is_passed_over].mean()
        room = more.sum() + norm.isf(risk) * np.sqrt(more @ (rows * weights)[found]) - np.log(risk) * (1 + usual)
        return rows @ (is_unasked & is_passed_over) > room

    def is_biased_by_deletions(self, rows: np.ndarray) -> bool:
        """Say whether texts have left the file according to whether they were drawn, as junk does that a sheet showed.

        Texts that leave for any other reason stand for about as many as they are.
        """
        weights = self.weights()
        gone = np.flatnonzero(rows == 0)
        gone = gone[np.argsort(weights[gone])][:-1]  # any one text may have been drawn by chance
        variances = self.variances(self.chances)
        by_chance = _BY_CHANCE * np.sqrt(variances[gone].sum())
        harmless = _HARMLESS * np.sqrt((self.doubts * rows**2) @ variances)
        return abs(weights[gone].sum() - len(gone)) > max(by_chance, harmless)

    @staticmethod
    def _survey_precision(chances: np.ndarray) -> np.ndarray:
        return (chances > 0) / odds_against(chances).clip(min=_LEAST_ODDS)


def odds_against(chances: np.ndarray) -> np.ndarray:
    """Give the variance of a weight that is one over the chance for a drawn text, and 0 for any other."""
    return (1 - chances) / chances.clip(min=1 / _MOST_ODDS)


def hazard_of(chances: np.ndarray) -> np.ndarray:
    """Give minus the logarithm of the chance of being passed over, which adds up over draws and over texts."""
    return -np.log((1 - chances).clip(min=_LEAST_ODDS))
