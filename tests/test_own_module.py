import functools
import json
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torch.utils.data import DataLoader

from examples.own_module import after
from imfl_pl import (
    ActiveDataModule,
    Classification,
    EmbeddingProbe,
    InputError,
    LoRAModule,
    Predictor,
    evaluate,
    fit_rounds,
)
from imfl_pl.annotators import GoldLabels, ReplayAnnotator, Sheet
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.students import TunedEncoder
from tests.conftest import LABELS, ROOT, WORDS, write_csv
from tests.own_project import held_by


def test_the_examples_of_a_selector_an_annotator_and_a_task_run(project, encoder):
    project.imfl(
        "fit", "--config", ROOT / "examples/own_parts/config.yaml", "--run_dir", "run", "--data.encoder", encoder
    )
    assert project.status()["labels"] == {"human": 20, "llm": 30}
    assert "billing_missed" in project.status()["rounds"][-1]["metrics"]
    project.imfl("test", "run", "--input", ROOT / "configs/demo_tickets.csv")
    assert 0 <= json.loads(project.out)["billing_missed"] < 0.3
    assert {row["annotator"] for row in project.export()} == {"simulated", "keywords"}
    assert Predictor("run").predict(["Where is my parcel?"])[0][0] in after.LABELS


@pytest.fixture
def data(project, encoder):
    task = Classification("?", LABELS)
    return ActiveDataModule("pool.csv", task, label_column="label", test_fraction=0.2, encoder=encoder)


def new_trainer(human=None, **options):
    replies = ReplayAnnotator("recorded.csv")
    callbacks = [Acquisition(), Annotation(human or GoldLabels(), replies), BudgetDecay(12, 24, rounds=2)]
    return Trainer(max_epochs=2, callbacks=callbacks, enable_checkpointing=False, logger=False, **options)


def test_bare_fits_take_a_round_each_and_end_where_the_loop_does(project, data, capfd):
    write_csv("recorded.csv", project.rows[::2])  # so that a round takes several asks
    for bought, trained in [(1, 0), (2, 1), (2, 2)]:
        (trainer := new_trainer()).fit(EmbeddingProbe(), data)
        status, said = project.status("lightning_logs/run"), capfd.readouterr().err
        assert status["labels"] == {"human": 6 * bought, "llm": 12 * bought} and len(status["rounds"]) == trained
        assert status["state"] == ("done" if trained == 2 else "stopped") and ("fit_rounds" in said) == (trained < 2)
    with pytest.raises(InputError, match="Make a new one"):
        trainer.fit(EmbeddingProbe(), data)
    assert fit_rounds(EmbeddingProbe(), data, new_trainer, run_dir="run").rounds == status["rounds"]
    assert project.weights() == project.weights("lightning_logs/run")


def test_a_bare_fit_waits_for_a_person_and_frees_the_folder_after_an_error(project, data):
    class Broken(EmbeddingProbe):
        def on_fit_start(self):
            raise OverflowError("ours")

    with pytest.raises(OverflowError):
        new_trainer().fit(Broken(), data)
    assert project.status("lightning_logs/run")["reason"] == "ours"
    for _ in range(2):
        new_trainer(Sheet()).fit(EmbeddingProbe(), data)
        assert project.status("lightning_logs/run")["state"] == "waiting"


def test_a_missing_piece_is_named(project, data, tiny_model):
    with pytest.raises(InputError, match="def score_items"):
        fit_rounds(LightningModule(), data)
    with pytest.raises(InputError, match=r"ActiveDataModule\("):
        new_trainer().fit(EmbeddingProbe(), DataLoader([1]))
    with pytest.raises(InputError, match="lambda: Trainer"):
        fit_rounds(EmbeddingProbe(), data, trainer := new_trainer())
    with pytest.raises(InputError, match="new one each time"):
        fit_rounds(EmbeddingProbe(), data, lambda: trainer)
    with pytest.raises(InputError, match="strategy ddp"):
        fit_rounds(EmbeddingProbe(), data, lambda: new_trainer(accelerator="cpu", devices=2, strategy="ddp_spawn"))
    with pytest.raises(InputError, match="3 labels"):  # the module has five
        fit_rounds(after.TicketClassifier(tiny_model("bert")), data, new_trainer, run_dir="run")
    assert project.status()["labels"] == {"human": 0, "llm": 0}


def test_a_batch_of_the_wrong_form_points_to_collate(project, data, tiny_model, monkeypatch):
    monkeypatch.setattr(after, "LABELS", LABELS)
    with pytest.raises(Exception, match="def collate"):
        fit_rounds(after.TicketClassifier(tiny_model("bert")), data, new_trainer)


class Counting(LightningModule):
    """It counts each label's words."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)

    def score_items(self, items):
        counts = [[len(set(words) & set(item.text.split())) for words in WORDS.values()] for item in items]
        return self.layer(torch.tensor(counts, dtype=torch.float))

    def training_step(self, batch, batch_index):
        return torch.nn.functional.cross_entropy(self.score_items(batch), torch.tensor([one.target for one in batch]))

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize("kind", ["own", "probe", "tuned", "lora"])
def test_the_model_has_the_runs_weights_after_a_call_with_nothing_to_train(project, tiny_model, english_encoder, kind):
    build = {
        "own": Counting,
        "probe": EmbeddingProbe,
        "tuned": functools.partial(TunedEncoder, precision="fp32"),
        "lora": functools.partial(LoRAModule, tiny_model(), precision="fp32"),
    }[kind]

    def weights_after(function, human, budget, **more):
        model = build()
        data = ActiveDataModule("pool.csv", Classification("?", LABELS), label_column="label", encoder=english_encoder)
        callbacks = [Annotation(human), budget]
        function(model, data, lambda: Trainer(max_epochs=1), callbacks=callbacks, run_dir="run", **more)
        return held_by(model)

    done, longer = functools.partial(BudgetDecay, 9, rounds=1), functools.partial(BudgetDecay, 14, rounds=2)
    trained = weights_after(fit_rounds, GoldLabels(), done())
    logged, status = set(Path("lightning_logs").rglob("*")), project.status()
    assert weights_after(fit_rounds, GoldLabels(), done()) == trained == project.weights()
    assert (set(Path("lightning_logs").rglob("*")), project.status()) == (logged, status)
    for _ in range(2):
        assert weights_after(evaluate, GoldLabels(), done(), items=3) == trained
    for _ in range(2):
        assert weights_after(fit_rounds, Sheet(), longer()) == project.weights()
        assert project.status()["state"] == "waiting"


def test_weights_are_loaded_into_layers_that_only_a_trainer_builds(project, data):
    class Late(Counting):
        def setup(self, stage):
            if not hasattr(self, "extra"):
                self.extra = torch.nn.Linear(3, 3)

    for _ in range(2):
        fit_rounds(model := Late(), data, new_trainer, run_dir="run")
        assert held_by(model) == project.weights()


def test_the_commands_load_no_model_where_they_have_nothing_to_train(project, tiny_model, monkeypatch):
    project.use_lora(tiny_model())
    project.fit("--budget.rounds", 1)
    monkeypatch.setattr(LoRAModule, "configure_model", lambda _: pytest.fail("It was loaded."))
    project.fit("--budget.rounds", 1)
    project.imfl("evaluate", "run", "--annotation.human", "Sheet", code=75)
