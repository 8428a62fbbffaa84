"""SIGKILL `imfl fit` at random moments, against a server that fails one request in five, and check the books."""

import argparse
import contextlib
import csv
import json
import multiprocessing
import os
import random
import sqlite3
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.fake_llm import UNUSABLE, FakeLLM
from imfl_pl import cli
from imfl_pl.cli.config_files import find_config
from imfl_pl.status import read_status

PRICES = (1.0, 4.0)
CONCURRENCY = 8
_FAULTS = [*UNUSABLE, "filtered_prompt", "hang_up"] * 3 + ["rate_limit", "server_error"] * 14 + ["no_credit"]


def _fit(arguments: list[str], log: Path) -> None:
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    raise SystemExit(cli.main(arguments))


def _rows(run: Path, query: str) -> list[tuple]:
    if not (run / "ledger.sqlite").exists():
        return []
    with contextlib.closing(sqlite3.connect(run / "ledger.sqlite")) as ledger:
        return ledger.execute(query).fetchall() if ledger.execute("PRAGMA user_version").fetchone()[0] else []


def check(condition: bool, broken_promise: str) -> None:
    if not condition:
        raise AssertionError(broken_promise)


def survive(run: Path, encoder: str, llm_labels: int, kills: int, rng: random.Random) -> Counter:
    """Take one run to its end through up to `kills` kills. Its cap starts too low, and is raised whenever it stops."""
    with find_config("demo_tickets.csv").open(encoding="utf-8", newline="") as file:
        gold = {row["text"].strip(): row["label"] for row in csv.DictReader(file)}
    faults = random.Random(rng.random())
    # Forked with the libraries imported, so that the kills fall in the run's own work and not in its imports.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["imfl_pl.cli.settings", "sentence_transformers", "openai", "matplotlib.figure"])
    seen, cap, code = Counter(), llm_labels * 0.00015, None
    saved: dict[str, list[tuple]] = {"answers": [], "replies": []}
    with FakeLLM(
        gold.__getitem__, lambda text: faults.choice(_FAULTS) if faults.random() < 0.2 else "ok", 0.05
    ) as server:
        llm = {"base_url": server.url, "concurrency": CONCURRENCY, "model": "fake"}
        llm |= dict(zip(("usd_per_million_input", "usd_per_million_output"), PRICES, strict=True))
        while code != 0:
            arguments = ["fit", "--config", "demo", "--model", "EmbeddingProbe", "--data.encoder", encoder]
            arguments += ["--annotation.llm", json.dumps({"class_path": "OpenAIAnnotator", "init_args": llm})]
            arguments += ["--budget.llm", str(llm_labels), "--budget.max_usd", str(cap), "--run_dir", str(run)]
            answered = {text for (text,) in _rows(run, _SETTLED)}
            sent_before, unanswered_before = len(server.requests), len(_rows(run, _UNANSWERED))
            process = processes.Process(target=_fit, args=(arguments, run.with_suffix(".log")))
            process.start()
            process.join(rng.uniform(0.2, 3.0) if seen["kills"] < kills else None)
            process.kill()
            process.join()
            time.sleep(0.1)  # for the server to take in the last requests
            code, sent = process.exitcode, server.requests[sent_before:]
            check(code in (0, 1, -9), f"exit code {code}; see {run.with_suffix('.log')}")
            check(not answered & {request.text for request in sent}, "an item with a saved answer was asked again")
            check(server.billed(*PRICES) <= cap, "the cap was passed")
            for table, before in saved.items():
                saved[table] = _rows(run, f"SELECT * FROM {table} ORDER BY id")
                check(saved[table][: len(before)] == before, f"a saved row of {table} was lost")
            hung_up = sum(request.outcome == "hang_up" for request in sent)
            in_flight = len(_rows(run, _UNANSWERED)) - unanswered_before - hung_up
            check(in_flight <= (CONCURRENCY if code == -9 else 0), "more replies were lost than were in flight")
            seen.update(
                kills=code == -9, kills_with_requests_in_flight=in_flight > 0, in_flight_at_kills=max(0, in_flight)
            )
            if code == 1:
                reason = read_status(run).reason or ""
                check("max_usd" in reason or "credit" in reason, f"it stopped with: {reason}")
                seen.update(stops_at_the_cap="max_usd" in reason, stops_for_credit="credit" in reason)
                cap *= 1.5 if "max_usd" in reason else 1
    status = read_status(run)
    check(status.state == "done" and status.labels == {"human": 60, "llm": llm_labels}, f"it ended as {status}")
    check(all(gold[text] == label for text, label in _rows(run, _LABELS)), "a faulty reply became a label")
    check(server.billed(*PRICES) <= status.usd + status.unconfirmed_usd + 1e-9, "the ledger understates the bill")
    good, lost = (
        Counter(r.text for r in server.requests if r.outcome == "ok"),
        Counter(t for (t,) in _rows(run, _UNANSWERED)),
    )
    check(all(count - 1 <= lost[text] for text, count in good.items()), "a reply not lost in flight was bought twice")
    failed = sum(request.outcome != "ok" for request in server.requests)
    seen.update(runs=1, requests=len(server.requests), failed=failed, bought_again=good.total() - len(good))
    return seen


_LABELS = "SELECT q.text, label FROM answers JOIN questions q ON q.id = question WHERE label IS NOT NULL"
_REQUESTS = "FROM requests r JOIN questions q ON q.id = r.question LEFT JOIN replies p ON p.request = r.id"
_UNANSWERED = f"SELECT q.text {_REQUESTS} WHERE p.id IS NULL"
_SETTLED = (
    f"SELECT q.text {_REQUESTS} WHERE p.text LIKE '{{%}}' AND p.fault = '' "
    "UNION SELECT q.text FROM answers JOIN questions q ON q.id = question WHERE q.source = 'llm'"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    rng, total, folder = random.Random(options.seed), Counter(), Path(tempfile.mkdtemp())
    while total["kills"] < options.kills:
        total += survive(folder / f"run-{total['runs']}", options.encoder, 200, options.kills - total["kills"], rng)
    print(json.dumps(total))


if __name__ == "__main__":
    main()
