"""How many of a file's labels can still be wrong. `docs/concepts/guarantee.md` gives the proof.

Each draw bets on every unchecked text. If the text's frozen label is wrong, the wealth is multiplied by more than 1
when the text is passed over, and by less than 1 when it is drawn, so that the mean is 1. Whatever the truth is, the
wealth therefore reaches 1 / risk with a probability of at most `risk` (Ville's inequality).
"""

import math
from typing import NamedTuple, Self

import numpy as np


class Draw(NamedTuple):
    """A random draw has, for each text, its chance and the logarithm of the factor for passing it over."""

    chances: np.ndarray
    bets: np.ndarray


class Stakes(NamedTuple):
    """What the draws so far have made of each text. Only a text that has been bet on has any but zeros."""

    log_factor: np.ndarray  # that the wealth has, if the text's frozen label is wrong

    @classmethod
    def none(cls, texts: int) -> Self:
        """Give the stakes from before any draw."""
        return cls(np.zeros(texts))

    def after(self, draw: Draw, is_drawn: np.ndarray) -> "Stakes":
        """Add a draw. A drawn text gets the factor that makes the mean factor 1.

        For that, its chance must be above 1 - exp(-bet). At a chance of 1 nothing is lost.
        """
        chances, bets = draw
        with np.errstate(all="ignore"):  # a chance may be 0 or 1
            if_drawn = np.log(-np.expm1(bets + np.log1p(-chances)) / chances)
        return Stakes(self.log_factor + np.where(is_drawn, if_drawn, bets))


def most_wrong(log_factors: np.ndarray, rows: np.ndarray, log_wealth: float, risk: float) -> int:
    """Give the most rows that can be wrong among some unchecked texts. `log_wealth` comes from the checked ones.

    The wrong ones are taken to be those that would have earned least, and a text's `rows` count in part.
    """
    order = np.argsort(log_factors / rows, kind="stable")
    earned = np.append(0, log_factors[order].cumsum())
    left = -math.log(risk) - log_wealth - earned  # until the wealth reaches 1 / risk, if so many texts are wrong
    whole = max(np.flatnonzero(left > 0).max(initial=0), (log_factors <= 0).sum())
    if whole == len(order):
        return int(rows.sum())
    partly = order[whole]
    return int(rows[order[:whole]].sum() + max(0, left[whole]) / log_factors[partly] * rows[partly])


def pivotal_sample(chances: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Say which texts are drawn: as many as the chances add up to, spread evenly along the `order`.

    This is Deville and Tillé's pivotal method. Drawing some texts never makes others likelier, which the bets need.
    """
    is_drawn = chances >= 1
    held = 0
    mass = 0.0
    undecided = order[(chances[order] > 0) & ~is_drawn[order]]
    for text, chance, luck in zip(undecided, chances[undecided], rng.random(len(undecided)), strict=True):
        joint = mass + chance
        if joint < 1:  # one of the two takes all of it, and the other is out
            if luck * joint <= chance:
                held = text
        elif luck * (2 - mass - chance) < 1 - chance:
            is_drawn[held] = True
            held = text
        else:
            is_drawn[text] = True
        mass = joint % 1  # a text that is drawn takes 1 of it
    is_drawn[held] |= rng.random() < mass
    return is_drawn
