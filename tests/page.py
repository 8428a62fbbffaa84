"""The real server on a free port, with a process behind it that starts at once."""

import contextlib
import os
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


@contextlib.contextmanager
def page_of(project, *arguments, file=None):
    """The expert, with the `site` that they visit."""
    if not file:
        Path("config.yaml").write_text(yaml.safe_dump(project.config))
    source = [] if file else ["--config", "config.yaml"]
    config = PageConfig(file, [*source, *map(str, arguments)], "run", FileFormat())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "CONTEXT", CONTEXT)
        with serving(config, "127.0.0.1", 0) as site:
            expert = Visitor(site.link_of(""), patience=90)
            expert.site = site
            with expert.client:
                yield expert


def colleague(expert, name):
    return Visitor(next(one["link"] for one in expert.get("people")["colleagues"] if one["name"] == name))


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
def chromium(**options):
    """A browser's context. A script's error, a breach of the page's policy or a request elsewhere fails the test."""
    from playwright.sync_api import sync_playwright

    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        pytest.skip("needs chromium on the PATH, or its path in CHROMIUM")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        context = browser.new_context(**options)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        context.set_default_timeout(60_000)
        yield context
        browser.close()
    assert not faults
