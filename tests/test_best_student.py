"""A run hands over its best student, and every command agrees on which that is."""

import json
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule

from imfl_pl import ActiveDataModule, Classification, LoRAModule, Predictor, TunedEncoder, evaluate, fit_rounds
from imfl_pl.annotators import GoldLabels, ReplayAnnotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.items import Item
from imfl_pl.selection import Random
from imfl_pl.targets import TwoMeans
from tests.conftest import LABELS, WORDS, label_of, make_rows, read_csv, write_csv

EVERY_WORD = [word for words in WORDS.values() for word in words]


class Words(LightningModule):
    """It learns well, but the fits of some rounds end with its weights turned upside down."""

    def __init__(self, ruined_in=()):
        super().__init__()
        self.ruined_in = ruined_in
        self.weight = torch.nn.Parameter(torch.zeros(len(EVERY_WORD), len(LABELS)))

    def score_items(self, items):
        return torch.tensor([[float(word in one.text.split()) for word in EVERY_WORD] for one in items]) @ self.weight

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.score_items(batch), torch.tensor([one.target for one in batch]))

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)

    def on_train_end(self):
        if self.trainer.datamodule.plan.round in self.ruined_in:
            self.weight.data.neg_()

    def accuracy(self):
        rows = make_rows(30, seed=5)
        items = [Item(row["id"], row["text"]) for row in rows]
        given = [LABELS[index] for index in self.score_items(items).argmax(1)]
        return sum(label == row["label"] for label, row in zip(given, rows, strict=True)) / len(rows)


def run(project, model, call=fit_rounds, acquisition=None, targets=None, rounds=2, **options):
    task = Classification("Which team?", LABELS)
    encoder = project.config["data"]["encoder"]
    data = ActiveDataModule("pool.csv", task, test_fraction=0.2, label_column="label", encoder=encoder, targets=targets)
    annotation = Annotation(GoldLabels(), ReplayAnnotator("recorded.csv"))
    callbacks = [acquisition or Acquisition(), annotation, BudgetDecay(human=40, llm=20, rounds=rounds)]
    return call(model, data, callbacks=callbacks, run_dir="run", **options)


def test_an_earlier_round_is_handed_over_where_the_last_went_wrong(project):
    options = {"acquisition": Acquisition(Random(), audit=0.25)}
    model = Words(ruined_in=[2])
    status = run(project, model, **options)
    assert [entry["metrics"]["accuracy"] for entry in status.rounds] == [1, 0]
    assert status.student == {"model": "Words", "round": 1, "is_last": False, "metrics": status.rounds[0]["metrics"]}
    assert "hands over round 1's student" in status.advice[0] and "10 texts of the audit" in status.advice[0]
    assert status.report.tested.accuracy == 1
    assert status.report.student is None  # the audit chose it, and would flatter it
    assert model.accuracy() == 1
    assert Predictor("run", Words()).model.accuracy() == 1
    assert Predictor("run", Words(), round=2).model.accuracy() == 0

    model = Words(ruined_in=[2])
    evaluation = run(project, model, evaluate, items=30, **options)
    assert "scored by a stand-in" in " ".join(evaluation.notes)
    with project.ledger() as ledger:
        assert all(ledger.evaluations()[-1].right)
    assert "The model of round 1," in Path("run/evaluation.html").read_text(encoding="utf-8")
    assert model.accuracy() == 1
    assert Predictor("run", Words()).threshold(0.6).least is not None


def test_the_test_set_warns_and_never_chooses(project):
    status = run(project, Words(ruined_in=[2]), acquisition=Acquisition(Random()))
    assert status.student["is_last"]
    assert "clearly worse than round 1's student: it scores 0% against 100% on 24 held-out" in status.advice[0]


def test_the_published_method_hands_over_its_last(project):
    model = Words(ruined_in=[2])
    status = run(project, model, acquisition=Acquisition(Random(), audit=0.25), targets=TwoMeans())
    assert status.student["is_last"] and model.accuracy() == 0
    assert "give --round 1" in status.advice[0]


def test_a_good_last_student_stays(project):
    status = run(project, Words())
    assert status.student["is_last"] and not status.report.shortfalls


def test_a_probe_predicts_for_a_module_that_cannot_learn_its_labels(project):
    model = Words(ruined_in=[1])
    status = run(project, model, rounds=1)
    assert status.student["model"] == "EmbeddingProbe" and status.student["metrics"]["accuracy"] == 1
    assert "of the person's texts, whose labels only it had seen" in status.advice[0]
    assert "`model` keeps the last fit's weights" in project.capfd.readouterr().err
    given = Words()
    assert Predictor("run", given).predict(["late parcel courier"])[0][0] == "shipping"
    assert torch.equal(given.weight, model.weight)


@pytest.fixture
def displaced(project, tiny_model):
    """A run whose LoRA student has learnt nothing."""
    project.use_lora(tiny_model(), learning_rate=0.0)
    project.config["budget"] = {"human": 30, "llm": 0, "rounds": 1}
    project.fit("--trainer.limit_train_batches", 1)
    assert "The run hands over a probe on the same labels" in project.err
    write_csv("new.csv", make_rows(30, seed=7))
    return project


def test_every_command_uses_the_probe_that_displaced_a_lora_student(displaced):
    displaced.imfl("predict", "run", "--input", "new.csv", "--output", "predicted.csv")
    assert "give --round 1" in displaced.err
    assert all(row["prediction"] == label_of(row["text"]) for row in read_csv("predicted.csv"))
    displaced.imfl("test", "run", "--input", "new.csv")
    assert json.loads(displaced.out)["accuracy"] == 1 and "hands over a probe" in displaced.err
    displaced.imfl("test", "run", "--input", "new.csv", "--round", 1)
    assert json.loads(displaced.out)["accuracy"] < 0.6
    displaced.imfl("export", "run", "--adapter", "adapter", code=2)
    assert "Export it with --model" in displaced.err and "--round 1" in displaced.err

    displaced.imfl("evaluate", "run", "--items", 12)
    with displaced.ledger() as ledger:
        assert all(ledger.evaluations()[-1].right)
    displaced.imfl("export", "run", "--model", "model", "--format", "sentence-transformers")
    card = Path("model/README.md").read_text(encoding="utf-8")
    assert "hands over a probe" in card and "not been evaluated" not in card


def test_certify_does_not_hear_the_displaced_student(displaced, monkeypatch):
    monkeypatch.delattr(LoRAModule, "configure_model")
    displaced.imfl("certify", "run", "--accuracy", 0.7, "--output", "final.csv")
    assert not list(Path("run/checkpoints").glob("opinions-*"))


def test_a_probe_whose_weights_are_lost_is_fitted_again(displaced):
    Path("run/checkpoints/probe-1.pt").unlink()
    displaced.fit("--trainer.limit_train_batches", 1)
    assert Predictor("run").predict(["late parcel courier"])[0][0] == "shipping"


def test_a_tuned_encoder_is_left_as_the_probe_that_displaced_it(project, monkeypatch):
    score = TunedEncoder.score_items
    monkeypatch.setattr(TunedEncoder, "score_items", lambda self, x: score(self, x) * (-1 if self.encoder else 1))
    model = TunedEncoder()
    assert run(project, model, rounds=1).student["model"] == "EmbeddingProbe"
    assert model.encoder is None and torch.equal(model.head.weight, Predictor("run").model.head.weight)
