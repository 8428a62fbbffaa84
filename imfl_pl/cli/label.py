"""`imfl label`: the page, for as long as the command runs."""

import contextlib
import signal
import threading
import time
import webbrowser

from imfl_pl.cli.showing import BAD_INPUT, DONE, STOPPED, WAITING
from imfl_pl.console import say
from imfl_pl.page.config import PageConfig
from imfl_pl.page.server import serving
from imfl_pl.page.site import Site
from imfl_pl.status.status import read_status
from imfl_pl.tables.table import FileFormat

_TIME_TO_SHOW_AN_ERROR = 1.5  # seconds
_LOOKS_FOR_CTRL_C = 0.2  # seconds. On Windows it does not interrupt a wait


def label(
    file: str | None = None,
    *,
    run_dir: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    public_url: str | None = None,
    no_browser: bool = False,
    stated: FileFormat,
    overrides: list[str],
) -> int:
    """Run the rounds, with a page on which the people label. The LLM and the training go on behind it.

    Give a file, or --config. Any --KEY VALUE is added to the config, as for `imfl fit`.

    Args:
        file: The texts. If they have no config yet, the page asks what `imfl init` would.
        run_dir: Unset: the pool's name, in lightning_logs.
        host: The address to listen on. By default, only this machine can reach the page.
        port: Unset: that of last time, and at first 8642. 0 takes any.
        public_url: The address of a proxy in front of the page.
        no_browser: Only print the link.
    """
    with contextlib.ExitStack() as stack:
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        site = stack.enter_context(serving(PageConfig(file, overrides, run_dir, stated), host, port, public_url))
        try:
            _announce(site, not no_browser)
            while not site.refused.wait(_LOOKS_FOR_CTRL_C):
                pass
            time.sleep(_TIME_TO_SHOW_AN_ERROR)
            return BAD_INPUT
        except KeyboardInterrupt:
            say("Closing the page. Every answer is saved. Run the same command to go on.")
    if not site.folder.ledger_path.exists():
        return STOPPED
    status = read_status(site.folder.path)
    if status.state == "done":
        return DONE
    return WAITING if status.labels["human"] < status.budget["human"] else STOPPED


def _announce(site: Site, opens_a_browser: bool) -> None:
    address = site.address
    link = f"{address.own_url}/{site.experts_secret}/"
    print(link, flush=True)
    say(f"That link is yours alone. The run is in {site.folder.path}. Ctrl-C closes the page, and loses nothing.")
    if address.public_url:
        say(f"Through the proxy, your link is {address.shared_url}/{site.experts_secret}/")
    if not address.is_local:
        say("The page has no TLS, so others on this network could read it. To add a proxy, see docs/how-to/page.md.")
    if opens_a_browser:  # in a thread, since a browser that runs in the terminal would not return
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
