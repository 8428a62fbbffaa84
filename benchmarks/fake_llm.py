"""A real HTTP server that speaks the chat API, counts what it is asked, bills for it, and fails on demand."""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ERRORS = {
    "rate_limit": (429, "rate_limit_exceeded"),
    "server_error": (500, "server_error"),
    "no_credit": (429, "insufficient_quota"),
    "bad_key": (401, "invalid_api_key"),
    "unknown_model": (404, "model_not_found"),
    "bad_option": (400, "unsupported_parameter"),
    "filtered_prompt": (400, "content_filter"),
}
# Where these name a label, it is a wrong one. Each is billed.
UNUSABLE = ("refusal", "empty", "cut_off", "broken_json", "hedge", "html", "no_choices")
REPLY_TOKENS = 6


@dataclass
class Request:
    text: str
    body: dict[str, Any]
    outcome: str
    input_tokens: int  # 0 if it was not billed
    at: float


class FakeLLM(ThreadingHTTPServer):
    """`label_of` gives a text's right label. `outcome_of` says what goes wrong with a request, or "ok"."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(
        self, label_of: Callable[[str], str], outcome_of: Callable[[str], str] = lambda text: "ok", seconds: float = 0.0
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.label_of, self.outcome_of, self.seconds = label_of, outcome_of, seconds
        self.requests: list[Request] = []
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> "FakeLLM":
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()

    def billed(self, usd_per_million_input: float, usd_per_million_output: float) -> float:
        paid = [request.input_tokens for request in self.requests if request.input_tokens]
        return (sum(paid) * usd_per_million_input + len(paid) * REPLY_TOKENS * usd_per_million_output) / 1e6

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Killed clients are the point."""


class _Handler(BaseHTTPRequestHandler):
    server: FakeLLM
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text, tokens = body["messages"][-1]["content"], len(json.dumps(body["messages"])) // 4
        with self.server.lock:
            outcome = self.server.outcome_of(text)
            self.server.requests.append(Request(text, body, outcome, 0 if outcome in ERRORS else tokens, time.time()))
        time.sleep(self.server.seconds)
        if outcome == "hang_up":
            self.close_connection = True
        elif outcome in ERRORS:
            status, code = ERRORS[outcome]
            message = f"{code} for {self.headers['Authorization']}"
            self._send(status, json.dumps({"error": {"message": message, "code": code, "type": code}}))
        elif outcome == "html":
            self._send(200, "<html>Sign in to the proxy</html>")
        else:
            usage = {"prompt_tokens": tokens, "completion_tokens": REPLY_TOKENS}
            choices = None if outcome == "no_choices" else [self._choice(text, outcome, body)]
            self._send(200, json.dumps({"choices": choices, "usage": None if outcome == "no_usage" else usage}))

    def _choice(self, text: str, outcome: str, body: dict[str, Any]) -> dict[str, Any]:
        right = self.server.label_of(text)
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        wrong = next(label for label in fields.get("label", {}).get("enum", ["wrong"]) if label != right)
        answer = {"label": right} if "label" in fields else {tag: tag in right.split("; ") for tag in fields}
        contents = {
            "refusal": None,
            "empty": "",
            "cut_off": wrong,
            "broken_json": f'{{"label": "{wrong}',
            "hedge": f"not {wrong}, rather {right}",
        }
        message = {"role": "assistant", "content": contents.get(outcome, json.dumps(answer))}
        message["refusal"] = "I cannot help with that." if outcome == "refusal" else None
        return {"index": 0, "message": message, "finish_reason": "length" if outcome == "cut_off" else "stop"}

    def _send(self, status: int, text: str) -> None:
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text.encode())))
            self.send_header("Retry-After-Ms", "20")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
