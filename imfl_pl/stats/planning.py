"""The fewest checks that are expected to prove a bound, given each text's chance of being wrong."""

from typing import NamedTuple

import numpy as np

from imfl_pl.stats.bets import Draw

# A text's chance is 1 - exp(-bet) * (1 - extra). The first part is the least that the bet allows.
_EXTRAS = np.geomspace(1e-6, 1, 60)
_RATES = 40
_MOST_BET = 10.0  # at which a text is all but sure to be drawn
_DOUBT_STEP = 0.15  # of its logarithm, within which texts are planned as one


class Plan(NamedTuple):
    """A bet and an extra chance for each text that can be asked about."""

    bets: np.ndarray
    extras: np.ndarray

    @property
    def labels(self) -> float:
        """The plan is expected to take so many labels."""
        return self.part(1).chances.sum()

    def part(self, share: float | np.ndarray) -> Draw:
        """Give the draw that comes to the whole plan when it is made 1 / `share` times."""
        return Draw(1 - (np.exp(-self.bets) * (1 - self.extras)) ** share, self.bets * share)


def cheapest_plan(
    doubts: np.ndarray, rows: np.ndarray, log_factors: np.ndarray, needed: float, allowed: float, most_labels: float
) -> Plan:
    """Rule out that more than `allowed` rows stay wrong, which takes `needed` more of the wealth's logarithm.

    Every row that stays unchecked is brought to one log-factor, the rate. A higher rate rules out more, and has more
    of the sure texts drawn. If `most_labels` are too few, the plan is for the lowest bound that they can prove.
    """
    kinds = np.column_stack([np.round(np.log(doubts) / _DOUBT_STEP), rows, log_factors])
    keys = kinds @ np.random.default_rng(0).random(3)  # far quicker to sort than the rows of `kinds`
    _, firsts, kind_of, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    errors = np.bincount(kind_of, doubts)
    earned = log_factors[firsts]
    so_far = (log_factors / rows).max(initial=0)
    options: dict[tuple[float, ...], tuple[np.ndarray, np.ndarray]] = {}
    for rate in so_far + np.geomspace(0.05 / (allowed + 1), 4, _RATES):
        bets = np.minimum(rate * rows[firsts] - earned, _MOST_BET)
        chances = 1 - np.exp(-bets)[:, None] * (1 - _EXTRAS)
        gains = errors[:, None] * chances * (earned[:, None] + np.log(_EXTRAS / chances))
        steps, labels, gain = _best_steps(sizes[:, None] * chances, gains, needed - rate * (allowed + 1), most_labels)
        beyond = max(0, (needed - gain) / rate - allowed - 1)
        shortfall = (max(0, labels - most_labels), round(beyond, 6), labels)
        options.setdefault(shortfall, (bets, steps))
    bets, steps = options[min(options)]
    return Plan(bets[kind_of], _EXTRAS[steps][kind_of])


def _best_steps(costs: np.ndarray, gains: np.ndarray, wanted: float, most: float) -> tuple[np.ndarray, float, float]:
    """Say how far along its row each kind goes, and the cost and gain in all. Each step gains less than the last."""
    more_cost = np.diff(costs).ravel()
    more_gain = np.diff(gains).ravel()
    order = np.argsort(-more_gain / np.maximum(more_cost, 1e-300), kind="stable")
    cost = np.append(costs[:, 0].sum(), more_cost[order]).cumsum()
    gain = np.append(gains[:, 0].sum(), more_gain[order]).cumsum()
    enough = np.append(gain >= wanted, True).argmax()
    taken = max(0, min(int(enough), int(cost.searchsorted(most, "right")) - 1))
    steps = np.bincount(order[:taken] // (costs.shape[1] - 1), minlength=len(costs))
    return steps, float(cost[taken]), float(gain[taken])
