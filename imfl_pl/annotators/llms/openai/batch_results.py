"""Looking at a batch that is out and, once it has ended, saving its replies and releasing the rest of its cost."""

import itertools
import json
import time
from collections import Counter
from typing import Any

from imfl_pl.annotators.llms.openai.batch_api import BatchServer, CallFailed, server_of, state_of
from imfl_pl.annotators.llms.openai.completions import billed, read_completion
from imfl_pl.annotators.llms.openai.failures import Failure, read_error, read_failure
from imfl_pl.annotators.llms.openai.payloads import nested
from imfl_pl.annotators.llms.openai.sdk_client import without_secrets
from imfl_pl.annotators.llms.openai.wallet import Prices
from imfl_pl.console import say
from imfl_pl.errors import LLMStopped, RunStopped
from imfl_pl.ledger.batches import Batch, open_batches, save_batch
from imfl_pl.ledger.ledger import Ledger

_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RUN = ("batch_expired", "batch_cancelled")
_KEPT_FOR = 32 * 24 * 3600  # seconds: a day to run, and thirty for the results
SAVED_TOGETHER = 500  # replies, or answers


class BatchFailed(LLMStopped):
    """The server turned the whole batch down. It is closed, and cost nothing."""


def custom_id(request: int) -> str:
    return f"request-{request}"


def collect(ledger: Ledger, batch: Batch, seconds: float, max_retries: int, gives_up: bool = False) -> None:
    """Save a batch's replies if it has ended. It stays open until its last line is saved, so a kill is safe.

    With `gives_up`, a batch that the server no longer has is closed, and stays booked at the most that it can cost.
    """
    with BatchServer(batch, seconds, max_retries) as server:
        try:
            if not batch.id:
                batch = _found_again(ledger, batch, server)
            if batch.id:
                _look_at(ledger, batch, server)
        except CallFailed as error:
            is_gone = error.failure.status == 404
            if not ((is_gone and gives_up) or time.time() > batch.sent_at + _KEPT_FOR):
                advice = _advice(error.failure, batch)
                raise LLMStopped(f"{batch.title} could not be collected: {batch.host} {error}. {advice}") from None
            save_batch(ledger, batch, state="lost", is_open=False)
            say(f"{batch.title} is given up, since {batch.host} {error}. What was reserved for it counts as spent.")


def collect_unneeded(ledger: Ledger) -> None:
    """Collect the batches of a run that can go on without them, since they have been paid for all the same."""
    for batch in open_batches(ledger):
        try:
            collect(ledger, batch, seconds=30, max_retries=0)
        except RunStopped as cause:
            say(str(cause))


def close(ledger: Ledger, batch: Batch, state: str, overfilled: bool = False) -> Batch:
    """Close a batch whose requests with no reply were never run, and so cost nothing."""
    with ledger.transaction():
        for request in ledger.unsettled(batch.request_ids):
            ledger.add_reply(request, None)
        return save_batch(ledger, batch, state=state, is_open=False, overfilled=overfilled)


def _found_again(ledger: Ledger, batch: Batch, server: BatchServer) -> Batch:
    """Look for a batch that was being sent when the process ended. One is only made once its file's id is saved."""
    found = server.find() if batch.file else None
    if batch.file and not found:
        server.delete(batch.file)  # so that a call which is still on its way can make no batch
        found = server.find()
    return save_batch(ledger, batch, id=found) if found else close(ledger, batch, "unsent")


def _look_at(ledger: Ledger, batch: Batch, server: BatchServer) -> None:
    found = server.retrieve(batch.id)
    state = state_of(found)
    done = nested(found, "request_counts", "completed")
    if not isinstance(done, int):
        done = 0
    if state not in _ENDED:
        save_batch(ledger, batch, state=state)
        return say(f"{batch.title} is {state.replace('_', ' ')}: {done:,} of its {batch.requests:,} requests are done.")
    files = [file for file in map(found.get, ("output_file_id", "error_file_id")) if isinstance(file, str) and file]
    lines, unreadable = _save_lines(ledger, batch, server, files)
    if lines < done or (state == "completed" and not lines):
        raise CallFailed(Failure(404, ""), f"has only {lines:,} of its {done or batch.requests:,} results")
    if unreadable or state == "completed":  # a request with no line may then have been billed
        save_batch(ledger, batch, state=state, is_open=False)
    elif state == "failed":
        cause = _cause(found)
        close(ledger, batch, state, cause.is_about_a_full_queue)
        advice = "Mend that, or set `annotation.llm.batch` to false."
        if cause.is_about_a_full_queue:
            advice = "Half as many requests will be queued at once from now on."
        raise BatchFailed(f"{batch.title} failed at {batch.host} ({cause.words[:400]}). {advice}")
    else:
        close(ledger, batch, state)
    say(f"{batch.title} is {state}, with {done:,} of its {batch.requests:,} requests done.")


def _save_lines(ledger: Ledger, batch: Batch, server: BatchServer, files: list[str]) -> tuple[int, int]:
    """Save the results, and return how many lines there are and how many of them name no request of the batch."""
    requests = {custom_id(one): one for one in batch.request_ids}
    unsettled = ledger.unsettled(batch.request_ids)
    lines = itertools.chain(*map(server.lines, files))
    count = unreadable = 0
    errors = []
    while some := list(itertools.islice(lines, SAVED_TOGETHER)):
        count += len(some)
        with ledger.transaction():
            for line in some:
                request = requests.get(str(nested(line, "custom_id")))
                if request is None:
                    unreadable += 1
                elif request in unsettled:
                    errors.append(_save_line(ledger, batch, line, request, unsettled.pop(request)[1]))
    causes = Counter(filter(None, errors))
    for commonest, _ in causes.most_common(1):
        say(f"{batch.title} has errors for {causes.total():,} requests. For one, {batch.host} {commonest}.")
    return count, unreadable


def _save_line(ledger: Ledger, batch: Batch, line: dict[str, Any], request: int, most_usd: float) -> str | None:
    """Save one result. If it is an error, return what the server did."""
    prices = Prices(*batch.prices)
    match line:
        case {"error": {"code": str(code)}} if code in _NEVER_RUN:
            ledger.add_reply(request, None)
            return None
        case {"response": {"status_code": int(status), "body": body}}:
            reply = 200 <= status < 300 and read_completion(body, prices, batch.max_tokens, most_usd)
            if reply:
                ledger.add_reply(request, reply)
                return None
        case _:
            status = 500
            body = line
    failure = read_failure(status, {}, json.dumps(body))
    cause = without_secrets(str(failure), server_of(batch))
    ledger.add_failure(request, cause, billed(body, prices)[2])
    return cause


def _cause(found: dict[str, Any]) -> Failure:
    match found:
        case {"errors": {"data": [dict(first), *_]}}:
            return read_error(400, first, json.dumps(first))
    return Failure(400, "no reason given")


def _advice(failure: Failure, batch: Batch) -> str:
    server = server_of(batch)
    if failure.status == 404:
        return (
            "Check that the key is that of the account which sent it. To give the batch up "
            "and pay for its texts again, set `annotation.llm.batch` to false."
        )
    if failure.status not in (401, 403):
        return "It is still out, so try later."
    if server.key_variable:
        return f"Put a key of the account which sent it in the environment variable {server.key_variable}."
    return server.key_advice()
