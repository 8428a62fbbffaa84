"""`validate`, `test` and `predict`: from a Trainer, from `imfl`, and from a `RoundsCLI`."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback

from imfl_pl import (
    ActiveDataModule,
    EmbeddingProbe,
    FreeText,
    InputError,
    LoRAModule,
    Predictor,
    RoundsCLI,
    TunedEncoder,
)
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from tests.conftest import LABELS, label_of, make_rows, overlapping_rows, read_csv, write_csv
from tests.own_project import QUIET, Bare, Own, held_by, new_data, new_trainer, run_rounds


@pytest.fixture
def hard(project):
    """A pool on which students make mistakes, so that equal figures mean the same student and the same texts."""
    project.rows = overlapping_rows(150)
    write_csv("pool.csv", project.rows)
    write_csv("recorded.csv", project.rows)


def metrics_of(project, number=-1):
    return project.status()["rounds"][number]["metrics"]


def test_a_trainer_validates_tests_and_predicts_after_the_rounds(project, hard, encoder):
    losses = []
    watcher = LambdaCallback(on_train_end=lambda trainer, _: losses.append(trainer.callback_metrics["val_loss"]))
    model = Own()
    data = new_data(encoder)
    run_rounds(model, data, human=40, rounds=1, callbacks=[watcher])
    files = {path: path.stat().st_mtime_ns for path in Path("run").rglob("*")}
    assert new_trainer().validate(model, data) == [{"val_loss": pytest.approx(losses[-1].item())}]
    assert new_trainer().test(model, data) == [{"test_accuracy": pytest.approx(metrics_of(project)["accuracy"])}]
    predicted = [LABELS[place] for place in torch.cat(new_trainer().predict(model, data))]
    texts = [row["text"] for row in project.rows]
    assert predicted == [label for label, _ in Predictor("run", Own(), round=1).predict(texts)]
    assert files == {path: path.stat().st_mtime_ns for path in Path("run").rglob("*")}


def test_weights_are_replaced_only_when_the_user_asks_for_the_runs(project, hard, encoder, capfd):
    run_rounds(Own(), data := new_data(encoder))
    model = Own.load_from_checkpoint("run/checkpoints/fit-1.pt")
    first = held_by(model)
    capfd.readouterr()
    new_trainer().test(model, data)
    assert held_by(model) == first and "other weights than the run's student" in capfd.readouterr().err
    data = new_data(encoder)
    with pytest.raises(InputError, match="use_run"):
        new_trainer().test(model, data)  # a split of its own might hold texts that the run has learnt
    data.use_run("run")
    (figures,) = new_trainer().test(model, data, ckpt_path="run/checkpoints/fit-2.pt")
    assert figures["test_accuracy"] == pytest.approx(metrics_of(project, 1)["accuracy"])
    new_trainer().test(model, data)
    assert held_by(model) == project.weights()


def test_a_subclass_with_test_texts_of_its_own_gets_the_runs_weights(project, encoder):
    class Data(ActiveDataModule):
        def test_dataloader(self):
            return torch.utils.data.DataLoader([(torch.eye(3)[0], torch.eye(3)[0])])

    data = new_data(encoder, test_fraction=None)
    data.__class__ = Data
    assert new_trainer().test(Own(), data)
    run_rounds(Own(), data, rounds=1)
    data.use_run("run")
    assert new_trainer().test(model := Own(), data) == [{"test_accuracy": 1}] and held_by(model) == project.weights()


def test_a_test_file_and_the_pool_are_served_with_no_run(project, encoder):
    data = new_data(encoder, test=write_csv("test.csv", make_rows(9, seed=1)), test_fraction=None)
    assert "test_accuracy" in new_trainer().test(Own(), data)[0]
    assert len(torch.cat(new_trainer().predict(Own(), data))) == 120
    with pytest.raises(InputError, match="no trained student"):
        new_trainer().test(EmbeddingProbe(), data)
    assert not Path("lightning_logs").exists()


@pytest.mark.parametrize("kind", ["probe", "tuned", "lora"])
def test_a_new_shipped_student_is_the_runs_and_can_train_again(project, hard, tiny_model, english_encoder, kind):
    def build():
        if kind == "lora":
            return LoRAModule(tiny_model(), precision="fp32")
        return EmbeddingProbe() if kind == "probe" else TunedEncoder(precision="fp32")

    data = new_data(english_encoder, collate=None, batch_size=None, id_column="id")
    run_rounds(build(), data, human=24, rounds=1)
    model = build()
    (figures,) = new_trainer().test(model, data)
    assert figures.pop("test_loss") > 0
    assert figures == pytest.approx({f"test_{name}": value for name, value in metrics_of(project).items()})
    rows = pd.DataFrame([row for batch in new_trainer().predict(model, data) for row in batch])
    expected = Predictor("run", round=1).predict([row["text"] for row in project.rows])
    assert rows["id"].tolist() == [row["id"] for row in project.rows]
    assert rows["prediction"].tolist() == [label for label, _ in expected]
    assert rows["confidence"].tolist() == pytest.approx([chance for _, chance in expected], abs=1e-4)
    assert run_rounds(model, data, human=30, rounds=2).state == "done"


def test_written_answers_are_tested(project, tiny_model, encoder):
    task = FreeText("?", max_answer_tokens=3)
    data = ActiveDataModule("pool.csv", task, test_fraction=0.05, label_column="label", encoder=encoder)
    model = LoRAModule(tiny_model(), precision="fp32")
    run_rounds(model, data, human=4, rounds=1)
    (figures,) = new_trainer().test(model, data)
    assert figures["test_loss"] > 0 and figures["test_token_f1"] == pytest.approx(metrics_of(project)["token_f1"])


def test_the_commands_need_no_file(project, hard):
    project.fit("--data.validation_fraction", 0.25, "--budget.human", 40)
    project.imfl("test", "run", "--round", 2)
    assert json.loads(project.out) == metrics_of(project, 1) and "texts of the test set" in project.err
    project.imfl("validate", "run", "--round", 3)
    with project.ledger() as ledger:
        kept = [one for one in ledger.trainable() if one.item.id in ledger.last_fit().student.validation]
    given = Predictor("run", round=3).predict([one.item.text for one in kept])
    right = sum(label == one.label for (label, _), one in zip(given, kept, strict=True))
    assert json.loads(project.out)["accuracy"] == pytest.approx(right / len(kept))
    assert f"{len(kept)} texts kept for validation" in project.err and "% to " in project.err
    project.imfl("predict", "run", "--output", "predicted.csv")
    assert [row["id"] for row in read_csv("predicted.csv")] == [row["id"] for row in project.rows]
    project.imfl("test", "run", "--label_column", "label", code=2)


def test_validate_says_what_it_falls_back_on(project):
    project.fit("--budget.human", 30)
    project.imfl("validate", "run")
    assert "3 texts of the audit" in project.err
    project.fit("--annotation.llm", "null", "--budget.llm", 0, run="alone")
    project.imfl("validate", "alone")
    assert "texts of the test set" in project.err
    project.fit("--annotation.llm", "null", "--budget.llm", 0, "--data.test_fraction", "null", run="none")
    for command in ("validate", "test"):
        project.imfl(command, "none", code=2)
        assert f"no labelled text to {command} on" in project.err


@pytest.fixture
def cli(project, hard, encoder, monkeypatch):
    """Run a subcommand of a user's RoundsCLI."""
    monkeypatch.setattr(sys, "argv", ["main.py"])
    task = {"class_path": "imfl_pl.Classification", "init_args": {"instruction": "?", "labels": LABELS}}
    data = {"pool": "pool.csv", "task": task, "label_column": "label", "test_fraction": 0.2, "encoder": encoder}
    steps = [
        {"class_path": "imfl_pl.callbacks.Annotation", "init_args": {"human": "GoldLabels"}},
        {"class_path": "imfl_pl.callbacks.BudgetDecay", "init_args": {"human": 40, "rounds": 2}},
    ]
    config = {"run_dir": "run", "data": data | {"collate": "tests.own_project.collate"}}
    Path("cli.yaml").write_text(yaml.safe_dump(config | {"trainer": {"max_epochs": 2, "callbacks": steps} | QUIET}))

    def run(subcommand, *words, model=Own, **options):
        return RoundsCLI(model, ActiveDataModule, args=[subcommand, "-c", "cli.yaml", *map(str, words)], **options)

    return run


def test_a_rounds_cli_uses_the_runs_student_in_every_subcommand(project, cli):
    cli("fit")
    assert held_by(Own.load_from_checkpoint("run/checkpoints/fit-2.pt")) == project.weights()
    validated = cli("validate")
    assert validated.result[0]["val_loss"] > 0 and held_by(validated.model) == project.weights()
    assert cli("test").result == [{"test_accuracy": pytest.approx(metrics_of(project)["accuracy"])}]
    first = cli("test", "--ckpt_path", "run/checkpoints/fit-1.pt")
    assert first.result == [{"test_accuracy": pytest.approx(metrics_of(project, 0)["accuracy"])}]
    assert len(torch.cat(cli("predict").result)) == 150
    cli("predict", "--input", write_csv("new.csv", make_rows(7)), "--output", "predicted.csv")
    assert all(row["prediction"] == label_of(row["text"]) for row in read_csv("predicted.csv"))
    assert cli("fit", "--trainer.callbacks.human", 50, "--trainer.callbacks.rounds", 3).status.labels["human"] == 50
    assert [path.name for path in Path("lightning_logs").iterdir()] == ["version_0"]


def test_a_module_with_no_such_steps_is_measured_by_its_scores(project, cli):
    cli("fit", "--trainer.logger", "false", model=Bare)
    cli(
        "fit", "--trainer.logger", "false", "--trainer.callbacks.human", 50, "--trainer.callbacks.rounds", 3, model=Bare
    )
    for subcommand in ("validate", "test"):
        assert cli(subcommand, model=Bare).result == [Predictor("run", Bare()).test()]
    cli("predict", model=Bare)
    assert len(read_csv("run/downloads/predictions.csv")) == 150


def test_a_rounds_cli_reads_the_files_that_it_is_given_now(project, cli):
    cli("fit", model=Bare)
    write_csv("new.csv", make_rows(9, seed=1))
    cli("predict", "--data.pool", "new.csv", "--output", "predicted.csv", model=Bare)
    assert len(read_csv("predicted.csv")) == 9
    tested = cli("test", "--data.test", "new.csv", "--data.test_fraction", "null", model=Bare)
    assert tested.result == [Predictor("run", Bare()).test("new.csv")] != [Predictor("run", Bare()).test()]


def test_a_rounds_cli_leaves_the_users_config_and_flags_alone(project, cli):
    class Mine(RoundsCLI):
        def add_arguments_to_parser(self, parser):
            parser.add_argument("--output", default="theirs.csv")

    Path("run").mkdir()
    text = Path(shutil.copy("cli.yaml", "run/config.yaml")).read_text()
    for subcommand in ("fit", "fit", "predict"):
        Mine(Own, ActiveDataModule, args=[subcommand, "-c", "run/config.yaml"])
    assert Path("run/config.yaml").read_text() == text and not Path("theirs.csv").exists()


class WithAToken(Own):
    def __init__(self, rate: float = 0.1, hf_token: str | None = None):
        super().__init__(rate)
        self.save_hyperparameters()


def test_no_secret_and_no_object_is_saved_with_a_rounds_clis_run(project, cli):
    cli(
        "fit", "--model.hf_token", "hf_SECRET", "--trainer.logger", "false", model=WithAToken, save_config_callback=None
    )
    assert not [path for path in Path("run").rglob("*.*") if b"hf_SECRET" in path.read_bytes()]
    config = yaml.safe_load(Path("cli.yaml").read_text()) | {"run_dir": "objects"}
    config["trainer"]["callbacks"] = [Annotation(GoldLabels()), BudgetDecay(9, rounds=1)]
    RoundsCLI(Own, ActiveDataModule, args={"fit": config}, save_config_callback=None)
    saved = yaml.safe_load(Path("objects/config.yaml").read_text())
    assert saved["budget"]["human"] == 9 and "model" not in saved


def test_an_unchanged_config_of_a_rounds_cli_raises_no_cap(project, cli):
    def cap_after(usd):
        return cli("fit", "--trainer.callbacks.max_usd", usd).status.max_usd

    certify = ["certify", "run", "--accuracy", 0.5, "--output", "final.csv"]
    assert cap_after(10) == 10
    project.imfl(*certify, "--budget.max_usd", 1)
    assert cap_after(10) == 1
    project.imfl(*certify)
    assert project.status()["max_usd"] == 1
    assert cap_after(12) == 12


def test_a_rounds_cli_gives_each_fit_a_new_optimiser(project, cli):
    rates = []

    class Watched(Bare):
        def on_train_start(self):
            rates.append(self.optimizers().param_groups[0]["lr"])

    schedule = ["--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5]
    with pytest.warns(UserWarning, match="will be overridden"):
        cli("fit", "--optimizer", "SGD", "--optimizer.lr", 0.2, *schedule, model=Watched)
    assert rates == [0.2, 0.2]


def test_the_commands_work_on_a_run_of_a_rounds_cli(project, cli, monkeypatch):
    cli("fit")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    project.imfl("test", "../run", "--round", 2)
    assert json.loads(project.out) == project.status("../run")["rounds"][-1]["metrics"]
    project.imfl("evaluate", "../run", "--items", 20)
    project.imfl("certify", "../run", "--accuracy", 0.9, "--output", "final.csv")
    assert "not heard" not in project.err and len(read_csv("final.csv")) == 150
    project.imfl("fit", "--run_dir", "../run")
    assert project.status("../run")["labels"] == {"human": 40, "llm": 0}


@pytest.mark.parametrize("kind", ["local class", "objects", "gone"])
def test_certify_does_without_a_module_that_it_cannot_build(project, cli, kind):
    class Local(Own):
        pass

    if kind == "objects":
        config = yaml.safe_load(Path("cli.yaml").read_text())
        del config["trainer"]["callbacks"]
        Path("cli.yaml").write_text(yaml.safe_dump(config))
        cli("fit", trainer_defaults={"callbacks": [Annotation(GoldLabels()), BudgetDecay(40, rounds=2)]})
    else:
        cli("fit", model=Local if kind == "local class" else Own)
    saved = Path("run/config.yaml")
    saved.write_text(saved.read_text().replace("tests.own_project", "no_such_file"))
    shutil.move("run", "moved")
    for command in (["fit", "--run_dir", "moved"], ["evaluate", "moved"]):
        project.imfl(*command, code=2)
        assert "trained by your own code" in project.err
    project.imfl("certify", "moved", "--accuracy", 0.9, "--output", "final.csv", "--annotation.human", "GoldLabels")
    assert "not heard" in project.err and project.status("moved")["budget"] == {"human": 40, "llm": 0}


def test_a_rounds_cli_runs_a_shipped_student(project, cli, english_encoder):
    words = ["--data.collate", "null", "--data.encoder", english_encoder, "--model.precision", "fp32"]
    cli("fit", *words, model=TunedEncoder)
    (figures,) = cli("test", *words, model=TunedEncoder).result
    project.imfl("test", "run")
    assert figures["test_accuracy"] == pytest.approx(json.loads(project.out)["accuracy"])
    assert held_by(TunedEncoder.load_from_checkpoint("run/checkpoints/fit-2.pt")) == project.weights()
