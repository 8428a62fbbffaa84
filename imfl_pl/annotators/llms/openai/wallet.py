"""The spending cap, kept across threads and across kills."""

import functools
import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

from imfl_pl.errors import Message, OverBudget
from imfl_pl.items import Question, Reply
from imfl_pl.ledger.ledger import Ledger

CACHE_WRITE_RATE = 1.25  # times the price of input, at OpenAI and Anthropic
BATCH_RATE = 0.5  # times every price
_MARGIN = 2  # on the dearest overcharge so far


@dataclass(frozen=True)
class Prices:
    """A model's prices in dollars. The two for cached input are None where the user has named none."""

    per_million_input: float
    per_million_output: float
    per_million_cached_input: float | None = None
    per_million_cache_write: float | None = None

    def usd(self, input_tokens: float, output_tokens: float, cached: float = 0, cache_writes: float = 0) -> float:
        """Give the price of a request. `cached` and `cache_writes` are among the `input_tokens`."""
        plain = self.per_million_input
        read = self.per_million_cached_input
        write = self.per_million_cache_write
        return (
            max(0, input_tokens - cached - cache_writes) * plain
            + cached * (plain if read is None else read)
            + cache_writes * (CACHE_WRITE_RATE * plain if write is None else write)
            + output_tokens * self.per_million_output
        ) / 1e6

    def most_usd(self, input_tokens: float, output_tokens: float) -> float:
        """Give the price of a request whose input is all of the dearest kind."""
        usd = functools.partial(self.usd, input_tokens, output_tokens)
        return max(usd(), usd(cached=input_tokens), usd(cache_writes=input_tokens))

    def in_a_batch(self) -> "Prices":
        prices: list[Any] = [None if price is None else BATCH_RATE * price for price in astuple(self)]
        return Prices(*prices)


class Wallet:
    """Books a request at the most that it can cost before it is sent, and at its price once it is answered.

    One whose reply never came stays at the most, since the provider may have charged for it. A reply that costs more
    than the most shows that `model` overcharges, and every reservation is then raised to match.
    """

    def __init__(
        self, ledger: Ledger, cap: float | None, model: str, elsewhere: Callable[[], float] = lambda: 0.0
    ) -> None:
        """`elsewhere` gives what another process has taken of the cap by now."""
        self._ledger = ledger
        self._elsewhere = elsewhere
        self._cap = cap
        self._in_flight: dict[int, tuple[float, float]] = {}  # the most that each should cost, and what was reserved
        self._rate = 1.0
        self.dearest_overcharge = 0.0
        for reserved, billed in ledger.overcharges(model):
            self._learn(reserved, billed)
        self._spent = ledger.spending().most_usd
        self._lost = ledger.requests_with_no_reply()
        self._is_closed = False
        self._changed = threading.Condition()

    def at_most(self, most_usd: float) -> float:
        """Give what a request may cost at this server, if by the prices it should cost `most_usd` at most."""
        return max(most_usd * self._rate, most_usd + _MARGIN * self.dearest_overcharge)

    def has_room_for(self, usd: float) -> bool:
        with self._changed:
            committed = self._spent + sum(self.at_most(most) for most, _ in self._in_flight.values())
            return self._cap is None or committed + self._elsewhere() + usd <= self._cap

    def set_aside(self, usd: float) -> None:
        """Count the cost of a batch, whose requests are in the ledger and are settled by a later wallet."""
        with self._changed:
            self._spent += usd

    def reserve(self, question: Question, model: str, most_usd: float, digest: str) -> int | None:
        """Return the request's id, or None if it is closed or the request cannot fit under the cap even alone."""
        with self._changed:
            while not self.has_room_for(self.at_most(most_usd)):
                if not self._in_flight:
                    return None
                self._changed.wait()
            if self._is_closed:
                return None
            reserved = self.at_most(most_usd)
            request = self._ledger.add_request(question, model, reserved, digest)
            self._in_flight[request] = (most_usd, reserved)
            return request

    def settle(self, request: int, reply: Reply | None) -> None:
        """Save the reply. None says that the request reached no server."""
        with self._changed:  # so that nothing is reserved at a rate that this reply has outdated
            self._ledger.add_reply(request, reply)
            self._land(request, reply.usd if reply else 0.0)

    def fail(self, request: int, cause: str, usd: float) -> None:
        """Save the error that came in place of a reply, and what it cost."""
        with self._changed:
            self._ledger.add_failure(request, cause, usd)
            self._land(request, usd)

    def give_up(self, request: int) -> None:
        """Stop waiting for a request. It does nothing to one that has settled."""
        self._land(request, None)

    def close(self) -> int:
        """Let no more requests go. Returns how many are in flight."""
        with self._changed:
            self._is_closed = True
            return len(self._in_flight)

    def wait(self) -> None:
        """Wait until no request is in flight."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight)

    def _land(self, request: int, usd: float | None) -> None:
        with self._changed:
            if request not in self._in_flight:
                return
            _, reserved = self._in_flight.pop(request)
            before = self.dearest_overcharge
            if usd is None:
                usd = reserved + before if reserved < before else reserved
                self._lost += 1
            elif usd > reserved + 1e-12:
                self._learn(reserved, usd)
            self._spent += usd + self._lost * (self.dearest_overcharge - before)
            self._changed.notify_all()

    def at_the_cap(self) -> OverBudget:
        """Make the error that stops a job whose next request does not fit."""
        billed = f"This server has billed up to ${self.dearest_overcharge:.4f} for one. "
        return OverBudget(
            Message(
                "The next request could pass `budget.max_usd`, so it was not sent. "
                f"{billed if self.dearest_overcharge else ''}"
                "Raise the cap to go on, or lower `budget.llm` to what has been spent.",
                "The cap on spending is reached: the next answer could cost more than is left. Raise it to go on.",
            )
        )

    def _learn(self, reserved: float, billed: float) -> None:
        self._rate = max(self._rate, billed / reserved if reserved else 1)
        self.dearest_overcharge = max(self.dearest_overcharge, billed)
