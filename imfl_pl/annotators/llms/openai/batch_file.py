"""Writing a batch's requests within every limit, reserving their cost, and handing them to the server."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import astuple
from typing import IO

from imfl_pl.annotators.llms.openai.batch_api import ENDPOINT, BatchServer, CallFailed, state_of
from imfl_pl.annotators.llms.openai.batch_results import close, custom_id
from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import LLMStopped
from imfl_pl.items import Question, transcript
from imfl_pl.ledger.batches import Batch, open_batches, save_batch
from imfl_pl.ledger.ledger import Ledger

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000


class QueueFull(LLMStopped):
    """The server would not make a batch of so many tokens. Nothing stays reserved for it."""


class BatchFile:
    """The file of one batch. Making it writes as many of the first questions as fit to `lines`, and sends nothing."""

    def __init__(self, requester: Requester, questions: Sequence[Question], lines: IO[bytes]) -> None:
        llm = requester.llm
        wallet = requester.wallet
        self._requester = requester
        self._lines = lines
        self._prices = llm.full_prices.in_a_batch()
        self._first = requester.ledger.last_request() + 1
        self._requests: list[tuple[Question, str, float, str, str]] = []  # each as `Ledger.add_request` takes it
        self._most_usd = 0.0
        self.is_at_the_cap = False
        for number, question in enumerate(questions[:MOST_REQUESTS], self._first):
            request = requester.next_request(question)
            body = llm.body(request)
            entry = {"custom_id": custom_id(number), "method": "POST", "url": ENDPOINT, "body": body}
            line = json.dumps(entry).encode() + b"\n"
            most_usd = wallet.at_most(request.most_usd(self._prices))
            self.is_at_the_cap = not wallet.has_room_for(self._most_usd + most_usd)
            if self.is_at_the_cap or (self._requests and lines.tell() + len(line) > MOST_BYTES):
                break
            lines.write(line)
            self._requests.append((question, llm.model, most_usd, request.digest, transcript(body["messages"])))
            self._max_tokens = request.max_tokens
            self._most_usd += most_usd

    def __len__(self) -> int:
        return len(self._requests)

    def send(self) -> None:
        """Hand the batch over. Each step is saved first, so that `collect` can tell how far a killed process came."""
        llm = self._requester.llm
        ledger = self._requester.ledger
        batch = self._reserve(llm, ledger)
        with BatchServer(batch, llm.timeout, llm.max_retries) as server:
            try:
                batch = save_batch(ledger, batch, file=server.upload(self._lines))
                made = server.create(batch.file)
            except CallFailed as error:
                failure = error.failure
                what = f"{batch.host} {error} when it was sent a batch."
                if batch.file and (failure.status in (408, 409) or not failure.is_a_client_error):
                    raise LLMStopped(f"{what} The next run looks for it there before it sends anything.") from None
                close(ledger, batch, "unsent", failure.is_about_a_full_queue)
                if batch.file:
                    server.delete(batch.file)
                if failure.is_about_a_full_queue:
                    advice = (
                        "Its queue has no room for even one request. Try later, or have the account's quota raised."
                    )
                    raise QueueFull(f"{what} {advice}") from None
                raise LLMStopped(f"{what} {_advice(failure, llm)}") from None
        batch = save_batch(ledger, batch, id=made["id"], state=state_of(made))
        cost = f", and will cost at most ${self._most_usd:.4f}" if self._most_usd else ""
        say(f"{batch.title} has gone to {batch.host} with {batch.requests:,} requests{cost}.")

    def _reserve(self, llm: ChatModel, ledger: Ledger) -> Batch:
        batch = Batch(
            tag=uuid.uuid4().hex,
            base_url=llm.url,
            api_key_env=llm.server.key_variable,
            model=llm.model,
            prices=list(astuple(self._prices)),
            max_tokens=self._max_tokens,
            occasion=self._requests[0][0].occasion,
            first_request=self._first,
            requests=len(self),
            queued=len(self) + count_requests(open_batches(ledger)),
            sent_at=time.time(),
            is_key_meant=True,
        )
        with ledger.transaction():
            ids = [ledger.add_request(*request) for request in self._requests]
            assert ids == list(batch.request_ids)  # which the file names
            save_batch(ledger, batch)
        self._requester.wallet.set_aside(self._most_usd)
        return batch


def count_requests(batches: Sequence[Batch]) -> int:
    return sum(batch.requests for batch in batches)


def _advice(failure: Failure, llm: ChatModel) -> str:
    if failure.status in (0, 401) or failure.is_about_the_account:
        return failure.advice(llm.server.key_advice())
    if failure.status in (408, 409, 429, 500, 502, 503, 504):
        return "Try later."
    return "If it has no Batch API, set `annotation.llm.batch` to false."
