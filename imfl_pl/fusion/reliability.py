"""How reliable each of several people is.

A person either knows a text's label, or slips and answers by habits of their own, as in MACE (Hovy and others,
https://aclanthology.org/N13-1132). Unlike there, each text starts from what the judge believes of it, and a person with
few answers is taken to be like their colleagues. The priors are our choice.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from imfl_pl.fusion.arrays import normalised
from imfl_pl.fusion.calibration import TEMPERATURE_SPREAD, likeliest_values, tempered
from imfl_pl.fusion.evidence import Votes, answer_counts

# Each prior is a slip rate, and the number of answers that it counts as.
_EXPERT = (0.05, 20.0)
_COLLEAGUES = (0.15, 10.0)
_LIKE_COLLEAGUES = 10.0  # answers, after which a person's own count as much as their colleagues'
_HABIT_WEIGHT = 10.0  # slips
_MISLEADING = -2.5  # the expected log-odds that a text misleads the judge
_STEPS = 40
_CALIBRATED_EVERY = 8


@dataclass(frozen=True)
class Reliability:
    """How often each person slips, and what they then say."""

    slips: np.ndarray  # (people,): how often each answers by habit
    habits: np.ndarray  # (people, decisions, alternatives): what they then say

    @classmethod
    def assumed(cls, votes: Votes, alternatives: int) -> "Reliability":
        """Give what the priors say, before anything is known of the people."""
        slips = np.where(np.arange(votes.headcount), _COLLEAGUES[0], _EXPERT[0])
        return cls(slips, np.full((len(slips), votes.choices.shape[1], alternatives), 1 / alternatives))

    def likelihoods(self, votes: Votes, items: int) -> np.ndarray:
        """Give the chance of an item's votes if each alternative is its label, up to a factor."""
        logs = np.zeros((items, *self.habits.shape[1:]))
        np.add.at(logs, votes.places(votes.rows), np.log1p(self._odds_of_knowing(votes)))
        return np.exp(logs - logs.max(-1, keepdims=True))

    def updated(self, votes: Votes, verdicts: np.ndarray) -> "Reliability":
        """Take a step of expectation maximisation."""
        odds = self._odds_of_knowing(votes)
        slipped = 1 - verdicts[votes.places(votes.rows)] * odds / (1 + odds)
        own = np.bincount(votes.people, slipped.mean(1), votes.headcount)
        answers = np.bincount(votes.people, minlength=votes.headcount)
        usual = _shrunk(own[1:].sum(), answers[1:].sum(), *_COLLEAGUES)
        slips = _shrunk(own, answers, usual, _LIKE_COLLEAGUES)
        slips[0] = _shrunk(own[0], answers[0], *_EXPERT)
        said = np.zeros_like(self.habits)
        alternatives = self.habits.shape[-1]
        np.add.at(said, votes.places(votes.people), slipped)
        # Not the shares among slips: a label that the judge foretells badly would become everybody's habit.
        given = answer_counts(votes.choices, alternatives)
        weight = _HABIT_WEIGHT * alternatives
        shares = _shrunk(given, answers.sum(), 1 / alternatives, weight)
        return Reliability(slips, _shrunk(said, said.sum(-1, keepdims=True), shares, weight))

    def _odds_of_knowing(self, votes: Votes) -> np.ndarray:
        """Give, for each vote and decision, the odds that a right answer was known and not a lucky slip."""
        slips = self.slips[votes.people, None]
        return (1 - slips) / (slips * self.habits[votes.places(votes.people)])


def likeliest_reliability(votes: Votes, beliefs: np.ndarray, groups: np.ndarray) -> tuple[Reliability, np.ndarray]:
    """Estimate the people's reliability from `beliefs` that never saw these votes, and give those calibrated.

    Each group of items is calibrated by itself. Otherwise beliefs that are too bold would pass for slips.
    """
    reliability = Reliability.assumed(votes, beliefs.shape[-1])
    calibrated = beliefs.copy()
    if not len(beliefs):
        return reliability, calibrated
    for step in range(_STEPS):
        likelihoods = reliability.likelihoods(votes, len(beliefs))
        if step % _CALIBRATED_EVERY == 0:
            for group in np.unique(groups):
                rows = groups == group
                calibrated[rows] = _calibrated(beliefs[rows], likelihoods[rows])
        reliability = reliability.updated(votes, normalised(calibrated * likelihoods))
    return reliability, calibrated


def _calibrated(beliefs: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
    """Fit a temperature, and a share of texts that mislead the judge altogether. Both have normal priors."""

    def adjusted(values: np.ndarray) -> np.ndarray:
        scaled = tempered(beliefs, math.exp(TEMPERATURE_SPREAD * values[0]))
        misleading = expit(_MISLEADING + values[1])
        return (1 - misleading) * scaled + misleading * scaled.mean(0)

    def log_likelihood(values: np.ndarray) -> float:
        return np.log((adjusted(values) * likelihoods).sum(-1)).sum()

    return adjusted(likeliest_values(log_likelihood, 2))


def _shrunk(hits: np.ndarray, count: np.ndarray, prior: float | np.ndarray, weight: float) -> np.ndarray:
    return (hits + weight * prior) / (count + weight)
