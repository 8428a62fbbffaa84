"""Looking at a batch that is out and, once it has ended, saving its replies and releasing the rest of its cost."""

import contextlib
import itertools
import json
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from imfl_pl.annotators.llms.openai.batch_api import BatchServer, CallFailed, server_of
from imfl_pl.annotators.llms.openai.completions import billed, read_completion
from imfl_pl.annotators.llms.openai.failures import Failure, read_failure
from imfl_pl.annotators.llms.openai.sdk_client import without_secrets
from imfl_pl.annotators.llms.openai.wallet import Prices
from imfl_pl.console import say
from imfl_pl.errors import RunStopped
from imfl_pl.ledger.batches import Batch, open_batches, save_batch
from imfl_pl.ledger.ledger import Ledger

_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RUN = ("batch_expired", "batch_cancelled")
_KEPT_FOR = 32 * 24 * 3600  # seconds: a day to run, and thirty for the results
SAVED_TOGETHER = 500  # replies, or answers


class BatchFailed(RunStopped):
    """The server turned the whole batch down. It is closed, and cost nothing."""


def custom_id(request: int) -> str:
    return f"request-{request}"


def collect(ledger: Ledger, batch: Batch, seconds: float, max_retries: int, gives_up: bool = False) -> None:
    """A kill at any point is safe, since the batch stays open until its last line is saved.

    With `gives_up`, a batch that the server no longer has is closed, and stays booked at the most that it can cost.
    """
    with contextlib.closing(BatchServer(batch, seconds, max_retries)) as server:
        try:
            if batch.id is None and (batch := _found_again(ledger, batch, server)).id is None:
                return
            _look_at(ledger, batch, server)
        except CallFailed as error:
            is_gone = error.failure.status == 404
            if not ((is_gone and gives_up) or time.time() > batch.sent_at + _KEPT_FOR):
                advice = _advice(error.failure, batch)
                raise RunStopped(f"{batch.title} could not be collected: {batch.host} {error}. {advice}") from None
            save_batch(ledger, replace(batch, state="lost", is_open=False))
            say(f"{batch.title} is given up, since {batch.host} {error}. What was reserved for it counts as spent.")


def collect_unneeded(ledger: Ledger, seconds: float = 30, max_retries: int = 0) -> None:
    """For a run that can go on without its batches. They have been paid for all the same."""
    for batch in open_batches(ledger):
        try:
            collect(ledger, batch, seconds, max_retries)
        except RunStopped as cause:
            say(str(cause))


def close(ledger: Ledger, batch: Batch, state: str) -> Batch:
    """Its requests that have no reply were never run, and cost nothing."""
    with ledger.transaction():
        for request in ledger.unsettled(batch.request_ids):
            ledger.add_reply(request, None)
        return save_batch(ledger, replace(batch, state=state, is_open=False))


def _found_again(ledger: Ledger, batch: Batch, server: BatchServer) -> Batch:
    """The process ended while it was sending. A batch is only made once its file's id is saved."""
    found = server.find() if batch.file else None
    if batch.file and not found:
        server.delete(batch.file)  # so that a call which is still on its way can make no batch
        found = server.find()
    return save_batch(ledger, replace(batch, id=found)) if found else close(ledger, batch, "unsent")


def _look_at(ledger: Ledger, batch: Batch, server: BatchServer) -> None:
    found = server.retrieve(str(batch.id))
    state = str(found.get("status"))[:40]
    counts = found.get("request_counts")
    done = counts["completed"] if isinstance(counts, dict) and isinstance(counts.get("completed"), int) else 0
    if state not in _ENDED:
        save_batch(ledger, replace(batch, state=state))
        return say(f"{batch.title} is {state.replace('_', ' ')}: {done:,} of its {batch.requests:,} requests are done.")
    files = [file for key in ("output_file_id", "error_file_id") if isinstance(file := found.get(key), str) and file]
    lines, unreadable = _save_lines(ledger, batch, server, files)
    if lines < done or (state == "completed" and not lines):
        raise CallFailed(Failure(404, ""), f"has only {lines:,} of its {done or batch.requests:,} results")
    if unreadable or state == "completed":  # a request with no line may then have been billed
        save_batch(ledger, replace(batch, state=state, is_open=False))
    elif state == "failed":
        cause = _cause(found)
        close(ledger, replace(batch, overfilled=cause.is_about_a_full_queue), state)
        raise BatchFailed(f"{batch.title} failed at {batch.host} ({cause.words[:400]}). {_after_failing(cause)}")
    else:
        close(ledger, batch, state)
    say(f"{batch.title} is {state}, with {done:,} of its {batch.requests:,} requests done.")


def _save_lines(ledger: Ledger, batch: Batch, server: BatchServer, files: list[str]) -> tuple[int, int]:
    """Returns how many lines there are, and how many of them name no request of the batch."""
    requests = {custom_id(one): one for one in batch.request_ids}
    unsettled = ledger.unsettled(batch.request_ids)
    lines = itertools.chain.from_iterable(map(server.lines, files))
    count = unreadable = 0
    errors = []
    while some := list(itertools.islice(lines, SAVED_TOGETHER)):
        count += len(some)
        with ledger.transaction():
            for line in some:
                request = requests.get(str(line.get("custom_id"))) if isinstance(line, dict) else None
                if request is None:
                    unreadable += 1
                elif request in unsettled:
                    errors.append(_save_line(ledger, batch, line, request, unsettled.pop(request)[1]))
    causes = Counter(filter(None, errors))
    if causes:
        commonest, _ = causes.most_common(1)[0]
        say(f"{batch.title} has errors for {causes.total():,} requests. For one, {batch.host} {commonest}.")
    return count, unreadable


def _save_line(ledger: Ledger, batch: Batch, line: dict[str, Any], request: int, most_usd: float) -> str | None:
    """Returns what the server did, if the line holds an error."""
    prices = Prices(*batch.prices)
    match line:
        case {"error": {"code": str(code)}} if code in _NEVER_RUN:
            ledger.add_reply(request, None)
            return None
        case {"response": {"status_code": int(status), "body": body}}:
            if 200 <= status < 300 and (reply := read_completion(body, prices, batch.max_tokens, most_usd)):
                ledger.add_reply(request, reply)
                return None
        case _:
            status = 500
            body = line
    failure = read_failure(status, {}, body, json.dumps(body))
    cause = without_secrets(str(failure), server_of(batch))
    ledger.add_failure(request, cause, (billed(body, prices) or (0, 0, 0.0))[2])
    return cause


def _cause(found: dict[str, Any]) -> Failure:
    match found:
        case {"errors": {"data": [dict(first), *_]}}:
            return read_failure(400, {}, {"error": first}, json.dumps(first))
    return Failure(400, "no reason given")


def _after_failing(cause: Failure) -> str:
    if cause.is_about_a_full_queue:
        return "Half as many requests will be queued at once from now on."
    return "Mend that, or set `annotation.llm.batch` to false."


def _advice(failure: Failure, batch: Batch) -> str:
    server = server_of(batch)
    if failure.status in (401, 403) and server.key_variable is None:
        return server.key_advice()
    if failure.status == 404:
        return (
            "Check that the key is that of the account which sent it. To give the batch up "
            "and pay for its texts again, set `annotation.llm.batch` to false."
        )
    if failure.status in (401, 403):
        return f"Put a key of the account which sent it in the environment variable {server.key_variable}."
    return "It is still out, so try later."
