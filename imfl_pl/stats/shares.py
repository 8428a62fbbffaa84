"""Each label's share of a file and of its groups: the model's count, corrected by the errors that the draws found.

That is the difference estimator of survey sampling, which prediction-powered inference also uses. A table of counts
has a row for each group, and a column for each label.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from imfl_pl.stats.bets import most_wrong
from imfl_pl.stats.foreseen import calibrated, flip_chances
from imfl_pl.stats.sample import WeightedSample, hazard_of

_CONTINUITY = 0.5  # rows, since a count is a whole number
_ROUNDING = 1e-8  # rows, so that an interval of just the margin is not wider than it in floats
_HIDING = 0.7  # the part of an interval's risk with which errors may hide from every draw
_UNFORESEEN = 3  # errors that are added to a variance where the model did not foresee those that were found
_STOPPED_EARLY = 1.5  # times the variance of other goals' sheets, which end soonest when they find too few errors


class Cells(NamedTuple):
    """How many `rows` a text has in a group, for each such pair. Group 0 is the whole file."""

    groups: np.ndarray
    texts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, texts: np.ndarray | None = None, groups: np.ndarray | None = None) -> "Cells":
        """Count the `rows` of each text, and then those in each group, given each row's text and its group from 0."""
        present = np.flatnonzero(rows)
        whole = cls(np.zeros(len(present), int), present, rows[present])
        if texts is None or groups is None:
            return whole
        pairs, counts = np.unique((groups.astype(np.int64) + 1) * len(rows) + texts, return_counts=True)
        return cls(*np.hstack([whole, (*np.divmod(pairs, len(rows)), counts)]))


@dataclass(frozen=True)
class Tally:
    """The labels and the answers from which the shares are estimated."""

    cells: Cells
    members: np.ndarray  # (answers, labels): 1 where an answer has a label. The next two give rows of it
    frozen: np.ndarray  # each text's label from before it was checked. If it had none, -1 takes a last row of zeros
    final: np.ndarray
    is_answered: np.ndarray
    sample: WeightedSample
    confidence: float

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Count each group's rows, as a column."""
        return np.bincount(self.cells.groups, self.cells.rows)[:, None]

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """Count each text's rows in the whole file."""
        return np.bincount(self.cells.texts, self.cells.rows * (self.cells.groups == 0), len(self.final))

    @functools.cached_property
    def is_open(self) -> np.ndarray:
        """Tell which texts are in the file, and unanswered."""
        return (self.rows > 0) & ~self.is_answered

    @property
    def is_unknown(self) -> np.ndarray:
        """Tell which open texts no answer stands for: no draw could reach them, or they were drawn themselves."""
        return self.is_open & (self._weights != 0)

    @property
    def risk_of_hiding(self) -> float:
        return _HIDING * (1 - self.confidence)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """The estimates have the shape (3, groups, labels): the value, and the ends of its interval."""
        weights = self._weights
        answered = weights * self.is_answered
        value = self._total(1 - answered, self.frozen) + self._total(answered, self.final)
        # The errors that the model foresees are counted for every text, and the sample then only corrects that count.
        value += self._by_answer((1 - weights) * self._doubts, self.frozen) @ (self._flips * (1 - 2 * self.members))
        margin = np.maximum(self.margins(self._answered_sample.chances), self._hidden_rows() - _ROUNDING)
        down = self._total(weights * self.is_unknown, self.frozen)
        up = self._by_group(weights * self.is_unknown) - down
        least = self._total(self.is_answered, self.final)
        most = least + self._by_group(self.is_open)
        return np.clip([value, value - margin - down, value + margin + up], least, most) / self.sizes

    @property
    def widest(self) -> float:
        """Every interval ends within this of its value."""
        return float(np.abs(self.shares - self.shares[0]).max())

    def is_within(self, margin: float) -> bool:
        return self.widest <= margin

    def margins(self, chances: np.ndarray) -> np.ndarray:
        """Give the normal intervals' half-widths in rows, as they will be when the survey has these `chances`."""
        return self._z * np.sqrt(self._expected_variances(chances) * self._surprise) + _CONTINUITY

    def costs(self, prices: np.ndarray) -> np.ndarray:
        """Give the squared error that each text is expected to bring to the counts, which have these `prices`."""
        groups, texts, rows = self.cells
        doubts = self._doubts[texts]
        places = (groups, self.frozen[texts])
        squared = doubts * (prices @ self._flips.T)[places] - doubts**2 * (prices @ self._flips.T**2)[places]
        return np.bincount(texts, rows**2 * squared.clip(min=0), len(self.final))

    @functools.cached_property
    def _z(self) -> float:
        return norm.ppf((1 + self.confidence) / 2)

    @functools.cached_property
    def _answered_sample(self) -> WeightedSample:
        return self.sample.as_answered(self.is_open)

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        return self._answered_sample.weights()

    @functools.cached_property
    def _is_drawn(self) -> np.ndarray:
        return self.sample.is_frozen & self.is_answered & (self._weights > 0)

    @functools.cached_property
    def _is_wrong(self) -> np.ndarray:
        return self.is_answered & (self.frozen != self.final) & (self.frozen >= 0)

    @functools.cached_property
    def _doubts(self) -> np.ndarray:
        return calibrated(self.sample.doubts, self._is_drawn, self._is_wrong)

    @functools.cached_property
    def _flips(self) -> np.ndarray:
        doubted = self._by_answer(self.sample.doubts, self.frozen)[0]
        return flip_chances(self.members, doubted, self.frozen[self._is_wrong], self.final[self._is_wrong])

    def _expected_variances(self, chances: np.ndarray) -> np.ndarray:
        """Give the variance of each count, if the model errs as it expects to."""
        weighted = self._doubts * self.sample.variances(chances, self.is_answered)
        means = self._by_answer(weighted, self.frozen, power=2) @ self._flips
        squared_means = self._by_answer(weighted * self._doubts, self.frozen, power=2) @ self._flips**2
        return (means - squared_means).clip(min=0)

    @functools.cached_property
    def _surprise(self) -> np.ndarray:
        """Say by what factor each count's variance, as the sample shows it, is above what was expected.

        Where a group has more errors than were foreseen, the sample alone speaks for it and may have seen too few, so
        further ones like the heaviest are added.
        """
        groups, texts, rows = (part[self._is_drawn[self.cells.texts]] for part in self.cells)
        weights = self._weights[texts]
        frozen = self.frozen[texts]
        is_flipped = self.members[frozen] != self.members[self.final[texts]]
        residuals = is_flipped - self._doubts[texts, None] * self._flips[frozen]
        allowances = np.where(self.sample.sheet[texts] > 0, 1, _STOPPED_EARLY)
        terms = (allowances * rows**2 * np.abs(weights * (weights - 1)))[:, None] * residuals**2
        expected = self._expected_variances(self._answered_sample.chances)
        seen = np.zeros_like(expected)
        np.add.at(seen, groups, terms)
        heaviest = np.zeros_like(expected)
        np.maximum.at(heaviest, groups, terms)

        is_sampled = self._is_drawn & (self._weights > 1)
        found = self._by_group(is_sampled & self._is_wrong).clip(min=1e-9)
        foreseen = (self._by_group(is_sampled * self._doubts) / found).clip(max=1)
        seen += _UNFORESEEN * (1 - foreseen) * heaviest
        return (seen / expected.clip(min=1e-9)).clip(min=1)

    def _hidden_rows(self) -> np.ndarray:
        """Count the rows of each group that could all be wrong, and yet all have been passed over.

        No interval is narrower, since a sample that finds no error does not show that there is none.
        """
        groups, texts, rows = self.cells
        hazards = (self.sample.hazard + hazard_of(self._answered_sample.chances))[texts]
        is_passed_over = (self.is_open & ~self.is_unknown)[texts]
        parts = (np.flatnonzero(is_passed_over & (groups == group)) for group in range(len(self.sizes)))
        return np.array([[most_wrong(hazards[part], rows[part], 0, self.risk_of_hiding)] for part in parts])

    def _by_group(self, weights: np.ndarray) -> np.ndarray:
        """Count each group's rows, as a column, with a weight for each text."""
        return np.bincount(self.cells.groups, self.cells.rows * weights[self.cells.texts])[:, None]

    def _total(self, weights: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Count the rows to which these `answers` give each label, with a weight for each text."""
        return self._by_answer(weights, answers) @ self.members

    def _by_answer(self, weights: np.ndarray, answers: np.ndarray, power: int = 1) -> np.ndarray:
        """Sum each text's weight, times a `power` of its rows, as an array of shape (groups, answers)."""
        groups, texts, rows = self.cells
        kinds = len(self.members)
        places = groups * kinds + answers[texts] % kinds
        return np.bincount(places, weights[texts] * rows**power, len(self.sizes) * kinds).reshape(-1, kinds)
