"""A real process on a pseudo-terminal."""

import os
import pty
import select
import subprocess
import sys

import pytest

from tests.conftest import LABELS, write_csv


class Session:
    def __init__(self):
        self.screen, self._read = "", 0
        self._terminal, child = pty.openpty()
        command = [sys.executable, "-m", "imfl_pl", "fit", "--config", "config.yaml", "--run_dir", "run"]
        self.process = subprocess.Popen(command, stdin=child, stdout=child, stderr=child)
        os.close(child)

    def wait_for(self, text):
        while (found := self.screen.find(text, self._read)) < 0:
            assert select.select([self._terminal], [], [], 120)[0], self.screen
            self.screen += os.read(self._terminal, 65536).decode(errors="replace")
        self._read = found + len(text)

    def type(self, keys, after="[q] quit"):
        self.wait_for(after)
        os.write(self._terminal, keys.encode())


@pytest.fixture
def project(project):
    rows = [{**row, "text": f"[bold]\x1b]0;x\x07 {row['text']}", "shop": "York"} for row in project.rows]
    write_csv("pool.csv", rows)
    project.task["guidelines"] = "Refunds are billing."
    project.config["data"]["context_columns"] = ["shop"]
    project.config["annotation"] = {"human": {"class_path": "Terminal", "init_args": {"name": "Ada"}}}
    project.config["budget"] = {"human": 3, "rounds": 1}
    return project


def test_keys_undo_skip_note_quit_and_return(project):
    project.fit(command="plan")
    session = Session()
    for keys in ("1", "u", "\x1b[3~2", "s", "n"):
        session.type(keys)
    session.type("hard one\n", after="Note: ")
    session.type("3")
    session.wait_for("Saved: other")
    assert [(row["label"], row["note"]) for row in project.export()] == [("shipping", ""), ("other", "hard one")]
    assert project.status()["state"] == "running"
    project.fit(code=1)
    assert "Another process is working" in project.err
    session.type("q")
    assert session.process.wait(60) == 75 and project.status()["waiting_on"] == "terminal"
    assert "[bold]\\x1b]0;x\\x07" in session.screen and "\x07" not in session.screen
    assert "Refunds are billing." in session.screen and "shop: York" in session.screen

    session = Session()
    session.type("1")
    session.wait_for("run: done")
    assert session.process.wait(60) == 0 and {row["annotator"] for row in project.export()} == {"Ada"}
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "predicted.csv")


def test_many_labels_are_searched_and_a_kill_keeps_the_answers(project):
    project.task["labels"] = LABELS + [f"card_{name}" for name in "abcdefg"]
    project.fit(command="plan")
    session = Session()
    for line in ("ship\n", "card\n", "#2\n"):
        session.type(line, after="> ")
    session.wait_for("Saved: card_b")
    session.process.kill()
    session.process.wait()
    assert [row["label"] for row in project.export()] == ["shipping", "card_b"]
    assert project.status()["state"] == "stopped"
