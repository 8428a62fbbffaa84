"""Recording whether a run is running, waiting, stopped or done."""

import contextlib
import sqlite3
from collections.abc import Iterator

from imfl_pl.errors import InputError
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import State


def record_state(ledger: Ledger, state: State, detail: str | None = None) -> None:
    """Save where the run stands. `detail` is what a waiting run waits on, or why a stopped one stopped."""
    ledger.state.progress = (state, detail)


@contextlib.contextmanager
def recording_stops(ledger: Ledger) -> Iterator[None]:
    """Mark the run as `running`. An error leaves it `stopped`, unless it is about a sheet that the run waits on."""
    record_state(ledger, "running")
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, InputError) and is_waiting(ledger)):
            reason = "Interrupted." if isinstance(error, KeyboardInterrupt | SystemExit) else str(error)
            with contextlib.suppress(sqlite3.Error):
                record_state(ledger, "stopped", reason)
        raise


def is_waiting(ledger: Ledger) -> bool:
    return ledger.state.progress[0] == "waiting"
