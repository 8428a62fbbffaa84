"""A simulated person, who makes the requests that the page would."""

import ssl
import time
from collections.abc import Callable
from typing import Any

import httpx2

Json = dict[str, Any]


class Visitor:
    trusts: ssl.SSLContext | bool = True  # the certificates of a proxy in front of the page

    def __init__(self, link: str, patience: float = 120) -> None:
        self.link, self.patience = link, patience
        self.client = httpx2.Client(base_url=f"{link}api/", trust_env=False, timeout=patience, verify=self.trusts)

    def get(self, request: str, /, **fields: Any) -> Json:
        return self.client.get(request, params=fields).raise_for_status().json()

    def post(self, request: str, /, status: int = 200, **fields: Any) -> Json:
        reply = self.client.post(request, json=fields)
        while reply.status_code == 202:  # an errand is under way
            reply = self.client.post(request, json=fields | reply.json())
        assert reply.status_code == status, reply.text
        return reply.json()

    def until(self, holds: Callable[[Json], object]) -> Json:
        """The first state of which it `holds`."""
        deadline = time.monotonic() + self.patience
        while not holds(state := self.get("state", labelling=1)):
            assert time.monotonic() < deadline and not state["error"], state
            time.sleep(0.05)
        return state

    def turn(self) -> Json:
        return self.until(lambda state: state.get("turn"))["turn"]

    def label(self, answer: Callable[[str], str | None], count: int | None = None, pause: float = 0) -> list[Json]:
        """So many texts, or all until the run's job has ended. Returns them."""
        done: list[Json] = []
        while len(done) != count and (turn := self.until(lambda s: s.get("turn") or not s["job"]).get("turn")):
            time.sleep(pause)
            self.post("save", kind="answer", id=turn["id"], label=answer(turn["text"]))
            done.append(turn)
        return done
