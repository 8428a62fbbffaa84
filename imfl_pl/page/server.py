"""The HTTP server: Starlette's routes behind the guard, on uvicorn in a thread of its own."""

import contextlib
import json
import mimetypes
import socket
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped, describe_file_error, plainly, shown
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.locks import holding
from imfl_pl.page import api
from imfl_pl.page.answer_saver import Conflict
from imfl_pl.page.asking_first import AskFirst
from imfl_pl.page.config import PageConfig
from imfl_pl.page.errands import NotYet
from imfl_pl.page.guard import MOST_BYTES, Address, Guard
from imfl_pl.page.handlers import Fields
from imfl_pl.page.links import Links
from imfl_pl.page.site import NotReady, Site

DEFAULT_PORT = 8642
_TOO_LONG = f"That is too long to be saved. A request must state its length, and hold at most {MOST_BYTES:,} bytes."
_STATIC = Path(__file__).parent / "static"
# Windows takes these from its registry, where other programs change them. A browser runs no script of another type.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@contextlib.contextmanager
def serving(config: PageConfig, host: str, port: int | None, public_url: str | None = None) -> Iterator[Site]:
    """Serve the page for as long as the block lasts. `public_url` is that of a proxy in front of it."""
    url = urlsplit(public_url or "http://unset")
    if url.scheme not in ("http", "https") or not url.netloc or url.query or url.fragment:
        raise InputError(f"--public_url is {shown(public_url)}. Write it as in https://labels.example.org.")
    folder = RunFolder(config.run_dir)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.hosting())
        busy = f"`imfl label` is open for {folder.path} already. Use its link, or end it."
        stack.enter_context(holding(folder.page / ".lock", busy))
        links = Links(folder)
        listener = stack.enter_context(_listening(host, port, links.port))
        address = Address(host, listener.getsockname()[1], public_url)
        links.keep_port(address.port)
        site = stack.enter_context(contextlib.closing(Site(folder, links, address, config)))
        options = uvicorn.Config(
            _app(site),
            loop="asyncio:SelectorEventLoop",  # Windows' default stops listening if a client hangs up early
            ws="none",
            lifespan="off",
            proxy_headers=False,
            timeout_keep_alive=60,
            timeout_graceful_shutdown=5,
            log_config=None,
            access_log=False,  # a log of paths would hold the secrets
        )
        server = uvicorn.Server(options)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield site
        finally:
            server.should_exit = True
            thread.join()


def _listening(host: str, port: int | None, last_port: int | None) -> socket.socket:
    """Open the socket. The links hold the port, so the last one is taken again if it is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    first = last_port or DEFAULT_PORT
    for number in [first, 0] if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=family)
        except (OSError, OverflowError) as error:
            fault = error
            continue
        if port is None and last_port not in (None, listener.getsockname()[1]):
            say(f"Port {last_port} is taken, so the links have changed. Send your colleagues their new ones.")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms
        return listener
    raise InputError(
        f"The page cannot listen on {host}, port {port or first} ({fault}). Give another --host or --port."
    )


def _app(site: Site) -> Guard:
    async def endpoint(request: Request) -> Response:
        fields: Any = request.query_params
        if request.method == "POST":
            length = request.headers.get("content-length", "")
            if not length.isdecimal() or int(length) > MOST_BYTES:
                return _json({"error": _TOO_LONG}, 413)
            fields = None
            with contextlib.suppress(ValueError, RecursionError):
                fields = await request.json()
            if not isinstance(fields, dict):
                return _json({"error": "The request is not a JSON object."}, 400)
        name = f"{request.method} {request.path_params['name']}"
        return await run_in_threadpool(_reply, site, name, request.user, fields)

    for suffix, kind in _TYPES.items():
        mimetypes.add_type(kind, suffix)
    routes = [
        Route("/{secret}/api/{name}", endpoint, methods=["GET", "POST"]),
        Mount("/{secret}", StaticFiles(directory=_STATIC, html=True)),
    ]
    return Guard(Starlette(routes=routes), site.address, site.holder)


def _reply(site: Site, name: str, holder: str, fields: Fields) -> Response:
    """Handle a request. The page sends an answer again after a 503, and after no other reply."""
    try:
        expert = site.ledger.state.people.expert
        handler = api.FOR_EVERYONE.get(name) or api.FOR_THE_EXPERT.get(name)
        if not handler:
            return _json({"error": "There is no such request."}, 404)
        if name in api.FOR_THE_EXPERT and (holder or expert) != expert:
            return _json({"error": "Only the expert can do that."}, 403)
        reply = handler(site, holder or expert, fields)
        return reply if isinstance(reply, Response) else _json(reply, 200)
    except Conflict as conflict:
        standing = conflict.standing
        return _json({"error": str(conflict), "standing": standing.label, "note": standing.note}, 409)
    except AskFirst as question:
        return _json({"error": str(question), "costs": question.costs, "action": question.action}, 428)
    except NotYet as errand:
        return _json({"ticket": errand.ticket}, 202)
    except (InputError, RunStopped) as error:
        return _json({"error": plainly(error)}, 400)
    except NotReady:
        return _json({"error": "The run is still reading its files."}, 503)
    except (OSError, sqlite3.OperationalError) as error:
        return _json({"error": plainly(describe_file_error(error))}, 503)


def _json(body: object, status: int) -> Response:
    """Reply in ASCII, since a user's text may hold half of a surrogate pair."""
    return Response(json.dumps(body), status, media_type="application/json")
