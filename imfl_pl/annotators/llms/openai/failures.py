"""A request that brought no reply: the server's own words about it, and advice that fits them."""

import contextlib
import email.utils
import html
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imfl_pl.annotators.llms.openai.payloads import nested, parsed
from imfl_pl.errors import LLMStopped, Message, NeedsKey, plainly
from imfl_pl.servers import Server

LONGEST_PAUSE = 120  # seconds that the SDK will wait when it is asked to
_MOST_READ = 20_000  # characters
_MOST_SHOWN = 400
_ANOTHER_MODEL = "Check the model's name, or try another model."
_NO_CREDIT_CODES = {"insufficient_quota", "credit_balance_exhausted", "billing_not_active"}
_LIMIT_CODE = r"(?:spend|usage|hard)_limit|budget_exceeded"
# How servers word each cause, as patterns for `Failure.says`.
_SPENDING_LIMIT = r"(?:spend(?:ing)?|usage|hard|key)[ _](?:limit|cap)|budget.{0,20}exceeded"
_NO_CREDIT = r"credit balance|(?:insufficient|out of|more) (?:credit|balance|funds)"
_TOO_LONG = (
    r"context[ _](?:size|length|window|limit)|(?:maximum|exceeds?(?: the)?) context|too many (?:input )?tokens"
    r"|(?:prompt|input|request|messages?|payload|entity) (?:is |are )?too (?:long|large)|max_model_len"
    r"|token count.{0,30}exceeds|reduce the length|tokens \+ `max_new_tokens`"
)
_FILTERED = r"moderat|flagged|content[ _](?:filter|policy|management)|safety|invalid_prompt"
_UNKNOWN_MODEL = r"(?:model|deployment).{0,80}(?:not[ _]?found|not exist|not a valid)|valid model"
_BAD_KEY = r"api[ _]?key"
_TOO_FEW_TOKENS = (
    r"(?:tokens|output limit)\W{0,2}(?:was |is |were )?(?:reached|too (?:low|small))|below minimum"
    r"|(?:higher|larger|increase|raise)\W{1,2}(?:the |your )?\W?max_\w*tokens"
    r"|max_\w*tokens\W{1,2}must be (?:greater|at least)"
)
_ONLY_BATCHES = r"OperationNotSupported|(?:global|data ?zone) ?batch|only\b.{0,30}\bbatch"


@dataclass(frozen=True)
class Failure:
    """What a server did in place of replying. As a string, it follows the server's name in a sentence."""

    status: int  # 0 where no whole response came
    words: str  # the server's own, or the connection's
    codes: str = ""  # what the error calls itself, and the option that it is about
    pause: float = 0.0  # the seconds of `Retry-After`
    is_foreign: bool = False  # a page, or anything else that no chat server sends

    def __str__(self) -> str:
        words = self.words
        if len(words) > _MOST_SHOWN:
            words = f"{words[:_MOST_SHOWN]}..."
        if not self.status:
            return f"did not reply ({words})"
        what = f"{self.status} with no chat completion" if self.is_foreign else self.status
        return f"answered {what} ({words or self.codes or 'no reason given'})"

    @property
    def said(self) -> str:
        return f"{self.codes} {self.words}"

    def says(self, *patterns: str) -> bool:
        """Say whether the server's codes or words match any of the patterns, in upper or lower case."""
        return bool(re.search("|".join(patterns), self.said, re.I))

    @property
    def is_a_client_error(self) -> bool:
        return 400 <= self.status < 500

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or self.says(_TOO_LONG)

    @property
    def is_about_the_prompt(self) -> bool:
        """Whether the server itself blames the prompt, so that sending the same again is pointless."""
        return self.is_a_client_error and (self.is_too_long or self.says(_FILTERED))

    @property
    def is_about_the_account(self) -> bool:
        """Whether credit or a limit has run out. Words alone never decide it, since an error may quote a text."""
        has_code = _NO_CREDIT_CODES & set(self.codes.split()) or re.search(_LIMIT_CODE, self.codes)
        return bool(has_code or self.status == 402 or self.pause > LONGEST_PAUSE)

    @property
    def is_a_refusal(self) -> bool:
        """Whether the server turned down this request as it was written. Some crash on an option, and answer 500."""
        return self.status in (400, 403, 422, 500, 501) and not self.is_about_the_account

    @property
    def is_unexplained(self) -> bool:
        """Whether the server's words leave it open that an option is at fault."""
        return not (self.is_about_the_prompt or self.says(_BAD_KEY, _UNKNOWN_MODEL, _NO_CREDIT, _ONLY_BATCHES))

    @property
    def wants_more_tokens(self) -> bool:
        return bool(re.search(r"max_\w*tokens", self.said) and self.says(_TOO_FEW_TOKENS))

    @property
    def wants_a_batch(self) -> bool:
        """Whether the model takes no direct request, as a batch deployment at Azure does not."""
        return self.is_a_client_error and self.says(_ONLY_BATCHES)

    @property
    def is_about_a_full_queue(self) -> bool:
        """Whether a batch has more tokens than the account may have waiting."""
        return "token_limit_exceeded" in self.said or "enqueued tokens" in self.said

    @property
    def may_pass(self) -> bool:
        """Whether the same request is worth sending again."""
        is_passing = self.status in (408, 409, 429) or not self.is_a_client_error
        return is_passing and not (self.is_about_the_account or self.is_too_long)

    @property
    def is_about_the_key(self) -> bool:
        return self.status == 401 or (self.status == 400 and self.says(_BAD_KEY))

    def as_error(self, server: Server, finding: str = "") -> LLMStopped:
        """Make the error that stops a job whose every text fails so."""
        kind = NeedsKey if self.is_about_the_key else LLMStopped
        return kind(self.complaint(server, finding))

    def complaint(self, server: Server, finding: str = "") -> Message:
        """Say what the server did, and what to do about it."""
        what = f"{server.host} {self}. {finding}"
        advice = self.advice(server.key_advice())
        return Message(what + advice, what + plainly(advice))

    def advice(self, key_advice: str) -> str:
        """Say what to do when every text fails so. `key_advice` is for a server that wants a key, or another one."""
        if self.pause > LONGEST_PAUSE:
            return f"It asks for a pause of {self.pause:,.0f} s ({self.pause / 60:,.0f} min). Go on after that."
        if self.says(_SPENDING_LIMIT):
            return "Raise that spending limit with the provider, or wait until it is reset."
        if self.is_about_the_account or self.says(_NO_CREDIT):
            return "Add credit to the account, or raise its spending limit if it has credit."
        if self.is_too_long and self.status != 429:
            return Message(
                "Even with no examples a prompt does not fit. Start the server with a longer context, shorten the "
                "guidelines, or lower `annotation.llm.max_text_characters`.",
                "The texts are too long for it. Raise its context length, or try another model.",
            )
        if self.is_about_the_key:
            return key_advice
        if self.wants_more_tokens:
            return Message("Raise `annotation.llm.max_tokens`, or lower `reasoning_effort`.", _ANOTHER_MODEL)
        if self.wants_a_batch:
            words = "If this model takes only batches, set `annotation.llm.batch` to true. Else check its name."
            return Message(words, _ANOTHER_MODEL)
        if self.status == 404 or self.says(_UNKNOWN_MODEL):
            words = "Check `annotation.llm.model` and `annotation.llm.base_url`."
            return Message(words, "Check the model's name and the address.")
        if self.is_foreign:
            sign_in = "and whether a proxy or the network wants you to sign in."
            return Message(f"Check `annotation.llm.base_url`, {sign_in}", f"Check the address, {sign_in}")
        if self.says(_FILTERED):
            return "Its filter stops them all, so look at the instruction and the guidelines, or use another provider."
        may_use = "Check that the account may use this model."
        by_status = {
            0: Message("Check the server, or raise `annotation.llm.timeout`.", "Try again, or choose a quicker model."),
            403: Message(f"{may_use} {key_advice}", f"{may_use} {plainly(key_advice)}"),
            429: Message("Lower `annotation.llm.concurrency`, or try later.", "It is busy, so try again later."),
        }
        if self.status in by_status:
            return by_status[self.status]
        if self.may_pass:
            return "The fault is the server's: see its log or its status page, and try later."
        return Message(
            "Check `annotation.llm.model`, and change any option that the server names: `temperature`, "
            "`reasoning_effort`, `max_tokens`, `token_limit_field` or `structured`.",
            _ANOTHER_MODEL,
        )


def no_server_at(host: str, cause: object) -> LLMStopped:
    """Make the error for a server to which there is no connection."""
    what = f"No server answers at {host}"
    return LLMStopped(
        Message(
            f"{what} ({cause}). Start it, or check `annotation.llm.base_url` and the network.",
            f"{what}. Check that it is running, that the address is right, and that the network is up.",
        )
    )


def read_failure(status: int, headers: Mapping[str, str], text: str) -> Failure:
    """Read a response that holds no reply. An error sent with status 200 takes the status that it names."""
    body = parsed(text)
    match body:
        case [dict(first), *_]:  # Gemini wraps its error in a list
            body = first
    match body:
        case {"choices": [{"error": error}, *_]} | {"error": error} | {"detail": error} | {"errors": error} if error:
            pass
        case {"message": _} | {"choices": [{"finish_reason": "error"}, *_]}:
            error = body
        case _:
            return Failure(
                status, _without_markup(text), pause=_pause(headers), is_foreign=status < 400 or status in (407, 511)
            )
    return read_error(status, error, text, _pause(headers))


def read_error(status: int, error: Any, text: str, pause: float = 0.0) -> Failure:
    """Read the error object of a response. `text` stands in for its words if it has none."""
    first = error[0] if isinstance(error, list) else error
    codes = " ".join(str(first[key])[:100] for key in ("code", "type", "param") if nested(first, key))
    if status < 400 and re.fullmatch(r"[45]\d\d", str(nested(first, "code"))):
        status = int(first["code"])
    return Failure(status, " ".join((_words(error, 3) or text)[:_MOST_READ].split()), codes, pause)


def _words(error: Any, depth: int) -> str:
    """Gather an error's words. OpenRouter has its provider's under `metadata`, and FastAPI names a field in `loc`."""
    if isinstance(error, dict):
        error = [error.get(key) for key in ("loc", "message", "msg", "error", "detail", "metadata", "raw", "reasons")]
    if isinstance(error, list):
        return " ".join(filter(None, (_words(part, depth - 1) for part in error[:20]))) if depth else ""
    return "" if error is None else str(error)


def _without_markup(page: str) -> str:
    visible = re.sub(r"<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", " ", page[:_MOST_READ], flags=re.DOTALL | re.I)
    return " ".join(html.unescape(visible).split())


def _pause(headers: Mapping[str, str]) -> float:
    with contextlib.suppress(KeyError, ValueError):
        return min(float(headers["retry-after-ms"]) / 1000, 1e9)
    with contextlib.suppress(KeyError, ValueError):
        return min(float(headers["retry-after"]), 1e9)
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
