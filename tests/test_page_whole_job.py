"""An expert does the whole job in a browser, with no terminal after the first command."""

import zipfile

import pytest
from playwright.sync_api import expect

from benchmarks.fake_llm import FakeLLM
from tests.conftest import LABELS, label_of, make_rows
from tests.page import browser_context, check_view, page_of, retype
from tests.spreadsheets import read_xlsx
from tests.test_page_browser import opened, press, text_on, visit
from tests.test_real_servers import gguf, llama_cpp  # noqa: F401  # the first is a fixture
from tests.test_saved_files import workbook

pytestmark = pytest.mark.slow


def label_until(page, words, truth):
    """Answer by keyboard for as long as texts come. Returns how many did."""
    given = 0
    end = page.get_by_text(words)
    while True:
        page.locator(".question").or_(end).first.wait_for()
        if end.is_visible():
            return given
        names = page.locator(".choice").evaluate_all("buttons => buttons.map((button) => button.dataset.label)")
        press(page, str(names.index(truth(text_on(page))) + 1))
        given += 1


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=f"Download {name}").press("Enter")
    started.value.save_as(started.value.suggested_filename)
    return started.value.suggested_filename


@pytest.fixture(params=["imitated", "llama.cpp"])
def llm_address(request):
    with FakeLLM(label_of) if request.param == "imitated" else llama_cpp(request.getfixturevalue("gguf"), 4096) as llm:
        yield llm.url if request.param == "imitated" else llm


def test_from_a_workbook_through_an_llm_and_a_changed_label_to_the_downloads(project, encoder, llm_address):
    texts = [row["text"] for row in make_rows(150)]
    old = [[row["text"]] for row in make_rows(150, seed=1)]
    workbook(
        "tickets.xlsx", Archive=[["Message"], *old], Open=[["Message", "Shop"], *([text, "north"] for text in texts)]
    )

    def truth(text):
        return label_of(text).replace("other", "general")

    settings = ["--data.encoder", encoder, "--model", "EmbeddingProbe"]
    with page_of(project, *settings, file="tickets.xlsx") as expert, browser_context() as browser:
        browser.set_default_timeout(600_000)  # in which llama.cpp answers a hundred texts on one thread
        page = opened(browser, expert.link)
        page.get_by_label("Which part holds the texts?").select_option("Open")
        page.get_by_role("columnheader", name="Shop").wait_for()
        page.get_by_label("What question").fill("Whcih team?")
        page.get_by_label("The labels").fill("\n".join(LABELS))
        retype(page.get_by_label("How many texts"), 24)
        check_view(page)
        page.get_by_role("button", name="Start labelling").press("Enter")
        for _ in range(6):
            press(page, str(LABELS.index(label_of(text_on(page))) + 1))
        check_view(page)

        visit(page, "LLM")
        page.get_by_label("Where it runs").select_option(label="Another address")
        page.get_by_label("Its address").fill(llm_address)
        page.get_by_label("The model").fill("small")
        page.get_by_label("Which texts it labels").select_option("some")
        retype(page.get_by_label("The number of texts"), 20)
        page.get_by_role("button", name="Try it on a few texts").press("Enter")
        page.get_by_text("It answered 5 of 5 texts").wait_for()
        check_view(page)
        page.get_by_role("button", name="Connect").press("Enter")
        page.get_by_text("The LLM is connected").wait_for()
        visit(page, "Label")
        label_until(page, "the model is trained", label_of)

        visit(page, "Task")
        page.get_by_label("The question").fill("Which team?")
        page.get_by_label("Name of label 3").fill("general")
        check_view(page)
        page.get_by_role("button", name="Save the task").press("Enter")
        page.get_by_role("button", name="Save the changes").press("Enter")
        page.get_by_text("The task is saved").wait_for()

        visit(page, "Results")
        retype(page.get_by_label("Rows that must be right"), 85)
        page.get_by_role("button", name="Estimate the work").press("Enter")
        page.get_by_text("expect to check").wait_for()
        check_view(page)
        page.get_by_role("button", name="Certify", exact=True).press("Enter")
        page.locator(".question").wait_for()
        checked = label_until(page, "See the results", truth)
        visit(page, "Results")
        expect(page.locator(".statement")).to_contain_text("at least 85%")
        for name in ("the predictions", "the model"):
            page.get_by_role("button", name=f"Prepare {name}").press("Enter")
            page.get_by_role("link", name=f"Download {name}").wait_for()
        names = ("the certified file", "the predictions", "the labels", "every answer", "the model")
        final, predictions, labels, answers, model = [download(page, name) for name in names]
        for view in ("Results", "History", "Search", "Review", "Task", "LLM", "People"):
            visit(page, view)
            expect(page.get_by_role("link", name=view).first).to_have_attribute("aria-current", "page")
            check_view(page)

    rows = read_xlsx(final)
    assert [(row["Message"], row["Shop"]) for row in rows] == [(text, "north") for text in texts]
    assert sum(row["final_label"] == truth(row["Message"]) for row in rows) >= 0.85 * len(texts)
    assert {row["prediction"] for row in read_xlsx(predictions)} == {"billing", "shipping", "general"}
    assert sum(row["source"] == "human" for row in read_xlsx(labels)) == 24 + checked
    assert len(read_xlsx(answers)) >= 24 + 20 + checked and project.status()["labels"] == {"human": 24, "llm": 20}
    assert "model/README.md" in zipfile.ZipFile(model).namelist()
