"""The real page in Chromium. The first test is the short pass that CI makes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.fake_llm import FakeLLM
from imfl_pl.ledger.folder import RunFolder
from tests.conftest import LABELS, label_of, make_rows
from tests.page import browser_context, page_of, retype
from tests.programs import free_port
from tests.spreadsheets import write_xlsx
from tests.tasks import CASES, TAGS
from tests.test_people import wrong

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>{{ 1 }}</b>"
LOSE_ONE_REPLY = """() => {
    const real = fetch;
    window.fetch = async (path, options) => {
        const reply = await real(path, options);
        if (path !== "api/save") return reply;
        window.fetch = real;
        throw new TypeError("The answer is saved, and its reply is lost.");
    };
}"""
slow = pytest.mark.slow
expect.set_options(timeout=60_000)


def text_on(page):
    return page.locator(".question .text").inner_text()


def press(page, *keys):
    """Returns the text that was on the screen, once it has gone."""
    text, key = text_on(page), page.locator(".question").get_attribute("data-id")
    for one in keys:
        page.keyboard.press(one)
    page.locator(f'.question[data-id="{key}"]').wait_for(state="detached")
    return text


def key_of(label):
    return str(LABELS.index(label) + 1)


def answer(page, pick=label_of):
    return press(page, key_of(pick(text_on(page))))


def visit(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).press("Enter")


def opened(browser, link):
    page = browser.new_page()
    page.goto(link)
    return page


def theirs(project):
    return {row["text"]: (row["label"], row["note"]) for row in project.export() if row["source"] == "human"}


def test_from_a_workbook_to_a_model_by_keyboard(project, encoder):
    rows = [[f"{MARKUP} {row['text']}", "<i>shop</i>"] for row in project.rows]
    write_xlsx("tickets.xlsx", ["Message", "Channel"], rows)
    settings = ["--data.encoder", encoder, "--model", "EmbeddingProbe", "--budget", "{human: 8, rounds: 2}"]
    settings += ["--data.keep_html", "true"]  # so that the markup reaches the page, where it must stay text
    with page_of(project, *settings, file="tickets.xlsx") as expert, browser_context() as browser:
        page = opened(browser, expert.link)
        page.get_by_label("What question").fill("Which <u>team</u>?")
        page.get_by_label("The labels").fill("billing\nBilling")
        page.get_by_label("Guidelines").fill("Refunds are billing.")
        page.get_by_role("group", name="Which others").get_by_label("Channel").press("Space")
        page.get_by_role("button", name="Start labelling").press("Enter")
        expect(page.locator(".alert")).to_contain_text("illing")
        page.get_by_label("The labels").fill("\n".join(LABELS))
        page.get_by_role("button", name="Start labelling").press("Enter")

        expect(page.locator(".context")).to_have_text("Channel<i>shop</i>")
        expect(page.locator("aside")).to_contain_text("Refunds are billing.")
        first = answer(page, wrong)
        assert first.startswith(MARKUP) and theirs(project) == {first: (wrong(first), "")}
        press(page, "u")
        assert text_on(page) == first and not theirs(project)
        press(page, *"ns1", "Enter", key_of(wrong(first)))
        skipped, others = press(page, "s"), [answer(page) for _ in range(6)]

        visit(page, "History")
        page.get_by_role("searchbox").fill("s1")
        expect(page.locator(".entry")).to_have_count(1)
        page.locator(".entry").press("Enter")
        page.keyboard.press(key_of(label_of(first)))
        expect(page.locator(".entry")).to_contain_text(f"{label_of(first)}s1Saved")
        visit(page, "Label")
        others.append(answer(page))
        page.get_by_text("the model is trained").wait_for()
        visit(page, "Results")
        expect(page.locator(".figure").first).to_contain_text("8 of 8")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the labels").press("Enter")
        assert download.value.suggested_filename == "labels.xlsx" and page.title() == "run · imfl"
    assert theirs(project) == {text: (label_of(text), "") for text in others} | {first: (label_of(first), "s1")}
    assert skipped not in others and project.status()["state"] == "done"
    with page_of(project, *settings, file="tickets.xlsx") as expert:
        assert expert.get("state")["progress"]["done"] == 8  # it finds the config that it wrote


@slow
@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_the_other_tasks_by_keyboard(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, tiny_model)
    with page_of(project) as expert, browser_context() as browser:
        page = opened(browser, expert.link)
        for _ in range(6):
            key = page.locator(".question").get_attribute("data-id")
            label = case.answer(expert.site.pool.take([expert.site.pool.positions[key]])[0].text)
            if name == "FreeText":
                page.keyboard.type("no final answer")
                page.keyboard.press("Control+Enter")
                expect(page.locator(".fault")).to_contain_text("gives no final answer")
                page.get_by_label("Your answer").fill(label)
                page.reload()
                expect(page.get_by_label("Your answer")).to_have_value(label)
                press(page, "Control+Enter")
            elif name == "Tags":
                ticks = [str(place) for place, tag in enumerate(TAGS, 1) if tag in label.split("; ")]
                press(page, *([*ticks, "Enter"] if ticks else ["Enter", "0"]))
            else:
                press(page, label.lower())
        page.get_by_text("the model is trained").wait_for()
    given = theirs(project)
    assert len(given) == 6 and all(label.lstrip("'") == case.answer(text) for text, (label, _) in given.items())


@slow
def test_searching_among_a_thousand_labels_on_a_phones_width_with_right_to_left_text(project):
    project.task["labels"] += [f"intent_{number}_of_many" for number in range(996)] + ["שאלה כללית"]
    project.use_rows([row | {"text": f"הזמנה {row['text']}!\nSecond line {'w' * 200}"} for row in make_rows(60)])
    project.config |= {"budget": {"human": 4, "rounds": 1}, "annotation": {"people": ["ana", "bob"], "overlap": 0}}
    with page_of(project) as expert, browser_context(viewport={"width": 360, "height": 700}) as browser:
        page = opened(browser, expert.link)
        text_on(page)
        directions = "lines => lines.map(line => getComputedStyle(line).direction)"
        assert page.locator(".text p").evaluate_all(directions) == ["rtl", "ltr"]
        press(page, "Alt+s")
        press(page, "Enter", *"many 77", "ArrowDown", "Enter")  # an Enter alone picks nothing
        press(page, *"ship", "Enter")
        page.keyboard.insert_text("כללית")
        press(page, "Enter")
        for view in ("History", "Search", "Review", "Results", "People", "Label"):
            visit(page, view)
            page.wait_for_load_state("networkidle"), page.wait_for_timeout(700)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    assert sorted(label for label, _ in theirs(project).values()) == ["intent_177_of_many", "shipping", "שאלה כללית"]


@slow
def test_two_tabs_a_reload_and_a_lost_reply_lose_and_double_nothing(project):
    with page_of(project) as expert, browser_context() as browser:
        one, other = opened(browser, expert.link), opened(browser, expert.link)
        one.on("dialog", lambda dialog: dialog.accept())
        assert text_on(one) == text_on(other)
        contested = answer(one)
        answer(other, wrong)
        expect(other.locator("#notice")).to_contain_text("That answer was kept")
        assert theirs(project)[contested][0] == label_of(contested)
        other.get_by_role("button", name="Change it to").click()
        expect(other.locator("#notice")).to_have_text("Changed.")
        other.close()

        one.evaluate(LOSE_ONE_REPLY)
        unheard = answer(one)
        expect(one.locator("#notice")).to_contain_text("counts once")
        is_offline = True  # and not `unroute`, which can leave the requests of a loading page hanging
        one.route("**/api/save", lambda route: route.abort() if is_offline else route.continue_())
        unsent = text_on(one)
        one.keyboard.press(key_of(label_of(unsent)))
        expect(one.locator(".alert")).to_contain_text("not saved yet")
        one.keyboard.press(key_of(wrong(unsent)))
        assert text_on(one) == unsent and unsent not in theirs(project)
        one.reload(wait_until="commit")
        is_offline = False
        expect(one.locator("#notice")).to_contain_text("before the reload")
        assert text_on(one) != unsent
        one.keyboard.down(key_of(label_of(held := text_on(one))))
        expect(one.locator(".progress")).to_contain_text("4 of 12")
        one.keyboard.down(key_of(label_of(held)))  # as a key repeats
        one.wait_for_timeout(500)
    expected = {text: (label_of(text), "") for text in (unheard, unsent, held)} | {contested: (wrong(contested), "")}
    assert theirs(project) == expected and project.status()["labels"]["human"] == 4


@slow
def test_kill_9_loses_and_doubles_nothing(project):
    def start():
        command = [sys.executable, "-m", "imfl_pl", "label", "--config", "config.yaml", "--run_dir", "run"]
        process = subprocess.Popen([*command, *port, "--no_browser"], stdout=subprocess.PIPE, start_new_session=True)
        return process, process.stdout.readline().decode().strip()

    with FakeLLM(label_of) as server, browser_context() as browser:
        project.use_server(server)
        Path("config.yaml").write_text(yaml.safe_dump(project.config))
        port = ["--port", str(free_port())]
        (process, link), port = start(), []  # it takes that port again by itself
        try:
            page, given = opened(browser, link), []
            for before, kill in ((3, os.killpg), (4, os.kill)):  # both processes, and then the server alone
                given += [answer(page) for _ in range(before)]
                given.append(text := text_on(page))
                kill(process.pid, signal.SIGKILL)
                page.keyboard.press(key_of(label_of(text)))
                expect(page.locator(".alert")).to_contain_text("not saved yet")
                process, again = start()
                assert again == link
                expect(page.locator("#notice")).to_contain_text("your answer is saved")
                expect(page.locator(".progress")).to_contain_text(f"{len(given)} of 12")
            given += [answer(page) for _ in range(3)]
            page.get_by_text("the model is trained").wait_for()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and not process.stdout.read() and not RunFolder("run").is_busy()
        assert len(server.requests) == 24
    assert theirs(project) == {text: (label_of(text), "") for text in given} and len(set(given)) == 12


@slow
def test_a_colleague_a_new_label_and_the_checks_by_clicking(project):
    project.use_rows(make_rows(120), human=12, llm=12, rounds=1)
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 1}
    with page_of(project) as expert, browser_context() as browser:
        ana = opened(browser, expert.link)
        first = answer(ana)
        ana.get_by_role("link", name="Edit the task").click()
        ana.get_by_role("button", name="Add a label").click()
        ana.keyboard.type("1 sun")
        ana.keyboard.press("Enter")
        ana.get_by_text("The task is saved").wait_for()
        visit(ana, "Label")
        expect(ana.locator(".choice")).to_have_count(4)
        assert list(theirs(project)) == [first]
        for _ in range(5):
            answer(ana)
        ana.get_by_text("waits for bob (6 texts)").wait_for()
        visit(ana, "People")
        bob = opened(browser, ana.get_by_label("The link of bob").input_value())
        disputed, *_ = [answer(bob, wrong), *(answer(bob) for _ in range(5))]
        expect(bob.get_by_role("navigation").get_by_role("link")).to_have_count(4)
        ana.get_by_role("button", name="Withdraw").click()
        ana.get_by_role("dialog").get_by_role("button", name="Withdraw the link").click()
        expect(bob.locator(".alert")).to_contain_text("no longer, valid")

        visit(ana, "Review")
        ana.get_by_role("button", name=disputed).first.click()
        ana.get_by_role("dialog").get_by_role("button", name="1 sun").click()
        expect(ana.get_by_role("heading", name="Disagreements")).to_have_count(0)
        visit(ana, "Results")
        ana.get_by_text("Krippendorff").wait_for()
        retype(ana.get_by_label("Random texts"), 3)
        ana.get_by_role("button", name="Evaluate").click()
        expect(ana.locator(".progress")).to_contain_text("Evaluation")
        for _ in range(expert.get("state")["progress"]["total"]):
            answer(ana)
        visit(ana, "Results")
        with browser.expect_page() as report:
            ana.get_by_role("link", name="Open the full report").click()
        expect(report.value.locator("h1")).to_contain_text("How good")
    assert project.labels()[disputed] == "1 sun" and project.status()["agreement"]["unsettled"] == 0
