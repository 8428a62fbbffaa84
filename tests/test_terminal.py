"""A real process on a pseudo-terminal."""

import os
import pty
import re
import select
from pathlib import Path

import pytest

from tests.conftest import LABELS, ROOT, label_of, make_rows, write_csv
from tests.forked import Forked
from tests.spreadsheets import read_xlsx, write_xlsx
from tests.tasks import CASES


class Session:
    def __init__(self, *arguments):
        self.screen, self._read = "", 0
        self._terminal, self._child = pty.openpty()
        arguments = arguments or ("-m", "imfl_pl", "fit", "--config", "config.yaml", "--run_dir", "run")
        self.process = Forked(arguments, os.ttyname(self._child))

    def wait_for(self, text):
        while (found := self.screen.find(text, self._read)) < 0:
            assert self._terminal in select.select([self._terminal, self.process.ended], [], [], 120)[0], self.screen
            self.screen += os.read(self._terminal, 65536).decode(errors="replace")
        self._read = found + len(text)

    def type(self, keys, after="[q] quit"):
        self.wait_for(after)
        os.write(self._terminal, keys.encode())

    def label(self, count):
        for _ in range(count):
            start = self._read
            self.wait_for("[q] quit")
            text = re.search(r"(\w+ ){4}0-\d+", self.screen[start:])[0]
            os.write(self._terminal, str(LABELS.index(label_of(text)) + 1).encode())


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


def test_an_unlabelled_workbook_leads_to_predictions(project, encoder):
    write_xlsx("tickets.xlsx", ["No", "Message"], enumerate((row["text"] for row in make_rows(60)), 1))
    project.imfl("init", "tickets.xlsx", "--instruction", "Which team?", "--labels", *LABELS)
    fit = ["fit", "--config", "imfl.yaml", "--data.encoder", encoder, "--model", "EmbeddingProbe"]
    session = Session("-m", "imfl_pl", *fit, "--annotation.human", "Terminal", "--budget", "{human: 18, rounds: 2}")
    session.label(18)
    session.wait_for("tickets: done")
    assert session.process.wait(60) == 0
    project.imfl("predict", "lightning_logs/tickets", "--input", "tickets.xlsx", "--output", "predicted.xlsx")
    assert sum(row["prediction"] == label_of(row["Message"]) for row in read_xlsx("predicted.xlsx")) > 50


def test_the_manuals_python_example_runs(project, encoder, tiny_model):
    # Folders with the default models' names stand in for the downloads.
    for name, folder in {
        "sentence-transformers/all-mpnet-base-v2": encoder,
        "HuggingFaceTB/SmolLM2-135M-Instruct": tiny_model(),
        "google/flan-t5-large": tiny_model(),
    }.items():
        Path(name).parent.mkdir()
        Path(name).symlink_to(folder)
    write_csv("tickets.csv", [{"text": row["text"]} for row in make_rows(200)])
    page = (ROOT / "docs/how-to/own-project.md").read_text(encoding="utf-8")
    session = Session("-c", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1])
    session.label(60)
    session.wait_for(")]\r\n")
    assert re.search(rf"\[\('({'|'.join(LABELS)})', [01]\.\d+\)\]", session.screen)
    assert session.process.wait(60) == 0 and project.status()["labels"] == {"human": 60, "llm": 90}


@pytest.mark.parametrize(
    ("name", "prompt", "typed", "labels"),
    [
        ("Tags", "> ", ["0 1\n", "3, 1\n", "0\n"], ["billing; 007", "none"]),
        ("MultipleChoice", "[q] quit", ["42", "1"], ["B", "A"]),
        ("FreeText", "> ", ["no end\n.\n", "a\n\n/s\n#### 2\n.\n", "7\n.\n"], ["a\n\n/s\n#### 2", "7"]),
    ],
)
def test_the_other_tasks(project, tiny_model, name, prompt, typed, labels):
    CASES[name].set_up(project, tiny_model)
    project.config["annotation"], project.config["budget"] = {"human": "Terminal"}, {"human": 2, "rounds": 1}
    project.fit(command="plan")
    session = Session()
    session.type("".join(typed[:-1]), after=prompt)
    session.wait_for("2 of 2")
    session.type(typed[-1], after=prompt)
    session.wait_for("run: done")
    assert session.process.wait(60) == 0 and [row["label"] for row in project.export()] == labels
