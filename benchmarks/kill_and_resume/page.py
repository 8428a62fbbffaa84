"""Kill the page's server, the process behind it, or both, while a person saves answers over HTTP."""

import contextlib
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil

from benchmarks.kill_and_resume.common import (
    CONCURRENCY,
    Books,
    check,
    demo_arguments,
    gold_labels,
    is_in_a_write,
    rows,
    steady_server,
    wait_for_a_moment,
)
from benchmarks.people.visitor import Visitor
from imfl_pl.status.status import read_status

_LABELS = {"human": 100, "llm": 160}
_VICTIMS = ("server", "worker", "both")
_PATIENCE = 300  # seconds
_BY_THE_PERSON = "SELECT item, label FROM answers JOIN questions q ON q.id = question WHERE source = 'human' AND ask"
_UNASKED = "SELECT item, label FROM answers JOIN questions q ON q.id = question WHERE purpose = 'ahead' AND NOT ask"


class Person:
    """Someone who labels quickly. As the page does, they send an answer again until the server has acknowledged it."""

    def __init__(self, gold: dict[str, str]) -> None:
        self.gold = gold
        self.acknowledged: dict[str, str] = {}
        self.unacknowledged: dict[str, str] | None = None

    def label(self, page: Visitor) -> bool:
        """Label until the server dies, or has no job and no text left. Returns whether the run is done."""
        with contextlib.suppress(httpx2.TransportError):
            while True:
                if not self.unacknowledged:
                    state = page.get("state", labelling=1)
                    if not (state.get("turn") or state["job"]):
                        return not state["error"]
                    if turn := state.get("turn"):
                        self.unacknowledged = {"id": turn["id"], "label": self.gold[turn["text"].strip()]}
                if answer := self.unacknowledged:
                    reply = page.client.post("save", json={"kind": "answer", **answer})
                    if reply.status_code == 200:
                        self.acknowledged[answer["id"]] = answer["label"]
                        self.unacknowledged = None
                    else:  # just after a start, the server does not know the pool yet
                        check("still reading its files" in reply.text, reply.text)
                        if page.get("state")["error"]:
                            return False
                time.sleep(0.1)
        return False


def survive_page(run: Path, encoder: str, kills: int, rng: random.Random) -> Counter:
    """Take one run to its end on the page, through up to `kills` kills."""
    person = Person(gold_labels())
    seen = Counter()
    with steady_server(person.gold) as server, ThreadPoolExecutor(1) as thread:
        arguments = [*demo_arguments(run, encoder, server), "--budget.rounds", "5", "--budget.max_usd", "5"]
        arguments += [f"--budget.{source}={count}" for source, count in _LABELS.items()]
        books = Books(run, server)
        aims = [lambda: is_in_a_write(run), lambda: server.in_flight, lambda: person.unacknowledged]
        is_done = False
        while not is_done:
            victim = None
            with _page(arguments, run) as (page, process, worker):
                labelling = thread.submit(person.label, page)
                if seen["kills"] < kills:
                    wait_for_a_moment(4, lambda: not labelling.done(), aims, rng)  # noqa: B023
                    victim = None if labelling.done() else rng.choice(_VICTIMS)
                if victim:
                    seen.update(["kills", f"kills_of_{victim}"], kills_in_a_write=is_in_a_write(run))
                    _kill(victim, process, worker, labelling)
                is_done = labelling.result(_PATIENCE)
                check(is_done or victim, f"it stopped by itself; see {run.with_suffix('.log')}")
            seen.update(kills_with_an_answer_on_its_way=bool(person.unacknowledged))
            # Without its server, the worker still waits for the paid replies that are on their way.
            seen.update(books.check(may_lose=CONCURRENCY if victim in ("worker", "both") else 0))
            saved = rows(run, _BY_THE_PERSON) + rows(run, _UNASKED)
            check(person.acknowledged.items() <= set(saved), "an acknowledged answer was lost")
            check(len(saved) == len(dict(saved)), "an answer was saved twice")
        seen.update(books.check_the_end(), acknowledged_answers=len(person.acknowledged))
    status = read_status(run)
    check(status.state == "done" and status.labels == _LABELS, f"it ended as {status}")
    return seen


def _kill(victim: str, server: subprocess.Popen, worker: psutil.Process, labelling: Future) -> None:
    if victim != "server":
        worker.kill()
    if victim != "worker":
        server.kill()
    labelling.result(_PATIENCE)  # without its worker, the server goes on saving answers while it has texts


@contextlib.contextmanager
def _page(arguments: list[str], run: Path) -> Iterator[tuple[Visitor, subprocess.Popen, psutil.Process]]:
    """Yield a real `imfl label` once its worker has loaded the libraries. Afterwards, both processes have ended."""
    command = [sys.executable, "-m", "imfl_pl", "label", *arguments, "--port", "0", "--no_browser"]
    with run.with_suffix(".log").open("ab") as log:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
    with server:
        try:
            link = server.stdout.readline().strip()
            check(link, f"the page did not start; see {run.with_suffix('.log')}")
            page = Visitor(link, _PATIENCE)
            page.until(lambda state: state["doing"] != "Starting")
            (worker,) = (one for one in psutil.Process(server.pid).children() if "spawn_main" in str(one.cmdline()))
            yield page, server, worker
        finally:
            server.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            check(time.monotonic() < deadline, "the worker outlived its server")
            time.sleep(0.05)
