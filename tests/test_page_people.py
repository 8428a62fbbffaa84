"""People on the page: joining, leaving, their turns and their notes, and the budget that they share."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from imfl_pl.launch import login_name
from imfl_pl.ledger.people import checked_overlap
from imfl_pl.project.config_files import load_yaml
from tests.conftest import label_of, make_rows, read_csv
from tests.page import NOT_PLAIN, Gated, browser_context, check_view, colleague, page_of
from tests.test_identity import name_people, opens_as
from tests.test_people import fill, wrong

expect.set_options(timeout=60_000)
NAMES = ["प्रिया", "สมศักดิ์", "Sean O\u2019Brien", "Ana M."]


def setting(key, path="config.yaml"):
    section, name = key.split(".")
    return load_yaml(Path(path).read_text(encoding="utf-8"), "")[section].get(name)


def refusal(visitor, request, /, **fields):
    """Give the words of a refusal, which must be plain and must leave the config as it is."""
    before = Path("config.yaml").read_bytes()
    words = visitor.post(request, 400, **fields)["error"]
    assert not NOT_PLAIN.search(words) and Path("config.yaml").read_bytes() == before
    return words


def answer(visitor, turn, label=label_of):
    return visitor.post("save", kind="answer", id=turn["id"], label=label(turn["text"]))["state"]


def annotators(project):
    with project.ledger() as ledger:
        return [answer.annotator for answer in ledger.by_people()]


def test_a_change_of_people_undoes_nothing_and_a_new_budget_asks_first(project):
    project.use_rows(make_rows(24), human=8, llm=0, rounds=1)
    project.config["annotation"] = {}
    project.config["budget"]["holdout"] = 2
    with page_of(project) as ana:
        first, *_ = ana.label(label_of)
        ana.post("start", job="evaluate", items=4)
        ana.label(label_of)
        ana.post("start", job="certify", accuracy=1, is_confirmed=True)
        on_screen = ana.turn()
        job = ana.site.worker.job

        assert "has that name already" in refusal(ana, "people", name="ana", own_name="Ana")
        assert "cannot be a name" in refusal(ana, "people", name="a/b", own_name="Ana")
        assert "leave room for at most" in refusal(ana, "budget", human=25)
        assert "labelled 8 already" in refusal(ana, "budget", human=7)
        assert "Did you mean 'billing'?" in refusal(ana, "save", kind="answer", id=on_screen["id"], label="biling")
        assert not ana.post("budget", human=8)["is_changed"]
        costs = ana.post("budget", 428, human=10)["costs"]
        assert "certificate that is under way" in costs[0] and "may be replaced" in costs[1]
        for name in [login_name(), *NAMES]:  # the first is not the person who signed so
            ana.post("people", name=name, own_name="Ana")
        assert [colleague(ana, name).get("state")["person"] for name in NAMES] == NAMES
        ana.post("remove", name=NAMES[0], is_confirmed=True)
        ana.post("rename", name="Ana", to="Anna")
        assert "one person's names" in refusal(ana, "people", name="Ana")

        assert ana.site.worker.job is job and ana.turn() == on_screen and setting("budget.human") == 8
        assert set(annotators(project)) == {"Anna"} and ana.site.ledger.fit_count() == 1
        assert "evaluate" in ana.get("results")["files"] and not ana.get("state")["error"]
        assert ana.get("history", words=first["text"])["total"] == 1
    assert setting("annotation.people") == ["Anna", login_name(), *NAMES[1:]]
    assert repr(setting("annotation.people")) in repr(load_yaml(Path("run/config.yaml").read_text("utf-8"), ""))


def test_a_colleague_who_comes_back_has_a_new_link_and_the_overlap_of_before(project):
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 1}
    with page_of(project) as ana:
        ana.label(label_of, 3)
        state = ana.until(lambda state: not state["doing"])
        assert state["waiting_for"] == {"bob": 3}
        old = colleague(ana, "bob").link
        assert "stops working" in ana.post("link", 428, name="bob", withdraw=True)["costs"][0]
        assert "go to the others" in ana.post("remove", 428, name="bob")["costs"][0]
        assert opens_as(ana, old) == "bob"
        ana.post("remove", name="bob", is_confirmed=True)
        ana.until(lambda state: ana.site.ledger.closed_rounds() or len(ana.site.ledger.asked_of_people()) > 6)
        ana.post("people", name="bob")
        new = colleague(ana, "bob").link
        assert [opens_as(ana, link) for link in (old, new)] == [None, "bob"]
        assert ana.get("people")["overlap"] == setting("annotation.overlap") == 1
    for names in (["ana", "cy"], ["ana", "bob"]):  # and so it is when the config takes them off
        name_people(project, *names)
        with page_of(project) as ana:
            assert opens_as(ana, new) is None


def test_a_text_picked_ahead_outlasts_a_restart_and_an_undo(project):
    Gated(project)
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 1}
    project.config["budget"] |= {"human": 16, "rounds": 3}
    with page_of(project) as ana:
        ana.label(label_of, 4)
        colleague(ana, "bob").label(label_of, 4)
        ahead = ana.turn()
    with page_of(project) as ana:
        assert ana.get("state", labelling=1)["turn"] == ahead
        ana.until(lambda state: ana.site.pool)
        bob = colleague(ana, "bob")
        answer(ana, ahead)
        assert ana.post("save", kind="undo", id=ahead["id"])["state"]["turn"] == ahead
        assert answer(ana, ahead)["waiting_for"] == {"bob": 1}
        answer(bob, ahead)
        assert ana.post("save", kind="undo", id=ahead["id"])["state"]["turn"] == ahead
        assert answer(ana, ahead)["progress"]["done"] == 10
        people = ana.get("people")
        assert people["texts"] == people["texts_with_two"] == people["agreement"]["items"] == 5

        found = next(row for row in ana.get("search", words="refund")["rows"] if "label" not in row)
        assert ana.post("save", kind="found", id=found["id"], label="billing")["state"]["last"]["id"] == found["id"]


def test_a_note_neither_settles_a_disagreement_nor_opens_one_again(project):
    def note(visitor, turn, label, words):
        visitor.post("save", kind="change", id=turn["id"], label=label, was=label, note=words)

    project.use_rows(make_rows(12), human=2, llm=0, rounds=1)
    project.config["annotation"] = {"people": ["ana", "bob", "cy"], "overlap": 1}
    with page_of(project) as ana:
        (turn,) = ana.label(label_of, 1)
        bob = colleague(ana, "bob")
        bob.label(wrong, 1)
        note(ana, turn, label_of(turn["text"]), "plain enough")
        (dispute,) = ana.get("review")["disagreements"]
        ana.post("save", kind="revisit", id=turn["id"], label="other", answers=dispute["answers"])
        note(bob, turn, wrong(turn["text"]), "hard")
        assert not ana.get("review")["disagreements"]

        other = next(row for row in ana.get("search", words="0-")["rows"] if "label" not in row)
        bob.post("save", kind="found", id=other["id"], label="billing")
        colleague(ana, "cy").post("save", kind="found", id=other["id"], label="shipping")
        note(bob, other, "billing", "which does not make it the newest label")
    assert project.labels() == {turn["text"]: "other", other["text"]: "shipping"}


def test_two_people_label_every_text_of_a_small_file(project):
    project.use_rows(make_rows(9), human=18, llm=0, rounds=3)
    project.config["annotation"] = {"people": ["ana", "bob"], "overlap": 1}
    with page_of(project) as ana:
        ana.turn()
        both = [ana, colleague(ana, "bob")]
        while ana.get("state")["job"]:
            for visitor in both:
                if turn := visitor.get("state", labelling=1)["turn"]:
                    answer(visitor, turn)
        people = ana.get("people")
        assert (people["texts"], people["texts_with_two"], ana.get("state")["error"]) == (9, 9, "")


@pytest.mark.parametrize("when", ["by their login", "at once", "later"])
def test_one_who_labelled_alone_keeps_their_answers_wherever_they_are_named(project, when):
    project.config |= {"annotation": {"human": "Sheet"}, "budget": {"human": 4, "rounds": 1}}
    project.fit(code=75)
    fill("round-1")
    project.fit()
    name = login_name() if when == "by their login" else "Ana"
    if when == "later":
        name_people(project, "Bob", name)
        project.fit()
        assert "count as those of 'Bob'" in project.err and annotators(project) == ["Bob"] * 4
    name_people(project, "Bob", name, **{} if when == "by their login" else {login_name(): name})
    project.fit()
    assert annotators(project) == [name] * 4 and project.status()["agreement"]["people"][name]["answers"] == 4


def test_every_open_text_reaches_a_sheet_however_the_people_change(project):
    project.config |= {"annotation": {"human": "Sheet"}, "budget": {"human": 12, "rounds": 1}}
    project.fit(code=75)
    name_people(project, *NAMES)
    project.fit(code=75)
    fill(f"round-1-{NAMES[0]}"), fill(f"round-1-{NAMES[3]}")
    name_people(project, NAMES[0], NAMES[3])
    project.fit(code=75)
    assert sum(len(fill(f"round-1-{name}-2")) for name in (NAMES[0], NAMES[3])) == 6
    project.fit()
    assert {row["annotator"] for row in project.export()} == {NAMES[0], NAMES[3]}


@pytest.mark.parametrize("name", ["a/b", "a\\b", "a:b", "a\nb", ".ana", "=1+1", "ana ", "a\u202eb", "", "a" * 61])
def test_a_name_that_no_file_could_have_is_refused(name):
    with pytest.raises(ValueError, match="part of a sheet's name"):
        checked_overlap([name], None)


def test_what_is_wrong_in_a_sheet_is_said_plainly(project):
    project.config |= {"annotation": {"human": "Sheet"}, "budget": {"human": 4, "rounds": 1}}
    project.fit(code=75)
    row, *_ = read_csv("run/sheets/round-1.csv")
    Path("run/sheets/back.csv").write_text(f"id,label,remark\n{row['id']},biling,hm\n")
    shutil.copy("config.yaml", "run/sheets/other.csv")
    with page_of(project) as expert:
        lines = expert.get("state")["about_sheets"]
    assert len(lines) == 3 and not NOT_PLAIN.search(" ".join(lines))


@pytest.mark.slow
def test_people_in_a_browser(project):
    project.config["annotation"] |= {"people": ["Ana", "Bob"], "overlap": 1}
    project.use_rows(make_rows(3), human=6, llm=0, rounds=2)
    with page_of(project) as expert, browser_context() as browser:
        expert.label(label_of, 3)
        ana = browser.new_page()
        ana.goto(expert.link)
        expect(ana.locator(".idle")).to_contain_text("The run waits for Bob")
        ana.get_by_role("link", name="People").click()
        ana.get_by_label("A colleague").fill("Sean O\u2019")
        visitor = colleague(expert, "Bob")
        visitor.label(wrong, 1)
        expect(ana.locator("main")).to_contain_text("two have labelled 1 of the 3 texts")
        ana.keyboard.type("Brien")
        ana.keyboard.press("Enter")
        expect(ana.get_by_label("The link of Sean O\u2019Brien")).to_be_visible()
        check_view(ana, allowed=["--host", "--public_url"])

        ana.get_by_role("button", name="Withdraw link of Bob").dblclick()
        ana.get_by_role("dialog").get_by_role("button", name="Leave it").click()
        bob = browser.new_page()
        bob.goto(f"{visitor.link}#results")
        expect(bob.locator("#notice")).to_contain_text("Only the expert")
        expert.site.worker._process.kill()
        expect(bob.locator(".alert")).to_have_text(
            "The run has stopped, until the expert starts it again. Your answers are still saved."
        )
        expect(ana.locator(".alert")).to_contain_text("Try again")
        ana.get_by_role("button", name="Remove Bob").click()
        ana.get_by_role("dialog").get_by_role("button", name="Remove them").click()
        expect(ana.get_by_label("The link of Bob")).to_have_count(0)
