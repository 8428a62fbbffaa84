"""Run the rounds, with a page on which the people label. The LLM and the training go on behind it. With a FILE and no
config yet, the page asks what `imfl init` would. Any --KEY VALUE is added to the config, as for `imfl fit`.
"""

import argparse
import contextlib
import signal
import threading
import time
import webbrowser
from collections.abc import Iterator
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

from imfl_pl.cli import BAD_INPUT, DONE, STOPPED, WAITING
from imfl_pl.cli.label_config import LabelConfig
from imfl_pl.cli.options import add_format_options, stated_format
from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.page.server import DEFAULT_PORT, serving
from imfl_pl.page.site import Site
from imfl_pl.status.status import read_status

_TIME_TO_SHOW_AN_ERROR = 1.5  # seconds
_LOOKS_FOR_CTRL_C = 0.2  # seconds. On Windows it does not interrupt a wait


def main(arguments: list[str]) -> int:
    with contextlib.ExitStack() as stack:
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        site = stack.enter_context(labelling(arguments))
        try:
            while not site.refused.wait(_LOOKS_FOR_CTRL_C):
                pass
            time.sleep(_TIME_TO_SHOW_AN_ERROR)
            return BAD_INPUT
        except KeyboardInterrupt:
            say("Closing the page. Every answer is saved. Run the same command to go on.")
    if not site.folder.ledger_path.exists():
        return STOPPED
    status = read_status(site.folder.path)
    return DONE if status.state == "done" else WAITING if status.labels["human"] < status.budget["human"] else STOPPED


@contextlib.contextmanager
def labelling(arguments: list[str]) -> Iterator[Site]:
    """The page, for as long as the block lasts."""
    options, overrides = _parser().parse_known_args(arguments)
    file = overrides.pop(0) if overrides and not overrides[0].startswith("-") else None
    url = urlsplit(options.public_url or "http://unset")
    if url.scheme not in ("http", "https") or not url.netloc or url.query or url.fragment:
        raise InputError(f"--public_url is {shown(options.public_url)}. Write it as in https://labels.example.org.")
    config = LabelConfig(file, overrides, options.run_dir, stated_format(options))
    with serving(RunFolder(config.run_dir), config, _serve, (options.host, options.port, options.public_url)) as site:
        link = f"{site.address.own_url}/{site.experts_secret}/"
        print(link, flush=True)
        say(f"That link is yours alone. The run is in {config.run_dir}. Ctrl-C closes the page, and loses nothing.")
        if options.public_url:
            say(f"Through the proxy, your link is {site.address.shared_url}/{site.experts_secret}/")
        if not site.address.is_local:
            say("The page has no TLS, so others on this network could read it. docs/page.md shows how to add a proxy.")
        if not options.no_browser:  # in a thread, since a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        yield site


def _parser() -> argparse.ArgumentParser:
    usage = "%(prog)s (FILE | --config F) [--run_dir D] [--host H] [--port P] [--no_browser] [--KEY VALUE ...]"
    parser = argparse.ArgumentParser(prog="imfl label", usage=usage, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--run_dir", metavar="D", help="default: the pool's name, in lightning_logs")
    add("--host", default="127.0.0.1", metavar="H", help="the address to listen on (default: this machine alone)")
    add("--port", type=int, metavar="P", help=f"default: that of last time, and at first {DEFAULT_PORT}; 0 for any")
    add("--public_url", metavar="URL", help="the address of a proxy in front of the page")
    add("--no_browser", action="store_true", help="only print the link")
    add_format_options(parser)
    return parser


def _serve(pipe: Connection) -> None:
    """In the other process, which alone loads torch."""
    from imfl_pl.cli.label_process import serve

    serve(pipe)
