"""The OpenAI SDK with a meter on it. The SDK does the retrying; each attempt passes through the wallet."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import openai

from imfl_pl.annotators.llms.openai.completions import billed, has_written_to_a_cache, parsed, read_completion
from imfl_pl.annotators.llms.openai.failures import Failure, read_failure
from imfl_pl.annotators.llms.openai.sdk_client import without_secrets
from imfl_pl.annotators.llms.openai.wallet import Prices, Wallet
from imfl_pl.annotators.servers import Server
from imfl_pl.console import say
from imfl_pl.items import Question

MOST_RESPONSE_BYTES = 2**24
_LONG_PAUSE = 5


class Halt(openai.OpenAIError):
    """No more requests may go. The SDK passes its own kind of error on without retrying."""


class AtTheCap(Halt):
    pass


class _Oversized(Exception):
    pass


@dataclass
class Call:
    """One call of the SDK, which may take several attempts."""

    question: Question
    digest: str
    most_input_tokens: int
    max_tokens: int
    attempts: int | None  # after which it is given up; None leaves that to the SDK
    failures: int = 0
    failure: Failure | None = None  # the last
    has_written_to_a_cache: bool = False


class MeteredClient(openai.DefaultHttpxClient):
    """Saves each reply as it arrives, before the SDK or the task reads it."""

    def __init__(self, wallet: Wallet, prices: Prices, model: str, seconds: float, server: Server) -> None:
        super().__init__()
        self.wallet = wallet
        self.prices = prices
        self.model = model
        self.seconds = seconds
        self.server = server
        self.halted = threading.Event()
        self.thread = threading.local()  # holds the thread's `call`
        self._paused_until = 0.0

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        call: Call = self.thread.call
        most_usd = self.prices.most_usd(call.most_input_tokens, call.max_tokens)
        ticket = None if self.halted.is_set() else self.wallet.reserve(call.question, self.model, most_usd, call.digest)
        if ticket is None:
            raise AtTheCap(self.at_the_cap())
        try:
            response = self._whole_response(request, options)
            failure = self._book(ticket, response, call, most_usd)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            self.wallet.settle(ticket, None)
            raise Halt(
                f"No server answers at {request.url.netloc.decode()} ({error}). "
                "Start it, or check `annotation.llm.base_url` and the network."
            ) from None
        except (httpx2.RequestError, _Oversized) as error:
            response = httpx2.Response(0)
            failure = Failure(0, self.redacted(str(error) or type(error).__name__))
            call.attempts = 1 if isinstance(error, _Oversized) else call.attempts  # each would be billed
        finally:
            self.wallet.give_up(ticket)
        call.failure = failure
        return response if failure is None else self._for_the_sdk(failure, call, request, response.headers)

    def redacted(self, text: str) -> str:
        return without_secrets(text, self.server)

    def _whole_response(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """httpx only limits the wait for each next byte, so the reading is done in a thread that can be left behind."""
        whole = Future[httpx2.Response]()
        deadline = time.monotonic() + self.seconds
        send = super().send
        late = httpx2.ReadTimeout(f"no whole reply in {self.seconds:g} s")

        def read() -> None:
            try:
                response = send(request, **{**options, "stream": True})
                content = bytearray()
                try:
                    for chunk in response.iter_bytes():
                        content += chunk
                        if len(content) > MOST_RESPONSE_BYTES:
                            raise _Oversized(f"it sent over {MOST_RESPONSE_BYTES:,} bytes, which is the limit")
                        if time.monotonic() > deadline:
                            raise late
                finally:
                    response.close()
                headers = [pair for pair in response.headers.raw if not pair[0].lower().startswith(b"content-")]
                whole.set_result(httpx2.Response(response.status_code, headers=headers, content=bytes(content)))
            except Exception as error:  # raised in the thread that waits
                whole.set_exception(late if isinstance(error, httpx2.ReadTimeout) else error)

        threading.Thread(target=read, daemon=True).start()
        try:
            response = whole.result(self.seconds + 0.1)  # for a failure to connect to be known as that
        except TimeoutError:
            raise late from None
        response.request = request
        return response

    def _book(self, ticket: int, response: httpx2.Response, call: Call, most_usd: float) -> Failure | None:
        body = parsed(self.server.redacted(response.text))
        unmetered = self.wallet.at_most(most_usd)
        dearest = self.wallet.dearest_overcharge
        if response.is_success and (reply := read_completion(body, self.prices, call.max_tokens, unmetered)):
            self.wallet.settle(ticket, reply)
            call.has_written_to_a_cache = has_written_to_a_cache(body)
            if self.wallet.dearest_overcharge > dearest == 0 and reply.usd > most_usd > 0:
                say(
                    f"A reply of {reply.output_tokens:,} tokens cost ${reply.usd:.4f}, where `max_tokens` and the "
                    f"prices allow ${most_usd:.4f}. More is reserved for each request from now on."
                )
            return None
        text = self.redacted(response.text)
        failure = read_failure(response.status_code, response.headers, parsed(text), text)
        if body is None and response.is_success and text.lstrip()[:1] in ("{", ""):
            return replace(failure, status=0, words="it was cut short")  # and may have been billed
        self.wallet.fail(ticket, str(failure), (billed(body, self.prices) or (0, 0, 0.0))[2])
        return failure

    def _for_the_sdk(self, failure: Failure, call: Call, request: httpx2.Request, headers: Any) -> httpx2.Response:
        """A response that it will retry or not, as the failure deserves. A rate limit says nothing about a text."""
        call.failures += failure.status != 429 or call.attempts == 1
        retries = failure.may_pass and (call.attempts is None or call.failures < call.attempts)
        if retries and failure.pause >= _LONG_PAUSE and time.monotonic() > self._paused_until:
            self._paused_until = time.monotonic() + failure.pause
            say(f"{request.url.netloc.decode()} {failure}, and asks for a pause of {failure.pause:.0f} s.")
        hints = {name: headers[name] for name in ("retry-after", "retry-after-ms") if name in headers}
        return httpx2.Response(503, headers=hints | {"x-should-retry": str(retries).lower()}, request=request)

    def at_the_cap(self) -> str:
        dearest = self.wallet.dearest_overcharge
        return (
            "The next request could pass `budget.max_usd`, so it was not sent. "
            + f"This server has billed up to ${dearest:.4f} for one. " * bool(dearest)
            + "Raise the cap to go on, or lower `budget.llm` to what has been spent."
        )
