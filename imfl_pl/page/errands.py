"""Short work that needs a model or an LLM, such as trying one on a text. It never interrupts the run's own job."""

import contextlib
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any

from imfl_pl.errors import RunStopped
from imfl_pl.page import worker
from imfl_pl.page.process import send_sigterm
from imfl_pl.project.quiet import quieten_libraries
from imfl_pl.servers import use_typed_keys

_PATIENCE = 2  # seconds that a request waits. A proxy would cut off one that waited for the libraries to load
_MOST_TICKETS = 50
_INTERRUPTED = "That was interrupted, by a restart or a change of the LLM. Try again."
_at_work = threading.Lock()  # which an errand holds, in the other process


class NotYet(Exception):
    """The errand is under way. The page sends the same request again, with the `ticket`."""

    def __init__(self, ticket: str) -> None:
        super().__init__()
        self.ticket = ticket


class Errands:
    """A process for errands, which starts with the first. They run one at a time."""

    def __init__(self, keys: Callable[[], dict[str, str]]) -> None:
        """`keys` gives the typed keys for each errand."""
        self._keys = keys
        self._lock = threading.RLock()
        self._process: ProcessPoolExecutor | None = None
        self._pipe: tuple[Connection, ...] = ()  # the process sees when it is closed
        self._by_ticket: dict[str, Future[Any]] = {}
        self._ahead: dict[Callable[..., Any], tuple[tuple[Any, ...], str]] = {}  # its arguments and its ticket
        self._spending: list[Future[Any]] = []

    def result(
        self, request: Mapping[str, Any], errand: Callable[..., Any], *arguments: Any, may_spend: bool = False
    ) -> Any:
        """Give what a function returns in the other process, or raise its error, or else `NotYet`.

        A `request` with a ticket only waits, so nothing is done twice. The function imports what is slow inside itself.
        """
        with self._lock:
            ticket = str(request.get("ticket") or self._begun(errand, arguments) or "")
            ticket = ticket or self._submit(errand, arguments, may_spend)
            future = self._by_ticket.get(ticket)
        if future is None or future.cancelled():
            raise RunStopped(_INTERRUPTED)
        if not wait([future], _PATIENCE).done:
            raise NotYet(ticket)
        with self._lock:
            self._by_ticket.pop(ticket, None)
        if future.cancelled() or isinstance(future.exception(), KeyboardInterrupt):
            raise RunStopped(_INTERRUPTED)
        if isinstance(future.exception(), BrokenProcessPool):
            raise RunStopped("That could not be finished, perhaps for lack of memory. Try again.")
        return future.result()

    def begin_ahead(self, errand: Callable[..., Any], *arguments: Any) -> None:
        """Begin an errand now, for the next call of `result` that has the same arguments."""
        with self._lock:
            self._ahead[errand] = (arguments, self._submit(errand, arguments, may_spend=False))

    def stop_spending(self) -> None:
        """Interrupt whatever is asking an LLM, since it has the cap and the key of the time when it began."""
        with self._lock:
            if not all(future.done() for future in self._spending):
                self.close(waits=False)

    def close(self, waits: bool = True) -> None:
        """End the process. An errand is interrupted as by Ctrl-C, so it saves the paid replies on their way."""
        with self._lock:
            for end in self._pipe:
                end.close()
            if self._process:
                self._process.shutdown(waits, cancel_futures=True)
            self._process = None
            self._ahead = {}
            self._spending = []

    def _begun(self, errand: Callable[..., Any], arguments: tuple[Any, ...]) -> str | None:
        begun_with, ticket = self._ahead.pop(errand, (None, None))
        return ticket if begun_with == arguments and ticket in self._by_ticket else None

    def _submit(self, errand: Callable[..., Any], arguments: tuple[Any, ...], may_spend: bool) -> str:
        if self._process is None:
            self._pipe = worker.CONTEXT.Pipe(duplex=False)
            self._process = ProcessPoolExecutor(1, worker.CONTEXT, _begin, self._pipe[:1])
        try:
            future = self._process.submit(_run, errand, self._keys(), *arguments)
        except BrokenProcessPool:  # it died in an earlier errand
            self.close()
            return self._submit(errand, arguments, may_spend)
        if may_spend:
            self._spending.append(future)
        if len(self._by_ticket) >= _MOST_TICKETS:  # the oldest has been given up, as by closing its tab
            self._by_ticket.pop(next(iter(self._by_ticket))).cancel()
        ticket = secrets.token_hex(8)
        self._by_ticket[ticket] = future
        return ticket


def _run(errand: Callable[..., Any], keys: dict[str, str], *arguments: Any) -> Any:
    use_typed_keys(keys)
    with _at_work:
        return errand(*arguments)


def _begin(closed: Connection) -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a Ctrl-C is the server's to deal with
    sys.stdout = sys.stderr  # stdout holds the link alone
    sys.path.append("")  # so that a `class_path` can name a class in the working folder
    quieten_libraries()
    threading.Thread(target=_end_with_the_server, args=(closed,), daemon=True).start()


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second would cut off the replies
    if not _at_work.locked():
        os._exit(0)
    raise KeyboardInterrupt


def _end_with_the_server(closed: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        closed.recv()
    if _at_work.locked():
        send_sigterm()
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    with _at_work:
        os._exit(1)
