"""In Chromium: one gesture is one answer, typing is typing, and No means no."""

import time
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.conftest import LABELS, make_rows, write_csv
from tests.page import browser_context, needs_chromium, page_of, retype
from tests.tasks import CASES
from tests.test_page_browser import opened, press, text_on, visit
from tests.test_saved_files import workbook

MANY = [f"topic {number}" for number in range(20)] + ["lost or stolen", "refund 0"]


@pytest.fixture(scope="module")
def browser():
    with browser_context(has_touch=True, viewport={"width": 1100, "height": 900}) as context:
        yield context


class Hand:
    """Its events carry their own times, so that a busy machine cannot stretch a double click."""

    def __init__(self, browser, link):
        self.page = opened(browser, link)
        self.saves = []
        self.page.on("request", lambda sent: sent.url.endswith("/save") and self.saves.append(sent.post_data_json))
        self._session = browser.new_cdp_session(self.page)
        self._clock = time.time()

    def click(self, spot, after=1.0, count=1):
        self._clock += after
        for kind in ("mousePressed", "mouseReleased"):
            event = {"type": kind, "button": "left", "clickCount": count, "timestamp": self._clock}
            self._session.send("Input.dispatchMouseEvent", event | spot)
        self.settle()

    def tap(self, spot, after=1.0):
        self._clock += after
        for kind, points in (("touchStart", [spot]), ("touchEnd", [])):
            event = {"type": kind, "touchPoints": points, "timestamp": self._clock}
            self._session.send("Input.dispatchTouchEvent", event)
        self.settle()

    def spot(self, name, role="button"):
        box = self.page.get_by_role(role, name=name).first.bounding_box()
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def settle(self):
        """Wait until the next text is there, which is when a second click does harm."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def saved(self):
        """Give what was sent since the last call: each answer's label, or else the kind of request."""
        self.settle()
        sent = [one["label"] if one["kind"] == "answer" else one["kind"] for one in self.saves]
        self.saves.clear()
        return sent


def one_long_round(project):
    project.config["budget"] = {"human": 40, "rounds": 1}
    project.config["annotation"] = {}


@needs_chromium
def test_a_double_click_a_double_tap_and_a_held_key_each_answer_once(project, browser):
    one_long_round(project)
    with page_of(project) as expert:
        hand = Hand(browser, expert.link)
        page = hand.page
        text_on(page)
        billing, other = hand.spot("billing"), hand.spot("other")
        for gap, count in ((0.06, 1), (0.2, 1), (0.3, 1), (0.45, 2)):
            hand.click(billing)
            hand.click(billing | {"x": billing["x"] + 3}, gap, count)
            assert hand.saved() == ["billing"], gap
        for gap in (0.06, 0.25):
            hand.tap(other)
            hand.tap(other | {"x": other["x"] + 15}, gap)
            assert hand.saved() == ["other"], gap
        for name, sent in (("Skip", None), ("Undo", "undo")):
            hand.click(spot := hand.spot(name))
            hand.click(spot, 0.15)
            hand.click(spot, 0.25)
            assert hand.saved() == [sent]

        hand.click(billing)  # a fast expert
        hand.click(other, 0.1)
        hand.click(other, 0.4)
        press(page, "1")
        press(page, "1")
        assert hand.saved() == ["billing", "other", "other", "billing", "billing"]

        for _ in range(3):
            page.keyboard.down("2")
            hand.settle()
        page.keyboard.up("2")
        assert hand.saved() == ["shipping"]

        page.keyboard.type("refund 12")  # with no box to type in
        assert hand.saved() == []
        page.wait_for_timeout(1100)
        page.keyboard.type("nask")
        page.locator(".text").click()
        page.keyboard.type(" us 1st")
        expect(page.get_by_label("Note")).to_have_value("ask us 1st")
        press(page, "Enter", "3")
        assert hand.saved() == ["other"]

        visit(page, "History")
        page.locator(".entry").first.click()
        under_a_label = page.get_by_role("dialog").get_by_role("button", name="shipping").bounding_box()
        page.keyboard.press("Escape")
        spot = page.evaluate(
            """({x, y, height}) => [y + 4, y + height - 4].map(y => ({x: x + 20, y}))
                .find(({x, y}) => document.elementFromPoint(x, y).closest(".entry"))""",
            under_a_label,
        )
        hand.click(spot)
        hand.click(spot, 0.15)
        expect(page.get_by_role("dialog")).to_be_visible()
        assert hand.saved() == []
        page.close()


@needs_chromium
def test_among_many_labels_letters_go_to_the_search_box(project, browser):
    one_long_round(project)
    project.task["labels"] += MANY
    project.config["budget"]["human"] = 2
    with page_of(project) as expert:
        hand = Hand(browser, expert.link)
        page = hand.page
        for words, elsewhere in (("lost or", ".text"), ("refund", "aside h2")):
            first = text_on(page)
            page.locator(elsewhere).click()
            page.keyboard.type(words)
            expect(page.get_by_role("combobox")).to_have_value(words)
            assert text_on(page) == first
            press(page, "Enter")
        page.keyboard.type("unread")  # and no text is there yet
        assert hand.saved() == ["lost or stolen", "refund 0"]
        expect(page.locator("#notice")).to_be_empty()
        expect(page.get_by_role("dialog")).to_have_count(0)
        page.close()


@needs_chromium
def test_tags_are_typed_and_ticked_once(project, browser):
    task = {"instruction": "What about?", "tags": MANY}
    project.config["data"] |= {"label_column": None, "test_fraction": None}
    project.config["data"]["task"] = {"class_path": "Tags", "init_args": task}
    one_long_round(project)
    with page_of(project) as expert:
        hand = Hand(browser, expert.link)
        page = hand.page
        page.locator(".text").click()
        page.keyboard.type("0")
        expect(page.get_by_role("combobox")).to_have_value("0")
        page.keyboard.press("Backspace")
        hand.click(spot := hand.spot("topic 2", "option"))
        hand.click(spot, 0.15)
        page.keyboard.type("refund")
        for _ in range(3):  # held, it ticks the tag and does not go on to save
            page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        assert hand.saved() == []
        hand.click(spot := hand.spot("Save these tags"))
        hand.click(spot, 0.15)
        hand.click(spot := hand.spot("None applies"))
        hand.click(spot, 0.15)
        assert hand.saved() == ["topic 2; refund 0", "none"]
        page.close()


@needs_chromium
def test_a_written_answer_goes_on_after_a_click_in_the_text(project, browser, tiny_model):
    CASES["FreeText"].set_up(project, tiny_model)
    one_long_round(project)
    with page_of(project) as expert:
        hand = Hand(browser, expert.link)
        page = hand.page
        text_on(page)
        page.keyboard.type("The")
        page.locator(".text").click()
        page.keyboard.type(" sum is")
        page.get_by_role("button", name="Skip").focus()
        page.keyboard.type("n't #### 1")
        press(page, "Control+Enter")
        press(page, "Alt+s")
        assert hand.saved() == ["The sum isn't #### 1", None]
        page.close()


@pytest.mark.slow
def test_a_sheets_fault_is_shown_and_a_name_is_corrected(project, browser):
    one_long_round(project)
    project.config["annotation"] = {"people": ["Anna", "Bob"]}
    with page_of(project) as expert:
        page = opened(browser, expert.link)
        key = page.locator(".question").get_attribute("data-id")
        Path("run/sheets").mkdir()
        write_csv("run/sheets/from Anna.csv", [{"id": key, "label": "biling"}])
        expect(page.locator(".alert")).to_contain_text("Did you mean 'billing'")
        visit(page, "People")
        page.get_by_role("button", name="Rename Anna").click()
        page.get_by_label("The right spelling").fill("Ana")
        page.keyboard.press("Enter")
        expect(page.locator("#activity")).to_contain_text("Ana")
        page.locator(".alert").get_by_role("button", name="Close").click()
        expect(page.locator(".alert")).to_have_count(0)
        page.close()


@pytest.mark.parametrize(
    ("kind", "column", "choice", "is_booked"),
    [
        ("Classification", "Label", "No", False),
        ("Tags", "tags", "No", False),
        ("Tags", "billing", "No", False),
        ("Tags", "billing", "Yes, each tag has a column of its name", True),
        ("MultipleChoice", "answer", "No", False),
        ("FreeText", "answer", "No", False),
        ("FreeText", "answer", "answer", True),
    ],
)
def test_a_column_holds_labels_only_if_the_person_says_so(project, browser, kind, column, choice, is_booked):
    cell = {"billing": "1", "answer": "A"}.get(column, "billing")
    rows = [{"text": row["text"], "options": '["yes", "no"]', column: ""} for row in make_rows(12)]
    write_csv("texts.csv", [row | {column: cell} for row in rows[:5]] + rows[5:])
    with page_of(project, "--data.encoder", project.config["data"]["encoder"], file="texts.csv") as expert:
        expert.site.worker._on_end = lambda job: None  # which would start the rounds
        page = opened(browser, expert.link)
        page.get_by_label("What question").fill("Which?")
        page.get_by_label("What is an answer?").select_option(kind)
        if kind in ("Classification", "Tags"):
            page.get_by_label("The labels").fill("billing" if kind == "Tags" else "\n".join(LABELS))
        page.get_by_label("Does a column hold labels").select_option(label=choice)
        with page.expect_response("**/api/setup"):
            page.get_by_role("button", name="Start labelling").click()
        expert.until(lambda state: not state["job"])
        page.close()
    data = yaml.safe_load(Path("imfl.yaml").read_text())["data"]
    assert bool({"label_column", "initial_labels", "test_fraction"} & data.keys()) == is_booked


def test_the_set_up_shows_the_first_rows_and_reads_the_file_as_the_person_says(project, browser):
    rows = [["No", "Ref", "Likes", "Dislikes"], ["", "", "What was good?", "What was bad?"]]
    rows += [[n, f"r{n}", f"the soup was hot {n}", row["text"]] for n, row in enumerate(make_rows(12))]
    workbook("a.xlsx", May=rows[:9], June=rows)
    with page_of(project, "--data.encoder", project.config["data"]["encoder"], file="a.xlsx") as expert:
        expert.site.worker._on_end = lambda job: None  # which would start the rounds
        page = opened(browser, expert.link)
        page.get_by_label("What question").fill("Which?")
        page.get_by_label("The labels").fill("\n".join(LABELS))
        expect(page.get_by_role("cell", name="What was bad?")).to_be_visible()
        page.get_by_label("Which part").select_option("June")
        expect(page.get_by_text("It has 13 rows")).to_be_visible()
        retype(page.get_by_label("First row of texts"), 3)
        page.get_by_label("First row of texts").press("Enter")
        expect(page.get_by_text("It has 12 rows")).to_be_visible()
        page.get_by_role("button", name="Start labelling").click()
        expect(page.get_by_role("alert").filter(has_text="Choose the column of texts")).to_be_visible()
        page.get_by_role("group", name="Which column holds the texts").get_by_label("Dislikes").check()
        page.get_by_label("each row’s id").select_option("Ref")  # noqa: RUF001
        expect(page.get_by_role("columnheader")).to_have_text(["No", "Refid", "Likes", "Dislikestext"])
        with page.expect_response("**/api/setup"):
            page.get_by_role("button", name="Start labelling").click()
        expert.until(lambda state: not state["job"])
        page.close()
    data = yaml.safe_load(Path("imfl.yaml").read_text())["data"]
    assert data.items() > {"worksheet": "June", "first_row": 3, "text_column": "Dislikes", "id_column": "Ref"}.items()
    assert data["task"]["init_args"]["labels"] == LABELS
