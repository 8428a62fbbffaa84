"""A certificate's random sheets, played again on arrays, through the product's own functions."""

import math
from dataclasses import replace

import numpy as np

from imfl_pl.stats import survey
from imfl_pl.stats.bets import Stakes
from imfl_pl.stats.proof import Proof, Tolerance
from imfl_pl.stats.shares import Cells, Tally


def answered(tally: Tally, texts: np.ndarray, truth: np.ndarray) -> Tally:
    """Give the tally after a simulated person has answered these texts."""
    is_answered = tally.is_answered.copy()
    is_answered[texts] = True
    return replace(tally, is_answered=is_answered, final=np.where(is_answered, truth, tally.frozen))


def to_margin(tally: Tally, truth: np.ndarray, margin: float, rng: np.random.Generator) -> Tally:
    """Play the sheets of `--margin`. The model learns nothing from them."""
    while not tally.is_within(margin):
        checks, sample = survey.next_sheet(tally, margin, math.inf, rng)
        tally = answered(replace(tally, sample=sample or tally.sample), checks.texts, truth)
    return tally


def to_accuracy(tally: Tally, truth: np.ndarray, accuracy: float, rng: np.random.Generator) -> Tally:
    """Play the sheets of `--accuracy`. The model learns nothing from them."""
    rows = tally.rows.astype(int)
    tolerance = Tolerance.of(accuracy, tally.confidence, rows.sum())
    stakes = Stakes.none(len(rows))
    while True:
        proof = Proof(rows, tally.sample.doubts, stakes, tally.is_answered, tally.frozen != tally.final)
        if proof.reaches(tolerance):
            return tally
        checks = proof.next_sheet(tolerance, rng)
        if checks.draw:
            is_drawn = np.isin(np.arange(len(rows)), checks.texts)
            stakes = stakes.after(checks.draw, is_drawn)
            tally = replace(tally, sample=tally.sample.after_sheet(checks.draw.chances, is_drawn, tally.is_open, rows))
        tally = answered(tally, checks.texts, truth)


def true_shares(tally: Tally, truth: np.ndarray) -> np.ndarray:
    """Give each label's share of each group."""
    groups, texts, rows = tally.cells
    counts = np.zeros((len(tally.sizes), tally.members.shape[1]))
    np.add.at(counts, groups, rows[:, None] * tally.members[truth[texts]])
    return counts / tally.sizes


def misses(tally: Tally, truth: np.ndarray) -> np.ndarray:
    """Tell which intervals miss the truth."""
    _, low, high = tally.shares
    true = true_shares(tally, truth)
    return (true < low - 1e-9) | (true > high + 1e-9)


def with_hidden_errors(tally: Tally, truth: np.ndarray, margin: float) -> np.ndarray:
    """Give another truth, with 15% more wrong rows than the margin among the surest texts of the commonest label."""
    commonest, second = np.argsort(-np.bincount(tally.frozen[tally.is_open]))[:2]
    texts = np.flatnonzero(tally.is_open & (tally.frozen == commonest))
    hidden = truth.copy()
    hidden[texts[np.argsort(tally.sample.doubts[texts])][: math.ceil(1.15 * margin * len(truth))]] = second
    return hidden


def in_small_groups(tally: Tally, truth: np.ndarray, rng: np.random.Generator) -> tuple[Tally, np.ndarray]:
    """Draw 20 groups of 20 to 100 texts, and give another truth, which the model cannot suspect.

    In it, up to 40% of a group's unanswered texts have the second commonest label.
    """
    sizes = np.tile([20, 30, 50, 70, 100], 4)
    groups = np.full(len(truth), len(sizes))
    groups[rng.permutation(len(truth))[: sizes.sum()]] = np.repeat(np.arange(len(sizes)), sizes)
    rates = np.append(np.repeat([0, 0.1, 0.2, 0.4], 5), 0)
    is_turned = tally.is_open & (rng.random(len(truth)) < rates[groups])
    cells = Cells.of(tally.rows.astype(int), np.arange(len(truth)), groups)
    return replace(tally, cells=cells), np.where(is_turned, np.argsort(-np.bincount(truth))[1], truth)
