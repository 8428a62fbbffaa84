"""Short work that needs a model or an LLM, such as trying one on a text. It never interrupts the run's own job."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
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
_at_work = threading.Lock()  # which an errand holds, in the other process


class NotYet(Exception):
    """The errand is under way. The page sends the same request again."""


class Errands:
    """A process for errands, which starts with the first. They run one at a time."""

    def __init__(self, keys: Callable[[], dict[str, str]]) -> None:
        """`keys` gives the typed keys for each errand."""
        self._keys = keys
        self._closed, self._open = worker.CONTEXT.Pipe(duplex=False)  # the process sees when our end closes
        self._lock = threading.Lock()
        self._process: ProcessPoolExecutor | None = None
        self._under_way: dict[Callable[..., Any], tuple[tuple[Any, ...], Future[Any]]] = {}

    def result(self, errand: Callable[..., Any], *arguments: Any) -> Any:
        """Give what a function returns in the other process, or raise its error, or else `NotYet`.

        A call with the same arguments joins the one that is under way. The function imports what is slow inside itself.
        """
        arguments = (self._keys(), *arguments)
        with self._lock:
            begun_with, future = self._under_way.get(errand, (None, None))
            if future is None or begun_with != arguments:
                self._process = self._process or ProcessPoolExecutor(1, worker.CONTEXT, _begin, (self._closed,))
                future = self._process.submit(_run, errand, *arguments)
                self._under_way[errand] = (arguments, future)
        if not wait([future], _PATIENCE).done:
            raise NotYet
        with self._lock:
            if self._under_way.get(errand) == (arguments, future):
                del self._under_way[errand]
            if isinstance(future.exception(), BrokenProcessPool):
                self._process = None
                raise RunStopped("That could not be finished, perhaps for lack of memory. Try again.")
        return future.result()

    def close(self) -> None:
        """End the process. An errand is interrupted as by Ctrl-C, so it saves the paid replies on their way."""
        self._open.close()
        if self._process:
            self._process.shutdown(cancel_futures=True)
        self._closed.close()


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
