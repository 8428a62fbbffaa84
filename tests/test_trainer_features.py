"""What Lightning's own manual leads people to expect of a Trainer holds in a run, or is refused in one message."""

import copy
import functools
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import (
    EarlyStopping,
    LambdaCallback,
    LearningRateFinder,
    ModelCheckpoint,
    StochasticWeightAveraging,
)

from imfl_pl import (
    ActiveDataModule,
    EmbeddingProbe,
    InputError,
    LoRAModule,
    Predictor,
    TextClassifier,
    TunedEncoder,
    certify,
    evaluate,
)
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.students import checkpoint, weights
from tests.conftest import LABELS, read_csv
from tests.own_project import Bare, Own, counts_of, held_by, new_data, new_trainer, run_rounds


class BestAtSecond(Own):
    """Its second epoch of each fit is its best, and each fit's scores are worse than the last one's."""

    def __init__(self):
        super().__init__()
        self.best = []
        self.epochs = []

    def validation_step(self, batch, batch_index):
        self.log("val_loss", abs(self.current_epoch - 1) + 10.0 * len(self.epochs), batch_size=1)

    def on_train_epoch_end(self):
        if self.current_epoch == 1:
            self.best.append(held_by(self))

    def on_train_end(self):
        self.epochs.append(self.current_epoch)


@pytest.fixture
def students(tiny_model, english_encoder):
    """By kind, a function that builds a module, and one that builds its data."""

    def network():
        torch.manual_seed(0)
        return TextClassifier(torch.nn.Linear(3, 3), counts_of, functools.partial(torch.optim.SGD, lr=1))

    kinds = {
        "own": Own,
        "wrapped": network,
        "probe": EmbeddingProbe,
        "tuned": functools.partial(TunedEncoder, precision="fp32"),
        "lora": functools.partial(LoRAModule, tiny_model(), precision="fp32"),
    }

    def parts(kind, **options):
        plain = {} if kind == "own" else {"collate": None, "batch_size": None}
        return kinds[kind], lambda: new_data(english_encoder, **plain | options)

    return parts


@pytest.mark.parametrize("is_shared", [False, True])
def test_each_round_keeps_its_best_checkpoint_and_stops_early(project, encoder, is_shared):
    def monitors():
        return [EarlyStopping("val_loss", patience=2), ModelCheckpoint("saved", monitor="val_loss")]

    def make_trainer():
        return new_trainer(max_epochs=9, enable_checkpointing=not is_shared, callbacks=[] if is_shared else monitors())

    model = BestAtSecond()
    run_rounds(model, new_data(encoder), make_trainer, callbacks=monitors() if is_shared else [])
    assert model.epochs == [4, 4, 4]
    for number, best in enumerate(model.best, 1):
        (theirs,) = Path("saved").glob(f"round={number}-epoch=1-*")
        for path in (theirs, f"run/checkpoints/fit-{number}.pt"):
            assert held_by(Own.load_from_checkpoint(path)) == best
    assert project.weights() == model.best[-1]


def test_a_stand_in_keeps_its_best_epoch_too_and_leaves_no_file(project, encoder):
    def make_trainer():
        return new_trainer(max_epochs=3, enable_checkpointing=True, callbacks=[ModelCheckpoint(monitor="val_loss")])

    class Watched(BestAtSecond):
        def score_items(self, items):
            scored.append(held_by(self))
            return super().score_items(items)

    scored = []
    model = Watched()
    run_rounds(model, new_data(encoder), make_trainer, 40, 1)
    files = set(Path().rglob("*.ckpt"))
    scored.clear()
    evaluate(model, new_data(encoder), make_trainer, callbacks=[Annotation(GoldLabels())], run_dir="run", items=20)
    assert len(model.best) > 1 and {tuple(one) for one in scored} == {tuple(one) for one in model.best}
    assert set(Path().rglob("*.ckpt")) == files


def test_validation_texts_stay_and_were_never_trained_on(project, encoder, plans):
    run_rounds(Own(), new_data(encoder, validation_fraction=0.3), human=60, rounds=6)
    trained = set()
    kept = set()
    for plan in plans:
        validated = {one.text for one in plan.validation}
        trained |= {one.text for one in plan.training}
        assert not validated & trained and (validated >= kept or not plan.training)
        kept |= validated
    assert len(kept) == 18


@pytest.mark.parametrize("kind", ["wrapped", "probe", "tuned", "lora"])
def test_a_shipped_module_can_be_monitored(project, students, kind):
    build, data = students(kind)
    saver = ModelCheckpoint("saved", monitor="val_loss")
    model = build()
    run_rounds(model, data(), human=20, rounds=1, callbacks=[saver, EarlyStopping("val_accuracy", mode="max")])
    saved = torch.load(saver.best_model_path)["state_dict"]
    assert torch.cat([part.flatten() for part in saved.values()]).tolist() == project.weights()
    fresh = data()
    fresh.use_run("run", load_weights=False)
    (figures,) = new_trainer().validate(model, fresh, ckpt_path="run/checkpoints/fit-1.pt")
    assert figures["val_loss"] == pytest.approx(saver.best_model_score.item(), rel=1e-4)


@pytest.mark.parametrize("kind", ["probe", "tuned", "lora"])
def test_a_rounds_file_loads_as_a_student_that_predicts(project, students, kind, recwarn):
    build, data = students(kind)
    run_rounds(build(), data(), human=24, rounds=2)
    texts = [row["text"] for row in project.rows[:5]]
    for number in (1, 2):
        recwarn.clear()
        model = type(build()).load_from_checkpoint(f"run/checkpoints/fit-{number}.pt")
        assert not [one for one in recwarn if "keys" in str(one.message)]
        (rows,) = new_trainer().predict(model, torch.utils.data.DataLoader(texts, 5))
        expected = Predictor("run", round=number).predict(texts)
        assert [(row["prediction"], pytest.approx(row["confidence"])) for row in rows] == expected


class Frozen(Own):
    def __init__(self, rate=0.1, place=None, activation=torch.nn.ReLU, hf_token=None):
        super().__init__(rate)
        self.save_hyperparameters()
        self.base = torch.nn.Linear(3, 3).requires_grad_(False)

    def on_save_checkpoint(self, saved):
        saved["vocabulary"] = ["a", "b"]
        saved["object"] = Path("no plain data")

    def on_load_checkpoint(self, saved):
        self.vocabulary = saved["vocabulary"]


def test_a_rounds_file_has_frozen_weights_hyperparameters_and_what_a_hook_adds(project, encoder, monkeypatch):
    model = Frozen(np.float64(0.3), Path("a"), torch.nn.GELU, "hf_SECRET")
    run_rounds(model, new_data(encoder), human=8, rounds=1)
    loaded = Frozen.load_from_checkpoint("run/checkpoints/fit-1.pt")
    assert (loaded.hparams.rate, loaded.vocabulary, held_by(loaded)) == (0.3, ["a", "b"], project.weights())
    assert (loaded.hparams.place, loaded.hparams.hf_token) == ("a", None) and "give" in loaded.hparams.activation
    assert loaded.base.weight.equal(model.base.weight)
    monkeypatch.setattr(checkpoint, "MOST_FROZEN_BYTES", 10)
    assert checkpoint.checkpoint_of(model)["state_dict"].keys() == weights.trained_state(model).keys()


@pytest.mark.parametrize("kind", ["own", "wrapped", "probe", "tuned", "lora"])
def test_fast_dev_run_asks_nobody_and_keeps_nothing(project, students, kind):
    build, data = students(kind)
    batches = []
    counter = LambdaCallback(on_train_batch_end=lambda *_: batches.append(1))
    model = build()
    before = copy.deepcopy(model.state_dict())
    files = set(Path().rglob("*"))
    status = run_rounds(model, data(), lambda: new_trainer(fast_dev_run=True, logger=True), callbacks=[counter])
    assert (status.state, status.labels, batches) == ("stopped", {"human": 0, "llm": 0}, [1])
    assert "fast_dev_run" in status.reason and set(Path().rglob("*")) == files
    assert all(model.state_dict()[name].equal(before[name]) for name in before)


def test_fast_dev_run_leaves_a_begun_run_alone_in_every_interface(project, encoder, capfd):
    project.fit()
    before = (project.status(), Path("run/config.yaml").read_text())
    project.fit("--trainer.fast_dev_run", "true", "--budget.human", 30)
    assert "Nobody was asked" in project.out
    project.imfl("evaluate", "run", "--trainer.fast_dev_run", "true", code=2)
    assert (project.status(), Path("run/config.yaml").read_text()) == before
    new_trainer(fast_dev_run=2, callbacks=[Annotation(GoldLabels())]).fit(Own(), new_data(encoder))
    assert "Nobody was asked" in capfd.readouterr().err and not Path("lightning_logs/run").exists()


def test_fast_dev_run_finds_a_fault_in_scoring(project, encoder):
    class Faulty(Own):
        def score_items(self, items):
            return torch.zeros(1)

    with pytest.raises(InputError, match="gave shape"):
        run_rounds(Faulty(), new_data(encoder), lambda: new_trainer(fast_dev_run=True))


@pytest.mark.parametrize("kind", ["own", "wrapped", "probe", "tuned", "lora"])
def test_mixed_precision_trains_close_to_full_precision(project, students, kind):
    build, data = students(kind)
    for precision in ("32-true", "bf16-mixed"):
        torch.manual_seed(0)
        make_trainer = functools.partial(new_trainer, precision=precision)
        run_rounds(build(), data(), make_trainer, 12, 1, run_dir=precision)
    full, mixed = (torch.tensor(project.weights(name)) for name in ("32-true", "bf16-mixed"))
    assert torch.cosine_similarity(full, mixed, 0) > 0.98
    assert full.equal(mixed) == (kind == "probe")  # which always trains in 32 bits


@pytest.mark.parametrize("precision", ["bf16-true", "64-true"])
def test_a_true_precision_is_for_the_users_own_module(project, students, precision):
    make_trainer = functools.partial(new_trainer, precision=precision)
    build, data = students("own")
    assert run_rounds(build(), data(), make_trainer).rounds[-1]["metrics"]["accuracy"] == 1
    build, data = students("probe")
    with pytest.raises(InputError, match="bf16-mixed"):
        run_rounds(build(), data(), make_trainer, run_dir="refused")
    assert not Path("refused").exists()


def test_accumulated_batches_train_as_one_large_batch(project, encoder):
    for size, times in ((8, 1), (2, 4)):
        torch.manual_seed(0)
        make_trainer = functools.partial(new_trainer, accumulate_grad_batches=times)
        run_rounds(Bare(), new_data(encoder, batch_size=size), make_trainer, 32, 2, run_dir=f"run-{size}")
        with project.ledger(f"run-{size}") as ledger:
            assert [fit.steps for fit in ledger.fits()] == [4, 12]
    assert project.weights("run-2") == pytest.approx(project.weights("run-8"), abs=1e-5)


@pytest.mark.parametrize("kind", ["own", "wrapped", "probe", "tuned", "lora"])
def test_a_compiled_module_gives_the_same_run(project, students, kind):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    build, data = students(kind)
    for name, wrap in (("plain", lambda model: model), ("run", functools.partial(torch.compile, backend=backend))):
        torch.manual_seed(0)
        run_rounds(wrap(build()), data(), lambda: new_trainer(max_epochs=1), 8, 1, run_dir=name)
    assert graphs and project.weights() == pytest.approx(project.weights("plain"), abs=1e-4)
    assert Predictor("run", torch.compile(build(), backend=backend)).predict(["late parcel"])[0][0] in LABELS


def test_a_bare_trainer_takes_a_compiled_module(project, encoder):
    data = new_data(encoder)
    for _ in range(2):
        trainer = new_trainer(callbacks=[Annotation(GoldLabels()), BudgetDecay(8, rounds=1)])
        trainer.fit(torch.compile(Own(), backend="eager"), data)
    data.use_run("lightning_logs/run")
    (figures,) = new_trainer().test(torch.compile(Own(), backend="eager"), data)
    assert figures["test_accuracy"] == project.status("lightning_logs/run")["rounds"][-1]["metrics"]["accuracy"]


def test_a_run_goes_on_when_a_part_is_compiled_midway(project, encoder):
    run_rounds(Own(), new_data(encoder), human=8, rounds=1)
    model = Own()
    model.layer = torch.compile(model.layer, backend="eager")
    run_rounds(model, new_data(encoder), human=16, rounds=2)
    Predictor("run", plain := Own(), round=2)
    assert held_by(plain) == project.weights()


def test_a_schedule_that_needs_steps_survives_the_fit_with_none(project, encoder):
    class OneCycle(Own):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            steps = self.trainer.estimated_stepping_batches
            return [optimizer], [torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)]

    model = OneCycle()
    assert run_rounds(model, new_data(encoder)).state == "done" and "configure_optimizers" not in vars(model)


def test_a_modules_own_hooks_and_callbacks_do_not_get_in_the_way(project, encoder):
    class Hooked(Own):
        def configure_callbacks(self):
            return LambdaCallback()

        def on_save_checkpoint(self, saved):
            saved["first"] = saved.get("optimizer_states")[0]

    for _ in range(2):  # the second only loads the weights
        run_rounds(model := Hooked(), new_data(encoder), lambda: new_trainer(val_check_interval=10))
        assert held_by(model) == project.weights()


def test_subclasses_may_override_steps_and_hooks(project, encoder):
    class Stepping(TextClassifier):
        def validation_step(self, batch, batch_index):
            self.log("mine", 1.0, batch_size=1)

    class Watching(TextClassifier):
        def configure_callbacks(self):
            return EarlyStopping("val_loss")

    class Data(ActiveDataModule):
        def prepare_data(self):
            pass

        def setup(self, stage):
            pass

    for kind in (Stepping, Watching):
        model = kind(torch.nn.Linear(3, 3), counts_of)
        run_rounds(model, new_data(encoder, collate=None), human=9, rounds=1, run_dir=kind.__name__)
    (rows,) = new_trainer().predict(model, torch.utils.data.DataLoader(["late parcel"]))
    assert rows[0]["prediction"] in LABELS
    data = new_data(encoder)
    data.__class__ = Data
    for _ in range(2):
        new_trainer(callbacks=[Annotation(GoldLabels()), BudgetDecay(8, rounds=1)]).fit(model := Own(), data)
    assert new_trainer().test(model, data) == [{"test_accuracy": 1}]


def test_an_average_of_weights_is_not_replaced_by_a_checkpoint(project, encoder):
    ends = []
    watcher = LambdaCallback(on_fit_end=lambda trainer, module: ends.append(held_by(module)))

    def make_trainer():
        callbacks = [StochasticWeightAveraging(0.1, 2), ModelCheckpoint(monitor="val_loss"), watcher]
        return new_trainer(max_epochs=4, enable_checkpointing=True, callbacks=callbacks)

    model = BestAtSecond()
    run_rounds(model, new_data(encoder), make_trainer, rounds=1)
    assert project.weights() == ends[-1] != model.best[-1]


def test_ctrl_c_is_an_interrupt_and_can_come_again(project, encoder, request):
    handler = signal.default_int_handler
    request.addfinalizer(functools.partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler)))
    interrupt = LambdaCallback(on_train_start=lambda *_: signal.raise_signal(signal.SIGINT))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_rounds(Own(), new_data(encoder), callbacks=[interrupt])
    assert signal.getsignal(signal.SIGINT) == handler and project.status()["reason"] == "Interrupted."


def test_what_cannot_work_is_refused_before_anybody_is_asked(project, encoder):
    class WithSteps(Own):
        def configure_callbacks(self):
            return BudgetDecay(5)

    with pytest.raises(InputError, match="LearningRateFinder"):
        run_rounds(Own(), new_data(encoder), lambda: new_trainer(callbacks=[LearningRateFinder()]))
    with pytest.raises(InputError, match="configure_callbacks returns BudgetDecay"):
        run_rounds(WithSteps(), new_data(encoder))
    with pytest.raises(InputError, match="none of the callbacks"):
        new_trainer().fit(Own(), new_data(encoder))
    with pytest.raises(InputError, match="TextClassifier"):
        run_rounds(torch.nn.Linear(3, 3), new_data(encoder))
    with pytest.raises(InputError, match="each fit needs a new one"):
        TextClassifier(Own(), optimizer=torch.optim.SGD(Own().parameters()))
    assert not Path("run").exists()


def test_evaluate_and_certify_take_the_trainers_callbacks(project, encoder):
    class Late(Own):
        def setup(self, stage):
            if not hasattr(self, "extra"):
                self.extra = torch.nn.Linear(3, 3)

    def expert(text):
        asked.append(text)
        return gold[text]

    def make_trainer():
        return new_trainer(callbacks=[Annotation(expert)])

    asked = []
    gold = {row["text"]: row["label"] for row in project.rows}
    run_rounds(Late(), new_data(encoder))
    evaluation = evaluate(Late(), new_data(encoder), make_trainer, run_dir="run", items=30)
    assert evaluation.items == 30 and asked
    assert str(evaluation) == repr(evaluation) and "30 random texts" in str(evaluation) and len(str(evaluation)) < 3000
    model = Late()
    options = {"accuracy": 0.95, "output": "final.csv", "run_dir": "run", "load_weights": True}
    certificate = certify(model, new_data(encoder), make_trainer, **options)
    assert certificate.is_reached and certificate.statement in repr(certificate) and len(set(asked)) == len(asked)
    assert [row["final_label"] for row in read_csv("final.csv")] == list(gold.values())
    assert held_by(model) == project.weights()


def test_dolly_names_its_base_and_a_shipped_config(project):
    for dolly, base in (("3b", "2.8"), ("7b", "6.9"), ("12b", "12")):
        project.fit("--config", f"student/dolly-v2-{dolly}", code=2)
        assert f"Pythia {base}B" in project.err and f"--config student/pythia-{base}b" in project.err
        project.fit("--config", f"student/pythia-{base}b", "--print_config")
        assert f"name: EleutherAI/pythia-{base}b" in project.out
