"""The OpenAI SDK's client for one server. Left alone, the SDK sends what it finds in the environment to any host."""

import os

import httpx2
import openai

from imfl_pl.servers import OPENAI_KEY, Server, is_openais, redacted

_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def sdk_client(server: Server, seconds: float, max_retries: int, http_client: httpx2.Client) -> openai.OpenAI:
    """Make a client that sends the server's own key, and sends the environment's headers only with OpenAI's key."""
    gets_openais_headers = server.key_variable == OPENAI_KEY or is_openais(server.url)
    address = httpx2.URL(server.url).netloc

    def remove_headers(request: httpx2.Request) -> None:
        """Keep the environment's headers from other hosts, also after a redirect, where httpx removes only the key."""
        if not (gets_openais_headers and request.url.netloc == address):
            for name in _headers_from_the_environment():
                request.headers.pop(name, None)

    http_client.event_hooks["request"].append(remove_headers)
    key = server.key or "none"  # the SDK would fall back on OPENAI_API_KEY
    return openai.OpenAI(
        api_key=key,
        base_url=server.url,
        default_headers={"Authorization": f"Bearer {key}"},  # which overrules one in OPENAI_CUSTOM_HEADERS
        timeout=openai.Timeout(seconds, connect=min(10, seconds)),
        max_retries=max_retries,
        http_client=http_client,
    )


def without_secrets(error: str, server: Server) -> str:
    """Take the key and the headers' values out of an error. A reply keeps the latter, which may be plain words."""
    error = server.redacted(error)
    for value in _headers_from_the_environment().values():
        for word in value.split():
            error = redacted(error, word)
    return error


def _headers_from_the_environment() -> dict[str, str]:
    """Give the headers that the SDK adds beside the key. OPENAI_CUSTOM_HEADERS has a `name: value` on each line."""
    headers = {name: os.environ.get(variable, "") for name, variable in _ACCOUNT_VARIABLES.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, colon, value = line.partition(":")
        if colon and name.strip().lower() != "authorization":
            headers[name.strip()] = value
    return headers
