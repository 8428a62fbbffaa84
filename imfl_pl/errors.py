"""The two ways in which a command ends early, and help in wording them."""

import difflib
import errno
import sqlite3
import sys
from collections.abc import Iterable
from typing import Literal, Self

GO_ON = "Every answer so far is saved. Run the same command to go on."
CLOSE_IT = "If it is open in Excel or another program, close it there and try again. If not, check your rights."


class Message(str):
    """Words for the terminal, with a `plain` form for the page, which names no flag, key or command."""

    plain: str

    def __new__(cls, words: str, plain: str | None = None) -> Self:
        """With no `plain` form, the words are plain as they stand."""
        message = super().__new__(cls, words)
        message.plain = words if plain is None else plain
        return message


def plainly(said: str | BaseException) -> str:
    """Give the plain form of a message or an error. One that has none is about what only a file or a flag can mend."""
    words = said.args[0] if isinstance(said, BaseException) and said.args else said
    return words.plain if isinstance(words, Message) else str(said)


STUDENT = Message("student", "model")


def filled(template: str, *parts: str) -> Message:
    """Fill each `{}` of a plain template. A part that is a `Message` gives each form its own words."""
    return Message(template.format(*parts), template.format(*map(plainly, parts)))


def joined(parts: Iterable[str], between: str = " ") -> Message:
    """Join some words, and beside them their plain forms."""
    parts = list(parts)
    return Message(between.join(parts), between.join(map(plainly, parts)))


def counted(count: int, noun: str) -> str:
    """Word a count of something whose plural ends in s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


class InputError(ValueError):
    """A file or a setting is wrong. The message says where, what was found and what to do (exit code 2)."""


class MissingColumn(InputError):
    """A file lacks a column that a setting names."""


class RunStopped(RuntimeError):
    """The run cannot go on for now. The message gives the cause and how to resume (exit code 1)."""


LLMFault = Literal["key", "cap", "other"]


class LLMStopped(RunStopped):
    """The LLM cannot go on, though the run could without it. `fault` says what has to be mended."""

    fault: LLMFault = "other"


class NeedsKey(LLMStopped):
    """The LLM's server has no key, or does not accept the one that it has."""

    fault = "key"


class OverBudget(LLMStopped):
    """The LLM's next request could pass `budget.max_usd`. The answers that fitted are saved."""

    fault = "cap"


class Waiting(RunStopped):
    """The LLM's other answers are in a batch, whose address is `on`. A caller that can wait catches it."""

    def __init__(self, message: str, on: str = "") -> None:
        super().__init__(message)
        self.on = on


def describe_file_error(error: OSError | sqlite3.OperationalError) -> str:
    """Say that a file could not be read or written, and what is most likely to help."""
    advice = "Check the free space and rights."
    if isinstance(error, OSError) and may_be_in_use(error):
        advice = CLOSE_IT
    elif getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
        advice = "Another program keeps the run's ledger locked. Close it, and try again."
        plain = "Another program keeps the run's file of answers locked. Close it, and try again."
        return Message(f"A file could not be read or written ({error}). {advice}", plain)
    return f"A file could not be read or written ({error}). {advice}"


def may_be_in_use(error: OSError) -> bool:
    """Say whether another program may have the file open.

    Windows reports such a file as one that the user has no right to. Others call it busy, on a share.
    """
    is_denied_by_windows = sys.platform == "win32" and isinstance(error, PermissionError)
    return is_denied_by_windows or error.errno in (errno.EBUSY, errno.ETXTBSY)


def shown(value: object, limit: int = 60) -> str:
    """Quote a user's value for a message, on one short line."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(values: Iterable[object], limit: int = 12) -> str:
    """Quote the first few values for a message."""
    quoted = [shown(value) for value in values]
    first = ", ".join(quoted[:limit])
    hidden = len(quoted) - limit
    return f"{first} and {hidden} more" if hidden > 0 else first


def abridged(parts: list[str], most: int, what: str) -> list[str]:
    """Keep the first and the last few of many, around a count of the rest."""
    hidden = len(parts) - most
    return [*parts[: most // 2], f"{hidden} more {what}", *parts[-most // 2 :]] if hidden > 1 else parts


def nearest(value: str, choices: Iterable[str]) -> str:
    """Find the choice that is spelt most like `value`."""
    return max(choices, key=lambda choice: difflib.SequenceMatcher(None, value[:200].lower(), choice.lower()).ratio())


def require_at_least(key: str, value: float | None, least: float) -> None:
    """Refuse a setting below its bound. An unset one passes."""
    if value is not None and not value >= least:
        raise InputError(f"`{key}` is {value}. Set it to {least} or more.")
