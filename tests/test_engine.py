"""The engine by itself, and the state that it keeps."""

import functools

import pytest
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, MultipleChoice, Tags, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.migrations import OUTPUT_KEYS
from imfl_pl.ledger.report import Report
from imfl_pl.ledger.state import Budget, Key, Outputs, RunState
from imfl_pl.pool.labelled_files import batches_for
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.fit_plan import TrainingOptions
from imfl_pl.rounds.opening import working_on
from imfl_pl.rounds.saved_fits import restore_student, save_fit
from imfl_pl.rounds.schedule import BudgetStep
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.students.prediction import predict
from imfl_pl.tables.read import read_long
from tests.conftest import LABELS


@pytest.fixture
def data(project, encoder):
    task = Classification("?", LABELS)
    return ActiveDataModule("pool.csv", task, label_column="label", test_fraction=0.2, encoder=encoder)


class Centroids(LightningModule):
    def __init__(self, embed):
        super().__init__()
        self.embed, self.centres = embed, torch.nn.Parameter(torch.zeros(len(LABELS), 48))

    def score_items(self, items):
        return torch.from_numpy(self.embed([item.text for item in items])) @ self.centres.T


def test_a_whole_run_needs_no_trainer(project, data, monkeypatch):
    monkeypatch.delattr(Trainer, "fit")
    with working_on("run", data, 0, False) as run:
        model = Centroids(run.embedder.embed)
        steps = (AcquisitionStep(), AnnotationStep(GoldLabels(), GoldLabels()), BudgetStep(12, 24, rounds=3))
        engine, score = Tuning(run, model, TrainingOptions(), *steps), functools.partial(predict, model, task=run.task)

        def train_and_buy():
            restore_student(run, model, plan := engine.fits.plan())
            if plan.makes_a_student:
                vectors = torch.from_numpy(model.embed([example.text for example in plan.training]))
                sums = torch.tensor([example.target for example in plan.training]).T @ vectors
                model.centres.data = torch.nn.functional.normalize(sums)
                save_fit(engine.fits, plan, 1, score, draw=lambda fit, predictions: None)
            engine.query(score)

        engine.start()
        engine.run_rounds(train_and_buy)
    status = project.status()
    assert status["state"] == "done" and project.quotas() == [(6, 8), (3, 8), (3, 8)]
    assert status["rounds"][-1]["metrics"]["accuracy"] > 0.8


def test_an_answer_that_arrives_during_a_fit_is_left_for_the_next(project, data, plans):
    class Colleague(Callback):
        def on_train_end(self, trainer, module):
            if len(plans) == 2:
                late = next(item for item in data.run.pool.sample(50, 1) if item.id not in data.run.ledger.labels())
                data.run.ledger.add_labels([(late, "other", "")], "correction", 1, "ana")

    steps = [Annotation(GoldLabels()), BudgetDecay(12, rounds=1), Colleague()]
    fit_rounds(EmbeddingProbe(), data, callbacks=steps, run_dir="run")
    assert [sum(one.source == "human" for one in plan.training) for plan in plans] == [0, 12, 13]
    with project.ledger() as ledger:
        assert [fit.last_answer for fit in ledger.fits()] == [12, 13]
    assert data.targets is None  # nothing has put the default in its place


def test_state_comes_back_typed_and_model_output_is_no_setting():
    ledger, budget = Ledger(":memory:"), Budget(1, 2, 3, 0, "equal")
    ledger.state.quotas.append({"human": 1, "llm": 1})
    assert (ledger.state.quotas, ledger.state.budget.rounds, ledger.outputs.report) == ([], 0, None)
    ledger.state.budget, ledger.outputs.report = budget, Report(2, stability=0.5)
    ledger.outputs.at(2).watched = {"labels": {"a": "b"}, "kappa": 1.0}
    assert (ledger.state.budget, ledger.outputs.report) == (budget, Report(2, stability=0.5))
    assert [ledger.outputs.at(number).watched["kappa"] for number in (1, 2)] == [None, 1.0]
    keys = [[key for (key,) in ledger._rows(f"SELECT key FROM {table}")] for table in ("settings", "outputs")]
    assert keys == [["budget"], ["report", "watched/2"]]
    with pytest.raises(AttributeError):
        ledger.state.bugdet = budget
    settings, outputs = (
        [one.key for one in vars(kind).values() if isinstance(one, Key)] for kind in (RunState, Outputs)
    )
    outputs += ["evaluation", "certificate"]  # which `Ledger.add_result` writes
    assert set(outputs) == set(OUTPUT_KEYS) and len({*settings, *outputs}) == len(settings) + len(outputs)


def test_a_task_of_ones_own_inherits_no_promise_about_its_reading(project, monkeypatch):
    class Plain(Classification):
        pass

    class Shouting(Classification):
        def texts(self, table, columns):
            return [text.upper() for text in super().texts(table, columns)]

    class Declared(Shouting, caches_rows=True):
        row_by_row = (Shouting.texts, Shouting.gold)

    monkeypatch.setattr("imfl_pl.tables.spool.ROWS_AT_ONCE", 60)
    table = read_long("pool.csv", {"text": ""})
    tasks = [kind("?", LABELS) for kind in (Classification, Plain, Shouting, Declared, Tags)] + [MultipleChoice()]
    assert [task.caches_rows for task in tasks] == [True, False, False, True, True, True]
    assert [len(list(batches_for(task, table))) for task in tasks] == [2, 2, 1, 2, 2, 2]
    assert [len(list(batches_for(task, table, "label", gold=True))) for task in tasks] == [2, 2, 1, 2, 1, 1]
