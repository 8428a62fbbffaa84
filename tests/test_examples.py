"""The projects in `examples/`, before and after they adopt the package."""

import difflib
import functools
import os
import runpy
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from examples.own_module import after, before
from imfl_pl import Predictor
from imfl_pl.annotators import LocalAnnotator
from tests.conftest import ROOT, TICKETS, read_csv, write_csv

EXAMPLES = ROOT / "examples"


@pytest.fixture
def tickets(project, encoder):
    """A folder with the default encoder's name stands in for the download."""
    Path("sentence-transformers").mkdir()
    Path("sentence-transformers/all-mpnet-base-v2").symlink_to(encoder)
    return write_csv("tickets.csv", read_csv(TICKETS)[:160])


@pytest.mark.parametrize("name", ["own_module", "hugging_face", "plain_module", "lightning_cli"])
def test_adopting_changes_at_most_ten_lines(name):
    def lines(version):
        paths = sorted((EXAMPLES / name / version).glob("*.*")) or [EXAMPLES / name / f"{version}.py"]
        return [line for path in paths for line in path.read_text().splitlines() if line]

    steps = difflib.SequenceMatcher(None, lines("before"), lines("after")).get_opcodes()
    assert 0 < sum(max(b - a, d - c) for kind, a, b, c, d in steps if kind != "equal") <= 10


def test_a_lightning_module_runs_before_and_after(project, tickets, tiny_model, monkeypatch):
    monkeypatch.setattr(after.annotators, "LocalAnnotator", functools.partial(LocalAnnotator, tiny_model()))
    for module, folder in ((before, "plain"), (after, "run")):
        monkeypatch.setattr(sys, "argv", ["", "--tickets", tickets, "--model", tiny_model("bert"), "--folder", folder])
        module.main()
    assert project.status()["labels"] == {"human": 40, "llm": 80} and project.status()["report"]["llm"]
    assert any(row["fused_label"] for row in project.export())
    assert len(list(Path("run").rglob("*.ckpt"))) == 3 and len(list(Path("plain").rglob("*.ckpt"))) == 1
    assert len(list(Path("run").rglob("metrics.csv"))) == 1
    metrics = Predictor("run", after.TicketClassifier(tiny_model("bert")), round=3).test()
    assert metrics == pytest.approx(project.status()["rounds"][-1]["metrics"])


def main_of(name, version):
    return runpy.run_path(str(EXAMPLES / name / f"{version}.py"))["main"]


def test_a_hugging_face_classifier_runs_before_and_after(project, tickets, tiny_model, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", Path("datasets").resolve())
    monkeypatch.setattr("imfl_pl.students.classifier._EXAMPLES_TO_SEE", 1)
    for version, folder in (("before", "plain"), ("after", "run")):
        main_of("hugging_face", version)(tickets, tiny_model("bert"), folder)
    assert project.status()["labels"]["human"] == 100
    saved = AutoModelForSequenceClassification.from_pretrained("run/model").state_dict()
    fits = [torch.load(path)["state_dict"] for path in Path("run/checkpoints").glob("fit-*")]
    assert any(all(part.equal(fit[f"network.{name}"]) for name, part in saved.items()) for fit in fits)


def test_a_plain_module_runs_before_and_after(project, tickets, capfd):
    for version in ("before", "after"):
        main_of("plain_module", version)(tickets, "run")
        assert capfd.readouterr().out.splitlines()[-1] == "shipping"
    assert project.status()["labels"]["human"] == 100


def test_a_lightning_cli_runs_before_and_after(project, tickets, tiny_model, monkeypatch):
    for version, key in (("before", "path"), ("after", "pool")):
        shutil.copytree(EXAMPLES / "lightning_cli" / version, version)
        monkeypatch.syspath_prepend(Path(version).resolve())
        words = ["-c", f"{version}/config.yaml", f"--data.{key}", tickets, "--model.name", tiny_model("bert")]
        monkeypatch.setattr(sys, "argv", ["main.py", "fit", *words, "--trainer.max_epochs", "1"])
        try:
            runpy.run_path(f"{version}/main.py", run_name="__main__")
            if version == "after":
                project.imfl("certify", "lightning_logs/run", "--accuracy", 0.9, "--output", "final.csv")
        finally:
            sys.modules.pop("tickets", None)
    assert len(read_csv("final.csv")) == 160 and "not heard" not in project.err
    assert sorted(path.name for path in Path("lightning_logs").iterdir()) == ["run", "version_0", "version_1"]


def test_the_notebook_runs(project, tickets, tiny_model, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    Path("sentence-transformers/all-MiniLM-L6-v2").symlink_to(tiny_model("bert"))
    notebook = nbformat.read(EXAMPLES / "lightning.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=".", timeout=300)

    def shown(source):
        (cell,) = [cell for cell in notebook.cells if cell.cell_type == "code" and source in cell.source]
        return "".join(one.get("text") or one.data["text/plain"] for one in cell.outputs)

    assert "Nobody was asked" in shown("fast_dev_run")
    assert len(project.status("tickets-run")["rounds"]) == 4
    assert [path.name for path in Path("logs/tickets").iterdir()] == ["version_0"]
    assert "test_accuracy" in shown(".test(") and "val_loss" in shown(".validate(")
    assert "60 random texts" in shown("evaluate(model")
    assert "at least 90% of these labels" in shown("certify(model")
    assert len(read_csv("tickets-labelled.csv")) == 400
