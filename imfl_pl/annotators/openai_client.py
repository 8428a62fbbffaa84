"""The OpenAI SDK with a meter on it. The SDK does the retrying; each attempt passes through the wallet."""

import json
import threading
import time
from typing import Any

import httpx2
import openai

from imfl_pl.annotators.wallet import Prices, Wallet
from imfl_pl.console import say
from imfl_pl.items import NOT_A_COMPLETION, Question, Reply

NO_CREDIT = {"insufficient_quota", "credit_balance_exhausted", "billing_not_active", "billing_hard_limit_reached"}
# These concern one item, so the run goes on without it.
_ABOUT_THE_ITEM = {"content_filter", "context_length_exceeded", "exceed_context_size_error", "invalid_prompt"}
_TOKENS_AROUND_A_REQUEST = 200  # a chat template's own
_LONG_PAUSE = 5


class Halt(openai.OpenAIError):
    """The SDK passes this kind on without retrying."""


class MeteredClient(openai.DefaultHttpxClient):
    """Saves each reply as it arrives, before the SDK or the task reads it."""

    def __init__(self, wallet: Wallet, prices: Prices, model: str, max_tokens: int, key: str) -> None:
        super().__init__()
        self.wallet, self.prices, self.model, self.max_tokens, self.key = wallet, prices, model, max_tokens, key
        self.halted = threading.Event()
        self._paused_until = 0.0
        self.asking = threading.local()  # holds the thread's `question`, and the `digest` of its request

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        question: Question = self.asking.question
        most_usd = self.prices.usd(len(request.content) + _TOKENS_AROUND_A_REQUEST, self.max_tokens)  # a token a byte
        ticket = (
            None if self.halted.is_set() else self.wallet.reserve(question, self.model, most_usd, self.asking.digest)
        )
        if ticket is None:
            raise Halt(
                "The next request could pass `budget.max_usd`, so it was not sent. Raise the cap to go on, "
                "or lower `budget.llm` to what has been spent."
            )
        try:
            response = super().send(request, **{**options, "stream": False})
            self.wallet.settle(ticket, self._reply(response, most_usd))
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            self.wallet.settle(ticket, None)
            raise Halt(
                f"No server answers at {request.url.netloc.decode()} ({error}). "
                "Start it, or check `annotation.llm.base_url` and the network."
            ) from None
        finally:
            self.wallet.give_up(ticket)
        if error_codes(response) & NO_CREDIT:
            response.headers["x-should-retry"] = "false"  # it comes as a 429, which the SDK would wait out
        elif response.is_error and (pause := _long_pause(response)) and time.monotonic() > self._paused_until:
            self._paused_until = time.monotonic() + pause
            say(f"{request.url.netloc.decode()} answered {response.status_code}, and asks for a pause of {pause} s.")
        return response

    def redacted(self, text: str) -> str:
        """Some servers quote the key back. A very short one is a placeholder, and may well be a word."""
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text

    def _reply(self, response: httpx2.Response, most_usd: float) -> Reply | None:
        if response.is_error:
            faults = error_codes(response) & _ABOUT_THE_ITEM
            if response.status_code == 400 and "maximum context length" in response.text:  # vLLM gives no code
                faults = {"context_length_exceeded"}
            return Reply("", f"turned down: {min(faults)}") if faults else None
        body = _json(response)
        text, fault = _content(body)
        text = self.redacted(response.text if text is None else text)
        match body:
            case {"usage": {"prompt_tokens": int(read), "completion_tokens": int(written)}} if read > 0 <= written:
                return Reply(text, fault, read, written, self.prices.usd(read, written))
        return Reply(text, fault, usd=most_usd)


def error_codes(response: httpx2.Response) -> set[str]:
    match _json(response) if response.is_error else None:
        case {"error": dict(error)}:
            return {str(error.get("code")), str(error.get("type"))}
    return set()


def _long_pause(response: httpx2.Response) -> int:
    """The seconds of `Retry-After`, if they are enough to look like a hang."""
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() and int(seconds[:9]) >= _LONG_PAUSE else 0


def _content(body: Any) -> tuple[str | None, str]:
    """The reply's text, and what the server says is wrong with it. The SDK checks none of this."""
    match body:
        case {"choices": [{"message": {"refusal": str(refusal)}}, *_]} if refusal:
            return refusal, "refused"
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            text = message.get("content") if isinstance(message.get("content"), str) else ""
            faults = {"length": "cut off at `max_tokens`", "content_filter": "filtered"}
            return text, faults.get(str(choice.get("finish_reason")), "" if text else "empty")
    return None, NOT_A_COMPLETION


def _json(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return None
