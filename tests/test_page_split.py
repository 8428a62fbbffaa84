"""Splitting a label on the page, and giving the parts that are in doubt."""

import pytest
from playwright.sync_api import expect

from imfl_pl.project.task_edit import LabelEdit, TaskEdit
from imfl_pl.tasks import Classification
from tests.conftest import label_of
from tests.page import browser_context, check_view, edit_task, page_of
from tests.test_page_task import configured
from tests.test_split import PARTS, begin_coarse


def finished_with_one_label_for_both(project, whole):
    begin_coarse(project, whole, human=24, llm=0, rounds=1)
    project.config["annotation"] = {}
    project.fit("--annotation.human", "GoldLabels")


def test_an_entry_follows_its_parts_through_later_edits():
    task = Classification("Which?", ["a", "b", "x"], renamed={"a": ["a", "b"]})

    def renamed(**was):
        edit = TaskEdit("Which?", "", [LabelEdit(name, was=old.split()) for name, old in was.items()])
        return edit.changes_to(task, in_use=[]).get("renamed")

    assert renamed(a="a", b="b", x="x") is None
    assert renamed(a="a", c="b", x="x") == {"a": ["a", "c"], "b": "c"}
    assert renamed(a="a", b="b", c="b", x="x") == {"a": ["a", "b", "c"], "b": ["b", "c"]}
    assert renamed(a="a b", x="x") == {"b": "a"}


def test_a_split_asks_first_keeps_the_progress_and_is_undone_by_a_merge(project):
    finished_with_one_label_for_both(project, "billing")
    before = project.labels()
    with page_of(project) as expert:
        parts = [{"name": name, "was": ["billing"]} for name in PARTS]
        form = {"labels": [*parts, {"name": "other", "was": ["other"]}]}
        assert "with no label until a part is chosen" in edit_task(expert, 428, **form)["error"]
        edit_task(expert, **form, is_confirmed=True)
        assert configured()["renamed"] == {"billing": PARTS}
        assert not expert.label(label_of) and expert.get("state")["progress"]["done"] == 24
        assert {row["label"] for row in expert.get("history")["rows"]} == {"billing (before its split)", "other"}
        review = expert.get("review")
        assert not review["new_labels"] and {before[row["text"]] for row in review["parts"]} == {"billing"}
        row = next(row for row in review["parts"] if label_of(row["text"]) == "shipping")
        expert.post("save", kind="revisit", id=row["id"], label="shipping", answers=row["answers"])
        assert project.labels()[row["text"]] == "shipping"
        edit_task(expert, became={"shipping": "billing"}, is_confirmed=True)
        assert not expert.label(label_of) and not expert.get("review")["parts"]
    assert project.labels() == before


@pytest.mark.slow
def test_a_split_by_clicking(project):
    finished_with_one_label_for_both(project, "orders")
    with page_of(project) as expert, browser_context() as browser:
        page = browser.new_page()
        page.goto(expert.link + "#task")
        page.get_by_role("button", name="Split label 1").click()
        page.keyboard.type("billing")
        page.get_by_role("button", name="Put the parts on the list").click()
        expect(page.get_by_text("Write two parts or more")).to_be_visible()
        page.get_by_label("Its parts").fill("billing\nshipping\n")
        check_view(page)
        page.get_by_role("button", name="Put the parts on the list").click()
        expect(page.get_by_text("Part of")).to_have_count(2)
        check_view(page)
        page.get_by_role("button", name="Save the task").click()
        page.get_by_role("button", name="Save the changes").click()
        expect(page.get_by_text("The task is saved")).to_be_visible()
        assert not expert.label(label_of)
        page.goto(expert.link + "#review")
        page.locator(".entry").first.click()
        expect(page.get_by_text("which has since been split into")).to_be_visible()
        check_view(page)
        page.keyboard.press("2")
        expect(page.locator("dialog[open]")).to_have_count(0)
    assert list(project.labels().values()).count("shipping") == 1
