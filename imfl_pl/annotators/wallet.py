"""The spending cap, kept across threads and across kills."""

import threading
from dataclasses import dataclass

from imfl_pl.items import Question, Reply
from imfl_pl.ledger import Ledger


@dataclass(frozen=True)
class Prices:
    per_million_input: float
    per_million_output: float

    def usd(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.per_million_input + output_tokens * self.per_million_output) / 1e6


class Wallet:
    """A request is written down at the most that it can cost before it is sent, and at its price once it is answered.

    One whose reply never came stays at the most, since the provider may have charged for it.
    """

    def __init__(self, ledger: Ledger, cap: float | None) -> None:
        self._ledger = ledger
        self._cap = cap
        spending = ledger.spending()
        self._spent = spending.usd + spending.unconfirmed_usd
        self._in_flight: dict[int, float] = {}
        self._is_closed = False
        self._changed = threading.Condition()

    def reserve(self, question: Question, model: str, most_usd: float, digest: str) -> int | None:
        """Return the request's id, or None if it is closed or the request cannot fit under the cap even alone."""
        with self._changed:
            while self._cap is not None and self._spent + sum(self._in_flight.values()) + most_usd > self._cap:
                if not self._in_flight:
                    return None
                self._changed.wait()
            if self._is_closed:
                return None
            request = self._ledger.add_request(question, model, most_usd, digest)
            self._in_flight[request] = most_usd
            return request

    def settle(self, request: int, reply: Reply | None) -> None:
        """Save the reply. None says that the request was turned down and cost nothing."""
        self._ledger.add_reply(request, reply)
        self._land(request, reply.usd if reply else 0.0)

    def give_up(self, request: int) -> None:
        """Stop waiting for a request. It does nothing to one that has settled."""
        self._land(request, None)

    def close(self) -> int:
        """Let no more requests go. Returns how many are in flight."""
        with self._changed:
            self._is_closed = True
            return len(self._in_flight)

    def wait(self) -> None:
        """Until none is in flight."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight)

    def _land(self, request: int, usd: float | None) -> None:
        with self._changed:
            if request in self._in_flight:
                most = self._in_flight.pop(request)
                self._spent += most if usd is None else usd
                self._changed.notify_all()
