"""The OpenAI SDK with a meter on it. The SDK does the retrying; each attempt passes through the wallet."""

import contextlib
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import openai

from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.annotators.llms.openai.completions import billed, cache_writes, read_completion
from imfl_pl.annotators.llms.openai.failures import Failure, no_server_at, read_failure
from imfl_pl.annotators.llms.openai.payloads import parsed
from imfl_pl.annotators.llms.openai.request_body import ChatRequest
from imfl_pl.annotators.llms.openai.sdk_client import without_secrets
from imfl_pl.annotators.llms.openai.wallet import Wallet
from imfl_pl.console import say
from imfl_pl.errors import Message, RunStopped
from imfl_pl.items import Question

MOST_RESPONSE_BYTES = 2**24
_LONG_PAUSE = 5


class Halt(openai.OpenAIError):
    """No more requests may go. The SDK passes its own kind of error on without retrying."""


class _Oversized(Exception):
    """A response has passed `MOST_RESPONSE_BYTES`."""


@dataclass
class Call:
    """One call of the SDK, which may take several attempts."""

    question: Question
    request: ChatRequest
    attempts: int | None  # after which it is given up; None leaves that to the SDK
    failures: int = 0
    failure: Failure | None = None  # the last
    has_written_to_a_cache: bool = False


class MeteredClient(openai.DefaultHttpxClient):
    """Saves each reply as it arrives, before the SDK or the task reads it."""

    def __init__(self, llm: ChatModel, wallet: Wallet, stops: list[RunStopped]) -> None:
        super().__init__()
        self._llm = llm
        self._wallet = wallet
        self._stops = stops
        self.thread = threading.local()  # holds the thread's `call`
        self._paused_until = 0.0

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        llm = self._llm
        wallet = self._wallet
        call: Call = self.thread.call
        most_usd = call.request.most_usd(llm.full_prices)
        ticket = None if self._stops else wallet.reserve(call.question, llm.model, most_usd, call.request.digest)
        if ticket is None:
            self._stops.append(wallet.at_the_cap())
            raise Halt
        try:
            response = self._whole_response(request, options)
            failure = self._book(ticket, response, call, most_usd)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            wallet.settle(ticket, None)
            self._stops.append(no_server_at(request.url.netloc.decode(), error))
            raise Halt from None
        except (httpx2.RequestError, _Oversized) as error:
            response = httpx2.Response(0)
            failure = Failure(0, without_secrets(str(error) or type(error).__name__, llm.server))
            if isinstance(error, _Oversized):
                call.attempts = 1  # each would be billed
        finally:
            wallet.give_up(ticket)
        call.failure = failure
        return self._for_the_sdk(failure, call, request, response.headers) if failure else response

    def _whole_response(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """Read a response in a thread that can be left behind, since httpx only limits the wait for each next byte."""
        seconds = self._llm.timeout
        whole: Future[httpx2.Response] = Future()
        deadline = time.monotonic() + seconds
        send = super().send
        options["stream"] = True

        def read() -> None:
            try:
                content = bytearray()
                with contextlib.closing(send(request, **options)) as response:
                    for chunk in response.iter_bytes():
                        content += chunk
                        if len(content) > MOST_RESPONSE_BYTES:
                            raise _Oversized(f"it sent over {MOST_RESPONSE_BYTES:,} bytes, which is the limit")
                        if time.monotonic() > deadline:
                            raise TimeoutError
                headers = [pair for pair in response.headers.raw if not pair[0].lower().startswith(b"content-")]
                whole.set_result(httpx2.Response(response.status_code, headers=headers, content=bytes(content)))
            except Exception as error:  # raised in the thread that waits
                whole.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        try:
            response = whole.result(seconds + 0.1)  # for a failure to connect to be known as that
        except (TimeoutError, httpx2.ReadTimeout):
            raise httpx2.ReadTimeout(f"no whole reply in {seconds:g} s") from None
        response.request = request
        return response

    def _book(self, ticket: int, response: httpx2.Response, call: Call, most_usd: float) -> Failure | None:
        """Save the reply or the failure that a response holds, with its cost."""
        llm = self._llm
        wallet = self._wallet
        body = parsed(llm.server.redacted(response.text))
        unmetered = wallet.at_most(most_usd)
        dearest = wallet.dearest_overcharge
        reply = response.is_success and read_completion(body, llm.full_prices, call.request.max_tokens, unmetered)
        if reply:
            wallet.settle(ticket, reply)
            call.has_written_to_a_cache = cache_writes(body) > 0
            if wallet.dearest_overcharge > dearest == 0 and reply.usd > most_usd > 0:
                say(
                    f"A reply of {reply.output_tokens:,} tokens cost ${reply.usd:.4f}, where `max_tokens` and the "
                    f"prices allow ${most_usd:.4f}. More is reserved for each request from now on."
                )
            return None
        text = without_secrets(response.text, llm.server)
        failure = read_failure(response.status_code, response.headers, text)
        if body is None and response.is_success and text.lstrip()[:1] in ("{", ""):
            return replace(failure, status=0, words="it was cut short")  # and may have been billed
        wallet.fail(ticket, str(failure), billed(body, llm.full_prices)[2])
        return failure

    def _for_the_sdk(self, failure: Failure, call: Call, request: httpx2.Request, headers: Any) -> httpx2.Response:
        """Make a response that the SDK will retry or not, as the failure deserves."""
        if failure.status != 429 or call.attempts == 1:  # a rate limit says nothing about a text
            call.failures += 1
        retries = failure.may_pass and (call.attempts is None or call.failures < call.attempts)
        if retries and failure.pause >= _LONG_PAUSE and time.monotonic() > self._paused_until:
            self._paused_until = time.monotonic() + failure.pause
            say(Message(f"{request.url.netloc.decode()} {failure}, and asks for a pause of {failure.pause:.0f} s."))
        hints = {name: headers[name] for name in ("retry-after", "retry-after-ms") if name in headers}
        return httpx2.Response(503, headers=hints | {"x-should-retry": str(retries).lower()}, request=request)
