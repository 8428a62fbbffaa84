"""A program's own objects: tables and functions for the Lightning parts, and Lightning parts for a `Project`."""

import pickle
from pathlib import Path

import datasets
import pandas as pd
import pytest
from lightning.pytorch.loggers import CSVLogger

from imfl_pl import (
    ActiveDataModule,
    Classification,
    EmbeddingProbe,
    InputError,
    LoRAModule,
    Predictor,
    Project,
    TunedEncoder,
    fit_rounds,
)
from imfl_pl.annotators import GoldLabels, ReplayAnnotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from tests.conftest import LABELS, label_of, make_rows
from tests.own_project import Own, collate, held_by, new_data, new_trainer, run_rounds

TABLES = {"frame": pd.DataFrame, "dataset": datasets.Dataset.from_list}


def fit(pool, encoder, annotation, run_dir="run", llm=0, **options):
    data = ActiveDataModule(pool, Classification("?", LABELS), encoder=encoder, **options)
    return fit_rounds(EmbeddingProbe(), data, callbacks=[annotation, BudgetDecay(9, llm, rounds=1)], run_dir=run_dir)


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_the_run_of_its_file_and_keeps_its_columns(project, encoder, kind):
    table = TABLES[kind]([row | {"year": 2000 + number} for number, row in enumerate(project.rows)])
    options = {"llm": 20, "id_column": "id", "label_column": "label", "test_fraction": 0.2}
    of_file = fit("pool.csv", encoder, Annotation(GoldLabels(), ReplayAnnotator("recorded.csv")), "file", **options)
    for _ in range(2):
        status = fit(table, encoder, Annotation(GoldLabels(), ReplayAnnotator(table)), **options)
    assert (status.labels, status.rounds) == (of_file.labels, of_file.rounds)
    assert project.weights() == project.weights("file") and len(list(Path("run/tables").iterdir())) == 1
    assert [row["year"] for row in project.export("--all")] == [str(2000 + number) for number in range(120)]
    assert Predictor("run").test() == status.rounds[-1]["metrics"]
    assert Predictor("run").test(TABLES[kind](make_rows(30, seed=1)))["accuracy"] > 0.5


def test_a_list_is_a_pool_and_functions_label_it(project, encoder):
    def my_llm(text):
        return f"The answer is {label_of(text)}."

    texts = [row["text"] for row in project.rows]
    assert fit([*texts, None, ""], encoder, Annotation(label_of, my_llm), llm=20).labels == {"human": 9, "llm": 20}
    rows = project.export()
    assert {row["annotator"] for row in rows} == {"label_of", "my_llm"}
    assert all(row["label"] == label_of(row["text"]) for row in rows)


def test_a_config_names_a_function_and_a_wrong_annotator_is_not_told_to_be_one(project):
    project.fit("--annotation.llm", "OpenAIAnnotator", "--annotation.llm.temperature", "hot", code=2)
    assert "temperature" in project.err and "callable" not in project.err.lower()
    project.config["annotation"]["llm"] = "tests.conftest.label_of"
    project.fit()
    assert "label_of" in {row["annotator"] for row in project.export()}


def test_what_is_no_table_and_no_annotator_is_named(project, encoder):
    for pool, found in (
        ([1, 2], "holds '?1"),
        ({"text": ["a"]}, "got a dict"),
        (pd.DataFrame(), "0 rows"),
        (["pool.csv", "recorded.csv"], "names files"),
    ):
        with pytest.raises(InputError, match=found):
            fit(pool, encoder, Annotation(label_of))
    with pytest.raises(InputError, match="GoldLabels is a class"):
        Annotation(GoldLabels)


@pytest.mark.parametrize("kind", ["own", "probe", "tuned", "lora"])
def test_a_used_predictor_can_be_pickled(project, english_encoder, tiny_model, kind):
    model = {"own": Own, "probe": EmbeddingProbe, "tuned": TunedEncoder, "lora": lambda: LoRAModule(tiny_model())}[
        kind
    ]()
    data = new_data(english_encoder, collate=collate if kind == "own" else None)
    run_rounds(model, data, human=9, rounds=1)
    predictor = Predictor("run", model if kind == "own" else None, round=1)
    predictor.predict_file("pool.csv", "predicted.csv")
    texts = ["late parcel", "an invoice"]
    assert pickle.loads(pickle.dumps(predictor)).predict(texts) == predictor.predict(texts)


def test_a_project_takes_the_users_module_and_trainer(project, encoder):
    def make_trainer():
        return new_trainer(logger=CSVLogger("logs"), callbacks=[BudgetDecay(24, rounds=2)])

    frame = pd.DataFrame(project.rows).drop(columns="label")
    model = Own()
    parts = {"make_trainer": make_trainer, "collate": collate, "expert": label_of}
    own = Project(frame, "?", LABELS, "run", {"data.encoder": encoder}, model=model, **parts)
    assert own.fit().labels == {"human": 24, "llm": 0} and held_by(model) == project.weights()
    assert len(list(Path("logs").rglob("metrics.csv"))) == 1
    with pytest.raises(InputError, match="another process"):
        own.label()

    with pytest.raises(InputError, match="trained by your own code"):
        Project.open("run").fit(label_of)
    with pytest.raises(InputError, match="trained by your own code"):
        Project(frame, "?", LABELS, "run", {"data.encoder": encoder})
    own.predict(frame, round=1)
    assert held_by(model) == project.weights()
    later = Project.open("run", model=Own(), **parts)
    truth = frame["text"].map(label_of)
    assert later.predict(frame)["prediction"].tolist() == truth.tolist()
    assert later.evaluate(items=20).accuracy.value == later.evaluate_on(make_frame(30)).accuracy.value == 1
    assert later.certify(0.9).table["final_label"].tolist() == truth.tolist()
    project.imfl("fit", "--run_dir", "run", "--model", "EmbeddingProbe")
    assert project.status()["budget"] == {"human": 24, "llm": 0}


def test_a_projects_callbacks_leave_the_saved_annotators(project):
    project.use_eeq()
    project.fit()
    Project.open("run", callbacks=[Annotation(label_of), Acquisition(), BudgetDecay(14, 24, rounds=4)]).fit()
    saved = Path("run/config.yaml").read_text()
    assert all(words in saved for words in ("ReplayAnnotator", "GoldLabels", "EEQ", "human: 14"))


def test_a_shuffled_frame_with_half_an_emoji_keeps_its_own_columns(project, encoder):
    frame = pd.DataFrame(project.rows).sample(frac=1, random_state=0)
    frame["note"] = pd.Series("a \ud83d", frame.index, dtype=object)
    fit(frame, encoder, Annotation(label_of))
    row = project.export("--all")[0]
    assert row["note (input)"] == "a ?" and not any("index" in name for name in row)


def make_frame(count):
    return pd.DataFrame(make_rows(count, seed=1))


def test_a_project_refuses_a_key_that_an_object_would_overrule(project, encoder):
    def build(config, **parts):
        return Project("pool.csv", "?", LABELS, "run", {"data.encoder": encoder} | config, **parts)

    for key, parts in {
        "budget.human": {"callbacks": [BudgetDecay(5)]},
        "trainer.max_epochs": {"make_trainer": new_trainer},
        "model.l2": {"model": Own()},
    }.items():
        with pytest.raises(InputError, match=f"`config` sets `{key}`"):
            build({key: 1}, **parts)
    with pytest.raises(InputError, match="lambda: Trainer"):
        build({}, make_trainer=new_trainer())
    assert build({"model": Own(), "data.collate": collate, "budget.human": 9}).fit(label_of).state == "done"
