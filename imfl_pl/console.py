"""Messages and progress bars. They go to stderr, which leaves stdout for results."""

import contextlib
import html
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
listeners: list[Callable[[str], None]] = []  # each is also given what is said
llm_watchers: list[Callable[[tuple[int, int] | None], None]] = []  # each is told the answers so far and in all
_muted = False
_is_unsaid = False
_remarked: set[str] | None = None


def mute(is_on: bool = True) -> None:
    """Silence this process. Of a run's several processes, only the first speaks."""
    global _muted
    _muted = is_on


def is_muted() -> bool:
    return _muted


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """Show a message above any progress bar, and give it to the `listeners`."""
    if not (_muted or _is_unsaid):
        tqdm.write(printable(message), file=sys.stderr)
        for listener in listeners:
            listener(message)


def remark(message: str) -> None:
    """Say what was found in a file, which one command may read several times."""
    if _remarked is None or message not in _remarked:
        say(message)
    if _remarked is not None:
        _remarked.add(message)


@contextlib.contextmanager
def each_remark_once() -> Iterator[None]:
    """Have `remark` say no message twice inside."""
    global _remarked
    outer = _remarked
    _remarked = set() if outer is None else outer
    try:
        yield
    finally:
        _remarked = outer


@contextlib.contextmanager
def unsaid() -> Iterator[None]:
    """Say nothing inside, for work that will be done again and spoken of then."""
    global _remarked, _is_unsaid
    outer = _remarked
    _remarked = set()
    _is_unsaid = True
    try:
        yield
    finally:
        _remarked = outer
        _is_unsaid = False


def progress(description: str | None, total: int, unit: str = "item") -> "tqdm[Any]":
    """Make a bar that appears once a step proves long. In a log file it is redrawn rarely."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=_muted or not description,
        leave=False,
        delay=1,
        mininterval=interval,
        file=sys.stderr,
    )


@contextlib.contextmanager
def llm_progress(description: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Give a function that counts an LLM's answer, on a bar and for the `llm_watchers`. They get None at the end."""
    done = 0

    def tell(count: tuple[int, int] | None) -> None:
        for watcher in llm_watchers:
            watcher(count)

    def count_one() -> None:
        nonlocal done
        done += 1
        bar.update()
        tell((done, total))

    with progress(description, total) as bar:
        tell((0, total) if total else None)
        try:
            yield count_one
        finally:
            tell(None)


def dollars(usd: float) -> str:
    """Word a sum that the user has named, in cents unless it is finer."""
    return f"${usd:.2f}" if round(usd, 2) == usd else f"${usd:g}"


class Shown:
    """A result that shows its words in a terminal and in a notebook, in place of its fields."""

    def __repr__(self) -> str:
        return printable(str(self))

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'
