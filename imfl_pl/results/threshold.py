"""The confidence from which a share of the predictions is right, vouched for by an evaluation."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy  # whose `stats` takes a second, and so loads at its first use

from imfl_pl.errors import InputError
from imfl_pl.intervals import require_share
from imfl_pl.pool.keys import file_digest
from imfl_pl.run import Fit, Ledger
from imfl_pl.run.advice import scope_changes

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
    kept: int  # of the evaluation's predictions
    items: int
    items_needed: int | None = None  # where none is kept and a larger evaluation might change that

    def keeps(self, confidence: float) -> bool:
        return self.least is not None and round(confidence, DIGITS) >= self.least

    @property
    def promise(self) -> str:
        """It goes on from a count of the predictions that were kept."""
        which = f": those with a confidence of {self.least} or more" if self.least else ""
        return (
            f"{which}. With {percent(self.level)} confidence, at least {percent(self.precision)} of such predictions "
            f"are right, on texts like the {self.items:,} of the evaluation."
        )

    @property
    def why_not(self) -> str:
        found = (
            f"The evaluation's {self.items:,} texts cannot show, with {percent(self.level)} confidence, that "
            f"{percent(self.precision)} of the predictions above any threshold are right."
        )
        if self.items_needed:
            return f"{found} About {self.items_needed:,} texts may, if the student does as well on the others."
        return f"{found} Even the surest did not reach that, so a better student would help more than more texts."


class Ranking:
    """An evaluation's predictions, from the surest down. Each cut between two confidences is a possible threshold."""

    def __init__(self, confidences: Sequence[float], right: Sequence[bool]) -> None:
        order = np.argsort(confidences)[::-1]
        ranked = np.array([round(float(value), DIGITS) for value in np.asarray(confidences)[order]])
        last = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True))
        self.items, self.kept, self.wrong = len(order), last + 1, np.cumsum(~np.asarray(right, bool)[order])[last]
        self.thresholds = np.append(ranked[last][:-1], 0.0)  # the last cut keeps everything

    def threshold(self, precision: float, level: float) -> Threshold:
        """Learn then Test (Angelopoulos and others, https://arxiv.org/abs/2110.01052), with exact binomial tests.

        Cuts are tested from the surest down until one fails. One early mistake would end that, so a few starting points
        share the error rate, and a sequence that reaches the next start hands its share on.
        """
        chances = scipy.stats.binom.cdf(self.wrong, self.kept, 1 - precision)
        starts = np.searchsorted(self.kept, _starts(self.items, precision, 1 - level)).tolist()
        best, allowed = None, 0.0
        for start, end in zip(starts, [*starts[1:], len(chances)], strict=False):
            allowed += (1 - level) / len(starts)
            passed = int(np.argmax(np.append(chances[start:end] > allowed, True)))
            best = start + passed - 1 if passed else best
            allowed *= start + passed == end
        if best is None:
            return Threshold(precision, level, None, 0, self.items, self._items_needed(precision, 1 - level))
        return Threshold(precision, level, float(self.thresholds[best]), int(self.kept[best]), self.items)

    def _items_needed(self, precision: float, risk: float) -> int | None:
        """The size at which some cut would pass, with a part of the `risk`, if its share of mistakes stayed."""
        usable = self.kept >= min(self.items, max(_LEAST_TO_GO_BY, self.items // 20))
        kept, wrong = self.kept[usable], self.wrong[usable]
        for factor in np.geomspace(1.5, 10_000, 60) if (wrong < kept * (1 - precision)).any() else ():
            if scipy.stats.binom.cdf(wrong * factor, np.ceil(kept * factor), 1 - precision).min() <= risk / 4:
                step = 10 ** max(1, int(math.log10(self.items * factor)) - 1)  # two digits are all that it knows
                return math.ceil(self.items * factor / step) * step
        return None


def saved_threshold(
    ledger: Ledger, run_dir: Path, fit: Fit, precision: float, level: float
) -> tuple[Threshold, list[str]]:
    """For the student of the `fit`, with what the user should know of the evaluation behind it."""
    require_share("--min_precision", precision)
    require_share("--confidence", level)
    if (saved := ledger.outputs.evaluation) is None:
        raise InputError(f"--min_precision needs an evaluation, and {run_dir} has none. Run `imfl evaluate {run_dir}`.")
    if fit.checkpoint != ledger.fits()[-1].checkpoint:
        raise InputError(
            f"{run_dir} has a newer student, which an evaluation is of. Leave out --round, or make a new Predictor."
        )
    change = saved.outdated_by(ledger)
    if saved.file and file_digest(Path(saved.file)) not in (None, saved.file_digest):
        change = change or f"{saved.file} has changed"
    if change:
        again = f" --input {saved.file}`" if saved.file else "`, which uses the labels that it has"
        raise InputError(
            f"--min_precision needs an evaluation of the present student, and since the last one {change}. "
            f"Run `imfl evaluate {run_dir}{again}."
        )
    warnings, now = list(saved.warnings), ledger.state.scope
    if saved.scope and now and (changes := scope_changes(saved.scope, now, ledger.state.renamed)):
        warnings.append(f"It was drawn before {' and before '.join(changes)}, and says nothing about what is new.")
    return Ranking(saved.confidences, saved.right).threshold(precision, level), warnings


def percent(share: float) -> str:
    """For a figure that the user has set, which must not be rounded."""
    return f"{100 * share:.10g}%"


@functools.lru_cache
def _starts(items: int, precision: float, risk: float) -> tuple[int, ...]:
    """Each is the fewest predictions that pass with so many mistakes. They depend on no label, or would be no test."""
    for count in range(len(_MISTAKES_AT_STARTS), 0, -1):
        mistakes = np.array(_MISTAKES_AT_STARTS[:count])
        starts = mistakes + 1 + scipy.stats.nbinom.isf(risk / count, mistakes + 1, 1 - precision)
        if starts[-1] <= items * (1 if count == 1 else _LATEST_START):
            return tuple(map(int, starts))
    return ()
