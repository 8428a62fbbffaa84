"""Writing a batch's requests within every limit, reserving their cost, and handing them to the server."""

import contextlib
import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import IO

from imfl_pl.annotators.llms.openai.batch_api import ENDPOINT, BatchServer, CallFailed, server_of
from imfl_pl.annotators.llms.openai.batch_results import close, custom_id
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import RunStopped
from imfl_pl.items import Question, transcript
from imfl_pl.ledger.batches import Batch, open_batches, save_batch

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000


class QueueFull(RunStopped):
    """The server would not make a batch of so many tokens. Nothing stays reserved for it."""


class BatchFile:
    """Making one writes to `lines` as many of the first questions as fit. It reserves and sends nothing."""

    def __init__(self, requester: Requester, questions: Sequence[Question], lines: IO[bytes]) -> None:
        self._llm = requester.llm
        self._ledger = requester.job.ledger
        self._lines = lines
        self._prices, self._first = requester.meter.prices.in_a_batch(), self._ledger.last_request() + 1
        self._requests: list[tuple[Question, float, str, str]] = []  # each with its most cost, digest and prompt
        self._max_tokens = 0
        self.most_usd = 0.0
        self.is_at_the_cap = False
        self._wallet = wallet = requester.meter.wallet
        for question in questions[:MOST_REQUESTS]:
            body, call = requester.written_out(question)
            name = custom_id(self._first + len(self))
            line = json.dumps({"custom_id": name, "method": "POST", "url": ENDPOINT, "body": body}).encode() + b"\n"
            most_usd = wallet.at_most(self._prices.most_usd(call.most_input_tokens, call.max_tokens))
            self.is_at_the_cap = not wallet.has_room_for(self.most_usd + most_usd)
            if self.is_at_the_cap or (self._requests and lines.tell() + len(line) > MOST_BYTES):
                break
            lines.write(line)
            self._requests.append((question, most_usd, call.digest, transcript(body["messages"])))
            self._max_tokens, self.most_usd = call.max_tokens, self.most_usd + most_usd

    def __len__(self) -> int:
        return len(self._requests)

    def send(self) -> None:
        """Each step is saved before the next, so that `collect` can tell how far a killed process came."""
        ledger = self._ledger
        batch = self._reserve()
        with contextlib.closing(BatchServer(batch, self._llm.timeout, self._llm.max_retries)) as server:
            try:
                batch = save_batch(ledger, replace(batch, file=(file := server.upload(self._lines))))
                made = server.create(file)
            except CallFailed as error:
                if batch.file and (error.failure.status in (408, 409) or not 400 <= error.failure.status < 500):
                    raise RunStopped(
                        f"{batch.host} {error} when it was sent a batch. "
                        "The next run looks for it there before it sends anything."
                    ) from None
                is_full = error.failure.is_about_a_full_queue
                close(ledger, replace(batch, overfilled=is_full), "unsent")
                if batch.file:
                    server.delete(batch.file)
                kind = QueueFull if is_full else RunStopped
                raise kind(f"{batch.host} {error} when it was sent a batch. {_advice(error.failure, batch)}") from None
        batch = save_batch(ledger, replace(batch, id=made["id"], state=str(made.get("status"))[:40]))
        reserved = f", and will cost at most ${self.most_usd:.4f}" * bool(self.most_usd)
        say(f"{batch.title} has gone to {batch.host} with {batch.requests:,} requests{reserved}.")

    def _reserve(self) -> Batch:
        llm = self._llm
        ledger = self._ledger
        batch = Batch(
            tag=uuid.uuid4().hex,
            base_url=llm.base_url,
            api_key_env=llm.server.key_variable,
            model=llm.model,
            prices=list(astuple(self._prices)),
            max_tokens=self._max_tokens,
            occasion=self._requests[0][0].occasion,
            first_request=self._first,
            requests=len(self),
            queued=len(self) + sum(other.requests for other in open_batches(ledger)),
            sent_at=time.time(),
            is_key_meant=True,
        )
        with ledger.transaction():
            ids = [
                ledger.add_request(question, llm.model, usd, digest, prompt)
                for question, usd, digest, prompt in self._requests
            ]
            assert ids == list(batch.request_ids)  # which the file names
            save_batch(ledger, batch)
        self._wallet.set_aside(self.most_usd)
        return batch


def _advice(failure: Failure, batch: Batch) -> str:
    if failure.is_about_a_full_queue:
        return "Its queue has no room for even one request. Try later, or have the account's quota raised."
    if failure.status in (0, 401) or failure.is_about_the_account:
        return failure.advice(server_of(batch).key_advice())
    if failure.status in (408, 409, 429, 500, 502, 503, 504):
        return "Try later."
    return "If it has no Batch API, set `annotation.llm.batch` to false."
