"""The set-up settles on the page what `imfl init` would ask a flag for, in plain words."""

import contextlib
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from imfl_pl.errors import InputError, plainly
from imfl_pl.page.setup import FileSetup
from imfl_pl.project.init import write_config
from imfl_pl.tables.table import FileFormat
from tests.conftest import LABELS, make_rows, write_csv
from tests.page import NOT_PLAIN, browser_context, check_view, page_of
from tests.test_page_browser import opened
from tests.test_saved_files import workbook

LINES = [f"My parcel number {number} has not come, and I am cross" for number in range(8)]


@contextlib.contextmanager
def set_up_of(project, file):
    settings = ["--data.encoder", project.config["data"]["encoder"], "--model", "EmbeddingProbe"]
    with page_of(project, *settings, file=file) as expert, browser_context() as browser:
        yield opened(browser, expert.link)


def test_two_sheets_with_no_header_a_reload_and_a_failure(project):
    rows = [[f"{row['text']} and so on", row["label"] if n < 9 else "", n // 2] for n, row in enumerate(make_rows(40))]
    workbook("a.xlsx", May=[["Text"], *([line] for line in LINES * 4)], June=rows)
    with set_up_of(project, "a.xlsx") as page:
        start = page.get_by_role("button", name="Start labelling")
        labels = page.get_by_label("The labels")
        page.get_by_label("What question").fill("Which team?")
        labels.fill("my own")
        page.get_by_label("Which part").select_option("June")
        expect(page.get_by_text("The first row looks like a text")).to_be_visible()
        start.click()
        expect(page.get_by_text("First say how the file is to be read")).to_be_visible()
        check_view(page)
        page.get_by_role("button", name="It is a text").click()
        expect(page.get_by_text("It has 40 rows")).to_be_visible()
        page.get_by_label("Does a column hold labels").select_option("column 2")
        expect(labels).to_have_value("\n".join([*sorted(LABELS), "my own"]))
        page.get_by_label("How many texts").fill("7")
        page.get_by_label("s id?").select_option("column 3")
        start.click()
        expect(page.locator(".alert")).to_contain_text("Make the ids distinct, or take no column for the ids.")
        page.reload()
        expect(labels).to_have_value("\n".join([*sorted(LABELS), "my own"]))
        check_view(page)
        page.get_by_label("s id?").select_option("")
        start.click()
        expect(page.locator(".progress")).to_contain_text("0 of 7")
        expect(page.locator(".question h1")).to_have_text("Which team?")
    data = yaml.safe_load(Path("imfl.yaml").read_text())["data"]
    assert data.items() > {"worksheet": "June", "header_row": 0, "label_column": "column 2"}.items()


@pytest.mark.slow
def test_a_file_that_cannot_be_read_as_it_is_gets_the_page_too(project):
    Path("a.csv").write_bytes("\n".join(["text", '"Größe" ist falsch', *LINES]).encode("cp1252"))
    with set_up_of(project, "a.csv") as page:
        expect(page.get_by_text("a quotation mark is out of place")).to_be_visible()
        check_view(page)
        page.get_by_label("Quotation marks").select_option("none")
        page.get_by_label("What separates").select_option("none")
        page.get_by_label("Alphabet").select_option("utf-8")
        expect(page.locator(".fault").first).to_contain_text("another alphabet")
        check_view(page)
        page.get_by_label("Alphabet").select_option("cp1252")
        expect(page.get_by_role("cell").first).to_have_text('"Größe" ist falsch')
        expect(page.get_by_role("button", name="Start labelling")).to_be_visible()


@pytest.mark.parametrize(
    ("name", "lines", "settled", "rows"),
    [
        ("a.csv", LINES, {"separator": "none", "header_row": 0}, 8),
        ("a.csv", ["id,text", '1,"open', "2,two", '3,shut"', "4,four"], {"quotes": "none"}, 4),
        ("a.csv", ["id,text", "1,one", "2,two", "3,three, and more"], {"header_row": 0, "first_row": 2}, 3),
        ("a.txt", ["__label__a one", "__label__b two"], {"separator": "none"}, 2),
        ("a.log", ["one", "two"], {"separator": "none"}, 2),
    ],
)
def test_a_doubt_is_put_plainly_and_settled(tmp_path, name, lines, settled, rows):
    (tmp_path / name).write_text("\n".join(lines))
    setup = FileSetup(str(tmp_path / name), FileFormat())
    assert setup.questions["doubt"] and not NOT_PLAIN.search(setup.questions["doubt"])
    setup.read_again(settled)
    assert not setup.questions["doubt"] and setup.questions["rows"] == rows


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({"labels": ["a", "A"]}, "read the same"),
        ({"task": "Tags", "labels": ["a;b"]}, "no semicolon"),
        ({"label_column": "team"}, "is not a label"),
        ({"label_column": "team", "context_columns": ["team"]}, "give the answers away"),
        ({"text_column": ["empty"]}, "no text to label"),
        ({"human_labels": 30, "holdout": True}, "none would be left"),
        ({"human_labels": 0}, "above 0"),
        ({"task": "MultipleChoice", "labels": [], "options_column": ["team"]}, "options"),
    ],
)
def test_a_failed_set_up_says_why_in_plain_words(project, answers, said):
    write_csv("a.csv", [{"text": line, "team": "parcels", "empty": ""} for line in LINES])
    usual = {"task": "Classification", "instruction": "Which?", "text_column": ["text"], "labels": ["a", "b"]}
    with pytest.raises(InputError) as error:
        arguments = FileSetup("a.csv", FileFormat()).init_arguments(usual | answers, Path("imfl.yaml"), None)
        write_config(**arguments)
    assert said in plainly(error.value) and not NOT_PLAIN.search(plainly(error.value))
    assert not Path("imfl.yaml").exists()
