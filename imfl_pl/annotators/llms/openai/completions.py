"""The body of a chat completion, read as a reply and its bill. The SDK checks none of this."""

import math
from typing import Any

from imfl_pl.annotators.llms.openai import token_chances
from imfl_pl.annotators.llms.openai.payloads import nested
from imfl_pl.annotators.llms.openai.wallet import Prices
from imfl_pl.items import NOT_A_COMPLETION, Reply
from imfl_pl.tasks.replies import LONGEST_REPLY
from imfl_pl.tasks.thinking import opens_with_reasoning, without_reasoning

CUT = "cut off at `max_tokens`"
CUT_WHILE_REASONING = "cut off at `max_tokens` while reasoning"
CUT_BY_CONTEXT = "cut off by the server, short of `max_tokens`"
TOO_LONG = f"over {LONGEST_REPLY:,} characters"
_KEPT_OF_TOO_LONG = 2000


def read_completion(body: Any, prices: Prices, max_tokens: int, unmetered_usd: float) -> Reply | None:
    """Read a reply, or give None for an error or anything else. One with no usage is booked at `unmetered_usd`."""
    read, written, usd = billed(body, prices, unmetered_usd)
    match body:
        case {"choices": [{"error": error}, *_]} | {"error": error} if error:
            return None
        case {"choices": [{"finish_reason": "error"}, *_]}:
            return None
        case {"choices": [{"message": {"refusal": str(refusal)}}, *_]} if refusal:
            text = refusal
            fault = "refused"
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            text = _text(message.get("content"))
            fault = "" if text.strip() else "empty"
            reason = choice.get("finish_reason")
            if reason == "content_filter":
                fault = "filtered"
            elif reason == "length" and 0 < written < max_tokens - 2:
                fault = CUT_BY_CONTEXT
            elif reason == "length":
                fault = CUT_WHILE_REASONING if _has_reasoned(body, message, text) else CUT
        case _ if read:
            text = ""
            fault = NOT_A_COMPLETION
        case _:
            return None
    if len(text) > LONGEST_REPLY:
        text = without_reasoning(text)
    if len(text) > LONGEST_REPLY:
        text = text[:_KEPT_OF_TOO_LONG]
        fault = TOO_LONG
    tokens = "" if fault else token_chances.kept(body["choices"][0].get("logprobs"), without_reasoning(text))
    return Reply(text, fault, read, written, usd, tokens)


def billed(body: Any, prices: Prices, unmetered_usd: float = 0.0) -> tuple[int, int, float]:
    """Give the tokens in, the tokens out and the dollars. A body with no usage costs `unmetered_usd`."""
    read = _used(body, "prompt_tokens")
    total = _used(body, "total_tokens")
    if not read or (not total and body["usage"].get("completion_tokens") is None):
        return 0, 0, unmetered_usd
    written = max(_used(body, "completion_tokens"), total - read)  # Gemini counts its thinking only in the total
    match body["usage"]:
        # OpenRouter states the cost. With the user's own key at the provider, that is only its fee.
        case {"cost": int(cost) | float(cost)} as usage if 0 <= cost < math.inf and not usage.get("is_byok"):
            return read, written, float(cost)
    cached = _used(body, "prompt_tokens_details", "cached_tokens")
    return read, written, prices.usd(read, written, min(read, cached), min(read, cache_writes(body)))


def cache_writes(body: Any) -> int:
    """Count the input tokens that the provider has added to its cache."""
    return _used(body, "prompt_tokens_details", "cache_write_tokens")


def _text(content: Any) -> str:
    """Read a message's content. Of a list of parts, join those that are not thinking."""
    match content:
        case str():
            return content
        case list():
            return "".join(_text(part) for part in content if not isinstance(part, list))
        case {"text": str(text)} if content.get("type", "text") in ("text", "output_text"):
            return "" if content.get("thought") else text
    return ""


def _has_reasoned(body: Any, message: dict[str, Any], text: str) -> bool:
    unseen = _used(body, "total_tokens") - _used(body, "prompt_tokens") - _used(body, "completion_tokens")
    shown = message.get("reasoning") or message.get("reasoning_content") or opens_with_reasoning(text)
    return bool(shown or _used(body, "completion_tokens_details", "reasoning_tokens") or unseen > 0 or not text.strip())


def _used(body: Any, *keys: str) -> int:
    """Read a count of tokens from the body's usage. One that is missing or absurd is 0."""
    count = nested(body, "usage", *keys)
    return int(count) if isinstance(count, int | float) and 0 < count < 2**53 else 0
