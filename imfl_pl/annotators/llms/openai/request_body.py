"""The body of a chat request, in the forms that OpenAI's API asks for."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from imfl_pl.annotators.llms.openai.option_changes import CACHE, Options, limit_field

EXPLICIT = {"mode": "explicit"}  # of a cache point, and of a request that has no other
_RIVAL_TOKENS = 5  # the most that OpenAI's newer models and Azure give
_MOST_TOKENS_WITH_CHANCES = 16_384  # each takes about 0.5 KB of a response, whose size is limited
_FROM_GPT_5_6 = re.compile(r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9])(?!\d)")


def request_body(model: str, messages: Sequence[Mapping[str, Any]], options: Options) -> dict[str, Any]:
    """Spell out the two options that take several fields: token probabilities, and the cache point."""
    body = {"model": model, "messages": list(messages), **options}
    if options[limit_field(options)] > _MOST_TOKENS_WITH_CHANCES:
        body.pop("logprobs", None)
    if "logprobs" in body:
        body["top_logprobs"] = _RIVAL_TOKENS
    if CACHE in body:
        instructions = messages[0]["content"]
        part = {"type": "text", "text": instructions, "prompt_cache_breakpoint": EXPLICIT}
        body["messages"] = [{**messages[0], "content": [part]}, *messages[1:]]
        # Requests with one key are sent to the machines that have their prefix.
        body["prompt_cache_key"] = hashlib.sha256(instructions.encode(errors="replace")).hexdigest()[:32]
    return body


def needs_a_cache_point(model: str) -> bool:
    """From gpt-5.6 on, OpenAI by default caches a prompt up to its last message, and bills extra for that.

    No two of our prompts end alike, so that cache would never be read. They share only the system message.
    """
    return bool(_FROM_GPT_5_6.search(model.lower()))


def can_be_strict(schema: Any) -> bool:
    """OpenAI's strict mode takes no quotation mark or line break in a name, and limits the names' length in all."""
    names = list(_names_in(schema))
    most = 15_000 if len(names) > 250 else 120_000
    return sum(map(len, names)) <= most and not any(re.search(r'["\\\x00-\x1f]', name) for name in names)


def _names_in(schema: Any) -> Iterator[str]:
    yield from map(str, schema.get("enum", ()))
    for name, part in schema.get("properties", {}).items():
        yield name
        yield from _names_in(part)
