"""One run in the user's logger, over rounds, restarts and fits that were cut off."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from lightning.pytorch.callbacks import LambdaCallback, LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger, Logger, MLFlowLogger, TensorBoardLogger, WandbLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from tests.own_project import Own, new_data, new_trainer, run_rounds


def steps_in(folder, tag):
    return [event.step for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def versions(folder="logs"):
    return sorted(path.name for path in Path(folder).rglob("version_*"))


@pytest.fixture
def with_a_restart(project, encoder):
    """Two rounds, and then a third with new objects and another learning rate. Gives the steps after each fit."""

    def run(make_logger, between=lambda: None, **options):
        def make_trainer():
            return new_trainer(logger=make_logger(), **{"log_every_n_steps": 1} | options)

        run_rounds(Own(), new_data(encoder), make_trainer, 16, 2)
        between()
        run_rounds(Own(rate=0.05), new_data(encoder), make_trainer)
        with project.ledger() as ledger:
            return [fit.steps for fit in ledger.fits()]

    return run


def test_tensorboard_has_one_run_with_the_losses_and_the_rounds(with_a_restart):
    ends = with_a_restart(lambda: TensorBoardLogger("logs"), callbacks=[LearningRateMonitor("step")])
    assert versions() == ["version_0"]
    for folder in ("logs/lightning_logs/version_0", "run/tensorboard"):
        assert steps_in(folder, "train_loss") == steps_in(folder, "lr-SGD") == list(range(ends[-1]))
        assert {end - 1 for end in ends} < set(steps_in(folder, "val_loss"))
        assert steps_in(folder, "by_round/accuracy") == [1, 2, 3]
        assert steps_in(folder, "by_human_labels/accuracy") == [8, 16, 24]
    theirs = EventAccumulator("logs/lightning_logs/version_0").Reload().Tags()
    assert not any("answer" in tag or "prompt" in tag for tag in theirs["tensors"])  # no text leaves the run


@pytest.mark.parametrize("version", [None, "mine", 7])
def test_a_csv_file_keeps_its_rows(project, with_a_restart, version):
    ends = with_a_restart(lambda: CSVLogger("logs", version=version))
    (path,) = Path("logs").rglob("metrics.csv")
    assert path.parent.name == {None: "version_0", "mine": "mine", 7: "version_7"}[version]
    rows = pd.read_csv(path)
    assert rows["step"].is_monotonic_increasing
    assert rows.dropna(subset="train_loss")["step"].tolist() == list(range(ends[-1]))
    rounds = rows.dropna(subset="round")
    assert rounds["step"].tolist() == [end - 1 for end in ends]
    assert rounds["human_labels"].tolist() == [8, 16, 24]
    assert rounds["by_round/accuracy"].tolist() == [one["metrics"]["accuracy"] for one in project.status()["rounds"]]


def test_mlflow_has_one_run(with_a_restart, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr("mlflow.set_tracking_uri", lambda uri: None)  # which would outlast the test
    place = Path("mlruns").resolve().as_uri()
    ends = with_a_restart(lambda: MLFlowLogger("tickets", tracking_uri=place))
    client = MLFlowLogger(tracking_uri=place)._mlflow_client
    (run,) = client.search_runs([client.get_experiment_by_name("tickets").experiment_id])
    assert (run.info.status, run.data.params) == ("FINISHED", {"rate": "0.1"})
    assert [one.step for one in client.get_metric_history(run.info.run_id, "train_loss")] == list(range(ends[-1]))
    assert [one.value for one in client.get_metric_history(run.info.run_id, "round")] == [1, 2, 3]


def test_wandb_has_one_run(with_a_restart, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_CONSOLE", "off")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path("home").resolve()))
    logged = []
    log = wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, row: logged.append(row | {"id": run.id}) or log(run, row))
    try:
        ends = with_a_restart(lambda: WandbLogger(offline=True), wandb.finish)
    finally:
        wandb.teardown()
    rows = pd.DataFrame(logged)
    assert {path.name for path in Path("wandb").rglob("*.wandb")} == {f"run-{one}.wandb" for one in rows["id"]}
    assert rows["id"].nunique() == 1
    assert rows.dropna(subset="train_loss")["trainer/global_step"].tolist() == list(range(ends[-1]))
    assert rows["round"].dropna().tolist() == [1, 2, 3]


def test_any_other_logger_serves_for_a_whole_call_and_is_left_as_it_was(with_a_restart):
    class Recorder(Logger):
        name = version = "mine"
        __hash__ = None  # as a dataclass has it

        def __init__(self):
            self.steps = []
            made.append(self)

        def log_metrics(self, metrics, step=None):
            self.steps += [step] * ("train_loss" in metrics)

        def log_hyperparams(self, params):
            pass

    made = []
    ends = with_a_restart(Recorder)
    assert [one.steps for one in made if one.steps] == [list(range(ends[1])), list(range(ends[1], ends[2]))]
    assert all(vars(one).keys() == {"steps"} for one in made)


def test_lightnings_defaults_give_one_run_with_a_loss_in_every_epoch(with_a_restart):
    with_a_restart(lambda: True, log_every_n_steps=None)
    assert versions(".") == ["version_0"]
    assert len(steps_in("lightning_logs/version_0", "train_loss")) == 3 * 2


def test_a_logger_whose_folder_was_looked_up_goes_on_after_a_move(with_a_restart, monkeypatch, project):
    def make_logger():
        logger = TensorBoardLogger("logs")
        assert logger.log_dir
        return logger

    def move():
        shutil.copytree(".", project.folder.with_name("moved"))
        monkeypatch.chdir(project.folder.with_name("moved"))

    with_a_restart(make_logger, move)
    assert versions() == ["version_0"]


def test_a_logger_that_is_written_to_early_still_has_one_curve(project, encoder):
    class WithMetrics(Own):
        def on_train_start(self):
            self.logger.log_hyperparams(self.hparams, {"hp/mine": 0})

    def make_trainer():
        logger = TensorBoardLogger("logs", default_hp_metric=False)
        logger.log_hyperparams({"a": 1}, {"early": 0})
        return new_trainer(logger=logger)

    for rounds in (1, 2):
        run_rounds(WithMetrics(), new_data(encoder), make_trainer, 8 * rounds, rounds)
    tags = {path: EventAccumulator(str(path)).Reload().Tags()["scalars"] for path in Path("logs").rglob("version_*")}
    (folder,) = [path for path in tags if "train_loss" in tags[path]]
    assert steps_in(folder, "by_round/accuracy") == [1, 2] and "hp/mine" in tags[folder]


def test_another_run_never_shares_a_version(project, encoder):
    def make_trainer():
        return new_trainer(logger=CSVLogger("logs"))

    run_rounds(Own(), new_data(encoder), make_trainer, 8, 1, run_dir="first")
    shutil.rmtree("logs")
    run_rounds(Own(), new_data(encoder), make_trainer, 8, 1, run_dir="second")
    run_rounds(Own(), new_data(encoder), make_trainer, 16, 2, run_dir="first")
    rounds = [pd.read_csv(path)["round"].dropna().tolist() for path in sorted(Path("logs").rglob("metrics.csv"))]
    assert rounds == [[1], [2]]


def test_no_step_comes_twice_after_a_fit_that_was_cut_off(project, encoder):
    def cut(trainer, *rest):
        if trainer.datamodule.plan.round == 2 and trainer.global_step == 3:
            raise KeyboardInterrupt

    def make_trainer():
        return new_trainer(logger=CSVLogger("logs"), log_every_n_steps=1)

    with pytest.raises(KeyboardInterrupt):
        run_rounds(Own(), new_data(encoder), make_trainer, callbacks=[LambdaCallback(on_train_batch_start=cut)])
    run_rounds(Own(), new_data(encoder), make_trainer)
    with project.ledger() as ledger:
        steps = list(range(ledger.last_fit().steps + 3))
    (path,) = Path("logs").rglob("metrics.csv")
    assert pd.read_csv(path).dropna(subset="train_loss")["step"].tolist() == steps
    assert steps_in("run/tensorboard", "train_loss") == steps


def test_bare_fits_and_a_test_share_one_run(project, encoder):
    def make_trainer():
        steps = [Annotation(GoldLabels()), BudgetDecay(16, rounds=2)]
        return new_trainer(logger=CSVLogger("logs"), log_every_n_steps=1, callbacks=steps)

    model = Own()
    for _ in range(3):
        trainer = make_trainer()
        trainer.fit(model, new_data(encoder))
    for one in (trainer, make_trainer()):
        one.test(model, new_data(encoder))
    (path,) = Path("logs").rglob("metrics.csv")
    rows = pd.read_csv(path)
    trained = rows.dropna(subset="train_loss")["step"].tolist()
    assert trained == list(range(len(trained))) and rows["round"].dropna().tolist() == [1, 2]
    assert rows.dropna(subset="test_accuracy")["step"].tolist() == [trained[-1]] * 2
