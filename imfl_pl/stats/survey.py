"""Which texts to check next, so that every share is soon known within a margin.

A text's chance goes by the square root of the squared error that it is expected to bring to the shares, each share
counting by its price. That is Neyman's allocation, with a higher price for a share that is not yet narrow enough.
The chances rest on the frozen doubts, so a text has the same chance whether or not it has been drawn already.
"""

import numpy as np
from scipy.optimize import brentq

from imfl_pl.stats.bets import Draw, pivotal_sample
from imfl_pl.stats.proof import MOST_SHEET, NextChecks
from imfl_pl.stats.sample import WeightedSample
from imfl_pl.stats.shares import Tally

_TEACHING = 1.25  # the model is taught while its errors would cost this many times the labels that it has had
_SHORTEST_LESSON = 40
_GREED = 4  # outright texts go by this power of their need
_SHARE_OF_PLAN = 0.7  # that one sheet takes, so that the next can profit from it
_SHORTEST_SHEET = 20
_LEAST_GROWTH = 0.1  # of the survey with each sheet, so that there are few of them
_STEPS = 20


def next_sheet(
    tally: Tally, margin: float, most: float, rng: np.random.Generator
) -> tuple[NextChecks, WeightedSample | None]:
    """Choose at most so many texts. If they are drawn at random, also give the sample with them in it."""
    most = min(most, MOST_SHEET)
    owed = np.flatnonzero(tally.is_open & (tally.sample.sheet != 0))  # their answers have been taken back
    if len(owed):
        return NextChecks(owed[: int(most)]), None
    needs = _needs(tally, margin)
    size = int(_lesson_size(tally, margin, needs, most))
    if not size:
        return _drawn(tally, needs, most, rng)
    texts = np.flatnonzero(tally.is_open)
    ranks = -_GREED * np.log(needs[texts]) - rng.gumbel(size=len(texts))
    return NextChecks(texts[np.argsort(ranks)[:size]]), None


def labels_needed(tally: Tally, margin: float) -> float:
    """Count the texts that the survey is expected to ask about."""
    return _planned(tally, _needs(tally, margin))


def _drawn(tally: Tally, needs: np.ndarray, most: float, rng: np.random.Generator) -> tuple[NextChecks, WeightedSample]:
    """Raise the survey's chances a part of the way to the `needs`, and draw the texts that this adds to it."""
    sample = tally.sample
    planned = _planned(tally, needs)
    shortest = max(_SHORTEST_SHEET, _LEAST_GROWTH * (sample.sheet > 0).sum())
    size = max(shortest, min(planned, max(2 * shortest, _SHARE_OF_PLAN * planned)))
    chances = _raised(tally, needs, min(np.ceil(size), most))
    to_draw = _to_draw(sample, chances)
    order = np.lexsort((needs, tally.frozen))  # so that each label, and each degree of doubt, gets its due
    # A text that was passed over and then answered otherwise is drawn like the rest, and costs nothing.
    is_free = tally.is_answered & (sample.sheet == 0) & (sample.chances > 0)
    is_asked, is_taken = (pivotal_sample(to_draw * among, order, rng) & among for among in (tally.is_open, is_free))
    checks = NextChecks(np.flatnonzero(is_asked), Draw(to_draw, np.zeros(len(chances))))
    return checks, sample.grown(chances, is_asked | is_taken, tally.is_answered)


def _lesson_size(tally: Tally, margin: float, needs: np.ndarray, most: float) -> float:
    """Count the doubtful texts to ask about outright, for the model to learn from. That pays only before any draw."""
    if tally.sample.chances.any() or tally.sample.precision.any():
        return 0
    answered = tally.is_answered.sum()
    for_errors = min(most, _planned(tally, needs) - _planned(tally, _floors(tally, margin)))
    if for_errors <= max(2 * _SHORTEST_LESSON, _TEACHING * answered):
        return 0
    return max(_SHORTEST_LESSON, min(for_errors / 3, answered / 2))


def _needs(tally: Tally, margin: float) -> np.ndarray:
    """Find about the lowest chances with which every share is expected to be within the `margin`. Some may pass 1."""
    allowed = margin * tally.sizes
    floors = _floors(tally, margin)
    least = np.maximum(floors, tally.sample.chances)
    prices = (tally.margins(np.maximum(least, 0.1)) / allowed**2) ** 2 / 10  # a guess, which the steps mend
    for _ in range(_STEPS):
        needs = np.sqrt(tally.costs(prices))
        prices *= np.clip((tally.margins(np.clip(needs, least, 1)) / allowed) ** 3, 0.1, 10)
    return np.maximum(needs, floors).clip(1e-7, 1e7) * (tally.rows > 0)


def _floors(tally: Tally, margin: float) -> np.ndarray:
    """Give the chances with which no more rows than the margin can hide from the draws, whatever the model believes."""
    groups, texts, rows = tally.cells
    too_many = np.floor(margin * tally.sizes[groups, 0] + 1e-9) + 0.99
    hazards = np.zeros(len(tally.rows))
    np.maximum.at(hazards, texts, -np.log(tally.risk_of_hiding) * rows / too_many)
    # Other goals' sheets count for the least that they gave any row, since a drawn text's own hazard was cut short.
    earlier = tally.sample.hazard
    passed_over = tally.is_open & (earlier > 0)
    if passed_over.any():
        hazards -= (earlier > 0) * tally.rows * np.min(earlier[passed_over] / tally.rows[passed_over])
    return -np.expm1(-hazards.clip(min=0))


def _planned(tally: Tally, needs: np.ndarray) -> float:
    return _to_draw(tally.sample, np.clip(needs, tally.sample.chances, 1)) @ tally.is_open


def _raised(tally: Tally, needs: np.ndarray, size: float) -> np.ndarray:
    """Raise the chances in proportion to the `needs`, until `size` more texts are expected to be asked about."""
    log_scale = 50
    if size < tally.is_open.sum():
        log_scale = brentq(lambda tried: _planned(tally, np.exp(tried) * needs) - size + 1e-6, -100, log_scale)
    return np.clip(np.exp(log_scale) * needs, tally.sample.chances, 1)


def _to_draw(sample: WeightedSample, chances: np.ndarray) -> np.ndarray:
    """Give the chance with which a text that was passed over must be drawn now, to have had these `chances` in all."""
    return (chances - sample.chances) / (1 - sample.chances).clip(min=1e-12)
