"""Each label's share of a file and of its groups: the model's count, corrected by the errors that the draws found.

That is the difference estimator of survey sampling, which prediction-powered inference also uses. A table of counts
has a row for each group, and a column for each label.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from imfl_pl.stats.sample import Sample

_UNSEEN_ERRORS = 1.0  # that a group's sample is taken to have just missed
_OWN = 0.0
_BLEND = 0.0
_PRIOR_ERRORS = 10  # the weight of the model's doubts, beside the errors that were found
_EVEN_SHARE = 0.1  # of the errors, which are taken to fall on any text alike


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
    frozen: np.ndarray  # each text's label from before it was checked
    final: np.ndarray
    is_answered: np.ndarray
    sample: Sample
    confidence: float

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Count each group's rows, as a column."""
        return np.bincount(self.cells.groups, self.cells.rows)[:, None]

    @functools.cached_property
    def is_in_the_file(self) -> np.ndarray:
        return np.bincount(self.cells.texts, minlength=len(self.final)) > 0

    @functools.cached_property
    def is_open(self) -> np.ndarray:
        """Tell which texts are in the file, and unanswered."""
        return self.is_in_the_file & ~self.is_answered

    @functools.cached_property
    def usable(self) -> Sample:
        """The sample, as far as it has been answered."""
        return self.sample.as_answered(self.is_open)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return self.usable.weights()

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """The estimates have the shape (3, groups, labels): the value, and the ends of its interval."""
        answered = self.weights * self.is_answered
        value = self._total(1 - answered, self.frozen) + self._total(answered, self.final)
        margin = self.margins(self.usable.chances)
        # An unanswered text has a weight if no draw could reach it, or one did. It could have any label.
        unknown = np.abs(self.weights) * self.is_open
        down = self._total(unknown, self.frozen)
        up = self._by_group(unknown) - down
        least = self._total(self.is_answered, self.final)
        most = least + self._by_group(self.is_open)
        return np.clip([value, value - margin - down, value + margin + up], least, most) / self.sizes

    @property
    def widest(self) -> float:
        """Every interval ends within this of its value."""
        return float(np.abs(self.shares - self.shares[0]).max())

    def margins(self, chances: np.ndarray) -> np.ndarray:
        """Give the intervals' half-widths in rows, as they are expected to be when the survey has these `chances`."""
        return self._z * np.sqrt(self._expected(chances) * self._surprise)

    def errors_in_cells(self, chances: np.ndarray) -> np.ndarray:
        """Give each of the `cells` its chance of being wrong, times its rows squared.

        A sample that finds no error does not show that there is none. So each group gets as many further errors as its
        sample could well have missed, and they are spread evenly, whatever the model believes.
        """
        groups, texts, rows = self.cells
        is_frozen = self.sample.is_frozen
        missed = self._by_group(self._variances(chances) * is_frozen) / self._frozen_rows**2
        return (self._doubts[texts] + _UNSEEN_ERRORS * missed[groups, 0].clip(max=0.5) * is_frozen[texts]) * rows**2

    @functools.cached_property
    def flips(self) -> np.ndarray:
        """Give for each answer and label the chance that an error in that answer changes the label's count."""
        found = self._found
        had = self.members[self.frozen[found]]
        has = self.members[self.final[found]]
        doubted = np.bincount(self.frozen % len(self.members), self.sample.doubts, len(self.members))
        out = doubted @ self.members
        # Until errors are found, about as many are taken to be missing from a label as to be wrongly in it.
        prior = np.clip(out / (doubted.sum() - out + 1e-9), 1 / max(1, len(out) - 1), 1)
        strength = 2 / prior
        lost = ((had > has).sum(0) + 2) / (had.sum(0) + 2)
        gained = ((had < has).sum(0) + strength * prior) / ((1 - had).sum(0) + strength)
        return np.where(self.members, lost, gained)

    @functools.cached_property
    def _z(self) -> float:
        return norm.ppf((1 + self.confidence) / 2)

    @functools.cached_property
    def _frozen_rows(self) -> np.ndarray:
        return self._by_group(self.sample.is_frozen).clip(min=1)

    @functools.cached_property
    def _found(self) -> np.ndarray:
        """List the texts of the draws whose labels were found wrong."""
        return np.flatnonzero(self.is_answered & (self.frozen != self.final) & self.sample.is_frozen)

    @functools.cached_property
    def _doubts(self) -> np.ndarray:
        """Scale the frozen doubts to the number of errors that the draws have found."""
        doubts = self.sample.doubts
        is_drawn = self.is_answered & (self.weights > 0)
        scale = (is_drawn[self._found].sum() + _PRIOR_ERRORS) / (doubts @ is_drawn + _PRIOR_ERRORS)
        mean = doubts.sum() / max(1, self.sample.is_frozen.sum())
        return (scale * ((1 - _EVEN_SHARE) * doubts + _EVEN_SHARE * mean * self.sample.is_frozen)).clip(max=1)

    @functools.cached_property
    def _is_census(self) -> np.ndarray:
        return self.sample.is_census(self.is_answered)

    def _variances(self, chances: np.ndarray) -> np.ndarray:
        return self.sample.variances(chances, self._is_census)

    def _expected(self, chances: np.ndarray) -> np.ndarray:
        """Give the variance of each count, if the model errs as it expects to."""
        variances = self.errors_in_cells(chances) * self._variances(chances)[self.cells.texts]
        own = _OWN * (self._by_group(self._variances(chances) * self.sample.is_frozen) / self._frozen_rows) ** 2
        return self._by_answer(variances, self.frozen) @ self.flips + own

    @functools.cached_property
    def _surprise(self) -> np.ndarray:
        """Say by what factor each count's variance, as the sample shows it, is above what was expected."""
        is_found = np.isin(self.cells.texts, self._found)
        groups, texts, rows = (part[is_found] for part in self.cells)
        weights = self.weights[texts]
        is_flipped = self.members[self.frozen[texts]] != self.members[self.final[texts]]
        expected = self._expected(self.usable.chances)
        terms = (rows**2 * np.abs(weights * (weights - 1)))[:, None] * is_flipped
        seen = np.zeros_like(expected)
        np.add.at(seen, groups, terms)
        largest = np.zeros_like(expected)
        np.maximum.at(largest, groups, terms)
        return np.divide(seen - _BLEND * largest, expected, np.ones_like(seen), where=expected > 1e-6).clip(min=1)

    def _by_group(self, weights: np.ndarray) -> np.ndarray:
        """Count each group's rows, as a column, with a weight for each text."""
        return np.bincount(self.cells.groups, self.cells.rows * weights[self.cells.texts])[:, None]

    def _total(self, weights: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Count the rows to which these `answers` give each label, with a weight for each text."""
        return self._by_answer(self.cells.rows * weights[self.cells.texts], answers) @ self.members

    def _by_answer(self, values: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Sum a value for each of the `cells`, as an array of shape (groups, answers)."""
        kinds = len(self.members)
        places = self.cells.groups * kinds + answers[self.cells.texts] % kinds
        return np.bincount(places, values, len(self.sizes) * kinds).reshape(-1, kinds)
