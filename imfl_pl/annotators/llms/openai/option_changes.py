"""The options that we add to a chat request, and what to change about them when a server refuses it.

The rule is to withdraw what we added, one option at a time. The server's words only say which to try first.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from imfl_pl.annotators.llms.openai.failures import Failure

Options = Mapping[str, Any]

EFFORT = "reasoning_effort"
CACHE = "prompt_cache_options"
# Among changes, these two are not options themselves, but say how the token limit is sent.
ROOM = "room"  # tokens on top of the limit, for a model that reasons
LIMIT_FIELD = "token_limit_field"
REASONING_ROOM = 4096

_LEAST_ROOM = 256
_MOST_ROOM = 32_768
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_EFFORTS = ("minimal", "low", "medium", "high")
_ONLY_WITHOUT_REASONING = ("temperature", "logprobs")  # as OpenAI's models take them
# What a server calls each option that can be withdrawn, in the order in which they are tried when it names none.
_WORDS = {
    "logprobs": r"log[_ ]?prob",
    CACHE: r"prompt_cache",
    EFFORT: r"reasoning[_. ]effort|support thinking",
    "temperature": r"temperature",
    "store": r"\bstore\b",
    "response_format": r"response_format|schema|structured output",
}
_ABOUT_THE_LIMIT = r"max_(?:completion_|new_|output_)?tokens|in the completion"
_UNKNOWN = (
    r"unsupported|not\b.{0,12}(?:support|permitted|allowed|available)|n.t support|unrecogni|unknown|unexpected|extra"
    r"|deprecated|unavailable"
)


@dataclass(frozen=True)
class OptionChange:
    """One step in fitting a request to a server, and the refusal that led to it."""

    values: Options  # None leaves an option out
    cause: Failure
    is_a_guess: bool = False  # whether the server gave no hint of it


def without_unset(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def without(options: Options, *names: str | None) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def changed(options: Options, changes: Options) -> dict[str, Any]:
    """Give the options as they are sent after these changes."""
    result = without_unset({**options, **changes})
    field = limit_field(result)
    limit = result.pop(field) + result.pop(ROOM, 0)
    result[result.pop(LIMIT_FIELD, field)] = limit
    return result


def combined(changes: Options, later: Options) -> dict[str, Any]:
    """Add later changes. Once reasoning is off, what was withdrawn while the model reasoned is sent again."""
    if later.get(EFFORT) == "none":
        changes = without(changes, *_ONLY_WITHOUT_REASONING)
    return {**changes, **later}


def limit_field(options: Options) -> str:
    return next(name for name in _LIMIT_FIELDS if name in options)


def next_change(failure: Failure, sent: Options, changes: Options, fixed: Collection[str]) -> OptionChange | None:
    """Say what to try after a refusal, or None if no option can be its cause but those that the user has `fixed`.

    `changes` are those that made `sent` of the configured options.
    """
    if not failure.is_a_refusal:
        return None
    room = changes.get(ROOM, 0)
    if failure.wants_more_tokens:
        return OptionChange(for_reasoning(sent, changes, fixed, min(2 * room, _MOST_ROOM)), failure)
    named = _named_first(failure, sent)
    if not named and re.search(_ABOUT_THE_LIMIT, failure.said):
        if failure.says(_UNKNOWN) and not failure.is_too_long and LIMIT_FIELD not in {*fixed, *changes}:
            # Never a guess, since a server that ignores the other name would have no limit at all.
            other = next(field for field in _LIMIT_FIELDS if field not in sent)
            return OptionChange({LIMIT_FIELD: other}, failure)
        if room > _LEAST_ROOM:
            return OptionChange({ROOM: room // 2}, failure)
    if failure.is_about_the_prompt or failure.is_too_long or not (named or failure.is_unexplained):
        return None
    if named == "temperature" and _can_turn_reasoning_off(sent, changes, fixed):
        return OptionChange({EFFORT: "none"}, failure)
    for name in [named] if named else _WORDS:
        if name in sent and name not in fixed:
            values: dict[str, Any] = {name: None}
            if name == EFFORT and sent[EFFORT] == "none":  # the model must reason, so it gets the least on offer
                offered = (effort for effort in _EFFORTS if re.search(rf"\b{effort}\b", failure.words))
                values = {EFFORT: next(offered, None)} | _with_room(room, fixed)
            return OptionChange(values, failure, is_a_guess=not named)
    return None


def for_reasoning(sent: Options, changes: Options, fixed: Collection[str], room: int = 0) -> dict[str, Any]:
    """Give the changes for a model that has used up the reply's tokens: no reasoning if it can, and more tokens."""
    values = _with_room(max(room, changes.get(ROOM, 0)), fixed)
    if _can_turn_reasoning_off(sent, changes, fixed):
        values[EFFORT] = "none"
    return values


def _with_room(room: int, fixed: Collection[str]) -> dict[str, Any]:
    return {} if ROOM in fixed else {ROOM: max(room, REASONING_ROOM)}


def _can_turn_reasoning_off(sent: Options, changes: Options, fixed: Collection[str]) -> bool:
    return EFFORT not in {*fixed, *sent, *changes}


def _named_first(failure: Failure, sent: Options) -> str | None:
    """Find which of the options that were sent the server speaks of first."""
    groups = [f"(?P<{name}>{words})" for name, words in _WORDS.items() if name in sent]
    found = re.search("|".join(groups), failure.said, re.I)
    return found.lastgroup if found else None
