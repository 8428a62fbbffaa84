"""The body of a chat completion, read as a reply and its bill. The SDK checks none of this."""

import json
import math
from typing import Any

from imfl_pl.annotators.llms.openai import token_chances
from imfl_pl.annotators.llms.openai.wallet import Prices
from imfl_pl.items import NOT_A_COMPLETION, Reply
from imfl_pl.tasks.replies import LONGEST_REPLY
from imfl_pl.tasks.thinking import opens_with_reasoning, without_reasoning

CUT = "cut off at `max_tokens`"
CUT_WHILE_REASONING = "cut off at `max_tokens` while reasoning"
CUT_BY_CONTEXT = "cut off by the server, short of `max_tokens`"
TOO_LONG = f"over {LONGEST_REPLY:,} characters"
_KEPT_OF_TOO_LONG = 2000


def parsed(text: str) -> Any:
    """Read a response as JSON, and give None where it is not that."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def read_completion(body: Any, prices: Prices, max_tokens: int, unmetered_usd: float) -> Reply | None:
    """None where the body is an error or something else. A reply with no usage is booked at `unmetered_usd`."""
    read, written, usd = billed(body, prices) or (0, 0, unmetered_usd)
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
            fault = "filtered" if choice.get("finish_reason") == "content_filter" else "" if text.strip() else "empty"
            if choice.get("finish_reason") == "length":
                has_reasoned = _has_reasoned(message, text, body.get("usage"))
                fault = CUT_BY_CONTEXT if 0 < written < max_tokens - 2 else CUT_WHILE_REASONING if has_reasoned else CUT
        case _ if read:
            text = ""
            fault = NOT_A_COMPLETION
        case _:
            return None
    if len(text) > LONGEST_REPLY and len(text := without_reasoning(text)) > LONGEST_REPLY:
        text = text[:_KEPT_OF_TOO_LONG]
        fault = TOO_LONG
    tokens = "" if fault else token_chances.kept(body["choices"][0].get("logprobs"), without_reasoning(text))
    return Reply(text, fault, read, written, usd, tokens)


def billed(body: Any, prices: Prices) -> tuple[int, int, float] | None:
    """Tokens in and out, and dollars. Gemini counts its thinking only in the total, and OpenRouter states the cost."""
    usage = body.get("usage") if isinstance(body, dict) else None
    read = _count(usage, "prompt_tokens")
    total = _count(usage, "total_tokens")
    if not isinstance(usage, dict) or not read or not (total or usage.get("completion_tokens") is not None):
        return None
    written = max(_count(usage, "completion_tokens"), total - read)
    details = usage.get("prompt_tokens_details")
    cost = usage.get("cost")
    if isinstance(cost, int | float) and 0 <= cost < math.inf and not usage.get("is_byok"):  # then it is only a fee
        return read, written, float(cost)
    cached, cache_writes = (min(read, _count(details, key)) for key in ("cached_tokens", "cache_write_tokens"))
    return read, written, prices.usd(read, written, cached, cache_writes)


def has_written_to_a_cache(body: Any) -> bool:
    match body:
        case {"usage": {"prompt_tokens_details": details}}:
            return _count(details, "cache_write_tokens") > 0
    return False


def _text(content: Any) -> str:
    """Of a list of parts, those that are not thinking."""
    match content:
        case str():
            return content
        case list():
            return "".join(_text(part) for part in content if not isinstance(part, list))
        case {"text": str(text)} if content.get("type", "text") in ("text", "output_text"):
            return "" if content.get("thought") else text
    return ""


def _has_reasoned(message: dict[str, Any], text: str, usage: Any) -> bool:
    details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
    unseen = _count(usage, "total_tokens") - _count(usage, "prompt_tokens") - _count(usage, "completion_tokens")
    shown = message.get("reasoning") or message.get("reasoning_content") or opens_with_reasoning(text)
    return bool(shown or _count(details, "reasoning_tokens") or unseen > 0 or not text.strip())


def _count(counts: Any, key: str) -> int:
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 < count < 2**53 else 0
