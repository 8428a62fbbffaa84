"""What every request must pass: the right host, no other origin, and a person's secret at the start of its path."""

import contextlib
import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 1_000_000  # of a request
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_NO_SECRET = "This link is not, or no longer, valid. Ask the person who runs the labelling for yours."


@dataclass(frozen=True)
class Address:
    """Where the page listens, and the names by which it may be reached."""

    host: str
    port: int
    public_url: str | None = None  # of a proxy in front

    @property
    def is_local(self) -> bool:
        number = _as_number(self.host)
        return self.host == "localhost" or bool(number and number.is_loopback)

    @property
    def own_url(self) -> str:
        """The address for a browser on this machine."""
        return self._url("127.0.0.1" if self._is_everywhere else self.host)

    @property
    def shared_url(self) -> str:
        if self.public_url:
            return self.public_url.rstrip("/")
        return self._url(socket.gethostname() if self._is_everywhere else self.host)

    def admits(self, host: str) -> bool:
        """Say whether the page goes by a host's name. Another site can have a name lead here, but not a number."""
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            ours = (self.own_url, self.shared_url)
            if name in ("localhost", *(urlsplit(url).hostname for url in ours)):
                return True
            number = _as_number(name)
            return bool(number and (number.is_loopback or self._is_everywhere))
        return False

    def is_own_origin(self, origin: str, host: str) -> bool:
        public = urlsplit(self.public_url or "")
        return origin.lower() in (f"http://{host}".lower(), f"{public.scheme}://{public.netloc}".lower())

    @property
    def _is_everywhere(self) -> bool:
        number = _as_number(self.host)
        return bool(number and number.is_unspecified)

    def _url(self, host: str) -> str:
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class Guard:
    """Lets a request in by the secret in its path. A browser would send a cookie to every port of this machine."""

    def __init__(self, app: ASGIApp, address: Address, person_of: Callable[[str], str | None]) -> None:
        self.app = app
        self.address = address
        self.person_of = person_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        refusal = self._refusal(Headers(scope=scope))
        if refusal:
            return await refusal(scope, receive, send_with_headers)
        person = self.person_of(scope["path"].removeprefix("/").partition("/")[0])
        if person is None:
            return await PlainTextResponse(_NO_SECRET, 403)(scope, receive, send_with_headers)
        await self.app({**scope, "user": person}, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        host = headers.get("host", "")
        origin = headers.get("origin")
        if not self.address.admits(host):
            return PlainTextResponse("The page does not go by this name. Give it as --public_url.", 403)
        is_followed_link = headers.get("sec-fetch-dest") == "document"  # as from a mail in another tab
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_followed_link
        if is_foreign or (origin is not None and not self.address.is_own_origin(origin, host)):
            return PlainTextResponse("Other sites may not use the page. Behind a proxy, give --public_url.", 403)
        return None


def _as_number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host)
    return None
