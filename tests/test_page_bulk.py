"""Labelling in bulk, and the Review view: what was in view is known, and a list is of the present."""

import json

import pytest
from playwright.sync_api import expect

from imfl_pl.ledger.provenance import provenance
from tests.conftest import LABELS, label_of, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.page import browser_context, check_view, colleague, page_of
from tests.test_page_browser import opened, visit
from tests.test_page_task import configured, without_an_llm
from tests.test_people import wrong


def confirm(expert, screen, status=200):
    ids = [row["id"] for row in screen["rows"]]
    return expert.post("bulk", status, ids=ids, label=screen["label"], suggestion=screen["label"])


def test_bulk_answers_are_saved_once_cost_no_budget_and_can_be_undone(project):
    without_an_llm(project, make_rows(120), human=30)
    project.config["budget"]["holdout"] = 6
    with page_of(project) as expert:
        asked = {turn["id"] for turn in expert.label(label_of)}
        screen = expert.post("screenful", label="shipping")
        first, second, third, *_ = ids = [row["id"] for row in screen["rows"]]
        assert len(ids) == 20 and not asked & set(ids) and set(screen["labels"]) == {"billing", "shipping", "other"}
        assert {label_of(row["text"]) for row in screen["rows"]} == {screen["label"]} == {"shipping"}
        for key, label in ((first, "billing"), (first, "other"), (second, None)):
            expert.post("bulk", ids=[key], label=label, suggestion="shipping", is_mended=True)
        expert.post("save", kind="found", id=third, label="other")
        assert [confirm(expert, screen)["kept"] for _ in range(2)] == [3, 3]
        assert project.status()["other_answers"]["in bulk"] == 18 and project.status()["labels"]["human"] == 30
        assert not set(ids) & {row["id"] for row in expert.post("screenful", label="shipping")["rows"]}
        expert.post("undo_bulk", ids=ids[:10])
        assert project.status()["other_answers"]["in bulk"] == 11
        expert.post("save", kind="change", id=ids[-1], label="shipping", was="shipping", note="a note")
        expert.post("bulk", 400, ids=[*ids, "one too many"], label="other", suggestion="other")
    with project.ledger() as ledger:
        assert set(ids) & ledger.truths().keys() == {third}
        assert set(ids) & ledger.known_labels().keys() == {first, second, third}
        assert [ledger.labels()[key].label for key in (first, ids[-1])] == ["other", "shipping"]
        assert provenance(ledger.histories()[ids[-2]]).kind == "reviewed"
    assert {row["id"] for row in project.export() if row["confirmed_in_bulk"]} == set(ids[10:-1])
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")
    with project.ledger() as ledger:
        assert not ledger.unlearnt_by(ledger.last_fit())


def test_rounds_for_which_bulk_has_left_no_text_promise_no_labels_and_show_no_settling(project):
    without_an_llm(project, make_rows(60), human=50)
    project.config["budget"]["rounds"] = 5
    with page_of(project) as expert:
        expert.label(label_of, 24)
        while (screen := expert.post("screenful"))["rows"]:
            confirm(expert, screen)
        assert expert.get("results")["labels_to_go"] == len(expert.label(label_of)) < 10
        assert not expert.get("results")["is_settled"]
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")


def test_an_expert_who_confirms_without_reading_sways_no_check(project):
    without_an_llm(project, overlapping_rows(300, own=0.6), human=60)
    answers = noisy(project.rows, 0.7)
    write_csv("pool.csv", [row | {"gpt": given["label"]} for row, given in zip(project.rows, answers, strict=True)])
    project.config["data"]["llm_columns"] = ["gpt"]
    project.fit("--annotation.human", "GoldLabels")
    scores = project.status()["report"]["by_llm"]
    with page_of(project) as expert:
        expert.until(lambda state: not state["job"])
        confirmed = {}
        while (screen := expert.post("screenful"))["rows"]:
            confirm(expert, screen)
            confirmed |= {row["text"]: screen["label"] for row in screen["rows"]}
    mistaken = {text for text, label in confirmed.items() if project.gold[text] != label}
    assert len(confirmed) > 150 and len(mistaken) > 10
    gold = ("--annotation.human", "GoldLabels")
    project.imfl("fit", "--run_dir", "run", *gold)
    assert scores[0]["compared"] and project.status()["report"]["by_llm"] == scores
    project.imfl("certify", "run", "--accuracy", 0.97, "--output", "final.csv", *gold)
    assert "had been in view" in project.out
    final = read_csv("final.csv")
    assert sum(row["final_label"] == row["label"] for row in final) >= 0.97 * len(final)
    assert "confirmed in bulk" in {row["label_source"] for row in final}
    assert all(row["final_label"] == row["label"] for row in final if row["label_source"] == "human")
    project.imfl("evaluate", "run", "--items", 150, "--json", *gold)
    assert any("not independent" in warning for warning in json.loads(project.out)["warnings"])
    with project.ledger() as ledger:
        evaluated = ledger.evaluations()[-1]
        texts = {answer.item.id: answer.item.text for answer in ledger.by_people()}
    assert evaluated.truths == [project.gold[texts[key]] for key in evaluated.ids]
    assert mistaken & {texts[key] for key in evaluated.ids}


def test_review_has_every_note_refuses_an_outdated_list_and_knows_what_was_seen(project):
    without_an_llm(project, human=16)
    project.config["annotation"] = {"people": ["ana", "bob"], "overlap": 1}
    with page_of(project) as ana:
        first, second, third = ana.label(label_of, 3)
        bob = colleague(ana, "bob")
        for turn, label in ((first, label_of(first["text"])), (second, wrong(second["text"]))):
            bob.post("save", kind="answer", id=turn["id"], label=label, note=f"on {turn['id']}")
        bob.post("save", kind="answer", id=third["id"], label=None, note="guidelines unclear")
        assert ana.get("review_count")["count"] == 1 and project.status()["agreement"]["items"] == 2
        review = ana.get("review")
        notes = [(row["name"], row["note"], row["is_a_skip"]) for row in review["notes"]]
        assert notes[0] == ("bob", "guidelines unclear", True) and len(notes) == 3 and not bob.get("review")["notes"]

        (disputed,) = review["disagreements"]
        right = label_of(second["text"])
        third_label = ({"billing", "shipping", "other"} - {right, wrong(second["text"])}).pop()
        bob.post("save", kind="change", id=second["id"], label=third_label, was=wrong(second["text"]))
        settling = {"kind": "revisit", "id": second["id"], "label": right, "answers": disputed["answers"]}
        assert "have changed" in ana.post("save", 400, **settling)["error"]

        ana.post("save", kind="undo", id=second["id"])
        ana.post("save", kind="answer", id=second["id"], label=wrong(second["text"]))
        assert project.status()["agreement"]["items"] == 1


@pytest.mark.slow
def test_the_task_a_new_label_and_bulk_by_clicking(project):
    without_an_llm(project, make_rows(150), human=45)
    project.fit("--annotation.human", "GoldLabels")
    with page_of(project) as expert, browser_context() as browser:
        page = opened(browser, expert.link + "#task")
        page.get_by_role("textbox", name="Guidelines").fill("Refunds are billing.")
        page.get_by_label("Name of label 1").fill("payments")
        page.get_by_role("button", name="Add a label").click()
        page.keyboard.type("parcel")
        page.get_by_role("button", name="Merge or remove label 3").click()
        page.get_by_label("Which label do its texts get?").select_option(label="shipping")
        check_view(page)
        page.get_by_role("button", name="Take it off the list").click()
        page.reload()
        expect(page.get_by_role("textbox", name="Guidelines")).to_have_value("Refunds are billing.")
        expect(page.get_by_label("Name of label 3")).to_have_value("parcel")
        check_view(page)
        page.get_by_role("button", name="Save the task").dblclick()
        page.get_by_role("button", name="Leave it as it is").click()
        expect(page.locator("[aria-busy]")).to_have_count(0)  # until then, the form takes a press for a repeat
        assert configured()["labels"] == LABELS
        page.get_by_role("button", name="Save the task").press("Enter")
        check_view(page)
        page.get_by_role("button", name="Save the changes").click()
        page.get_by_text("The task is saved").wait_for()
        assert configured()["labels"] == ["payments", "shipping", "parcel"]

        visit(page, "Review")
        page.get_by_role("link", name="Look for parcel").wait_for()
        check_view(page)
        page.get_by_role("link", name="Look for parcel").click()
        page.locator(".entry").first.click()
        page.keyboard.press("3")
        expect(page.locator(".mended")).to_contain_text("parcel")
        check_view(page)
        page.get_by_role("button", name="The rest are fine").click()
        page.get_by_role("button", name="They are all fine").press("Enter")
        page.get_by_text("The last screenful had no").wait_for()

        page.goto(expert.link + "#bulk")
        page.locator(".entry").first.click()
        page.keyboard.press("s")
        expect(page.locator(".mended")).to_contain_text("skipped")
        check_view(page)
        page.get_by_role("button", name="Confirm the other 19").dblclick()
        page.get_by_role("button", name="Confirm all 20").wait_for()
        assert project.status()["other_answers"]["in bulk"] == 19
        page.get_by_role("button", name="Undo").click()
        page.get_by_text("Undone").wait_for()
        assert "in bulk" not in project.status()["other_answers"]
