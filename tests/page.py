"""The real server on a free port, with a process behind it that starts at once.

PAGE_BROWSER=firefox runs the tests in Firefox, and PAGE_PROXY=nginx behind a TLS proxy. `make test-page` sets both.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from benchmarks.people.visitor import Visitor
from imfl_pl.page import worker
from imfl_pl.page.config import PageConfig
from imfl_pl.page.server import serving
from imfl_pl.tables.table import FileFormat
from tests.forked import CONTEXT
from tests.programs import free_port
from tests.proxy import tls_proxy

IS_FIREFOX = os.environ.get("PAGE_BROWSER") == "firefox"
IS_BEHIND_A_PROXY = os.environ.get("PAGE_PROXY") == "nginx"
needs_chromium = pytest.mark.skipif(IS_FIREFOX, reason="only Chromium's own protocol can time clicks and taps")
# Playwright turns off updates and telemetry. These end what is left of Firefox's own connections.
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
}
NOT_PLAIN = re.compile(
    r"`[^`]*`|(?<!\w)--[a-z]\w+"  # a flag
    r"|\b(?:data|budget|annotation|acquisition|model|trainer)\.(?!zip)[a-z_]+"  # a key
    r"|\bimfl (?:init|label|fit|plan|status|export|predict|evaluate|certify)\b"
    r"|\b(?:student|holdout|audit|stand-in|pool|judge|ledger|fit|config)s?\b",
    re.IGNORECASE,
)
# Users' texts are in a <bdi>, in a box, or under a `dir`.
OWN_WORDS = """() => {
    const copy = document.body.cloneNode(true);
    const names = ["placeholder", "aria-label", "title"];
    const labels = [...copy.querySelectorAll("*")].flatMap((node) => names.map((name) => node.getAttribute(name)));
    for (const node of copy.querySelectorAll("bdi, [dir], textarea, [hidden], noscript")) node.remove();
    for (const node of copy.querySelectorAll("*")) node.after(" ");
    return [copy.textContent, ...labels].join(" ");
}"""
GRAVE_FAULTS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter((fault) => ["serious", "critical"].includes(fault.impact))
    .flatMap((fault) => fault.nodes.map((node) => `${fault.id}: ${node.html} ${node.failureSummary}`))"""


@contextlib.contextmanager
def page_of(project, *arguments, file=None, source=None):
    """The expert, with the `site` that they visit. With a `file`, or the `source` of its settings, none are written."""
    if not file and source is None:
        Path("config.yaml").write_text(yaml.safe_dump(project.config))
        source = ["--config", "config.yaml"]
    config = PageConfig(file, [*(source or []), *map(str, arguments)], "run", FileFormat())
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(worker, "CONTEXT", CONTEXT)
        port = 0
        public_url = None
        if IS_BEHIND_A_PROXY:
            port = free_port()
            public_url, certificates, _ = stack.enter_context(tls_proxy(port))
            patch.setattr(Visitor, "trusts", certificates)
        with serving(config, "127.0.0.1", port, public_url) as site:
            expert = Visitor(site.link_of(""), patience=90)
            expert.site = site
            with expert.client:
                yield expert


def colleague(expert, name):
    return Visitor(next(one["link"] for one in expert.get("people")["colleagues"] if one["name"] == name))


def edit_task(expert, status=200, add=None, became=None, described=None, **fields):
    """Send the Task view's form. `became` maps a label to its new name, or to None to remove it."""
    task = expert.get("task_to_edit")
    labels = {}
    for choice in task["choices"]:
        name = (became or {}).get(choice["value"], choice["value"])
        if name is not None:
            label = {"name": name, "description": (described or {}).get(name, choice["meaning"]), "was": []}
            labels.setdefault(name, label)["was"].append(choice["value"])
    added = [{"name": add}] if add else []
    form = {key: task[key] for key in ("version", "instruction", "guidelines")} | {"labels": [*labels.values(), *added]}
    return expert.post("task", status, **form | fields)


class Gated:
    """An LLM that says nothing until there is a file named `go`."""

    SOURCE = """
import pathlib, time
from imfl_pl.annotators import ReplayAnnotator

class GatedLLM(ReplayAnnotator):
    def answer(self, job):
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
        yield from super().answer(job)
"""

    def __init__(self, project):
        Path("gated.py").write_text(self.SOURCE)
        project.config["annotation"]["llm"]["class_path"] = "gated.GatedLLM"

    def open(self):
        Path("go").touch()


@contextlib.contextmanager
def browser_context(**options):
    """A browser's context. A script's error, a breach of the page's policy or a request elsewhere fails the test."""
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = _launch(playwright)
        context = browser.new_context(ignore_https_errors=IS_BEHIND_A_PROXY, **options)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda said: re.search("Content.Security", said.text) and faults.append(said.text))
        context.on("request", lambda sent: re.match(r"https?://127\.0\.0\.1:", sent.url) or faults.append(sent.url))
        context.set_default_timeout(60_000)
        yield context
        browser.close()
    # Firefox looks for an icon by itself, which the policy of the evaluation's report rightly blocks.
    faults = [fault for fault in faults if "/favicon.ico" not in str(fault)]
    assert not faults, faults


def _launch(playwright):
    variable, name = ("FIREFOX", "firefox-esr") if IS_FIREFOX else ("CHROMIUM", "chromium")
    program = shutil.which(os.environ.get(variable, name))
    if not program:
        pytest.skip(f"needs {name} on the PATH, or its path in {variable}")
    if IS_FIREFOX:
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_OFFLINE
        )
    return playwright.chromium.launch(executable_path=program)


def retype(box, number):
    """Replace a number as a person would. In Firefox, Playwright's `fill` would add to it."""
    box.wait_for()  # since a key is pressed whether or not the box is shown yet
    box.press("ControlOrMeta+a")
    box.press_sequentially(str(number))


def check_view(page, allowed=()):
    """Fail if what is shown has our jargon, but for the `allowed` words, or scrolls sideways on a phone.

    With the path of axe.min.js in AXE_CORE, a serious fault of accessibility fails it too, in either colour scheme.
    """
    jargon = set(NOT_PLAIN.findall(page.evaluate(OWN_WORDS))) - set(allowed)
    assert not jargon, f"The view says {jargon}."
    size = page.viewport_size
    _check_accessibility(page, "light")
    page.set_viewport_size({"width": 375, "height": 700})
    _check_accessibility(page, "dark")
    boxes = page.locator("html, dialog[open]")
    assert not any(boxes.evaluate_all("boxes => boxes.map((box) => box.scrollWidth > box.clientWidth)")), "Too wide."
    page.set_viewport_size(size)


def _check_accessibility(page, scheme):
    if not os.environ.get("AXE_CORE"):
        return
    if not page.evaluate("'axe' in window"):
        page.evaluate(Path(os.environ["AXE_CORE"]).read_text(encoding="utf-8"))
    page.emulate_media(color_scheme=scheme)
    faults = page.evaluate(GRAVE_FAULTS)
    page.emulate_media(color_scheme="light")
    assert not faults, "\n".join(faults)
