"""How many of a file's labels can still be wrong. `docs/certify.md` gives the proof.

Each draw bets on every unchecked text. If the text's frozen label is wrong, the wealth is multiplied by more than 1
when the text is passed over, and by less than 1 when it is drawn, so that the mean is 1. Whatever the truth is, the
wealth therefore reaches 1 / risk with a probability of at most `risk` (Ville's inequality).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Draw:
    """For each text: its chance of being drawn, and the logarithm of the factor for passing it over."""

    chances: np.ndarray
    bets: np.ndarray


@dataclass(frozen=True)
class Stakes:
    """What the draws so far have made of each text. Only a text that has been bet on has any but zeros."""

    log_factor: np.ndarray  # that the wealth has, if the text's frozen label is wrong
    weight: np.ndarray  # the same to first order, with a mean of zero; the labels' shares are corrected by it
    variance: np.ndarray  # the weight's

    @classmethod
    def none(cls, texts: int) -> Self:
        return cls(*np.zeros((3, texts)))

    def after(self, draw: Draw, is_drawn: np.ndarray) -> "Stakes":
        odds = np.divide(1 - draw.chances, draw.chances, out=np.zeros(len(is_drawn)), where=draw.chances > 0)
        log_factor = draw.bets.copy()
        log_factor[is_drawn] = log_factor_if_drawn(draw.chances[is_drawn], draw.bets[is_drawn])
        weight = draw.bets * np.where(is_drawn, -odds, 1)
        variance = draw.bets**2 * odds
        return Stakes(self.log_factor + log_factor, self.weight + weight, self.variance + variance)


def log_factor_if_drawn(chances: np.ndarray, bets: np.ndarray) -> np.ndarray:
    """That which makes the mean factor 1. A chance must be above 1 - exp(-bet), and at 1 nothing is lost."""
    with np.errstate(divide="ignore"):
        return np.log(-np.expm1(bets + np.log1p(-chances)) / chances)


def most_wrong(log_factors: np.ndarray, rows: np.ndarray, log_wealth: float, risk: float) -> int:
    """The most rows that can be wrong among some unchecked texts. `log_wealth` comes from the checked ones.

    The wrong ones are taken to be those that would have earned least, and a text's `rows` count in part.
    """
    order = np.argsort(log_factors / rows, kind="stable")
    earned, counted = (np.concatenate([[0], np.cumsum(one[order])]) for one in (log_factors, rows))
    left = -math.log(risk) - log_wealth - earned
    whole = max(np.flatnonzero(left > 0).max(initial=0), int((log_factors <= 0).sum()))
    if whole == len(order):
        return int(counted[-1])
    return int(counted[whole] + max(0, left[whole]) / log_factors[order[whole]] * rows[order[whole]])


def pivotal_sample(chances: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which texts are drawn: as many as the chances add up to, spread evenly along the `order`.

    This is Deville and Tillé's pivotal method. Drawing some texts never makes others likelier, which the bets need.
    """
    is_drawn = chances >= 1
    held = 0
    mass = 0.0
    undecided = order[(chances[order] > 0) & ~is_drawn[order]]
    for text, chance, luck in zip(undecided, chances[undecided], rng.random(len(undecided)), strict=True):
        if mass + chance < 1:
            held = text if luck * (mass + chance) <= chance else held
            mass = mass + chance
        else:
            winner, held = (held, text) if luck * (2 - mass - chance) < 1 - chance else (text, held)
            is_drawn[winner] = True
            mass = mass + chance - 1
    is_drawn[held] |= rng.random() < mass
    return is_drawn
