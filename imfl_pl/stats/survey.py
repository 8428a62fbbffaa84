"""Which texts to check next, so that every share is soon known within a margin.

A text's chance goes by the square root of the squared error that it is expected to bring to the shares, each share
counting by its price. That is Neyman's allocation, and the prices are found as in Bethel's method for many estimates.
The chances rest on the frozen doubts, so a text has the same chance whether or not it has been drawn already.
"""

import numpy as np
from scipy.optimize import brentq

from imfl_pl.stats.bets import Draw, pivotal_sample
from imfl_pl.stats.proof import LEAST_SHEET, MOST_SHEET, NextChecks
from imfl_pl.stats.sample import Sample
from imfl_pl.stats.shares import Tally

_TEACHING = 1.5  # the model is taught while the survey would take this many times the labels that it has had
_GREED = 4  # outright texts go by this power of their need
_SHARE_OF_PLAN = 0.7  # that one sheet takes, so that the next can profit from it
_SHORTEST_SHEET = 20
_STEPS = 30


def next_sheet(tally: Tally, margin: float, most: float, rng: np.random.Generator) -> tuple[NextChecks, Sample | None]:
    """Choose at most so many texts. If they are drawn at random, also give the sample with them in it.

    Before any draw, and while the model has had few labels beside those that the survey would take, they are doubtful
    texts, for it to learn from.
    """
    sample = tally.sample
    texts = np.flatnonzero(tally.is_open)
    owed = texts[sample.sheet[texts] != 0]  # they were drawn, and their answers have been taken back
    if len(owed):
        return NextChecks(owed[: int(min(len(owed), most))]), None
    needs = _needs(tally, margin)
    planned = _planned(tally, needs)
    can_teach = not (sample.chances.any() or sample.precision.any())
    if can_teach and min(planned, most) > max(2 * LEAST_SHEET, _TEACHING * tally.is_answered.sum()):
        ranks = -_GREED * np.log(needs[texts]) - rng.gumbel(size=len(texts))
        size = min(max(LEAST_SHEET, min(planned, most) / 4), tally.is_answered.sum() / 2 + LEAST_SHEET, MOST_SHEET)
        return NextChecks(texts[np.argsort(ranks)[: int(size)]]), None
    wanted = max(_SHORTEST_SHEET, min(planned, max(LEAST_SHEET, _SHARE_OF_PLAN * planned)))
    chances = _raised(sample, needs, texts, min(np.ceil(wanted), most, MOST_SHEET))
    draw = Draw(_to_draw(sample, chances), np.zeros(len(chances)))
    # Texts with one label stand together, so that each label gets its due. Answered ones are drawn too, at no cost.
    order = np.lexsort((needs, tally.frozen))
    is_drawn = np.zeros(len(chances), bool)
    for is_part in (tally.is_open, tally.is_answered & (sample.sheet == 0) & (sample.chances > 0)):
        is_drawn |= pivotal_sample(draw.chances * is_part, order, rng) & is_part
    return NextChecks(np.flatnonzero(is_drawn & tally.is_open), draw), sample.grown(
        chances, is_drawn, tally.is_answered
    )


def labels_needed(tally: Tally, margin: float) -> float:
    """Count the texts that the survey is expected to ask about."""
    return _planned(tally, _needs(tally, margin))


def _planned(tally: Tally, needs: np.ndarray) -> float:
    return _to_draw(tally.sample, np.clip(needs, tally.sample.chances, 1)) @ tally.is_open


def _needs(tally: Tally, margin: float) -> np.ndarray:
    """Find about the lowest chances with which every share is expected to be within the `margin`. Some may pass 1."""
    groups, texts, _ = tally.cells
    sample = tally.sample
    allowed = margin * tally.sizes
    chances = np.maximum(sample.chances, 0.1)
    prices = 10 * tally.margins(chances) ** 2 / allowed**4 / 100 + 1e-300
    for _ in range(_STEPS):
        by_answer = prices @ tally.flips.T
        costs = tally.errors_in_cells(chances) * by_answer[groups, tally.frozen[texts]]
        needs = np.sqrt(np.bincount(texts, costs, len(chances)))
        chances = np.clip(needs, sample.chances, 1)
        prices *= np.clip((tally.margins(chances) / allowed) ** 2, 0.3, 10)
    return needs.clip(min=1e-7) * tally.is_in_the_file


def _raised(sample: Sample, needs: np.ndarray, texts: np.ndarray, size: float) -> np.ndarray:
    """Raise the chances in proportion to the `needs`, until `size` more of these `texts` are expected to be drawn."""

    def chances(log_scale: float) -> np.ndarray:
        return np.clip(np.exp(log_scale) * needs, sample.chances, 1)

    def excess(log_scale: float) -> float:
        return _to_draw(sample, chances(log_scale))[texts].sum() - size + 1e-6

    return chances(50 if size >= len(texts) else brentq(excess, -100, 50))


def _to_draw(sample: Sample, chances: np.ndarray) -> np.ndarray:
    """Give the chance with which a text that was passed over must be drawn now, to have had these `chances` in all."""
    return (chances - sample.chances) / (1 - sample.chances).clip(min=1e-12)
