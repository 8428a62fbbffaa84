"""How a command ends: its result on stdout, and its exit code."""

import contextlib
import json
import sys

from imfl_pl.console import is_muted, printable

DONE = 0
STOPPED = 1
BAD_INPUT = 2
WAITING = 75


def as_progress() -> contextlib.AbstractContextManager[object]:
    """Send what is printed to stderr, since Lightning's bars and a terminal's questions are no result."""
    return contextlib.redirect_stdout(sys.stderr)


def show(result: object) -> None:
    """Print a result in words. Of a run's several processes, only the first does."""
    if not is_muted():
        print(printable(str(result)))


def show_json(result: object) -> None:
    show(json.dumps(result, indent=2))
