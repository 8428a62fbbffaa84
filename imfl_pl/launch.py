"""Telling who or what has started this process, and ending it well, without loading torch."""

import contextlib
import getpass
import os
import signal
import threading
from collections.abc import Iterator

_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def login_name() -> str:
    """Give the name under which a person's answers are saved if they state none."""
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # no variable names the user, and the system lists none
        return "expert"


def was_launched() -> bool:
    """Say whether this process may be one of several that have been started already."""
    return any(name in os.environ for name in _RANK_VARIABLES)


@contextlib.contextmanager
def stopping_when_killed() -> Iterator[None]:
    """Make a `kill` act as Ctrl-C. Lightning would ignore it while labels are bought, and else exit as if done."""
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
