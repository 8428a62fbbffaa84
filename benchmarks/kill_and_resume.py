"""SIGKILL `imfl fit` at random moments, against a server that often fails or overcharges, and check the books."""

import argparse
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
from pathlib import Path
from typing import Any

from benchmarks.fake_llm import ODD, OVERCHARGED_TOKENS, UNUSABLE, FakeLLM
from imfl_pl import cli
from imfl_pl.cli.config_files import find_config
from imfl_pl.run import read_status

PRICES = (1.0, 4.0)
CONCURRENCY = 8
TIMEOUT = 1.5
_PASSING = ["rate_limit", "server_error", "error_in_200", "html", "crash", "crowded", "hang_up"]
_FAULTS = [*(fault for fault in UNUSABLE if fault != "huge"), *ODD, "filtered_prompt", "full_context"] * 2
_FAULTS += [*_PASSING * 5, "huge", "trickle", "no_credit"]
_OF_A_BAD_TEXT = ["rejected", "moderated", "crash", "invalid", "wrapped", "error_in_200"]
_PRELOADED = ["imfl_pl.cli.settings", "imfl_pl.annotators.dispatch", "openai.resources.chat", "sentence_transformers"]
_PRELOADED += ["matplotlib.figure", "torch.utils.tensorboard"]
_GOOD = ("ok", *ODD)
_LONGEST_PROMPT = 1100  # characters, which leaves room for one or two examples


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


def _faulty_server(gold: dict[str, str], rng: random.Random) -> tuple[FakeLLM, dict[str, str]]:
    """And the texts that it always fails on. It refuses `max_tokens`, and long prompts overflow its context."""
    bad = {text: rng.choice(_OF_A_BAD_TEXT) for text in rng.sample(sorted(gold), len(gold) // 40)}

    def check(body: dict[str, Any]) -> Any:
        if "max_tokens" in body:
            return 400, {"error": {"message": "Unsupported parameter: 'max_tokens'"}}
        return "overflow" if len(json.dumps(body["messages"])) > _LONGEST_PROMPT else None

    def outcome(text: str) -> str:
        return bad.get(text) or (rng.choice(_FAULTS) if rng.random() < 0.25 else "ok")

    server = FakeLLM(gold.__getitem__, outcome, 0.05)
    server.check = check
    return server, bad


def survive(run: Path, encoder: str, llm_labels: int, kills: int, rng: random.Random) -> Counter:
    """Take one run to its end through up to `kills` kills. Its cap starts too low, and is raised whenever it stops."""
    with find_config("demo_tickets.csv").open(encoding="utf-8", newline="") as file:
        gold = {row["text"].strip(): row["label"] for row in csv.DictReader(file)}
    # Forked with the libraries imported, so that the kills fall in the run's own work and not in its imports.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_PRELOADED)
    seen, cap, code = Counter(), llm_labels * 0.00015, None
    saved: dict[str, list[tuple]] = {"answers": [], "replies": []}
    server, bad = _faulty_server(gold, random.Random(rng.random()))
    with server:
        llm = {"base_url": server.url, "concurrency": CONCURRENCY, "model": "fake", "timeout": TIMEOUT}
        llm |= dict(zip(("usd_per_million_input", "usd_per_million_output"), PRICES, strict=True))
        while code != 0:
            arguments = ["fit", "--config", "demo", "--model", "EmbeddingProbe", "--data.encoder", encoder]
            arguments += ["--annotation.llm", json.dumps({"class_path": "OpenAIAnnotator", "init_args": llm})]
            arguments += ["--budget.llm", str(llm_labels), "--budget.max_usd", str(cap), "--run_dir", str(run)]
            answered, was_warned = {text for (text,) in _rows(run, _SETTLED)}, bool(_rows(run, _OVERCHARGED))
            sent_before, unanswered_before = len(server.requests), len(_rows(run, _UNANSWERED))
            process = processes.Process(target=_fit, args=(arguments, run.with_suffix(".log")))
            process.start()
            # After some requests, so that many kills find others in flight; or else at a moment, in whatever work.
            enough, deadline = sent_before + rng.randint(1, 50), time.monotonic() + rng.uniform(0.2, 5.0)
            while process.is_alive() and len(server.requests) < enough and time.monotonic() < deadline:
                time.sleep(0.02)
            process.join(rng.uniform(0, 0.06) if seen["kills"] < kills else None)
            process.kill()
            process.join()
            time.sleep(0.1)  # for the server to take in the last requests
            code, sent = process.exitcode, server.requests[sent_before:]
            check(code in (0, 1, -9), f"exit code {code}; see {run.with_suffix('.log')}")
            check(not answered & {request.text for request in sent}, "an item with a saved answer was asked again")
            is_over = bool(sent) and server.billed(*PRICES) > cap
            check(not is_over or (not was_warned and _billed_in_good_faith(run, server) <= cap), "the cap was passed")
            for table, before in saved.items():
                saved[table] = _rows(run, f"SELECT * FROM {table} ORDER BY id")
                check(saved[table][: len(before)] == before, f"a saved row of {table} was lost")
            never_whole = sum(request.outcome in ("hang_up", "trickle") for request in sent)
            in_flight = len(_rows(run, _UNANSWERED)) - unanswered_before - never_whole
            check(in_flight <= (CONCURRENCY if code == -9 else 0), "more replies were lost than were in flight")
            seen.update(kills=code == -9, kills_with_requests_in_flight=in_flight > 0, caps_passed_unwarned=is_over)
            seen.update(in_flight_at_kills=max(0, in_flight))
            if code == 1:
                reason = read_status(run).reason or ""
                check("max_usd" in reason or "credit" in reason, f"it stopped with: {reason}")
                seen.update(stops_at_the_cap="max_usd" in reason, stops_for_credit="credit" in reason)
                cap *= 1.5 if "max_usd" in reason else 1
    _check_the_end(run, server, gold, llm_labels)
    good, lost = (
        Counter(request.text for request in server.requests if request.outcome in _GOOD),
        Counter(text for (text,) in _rows(run, _UNANSWERED)),
    )
    check(all(count - 1 <= lost[text] for text, count in good.items()), "a reply not lost in flight was bought twice")
    blamed = Counter(text in bad for (text,) in _rows(run, _BLAMED))
    failed = sum(request.outcome not in _GOOD for request in server.requests)
    seen.update(runs=1, requests=len(server.requests), failed=failed, bought_again=good.total() - len(good))
    seen.update(bad_texts_replaced=blamed[True], good_texts_replaced=blamed[False])
    return seen


def _billed_in_good_faith(run: Path, server: FakeLLM) -> float:
    """The bill, less the overcharges on requests that went before any reply had shown one."""
    blind = {text for (text,) in _rows(run, _BEFORE_A_WARNING)}
    excused = sum(r.output_tokens == OVERCHARGED_TOKENS and r.text in blind for r in server.requests)
    return server.billed(*PRICES) - excused * OVERCHARGED_TOKENS * PRICES[1] / 1e6


def _check_the_end(run: Path, server: FakeLLM, gold: dict[str, str], llm_labels: int) -> None:
    status = read_status(run)
    check(status.state == "done" and status.labels == {"human": 60, "llm": llm_labels}, f"it ended as {status}")
    check(all(gold[text] == label for text, label in _rows(run, _LABELS)), "a faulty reply became a label")
    bill = server.billed(*PRICES) if _rows(run, _OVERCHARGED) else _billed_in_good_faith(run, server)
    check(bill <= status.usd + status.unconfirmed_usd + 1e-9, "the ledger understates the bill")
    check(status.usd <= server.billed(*PRICES) + 1e-9, "the ledger books more than was billed")


_LABELS = "SELECT q.text, label FROM answers JOIN questions q ON q.id = question WHERE label IS NOT NULL"
_REQUESTS = "FROM requests r JOIN questions q ON q.id = r.question LEFT JOIN replies p ON p.request = r.id"
_UNANSWERED = f"SELECT q.text {_REQUESTS} WHERE p.id IS NULL"
_OVERCHARGED = f"SELECT p.id {_REQUESTS} WHERE usd > most_usd + 1e-12"
_BEFORE_A_WARNING = f"SELECT q.text {_REQUESTS} WHERE most_usd < {OVERCHARGED_TOKENS * PRICES[1] / 1e6}"
_SETTLED = (
    f"SELECT q.text {_REQUESTS} WHERE p.text LIKE '%}}' AND p.fault = '' "
    "UNION SELECT q.text FROM answers JOIN questions q ON q.id = question WHERE q.source = 'llm'"
)
_BLAMED = "SELECT q.text FROM answers JOIN questions q ON q.id = question WHERE note LIKE 'the server %'"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--run-dir", type=Path, help="keeps the runs and their counts, to go on from another time")
    options = parser.parse_args()
    total, folder = Counter(), options.run_dir or Path(tempfile.mkdtemp())
    folder.mkdir(parents=True, exist_ok=True)
    while total["kills"] < options.kills:
        run, rng = folder / f"run-{options.seed}-{total['runs']}", random.Random(f"{options.seed}:{total['runs']}")
        if not (counts := run.with_suffix(".json")).exists():
            shutil.rmtree(run, ignore_errors=True)  # its server's books are gone
            counts.write_text(json.dumps(survive(run, options.encoder, 200, options.kills - total["kills"], rng)))
        total.update(json.loads(counts.read_text()))
    print(json.dumps(total))


if __name__ == "__main__":
    main()
