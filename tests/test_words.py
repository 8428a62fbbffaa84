"""People and models read a text's words, and the user gets their own cells back."""

import json
import random
import runpy
from pathlib import Path

import pytest

from benchmarks.fake_llm import FakeLLM
from imfl_pl import MultipleChoice, Predictor
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.pool.near_copies import originals
from imfl_pl.words import html_as_text, with_emoji_named
from tests.conftest import label_of, read_csv, write_csv
from tests.old_runs import unpack

WORD = (
    '<html><head><style>p {{ margin: 0 }}</style></head><body><!--[if mso]><xml>9</xml><![endif]-->\n<p class="Mso">'
    '<span lang="EN">{}<o:p></o:p></span></p><p>&nbsp;</p></body></html>'
)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (WORD.format("It is <b>late</b>."), "It is late."),
        ("One<br />two<BR>three", "One\ntwo\nthree"),
        ("<ul><li>Fish &amp; chips</li><li>1 &lt; 2</li></ul>", "Fish & chips\n1 < 2"),
        ("<div>From: Ek <ek@example.org></div>", "From: Ek <ek@example.org>"),
        ("&lt;p&gt;It&amp;#39;s late&lt;/p&gt;", "It's late"),
        ("<p>Use <code>&lt;b&gt;x&lt;/b&gt;</code></p>", "Use \uff1cb>x\uff1c/b>"),
        ("CO<sub>2</sub>; a<b and c>d; 10<sup>3</sup>", "CO2; a<b and c>d; 10^3"),
        ("Up 3% &amp; rising\n\n  next", "Up 3% & rising\n\n  next"),
    ],
)
def test_html_is_read_as_its_words(cell, words):
    assert html_as_text(cell) == words


@pytest.mark.parametrize(
    "text",
    [
        "If a < b and c > d,  then\n\nstop",
        "Why is my <div> not centred in a List<int>?",
        "<e1>Rain</e1> causes <e2>floods</e2>, says <USER>",
        "R&D; see ?a=1&copy=2 &notice;",
        '<img src="photo.png">',
    ],
)
def test_other_texts_stay_as_they_are(text):
    assert html_as_text(text) == text


def test_a_second_reading_changes_nothing():
    rng = random.Random(0)
    pieces = [
        "<p>",
        "</p>",
        "<b>",
        "</b>",
        "&lt;b&gt;",
        "&lt;/b&gt;",
        "&amp;",
        "&nbsp;",
        "<",
        ">",
        " ",
        "\n",
        "a",
        "<!--",
        "-->",
    ]
    for _ in range(3000):
        words = html_as_text("".join(rng.choices(pieces, k=rng.randint(1, 12))))
        assert words and html_as_text(words) == words


def test_the_options_of_a_question_keep_their_lines():
    text = "<p>Which tag breaks a line?</p>\n\nA. <br>\nB. <p>"
    assert MultipleChoice().words_of(text) == "Which tag breaks a line?\n\nA. <br>\nB. <p>"


def test_an_encoder_tells_emoji_apart_unless_its_run_began_without_that(english_encoder):
    assert with_emoji_named("Ok\U0001f44e\U0001f3fd é").split() == ["Ok", "thumbs", "down", "sign", "é"]
    embedder = Embedder(english_encoder)
    texts = ["parcel \U0001f621", "parcel \U0001f60a"]
    first, second = embedder.embed(texts)
    assert (first == second).all()
    embedder.follow(None)
    first, second = embedder.embed(texts)
    assert abs(first - second).max() > 0.01


def test_a_text_with_another_emoji_is_no_copy():
    learnt = ("Monday again \U0001f621", "New menu \U0001f60a")
    assert originals(("Monday again \U0001f60a", "MONDAY again! \U0001f621"), learnt) == [[], [0]]


def in_html(project):
    rows = [row | {"text": WORD.format(row["text"])} for row in project.rows]
    write_csv("pool.csv", rows)
    return [row["text"] for row in rows]


def test_a_run_on_html_is_the_run_on_its_words_and_gives_the_cells_back(project):
    with FakeLLM(label_of) as server:
        project.use_server(server)
        project.fit(run="plain")
        cells = in_html(project)
        project.fit()
    assert "the HTML of 120 rows is read as its words" in project.err
    assert project.weights() == project.weights("plain")
    with project.ledger() as ledger:
        assert not any("<" in answer.prompt + answer.item.text for answer in ledger.answers())
    assert [row["text"] for row in project.export("--all")] == cells
    exported = project.export()
    assert {row["text"] for row in exported} < set(cells)
    project.import_rows([exported[0] | {"label": "other" if exported[0]["label"] != "other" else "billing"}])
    assert project.status()["other_answers"]["corrections"] == 1 and "changed text" not in project.err
    project.fit("--data.keep_html", "true", code=2)
    assert "`data.keep_html` was false" in project.err
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert [row["text"] for row in read_csv("out.csv")] == cells
    Path("pool.csv").unlink()
    Path("run/pool.arrow").unlink()
    assert len(project.export()) == len(exported)


@pytest.mark.parametrize("keep_html", [False, True])
def test_sheets_predictors_and_exported_models_read_as_the_run_does(project, keep_html):
    cell = in_html(project)[0] + " \U0001f621"
    project.config["annotation"]["llm"] = None
    project.config["budget"]["llm"] = 0
    project.fit("--data.keep_html", keep_html, "--annotation.human", "Sheet", run="asking", code=75)
    assert ("<p" in Path("asking/sheets/round-1.csv").read_text()) == keep_html
    project.fit("--data.keep_html", keep_html)
    as_html, as_words = Predictor("run").probabilities([cell, html_as_text(cell)])
    assert (as_html == as_words) != keep_html
    project.imfl("export", "run", "--model", "model")
    (answer,) = runpy.run_path("model/predict.py")["Model"]().predict([cell])
    assert answer["probabilities"] == pytest.approx(as_html, abs=1e-4)
    assert json.loads(Path("model/settings.json").read_text())["names_emoji"]


def test_a_label_is_exported_beside_the_cell_that_it_was_given_for(project):
    in_html(project)
    project.config["data"]["id_column"] = "id"
    project.fit()
    labelled = project.export()[0]
    rewritten = {"text": "<p>hello question about nothing</p>"}
    write_csv("pool.csv", [row | rewritten if row["id"] == labelled["id"] else row for row in read_csv("pool.csv")])
    project.fit()
    assert project.export()[0]["text"] == html_as_text(labelled["text"])


def test_an_earlier_releases_run_reads_its_texts_as_it_did(project):
    old = unpack("format_6", project)
    old.imfl("fit", "--run_dir", "runs/checked")
    predictor = Predictor("runs/checked")
    as_html, as_words = predictor.probabilities(["<p>late parcel</p>", "late parcel"])
    assert as_html != as_words and not predictor.embedder.recipe.names_emoji
