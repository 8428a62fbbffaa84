"""What `init`, `plan` and `fit` find out about the data."""

import io
import json
from pathlib import Path

import pytest
import yaml
from sentence_transformers import SentenceTransformer

from benchmarks.fake_llm import FakeLLM
from imfl_pl.encoders import limit as limits
from imfl_pl.encoders.limit import encoder_limit
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.pool.text_limits import Checked, findings
from tests.conftest import label_of, read_csv, write_csv
from tests.tasks import CASES
from tests.test_saved_files import workbook


def test_the_encoders_cut_is_where_its_vectors_stop_changing(english_encoder):
    model, limit = SentenceTransformer(english_encoder), encoder_limit(english_encoder, Recipe())
    for count in (20, 21, 22, 23):
        one, other = ("private " * count + word for word in ("refund", "parcel"))
        assert (limit.part_read(one) != one) == (abs(model.encode(one) - model.encode(other)).max() == 0)


def test_plan_fit_and_predict_say_how_many_texts_each_model_cuts(project, english_encoder, tiny_model):
    rows = [row | {"text": "private " * 30 * (n < 30) + row["text"]} for n, row in enumerate(project.rows)]
    project.use_rows(rows, rounds=1)
    project.config["data"] |= {"encoder": english_encoder, "encoder_pieces": 1}
    cuts = [
        "24 tokens, and so cuts 30 of the 120 texts. 30 of them are then the same",
        "200 characters, from the start and the end, and so cuts 30 ",
    ]
    with FakeLLM(label_of) as server:
        project.use_server(server, max_text_characters=200)
        project.fit(command="plan")
        assert all(cut in project.out for cut in cuts)
        project.fit()
        assert all(cut in project.err for cut in cuts)
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert cuts[0] in project.err
    project.fit("--data.encoder_pieces", 3, "--annotation.llm", "null", command="plan", run="other")
    assert "reads up to 72 tokens, and cuts 0 of the 120 texts" in project.out
    project.use_lora(tiny_model(), max_text_tokens=40)
    project.fit("--annotation.llm", "null", command="plan", run="other")
    assert "The student llama reads only the first 40 tokens, and so cuts 30 of" in project.out


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("refund payment card", ""),
        ("บัตรของฉันยังไม่มา", "cannot read 30 of the 30"),
        ("нет карт, нет плат", "cannot read 30 of the 30"),
        ("refund meine karte bitte card", "a language that it does not know"),
    ],
)
def test_texts_that_the_encoder_cannot_read(english_encoder, text, finding):
    found = findings(encoder_limit(english_encoder, Recipe()), Checked([text] * 30, 30))
    assert len(found) == bool(finding) and all(finding in line and "`data.encoder`" in line for line in found)


@pytest.mark.parametrize(("text", "is_foreign"), [("refund payment card", False), ("bitte meine karte sperren", True)])
def test_init_writes_an_encoder_that_reads_the_texts(project, english_encoder, encoder, monkeypatch, text, is_foreign):
    monkeypatch.setattr(limits, "DEFAULT_ENCODER", english_encoder)
    monkeypatch.setattr(limits, "MULTILINGUAL_ENCODER", encoder)
    write_csv("mine.csv", [{"text": f"{text} {number}"} for number in range(30)])
    project.imfl("init", "mine.csv", "--instruction", "Which?", "--labels", "a,b")
    written = yaml.safe_load(Path("imfl.yaml").read_text())
    assert written["data"]["encoder"] == (encoder if is_foreign else english_encoder)
    assert written["model"]["class_path"] == "TunedEncoder"


def test_a_pool_that_is_partly_in_another_language_needs_another_encoder(english_encoder):
    limit = encoder_limit(english_encoder, Recipe())
    english = ["refund payment card parcel"] * 80
    assert not findings(limit, Checked([*english, *["bitte meine karte sperren"] * 2], 82))
    (found,) = findings(limit, Checked([*english, *["bitte meine karte sperren"] * 20], 100))
    assert "language of 20 of the 100 texts" in found and "multilingual" in found


def test_a_count_from_a_sample_has_its_interval():
    assert "10 of 100 texts drawn at random (of all 5,000: 5.5% to 17.4%" in Checked([""] * 100, 5000).share(10)


def test_init_takes_the_obvious_worksheet_and_id_and_offers_the_other_columns(project, english_encoder, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    rows = [[1000 + n, row["text"], "mail"] for n, row in enumerate(project.rows)]
    workbook("t.xlsx", Notes=[["Exported in May"]], Tickets=[["Ticket #", "Message", "Channel"], *rows])
    flags = ["--instruction", "Which?", "--labels", "a,b", "--encoder", english_encoder]
    project.imfl("init", "t.xlsx", *flags)
    assert "cuts 0 of the 120 texts" in project.err and "Not used: 'Channel'" in project.err
    Path("imfl.yaml").write_text(Path("imfl.yaml").read_text().replace("# context_columns", "context_columns"))
    project.imfl("fit", "--config", "imfl.yaml", "--run_dir", "run", "--annotation.human.format", "csv", code=75)
    assert {(row["id"][:1], row["Channel"]) for row in read_csv("run/sheets/round-1.csv")} == {("1", "mail")}
    workbook("two.xlsx", May=[["Message"], ["a b"]], June=[["Message"], ["c d"]])
    project.imfl("init", "two.xlsx", *flags, "--output", "two.yaml", code=2)
    assert "--worksheet" in project.err


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("Classification", []),
        ("Tags", ["--task", "Tags"]),
        ("MultipleChoice", []),
        ("FreeText", ["--final_marker", "####"]),
    ],
)
def test_init_writes_every_kind_of_task(project, encoder, tiny_model, name, flags):
    CASES[name].set_up(project)
    project.imfl("init", "pool.jsonl", "--instruction", "Which?", "--encoder", encoder, "--human", "GoldLabels", *flags)
    assert yaml.safe_load(Path("imfl.yaml").read_text())["data"]["task"]["class_path"] == name
    student = [] if CASES[name].probe else ["--model.name", tiny_model(), "--trainer.max_epochs", 1]
    student += ["--data.task.max_answer_tokens", 8] * (name == "FreeText")
    project.imfl(
        "fit", "--config", "imfl.yaml", "--run_dir", "run", "--budget", json.dumps({"human": 6, "rounds": 1}), *student
    )
    assert all(row["label"].lstrip("'") == CASES[name].answer(row["text"]) for row in project.export())


def test_init_writes_no_config_that_plan_would_refuse(project):
    write_csv("mine.csv", [{"text": text, "label": label} for text, label in ("ax", "ay", ("b", ""))])
    project.imfl("init", "mine.csv", "--instruction", "Which?", code=2)
    assert "row 3 gives 'a' a second label" in project.err and not Path("imfl.yaml").exists()


def test_initial_labels_of_one_text_must_agree_however_it_is_spaced(project):
    write_csv("known.csv", [{"text": "my  parcel", "label": "billing"}, {"text": "my parcel", "label": "shipping"}])
    project.fit("--data.initial_labels", "known.csv", code=2)
    assert "row 3 gives 'my parcel' a second label" in project.err
