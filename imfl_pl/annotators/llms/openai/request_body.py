"""A chat request, the most that it can cost, and its body in the forms that OpenAI's API asks for."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from imfl_pl.annotators.llms.openai.option_changes import CACHE, limit_field
from imfl_pl.annotators.llms.openai.wallet import Prices

Messages = list[dict[str, Any]]

EXPLICIT = {"mode": "explicit"}  # of a cache point, and of a request that has no other
_RIVAL_TOKENS = 5  # the most that OpenAI's newer models and Azure give
_MOST_TOKENS_WITH_CHANCES = 16_384  # each takes about 0.5 KB of a response, whose size is limited
_TOKENS_AROUND_A_REQUEST = 200  # that a chat template adds
_TOKENS_AROUND_A_MESSAGE = 8


class ChatRequest(NamedTuple):
    """A chat request. Its `digest` is of the configured options, and stays when they are fitted to a server."""

    messages: Messages
    options: dict[str, Any]
    digest: str

    @property
    def max_tokens(self) -> int:
        return self.options[limit_field(self.options)]

    def most_usd(self, prices: Prices) -> float:
        """Give the most that it should cost, taking each byte for a token."""
        texts = [message["content"] for message in self.messages]
        texts.append(json.dumps(self.options.get("response_format", "")))
        read = _TOKENS_AROUND_A_REQUEST + sum(len(text.encode()) + _TOKENS_AROUND_A_MESSAGE for text in texts)
        return prices.most_usd(read, self.max_tokens)

    def body(self, model: str, best_examples_last: bool) -> dict[str, Any]:
        """Spell it out for the API, where token probabilities and the cache point each take several fields."""
        system, *examples, last = self.messages
        if best_examples_last:
            pairs = list(zip(examples[::2], examples[1::2], strict=True))
            examples = [turn for pair in reversed(pairs) for turn in pair]
        body: dict[str, Any] = {"model": model, "messages": [system, *examples, last], **self.options}
        if self.max_tokens > _MOST_TOKENS_WITH_CHANCES:
            body.pop("logprobs", None)
        if "logprobs" in body:
            body["top_logprobs"] = _RIVAL_TOKENS
        if CACHE in body:
            instructions = system["content"]
            part = {"type": "text", "text": instructions, "prompt_cache_breakpoint": EXPLICIT}
            body["messages"][0] = system | {"content": [part]}
            # Requests with one key are sent to the machines that have their prefix.
            body["prompt_cache_key"] = hashlib.sha256(instructions.encode(errors="replace")).hexdigest()[:32]
        return body


def needs_a_cache_point(model: str) -> bool:
    """Say whether the model by default caches a prompt up to its last message, and bills extra for that.

    OpenAI's do from gpt-5.6 on. Our prompts share only the system message, so that cache would never be read.
    """
    return bool(re.search(r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9])(?!\d)", model.lower()))


def can_be_strict(schema: Any) -> bool:
    """Say whether OpenAI's strict mode takes a schema. It limits the names' length, and some characters in them."""
    names = list(_names_in(schema))
    most = 15_000 if len(names) > 250 else 120_000
    spelt = "".join(names)
    return len(spelt) <= most and not re.search(r'["\\\x00-\x1f]', spelt)


def _names_in(schema: Any) -> Iterator[str]:
    yield from map(str, schema.get("enum", ()))
    for name, part in schema.get("properties", {}).items():
        yield name
        yield from _names_in(part)
