import difflib
import functools
import sys
from pathlib import Path

import pytest
from lightning.pytorch import LightningModule, Trainer

from examples.own_module import after, before
from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, InputError, Predictor, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Acquisition, Annotation
from tests.conftest import LABELS, TICKETS, read_csv, write_csv


def test_the_example_changes_at_most_15_lines():
    old, new = ([line for line in Path(m.__file__).read_text().splitlines() if line] for m in (before, after))
    changes = [step for step in difflib.SequenceMatcher(None, old, new).get_opcodes() if step[0] != "equal"]
    assert 0 < sum(max(b - a, d - c) for _, a, b, c, d in changes) <= 15


def test_the_example_runs_before_and_after(project, tiny_model, encoder, monkeypatch):
    write_csv("tickets.csv", read_csv(TICKETS)[:160])
    monkeypatch.setattr(after, "ActiveDataModule", functools.partial(ActiveDataModule, encoder=encoder))
    for module, folder in ((before, "plain"), (after, "run")):
        monkeypatch.setattr(
            sys, "argv", ["", "--tickets", "tickets.csv", "--model", tiny_model("bert"), "--folder", folder]
        )
        module.main()
    assert project.quotas() == [(60, 0), (30, 0), (30, 0)]
    assert len(list(Path("run").rglob("*.ckpt"))) == 3 and len(list(Path("plain").rglob("*.ckpt"))) == 1
    assert sum("by_round/accuracy" in path.read_text() for path in Path("run").rglob("metrics.csv")) == 3
    tested = {row["text"] for row in project.export("--all") if row["left_out"]}
    write_csv("test.csv", [row for row in read_csv("tickets.csv") if row["text"] in tested])
    metrics = Predictor("run", after.TicketClassifier(tiny_model("bert"))).test("test.csv")
    assert metrics == pytest.approx(project.status()["rounds"][-1]["metrics"])


def test_a_missing_piece_is_named(project, encoder):
    data = ActiveDataModule("pool.csv", Classification("?", LABELS), label_column="label", encoder=encoder)
    with pytest.raises(InputError, match="def score_items"):
        fit_rounds(LightningModule(), data)
    trainer = Trainer(callbacks=[Acquisition(), Annotation(GoldLabels())], logger=False)
    with pytest.raises(InputError, match="new one each time"):
        fit_rounds(EmbeddingProbe(), data, lambda: trainer)
