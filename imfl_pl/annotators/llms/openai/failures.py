"""A request that brought no reply: the server's own words about it, and advice that fits them."""

import contextlib
import email.utils
import html
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

LONGEST_PAUSE = 120  # seconds that the SDK will wait when it is asked to
_MOST_READ, _MOST_SHOWN = 20_000, 400  # characters
_NO_CREDIT_CODES = {"insufficient_quota", "credit_balance_exhausted", "billing_not_active"}
_LIMIT_CODE = re.compile(r"(?:spend|usage|hard)_limit|budget_exceeded")
_SPENDING_LIMIT = re.compile(r"(?:spend(?:ing)?|usage|hard|key)[ _](?:limit|cap)|budget.{0,20}exceeded", re.I)
_NO_CREDIT = re.compile(r"credit balance|(?:insufficient|out of|more) (?:credit|balance|funds)", re.I)
_TOO_LONG = re.compile(
    r"context[ _](?:size|length|window|limit)|(?:maximum|exceeds?(?: the)?) context|too many (?:input )?tokens"
    r"|(?:prompt|input|request|messages?|payload|entity) (?:is |are )?too (?:long|large)|max_model_len"
    r"|token count.{0,30}exceeds|reduce the length|tokens \+ `max_new_tokens`",
    re.I,
)
_FILTERED = re.compile(r"moderat|flagged|content[ _](?:filter|policy|management)|safety|invalid_prompt", re.I)
_UNKNOWN_MODEL = re.compile(r"(?:model|deployment).{0,80}(?:not[ _]?found|not exist|not a valid)|valid model", re.I)
_BAD_KEY = re.compile(r"api[ _]?key", re.I)
_TOO_FEW_TOKENS = re.compile(
    r"(?:tokens|output limit)\W{0,2}(?:was |is |were )?(?:reached|too (?:low|small))|below minimum"
    r"|(?:higher|larger|increase|raise)\W{1,2}(?:the |your )?\W?max_\w*tokens"
    r"|max_\w*tokens\W{1,2}must be (?:greater|at least)",
    re.I,
)
_ONLY_BATCHES = re.compile(r"OperationNotSupported|(?:global|data ?zone) ?batch|only\b.{0,30}\bbatch", re.I)


@dataclass(frozen=True)
class Failure:
    status: int  # 0 where no whole response came
    words: str  # the server's own, or the connection's
    codes: str = ""  # what the error calls itself, and the option that it is about
    pause: float = 0.0  # the seconds of `Retry-After`
    is_foreign: bool = False  # a page, or anything else that no chat server sends

    def __str__(self) -> str:
        words = self.words[:_MOST_SHOWN] + "..." * (len(self.words) > _MOST_SHOWN)
        if not self.status:
            return f"did not reply ({words})"
        what = f"{self.status} with no chat completion" if self.is_foreign else self.status
        return f"answered {what} ({words or self.codes or 'no reason given'})"

    @property
    def said(self) -> str:
        return f"{self.codes} {self.words}"

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.said))

    @property
    def is_about_the_prompt(self) -> bool:
        """By the server's own account, so that sending the same again is pointless."""
        return 400 <= self.status < 500 and (self.is_too_long or bool(_FILTERED.search(self.said)))

    @property
    def is_about_the_account(self) -> bool:
        """Words alone never decide it, since an error may quote a text that speaks of credit."""
        has_code = _NO_CREDIT_CODES & set(self.codes.split()) or _LIMIT_CODE.search(self.codes)
        return bool(has_code or self.status == 402 or self.pause > LONGEST_PAUSE)

    @property
    def is_a_refusal(self) -> bool:
        """Whether the server turned down this request as it was written. Some crash on an option, and answer 500."""
        return self.status in (400, 403, 422, 500, 501) and not self.is_about_the_account

    @property
    def is_unexplained(self) -> bool:
        """Whether the server's words leave it open that an option is at fault."""
        causes = (_BAD_KEY, _UNKNOWN_MODEL, _NO_CREDIT, _ONLY_BATCHES)
        return not (self.is_about_the_prompt or any(cause.search(self.said) for cause in causes))

    @property
    def wants_more_tokens(self) -> bool:
        return bool(re.search(r"max_\w*tokens", self.said) and _TOO_FEW_TOKENS.search(self.said))

    @property
    def wants_a_batch(self) -> bool:
        """Whether the model takes no direct request, as a batch deployment at Azure does not."""
        return 400 <= self.status < 500 and bool(_ONLY_BATCHES.search(self.said))

    @property
    def is_about_a_full_queue(self) -> bool:
        """Whether a batch has more tokens than the account may have waiting."""
        return "token_limit_exceeded" in self.said or "enqueued tokens" in self.said

    @property
    def may_pass(self) -> bool:
        """Whether the same request is worth sending again."""
        is_passing = self.status in (0, 408, 409, 429) or self.status >= 500 or self.status < 400
        return is_passing and not (self.is_about_the_account or self.is_too_long)

    def advice(self, key_advice: str) -> str:
        """Say what to do when every text fails so. `key_advice` is for a server that wants a key, or another one."""
        if self.pause > LONGEST_PAUSE:
            return f"It asks for a pause of {self.pause:,.0f} s ({self.pause / 60:,.0f} min). Go on after that."
        if _SPENDING_LIMIT.search(self.said):
            return "Raise that spending limit with the provider, or wait until it is reset."
        if self.is_about_the_account or _NO_CREDIT.search(self.said):
            return "Add credit to the account, or raise its spending limit if it has credit."
        if self.is_too_long and self.status != 429:
            return (
                "Even with no examples a prompt does not fit. Start the server with a longer context, shorten the "
                "guidelines, or lower `annotation.llm.max_text_characters`."
            )
        if self.status == 401 or (self.status == 400 and _BAD_KEY.search(self.said)):
            return key_advice
        if self.wants_more_tokens:
            return "Raise `annotation.llm.max_tokens`, or lower `reasoning_effort`."
        if self.wants_a_batch:
            return "If this model takes only batches, set `annotation.llm.batch` to true. Else check its name."
        if self.status == 404 or _UNKNOWN_MODEL.search(self.said):
            return "Check `annotation.llm.model` and `annotation.llm.base_url`."
        if self.is_foreign:
            return "Check `annotation.llm.base_url`, and whether a proxy or the network wants you to sign in."
        if _FILTERED.search(self.said):
            return "Its filter stops them all, so look at the instruction and the guidelines, or use another provider."
        return {
            0: "Check the server, or raise `annotation.llm.timeout`.",
            403: f"Check that the account may use this model. {key_advice}",
            429: "Lower `annotation.llm.concurrency`, or try later.",
        }.get(self.status) or (
            "The fault is the server's: see its log or its status page, and try later."
            if self.may_pass
            else "Check `annotation.llm.model`, and change any option that the server names: `temperature`, "
            "`reasoning_effort`, `max_tokens`, `token_limit_field` or `structured`."
        )


def read_failure(status: int, headers: Mapping[str, str], body: Any, text: str) -> Failure:
    """`body` is `text` as JSON, if it is that. An error sent with status 200 takes the status that it names."""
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
    first = error[0] if isinstance(error, list) else error
    fields = first if isinstance(first, dict) else {}
    codes = " ".join(str(fields[key])[:100] for key in ("code", "type", "param") if fields.get(key))
    if status < 400 and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])
    return Failure(status, " ".join((_words(error, 3) or text)[:_MOST_READ].split()), codes, _pause(headers))


def _words(error: Any, depth: int) -> str:
    """OpenRouter passes on its provider's words under `metadata`, and FastAPI says under `loc` what they are about."""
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
