"""The ledger's paid requests and their replies."""

from dataclasses import astuple, dataclass

from imfl_pl.items import Question, Reply
from imfl_pl.ledger.keyed_values import KeyedValues

_REPLY = "text, fault, input_tokens, output_tokens, usd, coalesce(tokens, '')"
_REPLIED = "FROM requests r JOIN replies ON request = r.id WHERE text IS NOT NULL"
_OVERCHARGED = "FROM requests o JOIN replies ON request = o.id WHERE usd > most_usd + 1e-12"


@dataclass(frozen=True)
class Spending:
    """What some requests have cost."""

    usd: float
    unconfirmed_usd: float  # the most that requests with no reply can have cost
    input_tokens: int
    output_tokens: int

    @property
    def most_usd(self) -> float:
        return self.usd + self.unconfirmed_usd


@dataclass(frozen=True)
class SentRequest:
    """What the ledger keeps of a request, to tell whose its reply is."""

    model: str
    digest: str
    author: str | None  # formats up to 6 kept none
    prompt: str | None  # kept only for a batch


class Payments(KeyedValues):
    """The part of the ledger that accounts for money."""

    def add_request(self, question: Question, model: str, most_usd: float, digest: str, prompt: str = "") -> int:
        """Record a request before it is sent. Until its reply is added, it counts at the most that it can cost.

        The `prompt` is for a request whose reply may come when the run no longer sends such prompts.
        """
        return self._add("requests", question.id, model, most_usd, digest, self.get("llm"), prompt or None)

    def add_reply(self, request: int, reply: Reply | None) -> None:
        """Record a request's reply. None says that it reached no server, so that it cost nothing."""
        self._add("replies", request, *(astuple(reply) if reply else (None, "", 0, 0, 0.0, "")))

    def add_failure(self, request: int, cause: str, usd: float) -> None:
        """Record that the server gave an error in place of a reply."""
        self._add("replies", request, None, cause, 0, 0, usd, "")

    def replies(self, question: Question) -> list[Reply]:
        rows = self._rows(f"SELECT {_REPLY} {_REPLIED} AND r.question = ? ORDER BY r.id", question.id)
        return [Reply(*row) for row in rows]

    def request_that_replied(self, question: Question) -> SentRequest:
        """Give the request behind a question's last reply."""
        newest = f"SELECT model, digest, author, prompt {_REPLIED} AND r.question = ? ORDER BY r.id DESC LIMIT 1"
        return SentRequest(*self._rows(newest, question.id)[0])

    def authors_of_requests(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT DISTINCT author FROM requests WHERE author IS NOT NULL")]

    def was_sent(self, question: Question) -> bool:
        return bool(self._rows("SELECT 1 FROM requests WHERE question = ? LIMIT 1", question.id))

    def last_request(self) -> int:
        return self.last_row("requests")

    def unsettled(self, requests: range) -> dict[int, tuple[int, float]]:
        """Give the question's id and the reserved sum of each of these requests that has no reply and no error."""
        rows = self._rows(
            "SELECT id, question, most_usd FROM requests r WHERE r.id >= ? AND r.id < ? "
            "AND NOT EXISTS (SELECT 1 FROM replies WHERE request = r.id)",
            requests.start,
            requests.stop,
        )
        return {request: (question, most_usd) for request, question, most_usd in rows}

    def failed(self, requests: range) -> list[int]:
        """List the question's id of each of these requests that the server answered with an error."""
        rows = self._rows(
            "SELECT question FROM requests r JOIN replies ON request = r.id "
            "WHERE r.id >= ? AND r.id < ? AND text IS NULL AND fault != ''",
            requests.start,
            requests.stop,
        )
        return [question for (question,) in rows]

    def has_replied_with(self, model: str, fault: str) -> bool:
        found = "SELECT 1 FROM requests r JOIN replies ON request = r.id WHERE model = ? AND fault = ? LIMIT 1"
        return bool(self._rows(found, model, fault))

    def overcharges(self, model: str) -> list[tuple[float, float]]:
        """List what was reserved and what was billed, for each request that cost more than it should have."""
        return self._rows(f"SELECT most_usd, usd {_OVERCHARGED} AND model = ?", model)

    def requests_with_no_reply(self) -> int:
        return self._value("SELECT count(*) FROM requests WHERE id NOT IN (SELECT request FROM replies)")

    def replies_by_digest(self) -> dict[str, list[Reply]]:
        """Give the replies to each distinct request, in order. Of several questions, the one with the most counts."""
        rows = self._rows(f"SELECT digest, question, {_REPLY} {_REPLIED} ORDER BY r.id")
        asked: dict[tuple[str, int], list[Reply]] = {}
        for digest, question, *reply in rows:
            asked.setdefault((digest, question), []).append(Reply(*reply))
        return {digest: replies for (digest, _), replies in sorted(asked.items(), key=lambda pair: len(pair[1]))}

    def spending(self, round: int | None = None) -> Spending:
        """Add up the requests of one round, or of all.

        A request with no reply counts at what was reserved, plus any overcharge that this did not allow for.
        """
        usd, unconfirmed_usd, input_tokens, output_tokens = self._rows(
            "SELECT total(usd), total(CASE WHEN usd IS NULL THEN most_usd + iif(most_usd < dearest, dearest, 0) END), "
            "total(input_tokens), total(output_tokens) FROM requests r LEFT JOIN replies ON request = r.id "
            f"LEFT JOIN (SELECT model, max(usd) AS dearest {_OVERCHARGED} GROUP BY model) USING (model) "
            "JOIN questions q ON q.id = r.question WHERE q.round = coalesce(?, q.round)",
            round,
        )[0]
        return Spending(usd, unconfirmed_usd, int(input_tokens), int(output_tokens))
