"""The confidence from which a share of the predictions is right, vouched for by an evaluation."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # whose `stats` takes a second, and so loads at its first use

from imfl_pl.stats.intervals import risk_of_look

DIGITS = 6  # of a confidence as it is written, so that a file agrees with its threshold
_MISTAKES_AT_STARTS = (0, 2, 6, 14, 30)
_LATEST_START = 0.8  # of the predictions; one after that would cost the others more than it could find
_LEAST_TO_GO_BY = 10  # predictions, before their precision is taken as a hint of what more labels would show


@dataclass(frozen=True)
class Threshold:
    """Predictions from the confidence `least` up are kept. It is None where none can be vouched for."""

    precision: float
    level: float
    least: float | None
    kept: int  # of the evaluation's rows
    items: int
    items_needed: int | None = None  # where none is kept and a larger evaluation might change that

    def keeps(self, confidence: float) -> bool:
        return self.least is not None and round(confidence, DIGITS) >= self.least

    @property
    def promise(self) -> str:
        """Word the promise, to follow a count of the predictions that were kept."""
        which = f": those with a confidence of {self.least} or more" if self.least else ""
        return (
            f"{which}. With {percent(self.level)} confidence, at least {percent(self.precision)} of such predictions "
            f"are right, on texts like the {self.items:,} of the evaluation."
        )

    @property
    def why_not(self) -> str:
        """Say why no prediction is kept, and what might help."""
        found = (
            f"The evaluation's {self.items:,} texts cannot show, with {percent(self.level)} confidence, that "
            f"{percent(self.precision)} of the predictions above any threshold are right."
        )
        if self.items_needed:
            return f"{found} About {self.items_needed:,} texts may, if the student does as well on the others."
        return f"{found} Even the surest did not reach that, so a better student would help more than more texts."


class Ranking:
    """An evaluation's predictions, from the surest down. Each cut between two confidences is a possible threshold."""

    def __init__(
        self,
        confidences: Sequence[float],
        right: Sequence[bool] | np.ndarray,
        rows: Sequence[int] | np.ndarray = (),
        skipped: Sequence[float] = (),
    ) -> None:
        """Rank texts by confidence. Each counts for all its `rows`, though its repeats add no certainty.

        `skipped` has the confidences for rows that the person skipped. No label is right there.
        """
        stated = np.append(confidences, skipped)
        order = stated.argsort()[::-1]
        ranked = np.array([round(value, DIGITS) for value in stated[order].tolist()])
        weights = np.ones(len(stated), int)
        weights[: len(rows)] = rows
        weights = weights[order]
        is_wrong = ~np.isin(order, np.flatnonzero(right))
        last = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True))
        self.texts = last + 1  # that each cut keeps
        self.rows = weights.cumsum()[last]
        self.kept = self.rows**2 / (weights**2).cumsum()[last]  # Kish's effective sample size
        self.wrong = (weights * is_wrong).cumsum()[last] * self.kept / self.rows
        self.items = int(self.rows[-1])
        self.thresholds = np.append(ranked[last][:-1], 0.0)  # the last cut keeps everything

    def threshold(self, precision: float, level: float, look: int = 1) -> Threshold:
        """Find the threshold by Learn then Test (https://arxiv.org/abs/2110.01052), with exact binomial tests.

        Cuts are tested from the surest down until one fails. One early mistake would end that, so a few starting points
        share the error rate, and a sequence that reaches the next start hands its share on. So do all the looks at
        a sample that grows, of which this is the `look`-th.
        """
        risk = risk_of_look(level, look)
        chances = _chance_of_so_few(self.wrong, self.kept, precision)
        starts = np.searchsorted(self.texts, _starts(int(self.texts[-1]), precision, risk)).tolist()
        best = None
        allowed = 0.0
        for start, end in zip(starts, [*starts[1:], len(chances)], strict=False):
            allowed += risk / len(starts)
            for cut in range(start, end):
                if chances[cut] > allowed:
                    allowed = 0
                    break
                best = cut
        if best is None:
            needed = self._items_needed(precision, risk_of_look(level, look + 1))
            return Threshold(precision, level, None, 0, self.items, needed)
        return Threshold(precision, level, float(self.thresholds[best]), int(self.rows[best]), self.items)

    def _items_needed(self, precision: float, risk: float) -> int | None:
        """Give the size at which some cut would pass, with a part of the `risk`, if its share of mistakes stayed."""
        usable = self.texts >= min(self.texts[-1], max(_LEAST_TO_GO_BY, self.texts[-1] // 20))
        kept = self.kept[usable]
        wrong = self.wrong[usable]
        if (wrong >= kept * (1 - precision)).all():
            return None
        for factor in np.geomspace(1.5, 10_000, 60):
            if _chance_of_so_few(wrong * factor, kept * factor, precision).min() <= risk / 4:
                step = 10 ** max(1, int(math.log10(self.items * factor)) - 1)  # two digits are all that it knows
                return math.ceil(self.items * factor / step) * step
        return None


def _chance_of_so_few(wrong: np.ndarray, kept: np.ndarray, precision: float) -> np.ndarray:
    """Give the binomial chance of so few mistakes at this precision, for counts that need not be whole."""
    return np.where(wrong < kept, scipy.special.betainc((kept - wrong).clip(min=1e-9), wrong + 1, precision), 1.0)


def percent(share: float) -> str:
    """Word a share that the user has set, which must not be rounded."""
    return f"{100 * share:.10g}%"


@functools.lru_cache
def _starts(items: int, precision: float, risk: float) -> tuple[int, ...]:
    """Give the fewest predictions that pass with each count of mistakes. To be a test, they depend on no label."""
    for count in range(len(_MISTAKES_AT_STARTS), 0, -1):
        mistakes = np.array(_MISTAKES_AT_STARTS[:count])
        starts = mistakes + 1 + scipy.stats.nbinom.isf(risk / count, mistakes + 1, 1 - precision)
        if starts[-1] <= items * (1 if count == 1 else _LATEST_START):
            return tuple(map(int, starts))
    return ()
