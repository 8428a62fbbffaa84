"""Asking a chat server which models it has."""

import openai

from imfl_pl.annotators.llms.openai.failures import no_server_at, read_failure
from imfl_pl.annotators.llms.openai.payloads import nested, parsed
from imfl_pl.annotators.llms.openai.sdk_client import sdk_client, without_secrets
from imfl_pl.servers import Server

_SECONDS = 10
_MOST = 2000
_LONGEST_NAME = 200


def list_models(server: Server) -> list[str]:
    """List the names, if it gives any. It costs nothing, is tried once, and fails for a wrong key or a dead server."""
    try:
        with sdk_client(server, _SECONDS, 0, openai.DefaultHttpxClient()) as client:
            text = client.with_raw_response.models.list().text
    except openai.APIConnectionError as error:
        raise no_server_at(server.host, error) from None
    except openai.APIStatusError as error:
        failure = read_failure(error.status_code, error.response.headers, without_secrets(error.response.text, server))
        if failure.is_about_the_key:
            raise failure.as_error(server) from None
        text = ""
    entries = nested(parsed(server.redacted(text)), "data")
    names = [nested(entry, "id") for entry in entries] if isinstance(entries, list) else []
    usable = {name for name in names if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME}
    return sorted(usable)[:_MOST]
