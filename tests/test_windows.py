"""From `imfl label` to an export, in real processes from which the POSIX parts are taken away."""

import contextlib
import csv
import errno
import io
import os
import runpy
import signal
import subprocess
import sys
import threading
import types
from pathlib import Path

import pytest
import yaml

from benchmarks.fake_llm import FakeLLM
from benchmarks.people.visitor import Visitor
from imfl_pl.cli.pipes import outliving_readers
from tests.conftest import LABELS, ROOT, label_of, make_rows, read_csv

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
NO_UTF_8 = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONWARNDEFAULTENCODING": "1"}


@contextlib.contextmanager
def on_windows(*arguments, **options):
    paths = os.pathsep.join(map(str, [ROOT / "tests/as_windows", ROOT]))
    command = [sys.executable, "-m", "imfl_pl", *arguments]
    environment = os.environ | NO_UTF_8 | {"PYTHONPATH": paths}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Lightning may have left it ignored
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            yield process
        finally:
            process.kill()


def test_the_page_leads_to_an_export_and_a_change_of_plan_loses_no_paid_reply(project):
    project.use_rows([row | {"text": f"{row['text']} żółć 猫"} for row in make_rows(60)], human=6, llm=4, rounds=1)
    is_asked, may_answer = threading.Event(), threading.Event()

    def slowly(text):
        is_asked.set()
        may_answer.wait(60)
        return label_of(text)

    with FakeLLM(slowly) as server:
        project.use_server(server)
        Path("config.yaml").write_text(yaml.safe_dump(project.config))
        with on_windows("label", "--config", "config.yaml", "--run_dir", "run", "--port", "0", "--no_browser") as page:
            expert = Visitor(page.stdout.readline().strip())
            for name, kind in (("app.js", "text/javascript"), ("style.css", "text/css")):
                assert expert.client.get(expert.link + name).headers["content-type"].startswith(kind)
            while not is_asked.wait(0.05):
                state = expert.until(bool)
                if turn := state.get("turn"):
                    expert.post("save", kind="answer", id=turn["id"], label=label_of(turn["text"]))
                assert not state["error"]
            assert expert.get("search", words="猫")["total"] == 60  # so the server has read its copy of the pool
            expert.post("budget", human=7)  # which interrupts the process behind the page, and starts another
            may_answer.set()
            expert.label(label_of)
            assert not expert.get("state")["error"]
            labels = expert.client.get("download", params={"file": "labels"}).content.decode("utf-8-sig")
            page.send_signal(signal.SIGINT)
            assert page.wait(60) == 0
    rows = [row for row in csv.DictReader(io.StringIO(labels)) if row["label"]]
    assert all(row["text"].endswith("żółć 猫") and row["label"] == label_of(row["text"]) for row in rows)
    assert project.status()["labels"] == {"human": 7, "llm": 4}
    assert len(server.requests) == 4 and project.status()["unconfirmed_usd"] == 0


def test_a_file_that_is_open_in_excel_gets_advice_to_close_it(project):
    project.fit("--budget.rounds", 1)
    before = project.export()
    with (
        Path("export.csv").open("rb"),
        on_windows("export", "run", "--all", "--output", "export.csv", stderr=subprocess.PIPE) as export,
    ):
        said = export.communicate()[1]
    assert export.returncode == 1 and "export.csv" in said and "close it there" in said and "free space" not in said
    assert read_csv("export.csv") == before


@pytest.mark.slow
def test_init_and_the_terminal_lead_to_an_export(project, encoder):
    flags = ["--instruction", "Which team?", "--human", "Terminal", "--student", "EmbeddingProbe", "--encoder", encoder]
    with on_windows("init", "pool.csv", *flags, "--labels", *LABELS) as init:
        assert init.wait() == 0
    budget = ["--budget.human", "3", "--budget.rounds", "1"]
    with on_windows("fit", "--config", "imfl.yaml", "--run_dir", "run", *budget, stdin=subprocess.PIPE) as fit:
        fit.communicate("1\r\nnhard one\r\n2\r\n3\r\n")
    assert fit.returncode == 0
    assert [(row["label"], row["note"]) for row in project.export()] == list(
        zip(LABELS, ["", "hard one", ""], strict=True)
    )


def test_keys_of_a_windows_console(monkeypatch):
    delete, f_7 = "\xe0S", "\x00A"
    keys = iter(f"{delete}{f_7}2\x1a\x03")
    typed = types.SimpleNamespace(isatty=lambda: True, readline=io.StringIO("żółć\r\n", newline="").readline)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "stdin", typed)
        patch.setitem(sys.modules, "msvcrt", types.SimpleNamespace(getwch=keys.__next__))
        patch.setitem(sys.modules, "termios", None)
        keyboard = types.SimpleNamespace(**runpy.run_path(str(ROOT / "imfl_pl/annotators/people/keyboard.py")))
        with keyboard.unbuffered():
            assert [keyboard.read_key() for _ in range(4)] == ["?", "?", "2", ""]
            with pytest.raises(KeyboardInterrupt):
                keyboard.read_key()
        assert [keyboard.read_line("Note: ") for _ in range(2)] == ["żółć", None]


def test_a_reader_may_leave_on_windows(tmp_path):
    class ClosedPipe(io.FileIO):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with ClosedPipe(tmp_path / "pipe", "w") as pipe, contextlib.redirect_stdout(pipe), outliving_readers():
        assert sys.stdout.write("a line that nobody reads") == 24
