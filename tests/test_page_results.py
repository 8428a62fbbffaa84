"""The Results view: its figures and their words, its downloads, and trying the model."""

import csv
import io
import json
import re
from pathlib import Path
from typing import get_args

import openpyxl
import pytest
from playwright.sync_api import expect

from imfl_pl import Project
from imfl_pl.items import Purpose
from imfl_pl.label_files.every_answer import HOW_GIVEN
from imfl_pl.page.views.trying import MOST_CHARACTERS
from imfl_pl.stats.estimate import Estimate
from tests.conftest import LABELS, WORDS, label_of, make_rows, overlapping_rows, read_csv, write_csv
from tests.page import NOT_PLAIN, browser_context, check_view, colleague, page_of, retype
from tests.tasks import CASES
from tests.test_page_browser import opened


def finish(expert):
    return expert.label(label_of)


def fetched(expert, name):
    return expert.client.get("download", params={"file": name})


def rows_in(reply, separator=","):
    return list(csv.DictReader(io.StringIO(reply.raise_for_status().content.decode("utf-8-sig")), delimiter=separator))


def test_the_figures_are_plain_and_the_downloads_are_the_users_file_as_it_stands(project):
    rows = [row | {"shop": f"shop {place}"} for place, row in enumerate(make_rows(90))]
    rows[-1]["text"] = ""
    project.use_rows(rows, human=15, llm=0, rounds=1)
    write_csv("pool.csv", rows, delimiter=";")
    project.config["annotation"] = {"human": "GoldLabels"}
    project.fit()
    with page_of(project) as expert:
        finish(expert)
        results = expert.get("results")
        assert results["shares"] is None
        assert "Your file has 89 texts to label. Rows that are not asked about: 1 empty." in results["messages"]

        expert.post("start", job="evaluate", items=30)
        (skipped,) = expert.label(lambda text: None, 1)
        assert "kept" in expert.post("start", 428, job="none")["costs"][0]
        assert expert.get("state")["job"] == "evaluate"
        expert.post("start", job="none", is_confirmed=True)
        expert.until(lambda state: not state["job"])
        expert.post("start", job="evaluate", items=30)
        finish(expert)
        results = expert.get("results")
        with project.ledger() as ledger:
            (evaluation,) = ledger.evaluations()
        accuracy = results["accuracy"]
        assert f"right on {accuracy['range']}" in evaluation.finding
        assert accuracy["caveats"][0].startswith("You skipped 1 of the 31")
        share = Estimate(**results["shares"]["by_label"]["billing"])
        assert share == Estimate.of(evaluation.truths.count("billing"), 31, 0.9)
        report = re.sub("<(style|svg).*?</\\1>|<[^>]*>", " ", fetched(expert, "evaluate").text, flags=re.DOTALL)
        assert "What to do next" in report and not NOT_PLAIN.findall(report)

        before = Path("run/ledger.sqlite").read_bytes()
        forecast = expert.post("forecast", accuracy=0.9)
        assert expert.post("forecast", accuracy=0.2) == {"low": 0, "high": 0}
        assert "percentage" in expert.post("forecast", 400, accuracy=95)["error"]
        assert Path("run/ledger.sqlite").read_bytes() == before
        expert.post("start", job="certify", accuracy=0.9)
        assert 0 < forecast["low"] <= len(finish(expert)) <= forecast["high"]
        assert "evaluated anew" in expert.post("start", 428, job="fit")["costs"][0]
        assert "certify again" in expert.post("start", 428, job="evaluate", items=60)["costs"][0]

        expert.post("start", job="predict")
        finish(expert)
        for name in ("certify", "predict", "labels"):
            assert [row["shop"] for row in rows_in(fetched(expert, name), ";")] == [row["shop"] for row in rows]
        assert re.fullmatch(r"[01],\d+", rows_in(fetched(expert, "predict"), ";")[0]["confidence"])
        answers = rows_in(fetched(expert, "answers"), ";")
        assert [row["id"] for row in answers if row["status"] == "skipped"] == [skipped["id"]]
        said = expert.get("results")["messages"]

    with page_of(project) as expert:  # which has none of the last one's messages
        finish(expert)
        results = expert.get("results")
        assert results["shares"]["source"] == "certificate"
        assert all(one["low"] <= 1 / 3 <= one["high"] + 0.02 for one in results["shares"]["by_label"].values())
        caveats = results["certificate"]["caveats"]
        assert "Rows left empty: 1 that you skipped" in caveats[0] and "as the truth" in caveats[-1]

        write_csv("pool.csv", rows + [row | {"shop": "new"} for row in make_rows(10, 1)], delimiter=";")
        results = expert.get("results")
        assert (results["files"], results["shares"], results["users_file"]) == ([], None, "edited")
        assert "out of date" in fetched(expert, "predict").text
        assert "Your file has changed" in expert.post("start", 400, job="predict")["error"]
        for job in ("open", "predict"):
            expert.post("start", job=job)
            finish(expert)
        assert len(rows_in(fetched(expert, "predict"), ";")) == 100
        results = expert.get("results")
        said += [
            *caveats,
            *results["advice"],
            results["since_the_evaluation"],
            results["certificate"]["outdated_since"],
        ]
        assert not NOT_PLAIN.findall(" ".join(said))
        Path("pool.csv").unlink()
        assert expert.get("results")["users_file"] == "gone"
        assert {row["label"] for row in rows_in(fetched(expert, "labels"))} == set(LABELS)


def test_a_workbook_keeps_its_links_and_every_answer_has_its_name(project):
    book = openpyxl.Workbook()
    book.active.append(["id", "text", "label"])
    for row in project.rows[:40]:
        book.active.append(list(row.values()))
        book.active.cell(book.active.max_row, 2).hyperlink = f"https://example.org/{row['id']}"
    book.save("pool.xlsx")
    project.config["data"] |= {"pool": "pool.xlsx", "test_fraction": None}
    project.config["budget"] = {"human": 8, "llm": 8, "rounds": 1}
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 1}
    with page_of(project) as ana:
        ana.turn()
        bob = colleague(ana, "bob")
        undone = bob.turn()["id"]
        bob.post("save", kind="answer", id=undone, label="other", note="=first thought")
        bob.post("save", kind="undo", id=undone)
        bob.post("save", kind="answer", id=undone, label=None, note="guidelines unclear")
        (changed,) = ana.label(label_of, 1)
        ana.post(
            "save", kind="change", id=changed["id"], label="other", note="second look", was=label_of(changed["text"])
        )
        while ana.get("state")["job"]:
            for person in (ana, bob):
                turn = person.get("state", labelling=1)["turn"]
                if turn:
                    person.post("save", kind="answer", id=turn["id"], label=label_of(turn["text"]))
        ana.post("start", job="certify", accuracy=0.3)
        finish(ana)
        ana.post("start", job="predict")
        finish(ana)
        for name in ("labels", "predict", "certify"):
            sheet = openpyxl.load_workbook(io.BytesIO(fetched(ana, name).content)).active
            links = [cell.hyperlink.target for row in sheet for cell in row if cell.hyperlink]
            assert links == [f"https://example.org/{row['id']}" for row in project.rows[:40]], name
        assert bob.client.get("download", params={"file": "answers"}).status_code == 403
        downloaded = openpyxl.load_workbook(io.BytesIO(fetched(ana, "answers").content)).active

    answers = project.export("--answers")
    assert downloaded.max_row - 1 == len(answers) == Project.open("run").export_labels("a.jsonl", answers=True)
    noted = [(row["annotator"], row["answer"], row["note"], row["status"]) for row in answers if row["note"]]
    assert noted == [
        ("bob", "other", "'=first thought", "undone"),
        ("bob", "", "guidelines unclear", "skipped"),
        ("ana", "other", "second look", "current"),
    ]
    first, second = (row for row in answers if (row["id"], row["annotator"]) == (changed["id"], "ana"))
    assert (first["status"], second["label_in_view"]) == ("answered again later", first["answer"])
    assert first["how"] != second["how"] and re.fullmatch(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d", first["time_utc"])
    assert {row["annotator"] for row in answers if row["source"] == "llm"} == {"recorded.csv"}
    project.imfl("export", "run", "--output", "x.csv", "--answers", "--all", code=2)


def test_what_is_noticed_in_a_file_is_plain_also_when_it_is_said_again(project, english_encoder):
    rows = [row | {"text": f"{row['text']} café" + " invoice" * 900 * (row["id"] == "r0n1")} for row in make_rows(60)]
    rows += [{"id": f"same{number}", "text": "no text", "label": "other"} for number in range(30)]
    project.use_rows(rows, human=6, llm=0, rounds=1)
    write_csv("tickets.csv", rows, encoding="cp1252")
    project.config["data"] |= {"pool": "tickets.csv", "encoder": english_encoder}
    project.config["annotation"] = {}
    project.fit(code=75)
    assert "`data.encoder_pieces`" in project.err and "set `encoding`" in project.err
    with page_of(project) as expert:
        expert.until(lambda state: expert.site.news.pool_copies)
        said = " ".join(expert.get("results")["messages"])
    assert said.count("tickets.csv") == 1 and str(project.folder) not in said
    for words in ("not UTF-8", "30 rows have the text", "The model reads only", "cuts 1 of"):
        assert words in said
    assert not NOT_PLAIN.findall(said)


def test_every_way_of_answering_has_its_words():
    assert HOW_GIVEN.keys() >= set(get_args(Purpose)) - {"prompt", "prediction"}
    assert list(HOW_GIVEN.values()).count(HOW_GIVEN["bulk"]) == 1


def test_a_forecast_changes_nothing_of_the_certificate(project):
    project.use_rows(overlapping_rows(300), human=40, llm=0, rounds=1)
    project.config["annotation"] = {"human": "GoldLabels"}
    project.fit()
    project.fit(run="other")
    forecast = Project.open("run").forecast()
    low, high = forecast.texts_for(0.9)
    assert forecast.texts_for(0.7)[1] < high < forecast.texts_for(1)[1] == 259  # one text has two rows
    asked = [Project.open(run).certify(0.9, output=f"{run}.csv").asked for run in ("run", "other")]
    assert low <= asked[0] == asked[1] <= high and read_csv("run.csv") == read_csv("other.csv")
    assert Project.open("run").forecast().texts_for(0.9) == (0, 0)


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_the_model_is_tried_on_a_row_of_several_columns(project, tiny_model, name):
    CASES[name].set_up(project, None if CASES[name].probe else tiny_model)
    rows = [json.loads(line) | {"title": "a letter"} for line in Path("pool.jsonl").read_text().splitlines()]
    Path("pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.config["data"]["text_column"] = ["title", "text"]
    project.config["budget"] = {"human": 20, "llm": 0, "rounds": 1}
    project.fit()
    cells = {"title": "a letter", "text": "invoice refund card price", "options": "billing\nshipping"}
    (expected,) = Project.open("run").predict(write_csv("new.csv", [cells])).to_dict("records")
    with page_of(project) as expert:
        columns = [box["column"] for box in expert.get("results")["boxes"]]
        assert columns == list(cells)[: 3 if name == "MultipleChoice" else 2]
        first, *others = expert.post("try", cells=cells)["answers"]
        assert first["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)
        if name != "MultipleChoice":
            assert (first["label"], others) == (expected["prediction"], [])
        else:
            assert {first["label"], others[0]["label"]} == {"A. billing", "B. shipping"}
            assert "has 1 options" in expert.post("try", 400, cells=cells | {"options": "one"})["error"]
        assert "Shorten it" in expert.post("try", 400, cells={"text": "x" * (MOST_CHARACTERS + 1)})["error"]
        assert expert.post("try", 400, cells={"text": " "})["error"] == "Type a text first."


def test_the_view_leads_from_the_last_round_to_the_certified_file(project):
    rare = [f"rare {number}" for number in range(14)]
    project.task["labels"] += [*rare, "the student loan"]
    project.use_rows(make_rows(90), human=15, llm=0, rounds=1)
    project.config["annotation"] = {"human": "GoldLabels"}
    project.fit()
    with page_of(project) as expert, browser_context() as browser:
        finish(expert)
        page = opened(browser, f"{expert.link}#results")
        verdict = page.locator(".verdict")
        expect(verdict).to_contain_text("Not known yet")
        expect(page.get_by_role("link", name="Connect one")).to_have_attribute("href", "#llm")
        expect(page.get_by_role("cell", name="the student loan")).to_be_visible()
        expect(page.get_by_role("cell", name="rare 5")).to_be_hidden()
        page.get_by_role("button", name="Show the 6 between").click()
        expect(page.get_by_role("cell", name="rare 5")).to_be_visible()
        check_view(page)

        page.get_by_label("Your text").fill(" ".join(WORDS["shipping"]))
        page.get_by_role("button", name="Try it").click()
        expect(page.locator(".tried .chip")).to_have_text("shipping")
        confidence = expert.post("try", cells={"text": "late parcel"})

        retype(page.get_by_label("Rows that must be right"), 88)
        retype(page.get_by_label("labels in all"), 44)
        expert.post("budget", human=21)
        expect(verdict).to_contain_text("6 labels to go")
        finish(expert)
        page.get_by_role("button", name="Go to the evaluation").click()
        expect(page.get_by_label("Rows that must be right")).to_have_value("88")
        expect(page.get_by_label("labels in all")).to_have_value("44")
        assert expert.post("try", cells={"text": "late parcel"}) != confidence

        retype(page.get_by_label("Random texts"), 30)
        page.get_by_role("button", name="Evaluate").click()
        page.locator(".question").wait_for()
        asked = len(finish(expert))
        page.goto(f"{expert.link}#results")
        expect(verdict).to_contain_text(re.compile(r"Right on \d+%.*30 random texts.*Certify your file"))
        expect(page.locator(".figure").first).to_contain_text(f"{21 + asked}texts labelled by people")
        page.get_by_role("button", name="Estimate the work").click()
        expect(page.locator("#certificate")).to_contain_text("For 88%, expect to check")
        retype(page.get_by_label("Rows that must be right"), 20)
        expect(page.locator("#certificate")).to_contain_text("20% is proved already")
        retype(page.get_by_label("Rows that must be right"), 88)
        page.get_by_role("button", name="Certify", exact=True).click()
        page.locator(".question").wait_for()
        finish(expert)
        page.goto(f"{expert.link}#results")
        expect(verdict).to_contain_text(re.compile("at least 88%.*the model alone.*labelled and certified"))
        expect(page.locator("#certificate")).to_contain_text("at least 88% of these labels")
        expect(page.get_by_text("from the certificate")).to_be_visible()
        page.get_by_role("button", name="Train again").click()
        page.get_by_role("button", name="Leave it as it is").click()
        check_view(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the certified file").click()
        assert {row["final_label"] for row in read_csv(download.value.path())} == set(LABELS)
