"""The batches of requests that a run has handed to a server, as its ledger knows them."""

from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import quote, urlsplit

from imfl_pl.ledger.ledger import Ledger


@dataclass(frozen=True)
class Batch:
    """One batch, with all that is needed to collect and bill its replies, whatever the settings have since become."""

    tag: str  # ours, sent as metadata so that the batch can be found before its `id` is known
    base_url: str
    api_key_env: str | None
    model: str
    prices: list[Any]  # the fields of `Prices`, with the discount
    max_tokens: int
    occasion: str  # of its questions
    first_request: int  # the others have the ids that follow
    requests: int
    queued: int  # the requests that were out once it was sent, its own too
    sent_at: float
    file: str | None = None
    id: str | None = None
    state: str = "sending"  # the server's last word, or else "unsent" or "lost"
    is_open: bool = True
    overfilled: bool = False  # whether it failed because the account may not queue so much
    is_key_meant: bool = False  # up to format 6, `api_key_env` was OPENAI_API_KEY by default, whatever the host

    @property
    def request_ids(self) -> range:
        return range(self.first_request, self.first_request + self.requests)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def url(self) -> str:
        return f"{self.base_url.rstrip('/')}/batches/{quote(self.id or '', safe='')}"

    @property
    def title(self) -> str:
        return f"The batch {self.id}" if self.id else "A batch"


def all_batches(ledger: Ledger) -> list[Batch]:
    return [Batch(**fields) for fields in ledger.state.batches]


def open_batches(ledger: Ledger) -> list[Batch]:
    return [batch for batch in all_batches(ledger) if batch.is_open]


def save_batch(ledger: Ledger, batch: Batch, **changes: Any) -> Batch:
    """Save a batch with the `changes`, in the place of any that has its tag, and give it as saved."""
    batch = replace(batch, **changes)
    by_tag = {one.tag: one for one in [*all_batches(ledger), batch]}
    ledger.state.batches = list(map(asdict, by_tag.values()))
    return batch
