"""Starting a command, choosing when to kill it, and checking its ledger afterwards."""

import contextlib
import csv
import json
import multiprocessing
import os
import random
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.fake_llm import ODD, FakeLLM
from imfl_pl import cli
from imfl_pl.project.config_files import find_config

PRICES = (1.0, 4.0)
CONCURRENCY = 8
GOOD = ("ok", *ODD)
REQUESTS = "FROM requests r JOIN questions q ON q.id = r.question LEFT JOIN replies p ON p.request = r.id"
UNANSWERED = f"SELECT q.text {REQUESTS} WHERE p.id IS NULL"
_TABLES = ("questions", "answers", "requests", "replies", "closed_rounds", "fits", "settings", "outputs")
_PRELOADED = [
    "imfl_pl.project.settings",
    "imfl_pl.annotators.llms.openai.dispatch",
    "openai.resources.chat",
    "sentence_transformers",
]
_PRELOADED += ["matplotlib.figure", "torch.utils.tensorboard"]


def check(condition: object, broken_promise: str) -> None:
    if not condition:
        raise AssertionError(broken_promise)


def gold_labels() -> dict[str, str]:
    with find_config("demo_tickets.csv").open(encoding="utf-8", newline="") as file:
        return {row["text"].strip(): row["label"] for row in csv.DictReader(file)}


def steady_server(gold: dict[str, str]) -> FakeLLM:
    """Make a server that never fails, and is wrong about the same tenth of the texts whenever it is asked."""
    labels = sorted(set(gold.values()))
    answers = dict(gold)
    for text in sorted(gold)[::10]:
        answers[text] = labels[labels.index(gold[text]) - 1]
    return FakeLLM(answers.__getitem__, seconds=0.05)


def demo_arguments(run: Path, encoder: str, server: FakeLLM, timeout: float = 60) -> list[str]:
    """Give the flags for the demo's tickets, with a quick student and this server as the paid LLM."""
    llm = {"base_url": server.url, "concurrency": CONCURRENCY, "model": "fake", "timeout": timeout}
    llm |= dict(zip(("usd_per_million_input", "usd_per_million_output"), PRICES, strict=True))
    arguments = ["--config", "demo", "--model", "EmbeddingProbe", "--data.encoder", encoder, "--run_dir", str(run)]
    return [*arguments, "--annotation.llm", json.dumps({"class_path": "OpenAIAnnotator", "init_args": llm})]


def start(arguments: list[str], run: Path) -> multiprocessing.process.BaseProcess:
    """Fork a command with the libraries imported, so that kills fall in its own work. It logs beside the run."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_PRELOADED)
    process = processes.Process(target=_command, args=(arguments, run))
    process.start()
    return process


def _command(arguments: list[str], run: Path) -> None:
    os.dup2(os.open(run.with_suffix(".out"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(os.open(run.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    raise SystemExit(cli.main(arguments))


def is_in_a_write(run: Path) -> bool:
    return (run / "ledger.sqlite-journal").exists()


def wait_for_a_moment(
    seconds: float, is_running: Callable[[], bool], aims: Sequence[Callable[[], object]], rng: random.Random
) -> None:
    """Wait up to so long. Mostly, then wait for one of the `aims` too: brief states that chance would seldom hit."""
    deadline = time.monotonic() + rng.uniform(0, seconds)
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.01)
    is_reached = rng.choice([lambda: True, *aims])
    while is_running() and not is_reached() and time.monotonic() < deadline + seconds:
        time.sleep(0.0002)


def rows(run: Path, query: str) -> list[tuple]:
    """Query a copy of a ledger that nobody is writing, so that a half-made write is left for the command to undo."""
    with tempfile.TemporaryDirectory() as copy:
        for path in run.glob("ledger.sqlite*"):
            shutil.copy(path, copy)
        with contextlib.closing(sqlite3.connect(Path(copy, "ledger.sqlite"))) as ledger:
            return ledger.execute(query).fetchall() if ledger.execute("PRAGMA user_version").fetchone()[0] else []


class Books:
    """What a run's ledger and its server held when the command last ended, to compare with what they hold now."""

    def __init__(self, run: Path, server: FakeLLM) -> None:
        self.run = run
        self.server = server
        self._saved = self._tables()
        self._first_request = len(server.requests)
        self._lost = len(rows(run, UNANSWERED))

    def check(self, may_lose: int) -> Counter:
        """Check that the ledger has only grown, and that at most so many replies were lost in flight."""
        check(rows(self.run, "PRAGMA integrity_check") in ([], [("ok",)]), "the ledger is damaged")
        before = self._saved
        self._saved = self._tables()
        for table, saved in self._saved.items():
            check(saved[: len(before[table])] == before[table], f"a saved row of {table} was lost")
        lost = len(rows(self.run, UNANSWERED)) - self._lost
        self._lost += lost
        check(lost <= may_lose, "more replies were lost than were in flight")
        return Counter(in_flight_at_kills=lost)

    def check_the_end(self) -> Counter:
        """Check that a reply was bought again only if a kill had cut it off."""
        sent = self.server.requests[self._first_request :]
        bought = Counter(request.text for request in sent if request.outcome in GOOD)
        lost = Counter(text for (text,) in rows(self.run, UNANSWERED))
        check(all(count - 1 <= lost[text] for text, count in bought.items()), "a saved reply was bought twice")
        return Counter(runs=1, requests=len(sent), bought_again=bought.total() - len(bought))

    def _tables(self) -> dict[str, list[tuple]]:
        return {table: rows(self.run, f"SELECT * FROM {table} ORDER BY id") for table in _TABLES}
