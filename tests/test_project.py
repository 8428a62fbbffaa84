"""`Project`, as a program or a notebook uses it. The expert is simulated."""

import html
import json
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import datasets
import pandas as pd
import pytest

from benchmarks.people.visitor import Visitor
from imfl_pl import InputError, Project, RunStopped, Tags, read_status
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv


class Asked:
    """A function that keeps the texts that it was given."""

    def __init__(self, answer=label_of):
        self.answer = answer
        self.texts = []

    def __call__(self, text):
        self.texts.append(text)
        return self.answer(text)


@pytest.fixture
def frame(project):
    """It has a repeated index, a repeated text, a row with nothing in it and a column of mixed types."""
    texts = [row["text"] for row in make_rows(90)]
    columns = {"body": [*texts, texts[0], None], 7: ["a", 2.5] * 45 + [None] * 2}
    columns["sent"] = [*pd.date_range("2026-01-01", periods=91), None]
    return pd.DataFrame(columns, pd.Index([number // 2 for number in range(92, 0, -1)], name="ticket"))


@pytest.fixture
def start(encoder):
    def start(texts, question="Which team?", labels=LABELS, config=(), **options):
        keys = {"model": "EmbeddingProbe", "data": {"encoder": encoder}, "budget.human": 12, "budget.rounds": 2}
        return Project(texts, question, labels, run_dir="run", config=keys | dict(config), **options)

    return start


def test_a_frame_goes_through_every_step_and_comes_back_with_its_index_and_columns(start, frame):
    before = frame.copy()
    ask = Asked()
    project = start(frame)
    status = project.fit(expert=ask)
    assert (status.state, status.labels["human"]) == ("done", 12)
    assert "12 of 12 human" in status._repr_html_()

    predicted = project.predict(frame)
    assert list(predicted.columns) == [*frame.columns, "prediction", "confidence"]
    pd.testing.assert_frame_equal(predicted[frame.columns], before, check_column_type=False)
    assert list(predicted["prediction"].iloc[:-1]) == [label_of(text) for text in frame["body"].iloc[:-1]]
    assert predicted[["prediction", "confidence"]].iloc[-1].isna().all()

    evaluation = project.evaluate(expert=ask, items=30)
    assert (evaluation.items, evaluation.accuracy.value) == (30, 1)
    assert html.escape(Path(evaluation.html).read_text(encoding="utf-8")) in evaluation._repr_html_()
    assert json.dumps(asdict(evaluation))

    certificate = project.certify(0.9, expert=ask)
    assert certificate.is_reached
    assert certificate.statement in repr(certificate)
    table = certificate.table
    pd.testing.assert_frame_equal(table.drop(columns="final_label"), before, check_column_type=False)
    assert table["final_label"].equals(predicted["prediction"])
    by_person = certificate.table_with_sources.query("label_source == 'human'")
    assert set(by_person["body"]) == set(ask.texts)
    assert len(ask.texts) == len(set(ask.texts))
    pd.testing.assert_frame_equal(frame, before)

    Project.open("run").export("model")
    assert Path("model/predict.py").is_file()


def test_a_run_is_taken_up_again_by_the_same_cell_by_open_and_by_the_command_line(start, frame, project):
    start(frame).fit(expert=label_of)
    ask = Asked()
    start(frame).fit(expert=ask)
    assert not ask.texts
    assert len(list(Path("run/tables").iterdir())) == 1

    Path("run").rename("moved")
    opened = Project.open("moved", {"budget.human": 15})
    assert opened.fit(expert=ask).labels["human"] == 15
    assert len(ask.texts) == 3
    table = opened.certify(0.8, expert=label_of, output="final.csv").table
    assert table.index.equals(frame.index)
    assert list(table["final_label"].iloc[:-1]) == [label_of(text) for text in frame["body"].iloc[:-1]]
    project.imfl("fit", "--run_dir", "moved", "--budget.human", 17, code=75)


@pytest.mark.parametrize("form", ["list", "series", "dataset", "path"])
def test_texts_come_in_any_form(start, project, form):
    rows = make_rows(40)
    texts = [row["text"] for row in rows]
    given = {
        "list": lambda: texts,
        "series": lambda: pd.Series(texts, range(100, 140), name="words"),
        "dataset": lambda: datasets.Dataset.from_list(rows),
        "path": lambda: write_csv("texts.csv", rows, delimiter=";"),
    }[form]()
    run = start(given)
    run.fit(expert=label_of)
    run.export_labels("labels.csv")
    has_own_ids = {row["id"] for row in read_csv("labels.csv")} <= {row["id"] for row in rows}
    assert has_own_ids == (form in ("dataset", "path"))
    for table, column in (run.predict(given), "prediction"), (run.certify(0.8, label_of).table, "final_label"):
        assert list(table["text"]) == texts
        assert list(table[column]) == [row["label"] for row in rows]
        assert table.index[0] == (100 if form == "series" else 0)


def test_with_no_expert_it_waits_for_a_sheet_whose_answers_are_not_asked_for_again(start, frame):
    project = start(frame)
    status = project.fit()
    assert status.state == "waiting"
    rows = read_csv(status.waiting_on)
    rows[0]["label"] = label_of(rows[0]["text"])
    write_csv(status.waiting_on, rows)
    ask = Asked()
    assert project.fit(expert=ask).state == "done"
    assert len(ask.texts) == 11
    assert rows[0]["text"] not in ask.texts
    assert project.evaluate(items=5) is None


def test_an_experts_answers_are_kept_when_the_next_is_no_label(start, frame):
    answers = iter([label_of, lambda text: label_of(text).upper(), lambda text: None, lambda text: "biling"])
    project = start(frame)
    with pytest.raises(InputError, match="'biling' is not a label"):
        project.fit(expert=lambda text: next(answers)(text))
    status = read_status("run")
    assert (status.labels["human"], status.other_answers["skipped"]) == (2, 1)


def test_an_interrupt_keeps_the_answers_and_leaves_the_program_as_it_was(start, frame):
    def tiring(text):
        if read_status("run").labels["human"] == 8:
            raise KeyboardInterrupt
        return label_of(text)

    handler = signal.getsignal(signal.SIGINT)
    project = start(frame)
    with pytest.raises(KeyboardInterrupt):
        project.fit(expert=tiring)
    assert signal.getsignal(signal.SIGINT) == handler
    ask = Asked()
    assert project.fit(expert=ask).state == "done"
    assert len(ask.texts) == 4


def test_a_function_is_the_llm_and_no_text_is_put_to_it_twice(start, frame):
    llm = Asked(lambda text: f"Answer: {label_of(text).title()}")
    project = start(frame, config={"budget.llm": 20, "annotation.llm": llm})
    assert "Cost to expect: not known" in project.plan()
    assert "nothing leaves this machine.\nYour function Asked" in project.plan()
    assert project.fit(expert=label_of).labels == {"human": 12, "llm": 20}
    new = [row["text"] for row in make_rows(10, seed=1)]
    for again in project, Project.open("run", llm=llm):
        assert list(again.predict(new, ask_llm=1)["prediction"]) == [label_of(text) for text in new]
    assert set(new) & set(llm.texts)
    assert len(llm.texts) == len(set(llm.texts))


def test_an_llm_that_names_no_label_is_stopped(start, frame):
    llm = Asked(lambda text: "no idea")
    with pytest.raises(RunStopped, match="no usable answer"):
        start(frame, config={"budget.llm": 40}).fit(expert=label_of, llm=llm)
    assert len(llm.texts) == 12


@pytest.mark.parametrize("task", [(Tags("Which apply?", LABELS), None, {}), ("Which?", LABELS, {"data.task": "Tags"})])
def test_tags_are_answered_with_lists(start, frame, task):
    def tags_of(text):
        return [] if label_of(text) == "other" else [label_of(text)]

    question, labels, config = task
    project = start(frame, question, labels, config | {"budget.llm": 10}, llm=tags_of)
    assert project.fit(expert=tags_of).labels == {"human": 12, "llm": 10}
    assert {"none", "billing"} <= set(project.predict(frame)["prediction"])


def test_labelled_frames_measure_and_correct(start, frame):
    project = start(frame, labels=dict.fromkeys(LABELS, "What it says"))
    project.fit(expert=label_of)
    labelled = pd.DataFrame(make_rows(30, seed=2)).rename(columns={"text": "body"})
    assert project.evaluate_on(labelled).accuracy.value == 1
    text = frame["body"].iloc[3]
    corrections = project.import_labels(pd.DataFrame({"body": [text], "label": ["shipping"]})).corrections
    assert [(one.item.text, one.new) for one in corrections] == [(text, "shipping")]


@pytest.mark.parametrize(("student", "file"), [("TunedEncoder", "predict.py"), ("LoRAModule", "adapter_config.json")])
def test_each_student_is_exported_in_its_own_form(start, frame, tiny_model, student, file):
    keys = {"model": student, "budget.rounds": 1, "trainer.max_epochs": 1, "data.targets": "TwoMeans"}
    if student == "LoRAModule":
        keys["model.name"] = tiny_model()
    project = start(frame, config=keys)
    assert project.fit(expert=label_of).student["model"] == student
    assert project.export("model").startswith("Wrote the model to model.")
    assert Path("model", file).is_file()


def test_columns_that_parquet_cannot_hold_come_back_as_they_were(start, frame):
    frame["band"] = pd.cut(range(len(frame)), 3)
    frame["kind"] = pd.Categorical(frame[7])
    frame["extra"] = [{}] * len(frame)
    frame.index = [1, "a"] * 46
    project = start(frame)
    project.fit(expert=lambda text: pd.NA if text.endswith("1") else label_of(text))
    pd.testing.assert_frame_equal(project.predict(frame)[frame.columns], frame, check_column_type=False)
    assert len(project.predict(frame["body"].unique())) == 91


def test_an_index_of_consecutive_ids_names_the_texts_as_the_frame_grows(start, project):
    whole = pd.DataFrame(make_rows(60)).assign(id=range(100, 160)).set_index("id")[["text"]]
    start(whole.drop(index=[101, 105])).fit(expert=label_of)
    grown = start(whole)
    grown.fit(expert=label_of)
    (correction,) = grown.import_labels(pd.DataFrame({"id": [105], "label": ["billing"]})).corrections
    assert correction.item.text == whole.loc[105, "text"]


def test_an_opened_run_takes_tables_in_its_config_and_needs_none_for_its_results(start, frame, project):
    start(frame).fit(expert=label_of)
    known = pd.DataFrame(make_rows(6, seed=3)).rename(columns={"text": "body"})
    assert Project.open("run", {"data.initial_labels": known}).fit(expert=label_of).other_answers["initial"] == 6
    Path("run/config.yaml").write_text("budget: [")
    assert len(project.export()) == 18
    project.imfl("predict", "run", "--input", "pool.csv", "--text_column", "text", "--output", "out.csv")


def test_a_run_keeps_its_student_where_none_is_named(start, frame, encoder):
    start(frame, config={"model.l2": 0.5}).fit(expert=label_of)
    settings = Project(frame, "Which team?", LABELS, "run").settings()
    assert (settings.model.hparams.l2, settings.datamodule.embedder.name) == (0.5, encoder)


def test_a_key_variable_stays_with_its_server_in_whatever_order_they_are_named(start, frame):
    llm = {"class_path": "OpenAIAnnotator", "init_args": {"api_key_env": "MINE", "base_url": "http://127.0.0.1:9/v1"}}
    assert start(frame, config={"annotation.llm": llm}).settings().annotation.llm.api_key_env == "MINE"


def test_a_column_of_the_users_that_has_our_name_is_kept(start, frame):
    project = start(frame)
    project.fit(expert=label_of)
    predicted = project.predict(frame.assign(prediction="mine"), probabilities=True)
    assert set(predicted["prediction (input)"]) == {"mine"}
    assert project.predict(predicted).columns.is_unique
    assert list(predicted.columns[-5:]) == ["prediction", "confidence", *(f"p_{label}" for label in LABELS)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": "billing, shipping"}, "Give a list"),
        ({"labels": None}, "Give a list"),
        ({"labels": pd.Series(["a", None, "b"]).unique()}, "missing value"),
        ({"config": {"budget.humans": 5}}, "Did you mean `budget.human`"),
        ({"config": {"model.rank": 5}}, "not a key of EmbeddingProbe"),
        ({"texts": [{"text": "a"}]}, "Give strings"),
        ({"texts": []}, "0 rows"),
        ({"texts": 7}, "got a"),
        ({"texts": pd.DataFrame({"a": ["one two", "three"], "b": ["four five", "six"]})}, "data.text_column"),
        ({"llm": "gpt"}, "Give a function"),
    ],
)
def test_bad_input_is_refused_at_once(start, frame, arguments, message):
    with pytest.raises(InputError, match=message):
        start(**{"texts": frame} | arguments)
    assert not Path("run/ledger.sqlite").exists()


SCRIPT = """
import json, sys
from imfl_pl import Project
project = Project("pool.csv", "Which team?", ["billing", "shipping", "other"], "run", json.loads(sys.argv[1]))
print("Labels given:", project.label(port=0, browser=False).labels["human"])
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_labels_on_the_page_until_it_is_interrupted(project, encoder):
    Path("script.py").write_text(SCRIPT)
    keys = {"model": "EmbeddingProbe", "data.encoder": encoder, "budget.human": 6, "budget.rounds": 1}
    with subprocess.Popen([sys.executable, "script.py", json.dumps(keys)], stdout=subprocess.PIPE, text=True) as script:
        try:
            link = next(line for line in script.stdout if line.startswith("http://127.0.0.1"))
            assert len(Visitor(link.strip(), patience=200).label(label_of, 6)) == 6
        finally:
            script.send_signal(signal.SIGINT)
        assert "Labels given: 6" in script.communicate()[0]
