"""A server's address and key. A key goes only where the user sent it: by a variable's name, or by typing it in."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from imfl_pl.errors import InputError, Message

OPENAI_URL = "https://api.openai.com/v1"
USUAL_MODEL = "gpt-6-luna"
OPENAI_KEY = "OPENAI_API_KEY"
LABEL_STUDIO_KEY = "LABEL_STUDIO_API_KEY"
_OPENAI_HOST = r"(?:[a-z0-9-]+\.)?api\.openai\.com"  # with its regions, such as eu.api.openai.com
_USUAL_KEY = r"\bsk-[\w-]{16,}"
_SHORTEST_SECRET = 8  # characters; anything shorter is a placeholder, and may well be a word

# By `origin`, the keys that were typed on the page. One that is empty has been lost with a restart. They are not put in
# the environment, which every program that is started inherits.
typed_keys: dict[str, str] = {}


@dataclass(frozen=True)
class Server:
    """A server, with the environment variable whose key it gets. With no `key_variable` it gets no key."""

    url: str
    key_variable: str | None
    key_setting: str  # the config key under which the user names the variable

    def __post_init__(self) -> None:
        if self.key_variable is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_variable):
            raise InputError(
                f"`{self.key_setting}` must name an environment variable, in capitals. It must not hold the key itself."
            )

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def key(self) -> str:
        """The key, which is read each time so that no object that gets pickled or printed holds it."""
        typed = typed_keys.get(origin(self.url))
        if typed is not None:  # one that has been lost is empty. The environment's might bill another account
            return typed
        key = os.environ.get(self.key_variable, "").strip() if self.key_variable else ""
        if not (key.isascii() and key.isprintable()):  # the HTTP client's own complaint would quote the key
            raise InputError(f"{self.key_variable} holds characters that no key has. Copy the key again.")
        return key

    def redacted(self, text: str) -> str:
        """Take the key out of a text, since some servers quote it back."""
        return redacted(text, self.key)

    def key_advice(self) -> Message:
        """Say what to do when the server wants a key, or another one."""
        plain = "Enter a valid key for it."
        if origin(self.url) in typed_keys:
            return Message(plain)
        if self.key_variable:
            return Message(f"Put a valid key in the environment variable {self.key_variable}.", plain)
        return Message(
            f"{self.host} gets no key until you name one for it. Put its key in an environment variable, "
            f"and give that variable's name, as in `--{self.key_setting} MY_KEY`.",
            plain,
        )

    def describe_key(self) -> str:
        """Say which key goes to this server, and how."""
        if self.key_variable is None:
            return f"No key goes to {self.host}. If it needs one, name the variable in `{self.key_setting}`."
        line = f"The key in {self.key_variable} goes to {self.host}"
        if urlsplit(self.url).scheme == "http":
            who_sees = "on this machine" if is_on_this_machine(self.url) else "so others on the network can read it"
            line += f" over plain http, {who_sees}"
        return f"{line}." if self.key else f"{line}. That variable is not set now."


def use_typed_keys(keys: dict[str, str]) -> None:
    """Make these the `typed_keys` of this process."""
    typed_keys.clear()
    typed_keys.update(keys)


def chat_url(named: str | None) -> str:
    """Give the address of an LLM's server, which the user need not have `named`."""
    return named or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


def chat_server(url: str, key_variable: str | None) -> Server:
    """Describe an LLM's server. Where the user names no variable, only OpenAI's own host gets OpenAI's key."""
    if key_variable is None and is_openais(url):
        key_variable = OPENAI_KEY
    return Server(url, key_variable, "annotation.llm.api_key_env")


def label_studio_server(url: str, key_variable: str | None) -> Server:
    """Describe a Label Studio. Where the user names no variable, only one on this machine gets the usual token."""
    if key_variable is None and is_on_this_machine(url):
        key_variable = LABEL_STUDIO_KEY
    return Server(url, key_variable, "annotation.human.api_key_env")


def origin(url: str) -> str:
    """Give the part of an address that a key is tied to: its scheme, its host and its port."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


def is_openais(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" and bool(re.fullmatch(_OPENAI_HOST, parts.hostname or ""))


def is_on_this_machine(url: str) -> bool:
    name = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def checked_host(url: str, setting: str) -> str:
    """Return the host and port of `url`. An address gets saved and printed, so one with a secret in it is refused."""
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or re.search("[?#;]", url) or "@" in parts.netloc or holds_a_key(parts.path):
        raise InputError(
            Message(
                f"`{setting}` must look like http://host:port/path, with no key, password or query in it. "
                "A key goes in an environment variable, which `api_key_env` names.",
                "Write the address as in https://example.org/v1, with no key, password or question mark in it.",
            )
        )
    return parts.netloc


def holds_a_key(text: str) -> bool:
    """Say whether a text has a key of the commonest form in it."""
    return bool(re.search(_USUAL_KEY, text))


def redacted(text: str, secret: str) -> str:
    return text.replace(secret, "[key]") if len(secret) >= _SHORTEST_SECRET else text
