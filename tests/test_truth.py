"""Only the expert's answers to today's task are the truth, and labels have an identity apart from their names."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fake_batches import FakeBatches
from benchmarks.fake_llm import FakeLLM
from imfl_pl.items import Answer, Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.task_history import TaskHistory, TaskVersion
from imfl_pl.rounds.ask import Ask
from tests.conftest import LABELS, label_of, make_rows, noisy, read_csv, write_csv
from tests.page import edit_task, page_of
from tests.test_certify import BY_SHEET, asked, by_sheets, certify, right
from tests.test_evaluate import evaluated
from tests.test_people import fill


def with_careers(text):
    """The expert's answer, once a label has been carved out of `other`."""
    return "careers" if "jobs" in text.split() else label_of(text)


def add_careers(project):
    project.task["labels"] = [*LABELS, "careers"]
    project.use_rows([row | {"label": with_careers(row["text"])} for row in project.rows])


def fit_by_sheet(project, count):
    """Finish a run of one round on so many rows, with the expert's answers in a sheet."""
    project.use_rows(make_rows(count), human=9, llm=0, rounds=1)
    project.config["annotation"]["human"] = "Sheet"
    project.fit(code=75)
    fill("round-1")
    project.fit()


def students_accuracy(project):
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    return np.mean([row["prediction"] == row["label"] for row in read_csv("out.csv")])


def test_wrong_initial_labels_are_sampled_like_a_models(project):
    rows = make_rows(600)
    initial = noisy(rows[:240], 0.65)
    project.use_rows(rows, human=30, llm=0, rounds=1, holdout=15)
    project.config["data"]["initial_labels"] = write_csv("first.csv", initial)
    project.fit()
    with project.ledger() as ledger:
        holdout = [answer for answer in ledger.answers() if answer.question.purpose == "holdout"]
    assert all(answer.label == project.gold[answer.item.text] for answer in holdout)
    assert {answer.item.text for answer in holdout} & {row["text"] for row in initial}

    result = evaluated(project, "--items", 120)
    assert result["accuracy"]["low"] <= students_accuracy(project) <= result["accuracy"]["high"]
    assert all(mistake["label"] == project.gold[mistake["text"]] for mistake in result["mistakes"])
    result, written = certify(project, accuracy=0.95), read_csv("final.csv")
    assert right(project) >= result["accuracy_at_least"] >= 0.95 and result["by_person"] < 400
    assert all(row["final_label"] == row["label"] for row in written if row["label_source"] == "human")
    kept = [(row, old) for row, old in zip(written, initial, strict=False) if row["label_source"] == "initial"]
    assert kept and all(row["final_label"] == old["label"] and float(row["confidence"]) < 1 for row, old in kept)


@pytest.mark.parametrize("seed", range(4))
def test_the_mistakes_of_initial_labels_are_not_taken_for_the_experts_slips(project, seed):
    """Taken for slips, they lower the confidence by 0.2 to 0.3. Sixty answers show an accuracy to about 0.1."""
    rows = make_rows(600, seed)
    project.use_rows(rows, human=60, llm=0, rounds=1)
    project.config["data"]["initial_labels"] = write_csv("first.csv", noisy(rows[:240], 0.7, seed))
    project.fit()
    accuracy = students_accuracy(project)
    confidence = np.mean([float(row["confidence"]) for row in read_csv("out.csv")])
    assert confidence == pytest.approx(accuracy, abs=0.15)


def test_a_wrong_test_set_is_sampled_too_and_stays_unknown_to_the_student(project):
    rows = make_rows(300)
    project.use_rows(rows, human=30, llm=0, rounds=1)
    project.config["data"]["test"] = write_csv("test.csv", noisy(rows[:120], 0.6))
    write_csv("pool.csv", [row | {"label": ""} for row in rows[:120]] + rows[120:])
    project.fit()
    result, _ = by_sheets(project, accuracy=0.95)
    assert right(project) >= result["accuracy_at_least"] >= 0.95
    tested = {row["text"] for row in rows[:120]}
    assert {"human", "test set"} <= {row["label_source"] for row in read_csv("final.csv") if row["text"] in tested}
    project.fit()
    with project.ledger() as ledger:
        assert tested.isdisjoint(ledger.learnt_texts(ledger.last_fit().last_answer).values())


def test_answers_from_before_a_new_label_are_not_taken_for_answers_to_it(project):
    project.use_rows(make_rows(450), human=30, llm=0, rounds=1)
    project.fit()
    evaluated(project, "--items", 60), certify(project, accuracy=0.95)
    add_careers(project)
    project.fit()
    result = evaluated(project)
    assert result["labels"]["careers"]["support"] > 5 and result["accuracy"]["high"] < 0.95
    assert result["accuracy"]["low"] <= students_accuracy(project) <= result["accuracy"]["high"]
    result = certify(project, accuracy=0.95)
    share = list(project.gold.values()).count("careers") / 450
    assert right(project) >= result["accuracy_at_least"] >= 0.95 and "begin again" in project.err
    assert result["shares"]["careers"]["low"] <= share <= result["shares"]["careers"]["high"]
    sources = Counter(row["label_source"] for row in read_csv("final.csv"))
    assert sources["earlier task"] and sources["human"] == result["by_person"]


def test_a_text_that_is_asked_anew_is_not_answered_by_its_old_sheet(project):
    fit_by_sheet(project, 60)
    project.imfl("evaluate", "run", "--items", 30, code=75)
    first = fill("evaluation-1")
    evaluated(project)

    project.task["guidelines"] = "Anything about jobs goes to billing."
    project.fit()
    assert project.task["guidelines"] in Path("run/sheets/how-to-label.txt").read_text()
    for _ in range(2):
        project.imfl("evaluate", "run", code=75)
    again = read_csv("run/sheets/evaluation-2.csv")
    assert len(again) == 30 and {row["text"] for row in again} > first
    truth = {row["text"]: "billing" if "jobs" in row["text"] else label_of(row["text"]) for row in again}
    write_csv("run/sheets/mine.csv", [row | {"label": truth[row["text"]]} for row in again])
    for _ in range(2):
        assert evaluated(project)["labels"]["billing"]["support"] == list(truth.values()).count("billing")
        assert project.labels().items() >= truth.items() and not project.status()["other_answers"]["corrections"]

    fill("evaluation-1", lambda text: "shipping")
    evaluated(project)
    assert "change it in the newer sheet" in project.err and project.labels().items() >= truth.items()


def test_a_sheet_that_was_out_while_the_guidelines_changed_is_kept_as_evidence(project):
    project.use_rows(make_rows(90), human=9, llm=0, rounds=1)
    project.fit()
    certify(project, *BY_SHEET, code=75)
    texts = fill("certificate-1")
    certify(project, *BY_SHEET, "--data.task.guidelines", "Read the last word first.", code=75)
    with project.ledger() as ledger:
        assert not ledger.truths() and texts <= project.labels().keys()


def test_a_change_that_is_taken_back_costs_nothing(project):
    project.use_rows(make_rows(200), human=20, llm=0, rounds=1)
    project.fit()
    first, questions = certify(project), asked(project)
    project.fit()
    project.fit("--data.task.guidelines", "Be strict.")
    assert "out of date, since the guidelines changed" in project.status()["advice"][-1]
    project.fit()
    assert project.status()["advice"][-1].startswith("Certified")
    assert certify(project)["statement"] == first["statement"] and asked(project) == questions


def test_neither_an_old_review_nor_a_note_answers_the_new_task(project):
    fit_by_sheet(project, 60)
    project.export()
    by_sheets(project, accuracy=0.5)
    project.imfl("import", "run", "--input", "final.csv", "--reviewed")
    add_careers(project)
    project.fit()
    project.imfl("import", "run", "--input", "export.csv", "--reviewed")
    project.import_rows(read_csv("final.csv"), "--reviewed")  # saved anew, but it is known as the old task's
    write_csv(sheet := "run/sheets/round-1.csv", [row | {"note": "seen"} for row in read_csv(sheet)])
    project.fit()
    with project.ledger() as ledger:
        assert not ledger.truths() and len(ledger.labels()) == 60
    project.import_rows(project.export(), "--reviewed")
    with project.ledger() as ledger:
        assert len(ledger.truths()) == 60


def test_a_new_expert_inherits_no_answers_and_gets_a_sheet_of_their_own(project):
    fit_by_sheet(project, 90)
    project.imfl("evaluate", "run", "--items", 30, code=75)
    fill("evaluation-1")
    evaluated(project)
    project.fit("--annotation.people", "[ana, bob]")
    assert project.status()["advice"][-1].startswith("Evaluated")
    project.imfl("evaluate", "run", "--items", 40, code=75)
    project.fit("--annotation.people", "[bob, ana]")
    assert "bob became the expert" in project.status()["advice"][-1]
    project.imfl("evaluate", "run", code=75)
    fill("evaluation-2-ana")
    assert len(fill("evaluation-3-bob", lambda text: "other")) == 40
    result = evaluated(project)
    assert result["labels"]["other"]["support"] == 40 and not result["warnings"]


def test_colleagues_labels_are_sampled_and_named(project):
    project.use_rows(make_rows(300), human=80, llm=0, rounds=1)
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 0}
    project.fit()
    certify(project)
    bobs = {row["text"] for row in project.export() if row["annotator"] == "simulated"}
    with project.ledger() as ledger:
        bobs -= {answer.item.text for answer in ledger.truths().values()}
    assert len(bobs) > 20 and bobs == {r["text"] for r in read_csv("final.csv") if r["label_source"] == "colleague"}

    stray = next(row for row in read_csv("final.csv") if row["label_source"] == "model")
    project.import_rows([{"text": stray["text"], "label": stray["label"]}], "--annotator", "Carol")
    certify(project)
    assert next(row for row in read_csv("final.csv") if row["text"] == stray["text"])["label_source"] == "colleague"

    project.fit("--annotation.people", "[bob, ana]")
    assert "bob became the expert" in project.status()["advice"][-1]


def test_a_name_that_is_used_again_takes_none_of_the_old_answers(project):
    rows = make_rows(120)
    project.use_rows(rows, human=12, llm=12, rounds=1)
    project.config["data"] |= {"label_column": None, "initial_labels": write_csv("first.csv", rows[:9])}
    project.config["annotation"]["human"] = "Sheet"
    project.fit(code=75)
    fill("round-1")
    project.fit()
    by_sheets(project, accuracy=0.5)
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    before, exported = project.labels(), project.export()
    expected = {text: "payments" if label == "billing" else label for text, label in before.items()}
    project.task |= {"labels": ["payments", "shipping", "other"], "renamed": {"billing": "payments"}}
    project.fit()
    project.task |= {"labels": ["payments", "shipping", "other", "billing"], "renamed": {}}
    project.fit()
    assert project.labels() == expected and project.status()["by_label"]["billing"] == {"human": 0, "llm": 0}
    project.import_rows(exported, "--reviewed")
    assert project.labels() == expected and "payments" in expected.values()
    for name in ("final.csv", "out.csv"):
        project.import_rows([row | {"label": ""} for row in read_csv(name)], "--reviewed", name=f"checked-{name}")
        assert project.labels().items() >= expected.items() and "billing" not in project.labels().values()


def test_a_sheet_that_was_out_while_a_name_changed_hands_has_the_old_names(project):
    project.config["annotation"] = {"human": "Sheet"}
    project.use_rows(make_rows(60), human=9, llm=0, rounds=1)
    project.fit(code=75)
    project.fit(
        "--data.task.labels", "[payments, shipping, other]", "--data.task.renamed", "{billing: payments}", code=75
    )
    project.task["labels"] = ["payments", "shipping", "other", "billing"]
    project.fit(code=75)
    fill("round-1", lambda text: label_of(text).title())
    project.fit()
    assert set(project.labels().values()) == {"payments", "shipping", "other"}


def test_a_rename_can_be_undone_and_is_no_change_of_the_predictions(project):
    project.fit("--budget.rounds", 2)
    before = project.labels()
    project.task |= {"labels": ["payments", "shipping", "other"], "renamed": {"billing": "payments"}}
    project.fit("--budget.rounds", 3, "--budget.human", 15)
    assert project.status()["report"]["stability"] > 0.85 and "billing" not in project.out
    with page_of(project, "--budget.rounds", 3, "--budget.human", 15) as expert:
        expert.until(lambda state: not state["job"])
        changed = expert.get("results")["curve"][-1]["changed"]
    assert changed["count"] < 0.1 * changed["of"]
    project.task |= {"labels": LABELS, "renamed": {}}
    project.fit("--budget.rounds", 3, "--budget.human", 15)
    assert project.labels().items() >= before.items()


def test_a_name_that_was_merged_away_can_be_added_on_the_page(project):
    project.use_rows(make_rows(120), human=12, llm=0, rounds=1)
    project.fit()
    project.task |= {"labels": ["billing", "other"], "renamed": {"shipping": "other"}}
    with page_of(project) as expert:
        expert.until(lambda state: not state["job"])
        merged = project.labels()
        edit_task(expert, add="shipping")
        expert.until(lambda state: not state["job"])
        assert [one["value"] for one in expert.get("task")["choices"]] == ["billing", "other", "shipping"]
    assert project.labels() == merged and set(merged.values()) == {"billing", "other"}


@pytest.mark.parametrize("seed", range(20))
def test_every_label_is_followed_through_any_renames_merges_and_additions(seed):
    rng, history = np.random.default_rng(seed), TaskHistory([TaskVersion(["a", "b", "c"])])
    members = {name: {(0, name)} for name in history.labels}  # by today's name, each (version, name) that it stands for
    for number in range(1, 8):
        became = {name: str(rng.choice(list("abcde"))) if rng.random() < 0.3 else name for name in members}
        labels = sorted({*became.values(), *rng.choice(list("abcde"), rng.integers(2)).tolist()})
        history = TaskHistory([*history.versions, TaskVersion(labels, became=became)])
        members = {
            label: {(number, label)}.union(*(members[old] for old, new in became.items() if new == label))
            for label in labels
        }
        assert all(history.today(name, version) == label for label in members for version, name in members[label])
        assert history.changes_since(0).added == [x for x in labels if all(version for version, _ in members[x])]


def test_a_reply_belongs_to_the_prompt_that_got_it(project):
    project.use_rows(make_rows(120), human=6, llm=50, rounds=2)
    project.task["guidelines"] = "The first guidelines."
    with FakeBatches(label_of) as server:
        project.use_server(server, batch=True)
        server.ending = None
        project.fit(code=75)
        project.task["guidelines"], server.ending = "The second guidelines.", "completed"
        while project.fit(code=None) == 75:
            pass
    with project.ledger() as ledger:
        booked = ledger._rows("SELECT author, prompt FROM answers WHERE prompt != ''")
    assert Counter((author, "first guidelines" in prompt) for author, prompt in booked) == {
        ("fake", True): 25,
        ("fake (2)", False): 25,
    }
    assert {row["annotator"] for row in project.export() if row["source"] == "llm"} == {"fake", "fake (2)"}


def test_an_llm_earns_its_trust_anew_after_a_new_label_and_keeps_it_after_a_rename(project):
    project.use_rows(make_rows(120), human=12, llm=20, rounds=1)
    with FakeLLM(label_of) as server:
        project.use_server(server)
        project.fit()
        project.task |= {"labels": ["money", "shipping", "other"], "renamed": {"billing": "money"}}
        project.fit("--budget.llm", 24, "--budget.rounds", 2)
        assert project.status()["report"]["llms"] == ["fake"]
        project.task["labels"].append("careers")
        project.fit("--budget.llm", 30, "--budget.rounds", 3)
        project.fit("--budget.llm", 36, "--budget.rounds", 4)
    assert project.status()["report"]["llms"] == ["fake (2)", "fake"]


def test_a_correction_stands_although_a_late_holdout_was_drawing_its_text(project, monkeypatch):
    project.use_rows(make_rows(30), human=15, llm=0, rounds=1)
    project.fit()
    record, corrected = Ask.record, []

    def correct_meanwhile(ask):
        for answer in (answer for group in ask.groups for answer in group.answered[:1]):
            corrected.append((answer.item, next(label for label in LABELS if label != answer.label), ""))
            ask.run.ledger.add_labels(corrected[-1:], "correction", 1, "ana")
        record(ask)

    monkeypatch.setattr(Ask, "record", correct_meanwhile)
    project.fit("--budget.human", 24, "--budget.holdout", 8)
    with project.ledger() as ledger:
        newest = {answer.item: answer.label for answer in ledger.answers()}
    assert corrected and all(newest[item] == project.labels()[item.text] == label for item, label, _ in corrected)


def test_an_undo_does_not_change_what_an_earlier_student_learnt():
    ledger = Ledger(":memory:")
    (question,) = ledger.ask([Item("one", "late parcel")], "human", 1, 1, "train")
    ledger.add_answer(Answer(question, "shipping", "ana"))
    loaded = ledger.last_answer()
    ledger.add_answer(Answer(question, None, "ana", undo=True))
    assert list(ledger.learnt_texts(loaded).values()) == ["late parcel"] and not ledger.labels()
    ledger.add_answer(Answer(question, "billing", "ana"))
    assert [answer.label for answer in ledger.answers(through=loaded)] == ["shipping"]


def test_tags_keep_their_answers_when_they_are_renamed_and_reordered(project):
    rows = [row | {"label": f"{row['label']}; urgent"} for row in make_rows(60)]
    project.use_rows(rows, human=9, llm=0, rounds=1)
    task = {"instruction": "Which apply?", "tags": [*LABELS, "urgent"]}
    project.config["data"]["task"] = {"class_path": "Tags", "init_args": task}
    project.fit()
    before = project.labels()
    task |= {"tags": ["now", *LABELS], "renamed": {"urgent": "now"}}
    project.fit()
    assert project.labels() == {text: f"now; {label.partition(';')[0]}" for text, label in before.items()}
    with project.ledger() as ledger:
        assert len(ledger.truths()) == 9 and json.dumps(ledger.tasks.former_names) == '{"urgent": "now"}'
