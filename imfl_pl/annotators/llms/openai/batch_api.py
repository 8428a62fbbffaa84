"""The Batch API's calls through the official SDK, with each error as a `Failure` that holds no key."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any, Self

import httpx2
import openai

from imfl_pl.annotators.llms.openai.failures import Failure, read_failure
from imfl_pl.annotators.llms.openai.payloads import nested, parsed
from imfl_pl.annotators.llms.openai.sdk_client import sdk_client, without_secrets
from imfl_pl.ledger.batches import Batch
from imfl_pl.servers import OPENAI_KEY, Server, chat_server

ENDPOINT: Any = "/v1/chat/completions"
_TAG = "imfl_batch"
_MOST_RETRIES = 4  # the next command tries again, and nothing is lost by that
# The longest that OpenAI and Azure allow. Azure keeps only 500 files that have no expiry.
_EXPIRY = {"anchor": "created_at", "seconds": 30 * 24 * 3600}


class CallFailed(Exception):
    """A call about a batch went wrong. As a string, it follows the server's name in a sentence."""

    def __init__(self, failure: Failure, words: str = "") -> None:
        super().__init__(words or str(failure))
        self.failure = failure


def server_of(batch: Batch) -> Server:
    """Give the batch's server, with the key that the user meant for it."""
    is_an_old_default = batch.api_key_env == OPENAI_KEY and not batch.is_key_meant
    return chat_server(batch.base_url, None if is_an_old_default else batch.api_key_env)


def state_of(found: dict[str, Any]) -> str:
    """Read the status of a batch as the server describes it."""
    return str(found.get("status"))[:40]


class BatchServer:
    """The server of one batch. A batch comes back as a plain dict, since the SDK checks none of its fields."""

    def __init__(self, batch: Batch, seconds: float, max_retries: int) -> None:
        self._batch = batch
        self._server = server_of(batch)
        self._client = sdk_client(self._server, seconds, min(max_retries, _MOST_RETRIES), openai.DefaultHttpxClient())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def upload(self, lines: IO[bytes]) -> str:
        """Upload the batch's file, and give its id."""

        def call(expiry: Any) -> Any:
            lines.seek(0)
            file = (f"imfl-{self._batch.tag}.jsonl", lines)
            return self._client.with_raw_response.files.create(file=file, purpose="batch", expires_after=expiry)

        return self._with_an_expiry(call)["id"]

    def create(self, file: Any) -> dict[str, Any]:
        """Make the batch from its file. The SDK may not retry this, since a call that timed out may have made it."""

        def call(expiry: Any) -> Any:
            return self._client.with_options(max_retries=0).with_raw_response.batches.create(
                input_file_id=file,
                endpoint=ENDPOINT,
                completion_window="24h",
                metadata={_TAG: self._batch.tag},
                output_expires_after=expiry,
            )

        return self._with_an_expiry(call)

    def retrieve(self, batch_id: Any) -> dict[str, Any]:
        return self._fetch(self._client.with_raw_response.batches.retrieve, batch_id)

    def find(self) -> str | None:
        """Look for the batch among all the account's, and give its id."""
        after: Any = openai.omit
        while True:
            with self._calling():
                text = self._client.with_raw_response.batches.list(limit=100, after=after).text
            match self._parsed(text):
                case {"data": list(listed)} as page if all(map(_has_id, listed)):
                    for found in listed:
                        has_tag = nested(found, "metadata", _TAG) == self._batch.tag  # a server may drop the metadata
                        if has_tag or found.get("input_file_id") == self._batch.file:
                            return found["id"]
                    if not (page.get("has_more") and listed) or after == listed[-1]["id"]:
                        return None
                    after = listed[-1]["id"]
                case _:
                    raise self._failed(200, {}, text)

    def delete(self, file: str) -> None:
        with contextlib.suppress(CallFailed), self._calling():
            self._client.with_raw_response.files.delete(file)

    def lines(self, file: str) -> Iterator[Any]:
        """Yield each line of a file as JSON, or as None where it is not that."""
        with self._calling(), self._client.files.with_streaming_response.content(file) as response:
            rest = b""
            for chunk in itertools.chain(response.iter_bytes(), [b"\n"]):
                *whole, rest = (rest + chunk).split(b"\n")  # only a line feed ends one, since a reply may hold U+2028
                yield from (self._parsed(line.decode(errors="replace")) for line in whole if line.strip())

    def _with_an_expiry(self, call: Callable[[Any], Any]) -> dict[str, Any]:
        """Call with our own expiry, and withdraw it after a refusal that nothing else explains."""
        try:
            return self._fetch(call, _EXPIRY)
        except CallFailed as error:
            if error.failure.status not in (400, 422) or error.failure.is_about_a_full_queue:
                raise
        return self._fetch(call, openai.omit)

    def _fetch(self, call: Callable[[Any], Any], argument: Any) -> dict[str, Any]:
        """Make a call whose response is a file or a batch, and so has an id."""
        with self._calling():
            text = call(argument).text
        body = self._parsed(text)
        if not _has_id(body):
            raise self._failed(200, {}, text)
        return body

    def _parsed(self, text: str) -> Any:
        return parsed(self._server.redacted(text))

    def _failed(self, status: int, headers: Any, text: str) -> CallFailed:
        failure = read_failure(status, headers, without_secrets(text, self._server))
        return CallFailed(replace(failure, is_foreign=False))  # whose words are about a chat completion

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise self._failed(error.status_code, error.response.headers, error.response.text) from None
        except (openai.OpenAIError, httpx2.HTTPError) as error:
            raise CallFailed(Failure(0, without_secrets(str(error.__cause__ or error), self._server))) from None


def _has_id(body: Any) -> bool:
    return isinstance(nested(body, "id"), str) and body["id"] != ""
