"""One rule says when a result is out of date: for `status`, `predict`, the model's card and the page."""

import os
from pathlib import Path

import pytest

from imfl_pl import Predictor
from tests.conftest import LABELS, make_rows, overlapping_rows, read_csv, write_csv
from tests.page import edit_task, page_of
from tests.test_certify import certify
from tests.test_evaluate import evaluated, predict


@pytest.fixture
def checked(project, english_encoder):
    project.use_rows(make_rows(150), human=15, llm=0, rounds=1)
    project.config["data"]["encoder"] = english_encoder
    project.fit()
    certify(project)
    project.fit()
    evaluated(project, "--items", 30)
    certify(project)
    write_csv("new.csv", make_rows(9, 1))
    assert [line.split()[0] for line in project.status()["advice"][-2:]] == ["Evaluated:", "Certified"]
    return project


def change_guidelines(project):
    project.fit("--data.task.guidelines", "Refunds are shipping.")


def describe_a_label(project):
    project.fit("--data.task.descriptions", "{other: greetings only}")


def merge_labels(project):
    project.fit("--data.task.labels", "[money, other]", "--data.task.renamed", "{billing: money, shipping: other}")


def repeat_a_row(project):
    write_csv("pool.csv", project.rows + project.rows[:1] * 40)
    project.fit()


def add_rows_and_run_nothing(project):
    write_csv("pool.csv", project.rows + make_rows(30, 2))


def correct_an_evaluated_text(project):
    with project.ledger() as ledger:
        answer = ledger.truths()[ledger.evaluations()[-1].ids[0]]
    project.import_rows([{"text": answer.item.text, "label": next(x for x in LABELS if x != answer.label)}])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (change_guidelines, "the guidelines changed"),
        (describe_a_label, "the guidelines changed"),
        (merge_labels, "renamed, merged or dropped 'billing', 'shipping'"),
        (repeat_a_row, "the pool's rows changed"),
        (add_rows_and_run_nothing, "the pool's file changed"),
        (correct_an_evaluated_text, "the person"),
    ],
)
def test_every_place_gives_the_same_reason(checked, change, reason):
    change(checked)
    of_evaluation, of_certificate = checked.status()["advice"][-2:]
    assert of_evaluation.startswith("Since the last evaluation") and reason in of_evaluation
    assert "is out of date" in of_certificate and reason in of_certificate
    predict(checked, "--min_precision", 0.8, code=2)
    assert reason in checked.err
    if change is change_guidelines:
        checked.imfl("export", "run", "--model", "model")
        card = Path("model/README.md").read_text()
        assert "has not been evaluated" in card and reason in card


def test_what_changes_nothing_outdates_nothing(checked):
    before = checked.status()["advice"]
    os.utime("pool.csv", (1, 1))
    assert checked.status()["advice"] == before
    write_csv("pool.csv", checked.rows[::-1])
    checked.fit("--data.task.instruction", "Which of our teams?", "--reworded", True)
    assert checked.status()["advice"] == before


def test_a_certified_file_that_is_edited_or_deleted_is_not_vouched_for(checked):
    write_csv("final.csv", read_csv("final.csv")[1:])
    assert "that file has been edited" in checked.status()["advice"][-1]
    Path("final.csv").unlink()
    assert "that file is no longer there" in checked.status()["advice"][-1]


def test_a_student_that_waits_to_learn_new_names_is_said_to(project):
    project.config["annotation"] = {"human": "Sheet"}
    project.use_rows(make_rows(120), human=12, llm=0, rounds=2)
    project.fit(code=75)
    write_csv(sheet := "run/sheets/round-1.csv", [r | {"label": project.gold[r["text"]]} for r in read_csv(sheet)])
    project.fit(code=75)
    project.task |= {"labels": ["money", "shipping", "other"], "renamed": {"billing": "money"}}
    project.fit(code=75)
    status = project.status()
    assert list(status["by_label"]) == project.task["labels"] and "billing" not in str(status["report"])
    assert "money, shipping, other" in Path("run/sheets/how-to-label.txt").read_text()
    assert any("The student is out of date" in line for line in status["advice"])
    predict(project, file="pool.csv")
    assert "Since this student was trained, the task renamed" in project.err


def test_the_page_serves_only_what_is_current(project):
    project.use_rows(make_rows(120), human=12, llm=0, rounds=1)
    project.fit()
    with page_of(project) as expert:

        def run(job, **options):
            expert.until(lambda state: not state["job"])
            expert.post("start", job=job, is_confirmed=True, **options)
            expert.label(project.gold.get)
            return set(expert.get("results")["files"])

        run("evaluate", items=30), run("certify", accuracy=0.8)
        assert run("predict") == {"evaluate", "certify", "predict"}
        report = expert.client.get("download?file=evaluate").text
        run("evaluate", items=3)
        assert expert.get("results")["accuracy"]["texts"] == 30
        assert expert.client.get("download?file=evaluate").text == report
        edit_task(expert, add="careers", is_confirmed=True)
        results = expert.get("results")
        assert not results["files"] and "'careers' joined" in results["certificate"]["outdated_since"]
        for name in ("evaluate", "certify", "predict"):
            assert expert.client.get(f"download?file={name}").status_code == 400
        assert run("predict") == {"predict"}


@pytest.fixture
def fair(project):
    project.use_rows(overlapping_rows(400, own=0.6), human=30, llm=0, rounds=1)
    project.fit()
    write_csv("new.csv", overlapping_rows(500, 1, own=0.6))
    return project


@pytest.mark.parametrize(
    "first", [("--items", 80), ("--input", "test.csv")], ids=["a sample of the pool", "a labelled file"]
)
def test_the_students_own_predictions_displace_no_fair_evaluation(fair, first):
    write_csv("test.csv", overlapping_rows(80, 2, own=0.6))
    evaluated(fair, *first)
    quoted, page = fair.status()["advice"][-1], Path("run/evaluation.html").read_text()
    written = predict(fair)
    fair.imfl("evaluate", "run", "--input", "out.csv", "--label_column", "prediction", code=2)
    assert "holds a model's labels" in fair.err
    fair.imfl("evaluate", "run", "--input", "out.csv", "--label_column", "exported_prediction", code=2)
    assert "holds a model's labels" in fair.err
    copied = [row | {"label": row["prediction"]} for row in written]
    mended = [{"text": row["text"], "label": row["label"], "confidence": row["confidence"]} for row in copied]
    mended[0]["label"] = next(label for label in LABELS if label != mended[0]["label"])
    fair.imfl("evaluate", "run", "--input", write_csv("mended.csv", mended), code=2)
    fair.imfl("evaluate", "run", "--input", write_csv("copied.csv", copied), code=2)
    assert "own predictions" in fair.err
    unsure = [{name: cell for name, cell in row.items() if name != "confidence"} for row in copied]
    fair.imfl("evaluate", "run", "--input", write_csv("unsure.csv", unsure), code=2)
    assert "own predictions" in fair.err

    bare = write_csv("bare.csv", [{"text": row["text"], "label": row["label"]} for row in mended])
    assert evaluated(fair, "--input", bare)["html"].endswith("evaluation-other.html")
    assert fair.status()["advice"][-1] == quoted and Path("run/evaluation.html").read_text() == page
    assert Predictor("run").threshold(0.99).least is None


def test_a_file_whose_labels_came_before_its_predictions_is_fair(fair):
    predict(fair)
    assert evaluated(fair, "--input", "out.csv")["accuracy"] == evaluated(fair, "--input", "new.csv")["accuracy"]


def test_a_file_that_was_labelled_before_a_new_label_is_refused(fair):
    fair.fit("--data.task.labels", "[billing, shipping, other, careers]")
    fair.imfl("evaluate", "run", "--input", "new.csv", code=2)
    assert "last saved before 'careers' joined" in fair.err
    write_csv("new.csv", read_csv("new.csv"))
    evaluated(fair, "--input", "new.csv")


def test_an_evaluation_of_a_file_ends_when_the_file_is_edited(fair):
    evaluated(fair, "--input", "new.csv")
    write_csv("new.csv", read_csv("new.csv")[:-1])
    assert "new.csv has changed" in fair.status()["advice"][-1]
