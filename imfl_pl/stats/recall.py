"""How many rows with a label can still be unread, and what to read next. `docs/concepts/recall.md` gives the proof.

Each unread row is drawn at a rate of 1 while a clock runs. If m of them have the label, a bet b multiplies the wealth
by exp(b) for each unit of time, and by 1 - b / m when one of those m is drawn. That is fair, whatever else is read in
between, so the wealth of the true m reaches 1 / risk with a probability of at most `risk` (Ville's inequality).
"""

import functools
import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp

# The wealth is shared among multiples of the planned bet, in case the plan was wrong or the goal is raised.
_MULTIPLES = np.array([1, 2, 1 / 2, 1 / 4])
_SHARES = np.array([0.94, 0.01, 0.04, 0.01])
_BETS_TRIED = np.linspace(0.05, 1, 20)  # as shares of the misses that are to be ruled out
_LONGEST = 30.0  # time, by which every row is all but sure to be drawn
_POWER = 1.15  # of a stated chance, since small ones run about twice too high among the texts that are left
_FEW = 5  # texts between two fits of the model
_GROWTH = 0.04  # or else this share of those read
_MOST_FITS = 400  # or else so large a share of the file
_LEAST_SHEET = 40
_SHEET_GROWTH = 0.5
_SHARE_DRAWN = 0.3  # of the unread texts at once, after which the model may learn from what came up
_MOST_SHEET = 5000


class Clocks(NamedTuple):
    """What the draws so far have made of each text. A text that no draw has seen has zeros."""

    times: np.ndarray  # that its rows have run together, until it was drawn or read
    bets: np.ndarray  # at which it was drawn. All draws have the same one


class NextReading(NamedTuple):
    """The texts to read next. If they are drawn, each text's chance and the clocks afterwards come with them."""

    texts: np.ndarray
    chances: np.ndarray | None = None
    clocks: Clocks | None = None


@dataclass(frozen=True)
class RecallProof:
    """The reading so far, and whether it proves that the `share` of a label's rows is found, but for the `risk`.

    Each array has an entry for each text. One that has left the file has no `rows`.
    """

    rows: np.ndarray
    is_answered: np.ndarray
    has_label: np.ndarray  # by the expert's answer
    clocks: Clocks
    share: float
    risk: float

    @functools.cached_property
    def unread(self) -> np.ndarray:
        return np.flatnonzero((self.rows > 0) & ~self.is_answered)

    @functools.cached_property
    def found(self) -> int:
        return int(self.rows @ self.has_label)

    @functools.cached_property
    def most_missed(self) -> int:
        """Give the most unread rows that can have the label."""
        counts = range(1, int(self.rows[self.unread].sum()) + 1)
        return bisect_left(counts, True, key=lambda missed: self._lead(missed, self._time) >= 0)

    @property
    def recall_at_least(self) -> float:
        return self.found / (self.found + self.most_missed) if self.most_missed else 1.0

    @property
    def is_reached(self) -> bool:
        return self.most_missed <= self._allowed(self.found)

    def next_reading(self, chances: np.ndarray, is_live: bool, most: float, rng: np.random.Generator) -> NextReading:
        """Take the likeliest texts for as long as that pays, and otherwise draw some.

        `chances` are those of having the label. A person who `is_live` gets a few texts at a time, and any other a
        large sheet.
        """
        unread = self.unread
        chances = chances**_POWER
        bet, least_chance = self._plan(chances)
        worth = np.count_nonzero(chances[unread] >= least_chance)
        time = self._time_needed(bet)
        most = min(most, _MOST_SHEET)
        read = self.is_answered.sum()
        least = max(_FEW if is_live else _LEAST_SHEET, _GROWTH * read, len(self.rows) / _MOST_FITS)
        least_worth = 1 if is_live else least / 4  # fewer are not worth a sheet of their own
        if worth >= least_worth or not self.found or time == _LONGEST:
            size = least if is_live else max(least, min(worth, _SHEET_GROWTH * read))
            ranked = unread[np.argsort(-chances[unread].round(9), kind="stable")]
            return NextReading(ranked[: int(min(size, most))])
        if is_live:
            most = min(most, max(_LEAST_SHEET, _SHARE_DRAWN * len(unread)))
        return self._drawn(time, bet, most, rng)

    def _allowed(self, found: float) -> int:
        return math.floor(found * (1 - self.share) / self.share + 1e-9)

    @functools.cached_property
    def _time(self) -> float:
        """Give the time for which every unread row has run."""
        return float((self.clocks.times[self.unread] / self.rows[self.unread]).min(initial=_LONGEST))

    @functools.cached_property
    def _found_since_hits(self) -> np.ndarray:
        """For each draw of a text with the label, count the rows that have been found from then on.

        A drawn text that has left the file counts as one of those, unless the expert has said that it is not.
        """
        is_drawn = self.clocks.bets > 0
        is_gone = self.rows == 0
        texts = np.flatnonzero(np.where(is_gone, is_drawn & (self.has_label | ~self.is_answered), self.has_label))
        rows = self.rows[texts].clip(1)
        latest_first = np.argsort(-self.clocks.times[texts] / rows, kind="stable")
        return rows[latest_first].cumsum()[is_drawn[texts[latest_first]]]

    def _lead(self, missed: int, time: float, bet: float | None = None) -> float:
        """Say by how much the wealth's logarithm is past ruling out so many misses. It grows with their number."""
        bets = _MULTIPLES * (bet or self._bet)
        factors = 1 - bets[:, None] / (missed + self._found_since_hits)
        logs = np.minimum(bets, missed) * time + np.log(factors.clip(1e-300)).sum(1)
        logs[(factors <= 0).any(1)] = -np.inf
        return float(logsumexp(logs, b=_SHARES)) + math.log(self.risk)

    @functools.cached_property
    def _bet(self) -> float:
        return float(self.clocks.bets.max(initial=0))

    def _time_needed(self, bet: float) -> float:
        """Give the time at which the goal is proved, if nothing more is found."""
        lead = functools.partial(self._lead, self._allowed(self.found) + 1, bet=bet)
        if lead(_LONGEST) <= 0:
            return _LONGEST
        return brentq(lead, 0, _LONGEST) + 1e-9

    def _plan(self, chances: np.ndarray) -> tuple[float, float]:
        """Give the bet that is expected to end the draws soonest, and the chance above which a text is read outright.

        Reading a text outright is wasted if it would never have been drawn. But if it has the label and is drawn, the
        clock must run on for all the others.
        """
        unread = self.unread
        missed = self._allowed(self.found) + 1
        bets = np.array([self._bet]) if self._bet else missed * _BETS_TRIED
        boldest = np.minimum(bets, missed)
        expected = chances[unread].sum()
        hits = np.zeros(len(bets))
        for _ in range(10):  # the time decides the hits, and they the time
            lost = gammaln(missed + 1 + hits) - gammaln(missed + 1) - gammaln(missed + 1 + hits - boldest)
            lost += gammaln(missed + 1 - boldest)
            times = (lost - max(self._lead(missed, self._time), -_LONGEST * missed)) / boldest
            hits = expected * -np.expm1(-times)
        best = times.argmin()
        delay = -math.log1p(-boldest[best] / (missed + 1 + hits[best])) / boldest[best]
        return float(bets[best]), 1 / (len(unread) * -math.expm1(-times[best]) * delay)

    def _drawn(self, time: float, bet: float, most: float, rng: np.random.Generator) -> NextReading:
        """Let every unread row run until this time, or until the `most` texts are drawn.

        A text that an earlier draw took, and that nobody has read, comes again.
        """
        unread = self.unread
        times = self.clocks.times.copy()
        bets = self.clocks.bets.copy()
        running = unread[bets[unread] == 0]
        rows = self.rows[running]
        drawn_at = (times[running] + rng.exponential(size=len(running))) / rows
        if not self._bet:  # only a drawn text can record the bet
            time = max(time, np.nextafter(drawn_at.min(), np.inf))
        time_to_beat = time
        if most < len(running):
            last, first_left = np.sort(drawn_at)[[int(most) - 1, int(most)]]
            # A text's chance is that of beating the first one left. The clocks must not wait for that one, or its draw
            # would be wiped out, and they would have run for longer than the draws account for.
            time_to_beat = min(time, first_left)
            time = min(time, np.nextafter(last, np.inf))
        chances = np.zeros(len(times))
        chances[unread] = 1
        chances[running] = -np.expm1((times[running] - time_to_beat * rows).clip(max=0))
        times[running] = np.maximum(times[running], np.minimum(drawn_at, time) * rows)
        bets[running[drawn_at < time]] = bet
        return NextReading(unread[bets[unread] > 0], chances, Clocks(times, bets))
