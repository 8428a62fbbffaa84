"""Short work that needs a model or an LLM, such as trying one on a text. It never interrupts the run's own job."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from imfl_pl.errors import RunStopped
from imfl_pl.page import worker
from imfl_pl.project.quiet import quieten_libraries

_PATIENCE = 2  # seconds that a request waits. A proxy would cut off one that waited for the libraries to load


class NotYet(Exception):
    """The errand is under way. The page sends the same request again."""


class Errands:
    """A process for errands, which starts with the first. They run one at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: ProcessPoolExecutor | None = None
        self._under_way: dict[Callable[..., Any], tuple[tuple[Any, ...], Future[Any]]] = {}

    def result(self, errand: Callable[..., Any], *arguments: Any) -> Any:
        """Give what a function returns in the other process, or raise its error, or else `NotYet`.

        A call with the same arguments joins the one that is under way. The function imports what is slow inside itself.
        """
        with self._lock:
            begun_with, future = self._under_way.get(errand, (None, None))
            if future is None or begun_with != arguments:
                self._process = self._process or ProcessPoolExecutor(1, worker.CONTEXT, _begin)
                future = self._process.submit(errand, *arguments)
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
        """End the process once its present errand is done, since that may be waiting for paid replies."""
        if self._process:
            self._process.shutdown(cancel_futures=True)


def _begin() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a Ctrl-C is the server's to deal with
    sys.stdout = sys.stderr  # stdout holds the link alone
    sys.path.append("")  # so that a `class_path` can name a class in the working folder
    quieten_libraries()
    threading.Thread(target=_end_with_the_server, daemon=True).start()


def _end_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(1)
