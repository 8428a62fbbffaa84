"""The process behind the page, as the server sees it: it is given one job at a time, and sends news."""

import contextlib
import multiprocessing
import queue
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, Literal

from imfl_pl.console import say
from imfl_pl.errors import LLMFault
from imfl_pl.project.config import Config

CONTEXT: Any = multiprocessing.get_context("spawn")
_MOST_MESSAGES = 60


@dataclass(frozen=True)
class WorkerJob:
    """Some work for the process. `open` is a `fit` that leaves an evaluated student as it is; `rest` does nothing."""

    kind: Literal["init", "open", "fit", "evaluate", "certify", "predict", "model", "rest"]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_a_check(self) -> bool:
        return self.kind in ("evaluate", "certify")


Order = tuple[WorkerJob, Config, dict[str, str]]  # the last has the typed keys


@dataclass
class News:
    """The process sends changes to these fields, lines that it has `said`, and how a job has `ended`."""

    doing: str = ""
    pool_copies: int = 0  # how often it has checked the settings, and written the page's copy of the pool
    ahead: list[str] | None = None  # ids of the texts to label while a round has none, best first. None: none may be
    asking: list[int] = field(default_factory=list)  # ids of the open questions of an evaluation or a certificate
    file_number: int | None = None  # of the file that a certificate is about, once the job has read it
    error: str = ""
    is_bad_input: bool = False
    llm_fault: LLMFault | None = None  # where the error is the LLM's
    llm_progress: tuple[int, int] | None = None  # its answers so far and in all, while it is asked
    lacks_key: str = ""  # the host of an LLM that will stop for want of its key
    messages: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_MESSAGES))


class Worker:
    """The server's hold on the process. It starts a new one after an interrupt or a crash."""

    def __init__(
        self,
        serve: Callable[[Connection], None],
        config: Callable[[], Config],
        keys: Callable[[], dict[str, str]],
        on_end: Callable[[WorkerJob], None],
    ) -> None:
        """`serve` is the process's main function. `config` and `keys` give the settings and typed keys for each job."""
        self.news = News()
        self._serve = serve
        self._config = config
        self._keys = keys
        self._on_end = on_end
        self.job: WorkerJob | None = None  # the last that was given, until it ends
        self._jobs = queue.Queue[WorkerJob | None]()
        self._lock = threading.RLock()
        self._is_at_work = self._is_interrupted = False
        self._start()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def give(self, job: WorkerJob | None) -> None:
        """Give the next job, or None to end the process. A job under way is interrupted, as by Ctrl-C."""
        with self._lock:
            if not self._is_interrupted and (self._is_at_work or job is None):
                self._is_interrupted = True
                self._send(None)  # and no signal: on Windows that kills outright, and paid replies would be lost
            self.job = job
            self.news.error = ""
            self.news.file_number = None
            self.news.doing = "Starting"
            self._jobs.put(job)

    def close(self) -> None:
        self.give(None)
        self._thread.join()
        self._process.join()

    def _start(self) -> None:
        self._pipe, theirs = CONTEXT.Pipe()
        self._process = CONTEXT.Process(target=self._serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def _send(self, order: Order | None) -> None:
        with contextlib.suppress(OSError):  # the process has ended, which `_follow` reports
            self._pipe.send(order)

    def _work(self) -> None:
        while job := self._jobs.get():
            if self._is_interrupted:
                self._process.join()
            with self._lock:
                if job is not self.job:
                    continue
                if not self._process.is_alive():
                    self._start()
                self.news.llm_fault = None
                self._is_at_work = True
                self._is_interrupted = False
                self._send((job, self._config(), self._keys()))
            error, is_bad_input = self._follow()
            with self._lock:
                self._is_at_work = False
                self.news.asking = []
                self.news.llm_progress = None
                if job is self.job:
                    self.news.error = error
                    self.news.is_bad_input = is_bad_input
                    self.news.doing = ""
                    self._on_end(job)  # which may give the next
                    if job is self.job:
                        self.job = None

    def _follow(self) -> tuple[str, bool]:
        with contextlib.suppress(EOFError, OSError):
            while "ended" not in (changes := self._pipe.recv()):
                if "said" in changes:
                    self.news.messages.append(changes.pop("said"))
                self.news.pool_copies += changes.pop("pool_copies", 0)
                vars(self.news).update(changes)
            return changes["ended"]
        self._process.join()
        error = f"The process that trains has ended with code {self._process.exitcode}, perhaps for lack of memory."
        if not self._is_interrupted:
            say(f"Stopped: {error}")
        return error, False
