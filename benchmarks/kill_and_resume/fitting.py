"""SIGKILL `imfl fit` at random moments, against a server that often fails or overcharges, and check the books."""

import json
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.fake_llm import ODD, OVERCHARGED_TOKENS, UNUSABLE, FakeLLM
from benchmarks.kill_and_resume.common import (
    CONCURRENCY,
    GOOD,
    PRICES,
    REQUESTS,
    Books,
    check,
    demo_arguments,
    gold_labels,
    is_in_a_write,
    rows,
    start,
)
from imfl_pl.status.status import read_status

TIMEOUT = 1.5
_PASSING = ["rate_limit", "server_error", "error_in_200", "html", "crash", "crowded", "hang_up"]
_FAULTS = [*(fault for fault in UNUSABLE if fault != "huge"), *ODD, "filtered_prompt", "full_context"] * 2
_FAULTS += [*_PASSING * 5, "huge", "trickle", "no_credit"]
_OF_A_BAD_TEXT = ["rejected", "moderated", "crash", "invalid", "wrapped", "error_in_200"]
_LONGEST_PROMPT = 1100  # characters, which leaves room for one or two examples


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
    gold = gold_labels()
    seen, cap, code = Counter(), llm_labels * 0.00015, None
    server, bad = _faulty_server(gold, random.Random(rng.random()))
    with server:
        books = Books(run, server)
        while code != 0:
            budget = ["--budget.llm", str(llm_labels), "--budget.max_usd", str(cap)]
            answered, was_warned = {text for (text,) in rows(run, _SETTLED)}, bool(rows(run, _OVERCHARGED))
            sent_before = len(server.requests)
            process = start(["fit", *demo_arguments(run, encoder, server, TIMEOUT), *budget], run)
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
            never_whole = sum(request.outcome in ("hang_up", "trickle") for request in sent)
            lost = books.check(may_lose=never_whole + (CONCURRENCY if code == -9 else 0))["in_flight_at_kills"]
            seen.update(kills=code == -9, kills_in_a_write=is_in_a_write(run), caps_passed_unwarned=is_over)
            seen.update(in_flight_at_kills=max(0, lost - never_whole))
            if code == 1:
                reason = read_status(run).reason or ""
                check("max_usd" in reason or "credit" in reason, f"it stopped with: {reason}")
                seen.update(stops_at_the_cap="max_usd" in reason, stops_for_credit="credit" in reason)
                cap *= 1.5 if "max_usd" in reason else 1
    _check_the_end(run, server, gold, llm_labels)
    seen.update(books.check_the_end())
    blamed = Counter(text in bad for (text,) in rows(run, _BLAMED))
    failed = sum(request.outcome not in GOOD for request in server.requests)
    seen.update(failed=failed)
    seen.update(bad_texts_replaced=blamed[True], good_texts_replaced=blamed[False])
    return seen


def _billed_in_good_faith(run: Path, server: FakeLLM) -> float:
    """The bill, less the overcharges on requests that went before any reply had shown one."""
    blind = {text for (text,) in rows(run, _BEFORE_A_WARNING)}
    excused = sum(r.output_tokens == OVERCHARGED_TOKENS and r.text in blind for r in server.requests)
    return server.billed(*PRICES) - excused * OVERCHARGED_TOKENS * PRICES[1] / 1e6


def _check_the_end(run: Path, server: FakeLLM, gold: dict[str, str], llm_labels: int) -> None:
    status = read_status(run)
    check(status.state == "done" and status.labels == {"human": 60, "llm": llm_labels}, f"it ended as {status}")
    check(all(gold[text] == label for text, label in rows(run, _LABELS)), "a faulty reply became a label")
    bill = server.billed(*PRICES) if rows(run, _OVERCHARGED) else _billed_in_good_faith(run, server)
    check(bill <= status.usd + status.unconfirmed_usd + 1e-9, "the ledger understates the bill")
    check(status.usd <= server.billed(*PRICES) + 1e-9, "the ledger books more than was billed")


_LABELS = "SELECT q.text, label FROM answers JOIN questions q ON q.id = question WHERE label IS NOT NULL"
_OVERCHARGED = f"SELECT p.id {REQUESTS} WHERE usd > most_usd + 1e-12"
_BEFORE_A_WARNING = f"SELECT q.text {REQUESTS} WHERE most_usd < {OVERCHARGED_TOKENS * PRICES[1] / 1e6}"
_SETTLED = (
    f"SELECT q.text {REQUESTS} WHERE p.text LIKE '%}}' AND p.fault = '' "
    "UNION SELECT q.text FROM answers JOIN questions q ON q.id = question WHERE q.source = 'llm'"
)
_BLAMED = "SELECT q.text FROM answers JOIN questions q ON q.id = question WHERE note LIKE 'the server %'"
