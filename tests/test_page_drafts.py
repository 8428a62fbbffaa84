"""In a browser: nothing typed is lost, what is saved was seen, and a list is of the present."""

import pytest
from playwright.sync_api import expect

from tests.conftest import label_of, make_rows
from tests.page import browser_context, check_view, page_of
from tests.tasks import CASES
from tests.test_page_browser import answer, key_of, opened, press, text_on, theirs, visit
from tests.test_page_gestures import MANY, one_long_round
from tests.test_people import wrong

PHONE = {"width": 375, "height": 600}
IS_UNUSED = (
    "(box, event) => box.dispatchEvent(new KeyboardEvent('keydown', {...event, bubbles: true, cancelable: true}))"
)
ON_A_MAC = "Object.defineProperty(navigator, 'platform', {value: 'MacIntel'})"


@pytest.fixture(scope="module")
def browser():
    with browser_context(viewport={"width": 1100, "height": 800}) as context:
        yield context


def use_task(project, kind, **settings):
    project.config["data"] |= {"label_column": None, "test_fraction": None}
    project.config["data"]["task"] = {"class_path": kind, "init_args": {"instruction": "Which?", **settings}}
    one_long_round(project)


def labels_of(expert):
    """Give the person's labels, the oldest first."""
    return [row["label"] for row in reversed(expert.get("history")["rows"])]


def ids_on(page):
    return page.locator(".entry").evaluate_all("rows => rows.map((row) => row.dataset.id)")


def test_a_note_outlasts_an_undo_another_tab_and_a_closed_dialog(project, browser):
    one_long_round(project)
    with page_of(project) as expert:
        page = opened(browser, expert.link)
        note = page.get_by_role("textbox", name="Note", exact=True)
        first = press(page, *"nfirst", "Enter", "1")
        press(page, *"nsecond", "Enter", "u")
        expect(note).to_have_value("first")
        press(page, key_of(label_of(first)))
        expect(note).to_have_value("second")
        check_view(page)

        second = text_on(page)
        expert.post("save", kind="answer", id=expert.turn()["id"], label=wrong(second), note="elsewhere")
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("#notice")).to_contain_text("Answer it here too")
        answer(page)
        page.get_by_role("button", name="Change it to").click()
        expect(page.locator("#notice")).to_have_text("Changed.")

        page.locator(".text").dblclick()  # after which Firefox's Enter on a link looks like one more click
        visit(page, "History")
        entry = page.locator(".entry").last
        entry.press("Enter")
        note.fill("first thoughts")
        page.evaluate("history.back()")
        expect(page.get_by_role("dialog")).to_have_count(0)
        page.locator(".labelling .question").wait_for()  # which takes the focus
        visit(page, "History")
        expect(entry).to_contain_text("not saved")
        entry.press("Enter")
        expect(note).to_have_value("first thoughts")
        check_view(page)
        page.get_by_role("button", name="Save the note").click()
        expect(entry).to_contain_text("first thoughtsSaved")
        check_view(page)
        page.close()
    assert theirs(project) == {
        first: (label_of(first), "first thoughts"),
        second: (label_of(second), "elsewhere second"),
    }


def test_a_written_answer_is_kept_and_a_macs_option_key_writes(project, browser, tiny_model):
    CASES["FreeText"].set_up(project, tiny_model)
    one_long_round(project)
    long = "It takes many words. " * 200 + "#### 1"
    with page_of(project) as expert:
        page = opened(browser, expert.link)
        page.set_viewport_size(PHONE)
        box = page.get_by_role("textbox", name="Your answer")
        box.fill(long)
        for key, code in (("ß", "KeyS"), ("Dead", "KeyU"), ("Dead", "KeyN")):
            assert box.evaluate(IS_UNUSED, {"key": key, "code": code, "altKey": True})
        press(page, "Control+Enter")
        press(page, "Alt+u")
        expect(box).to_have_value(long)
        assert page.locator("#notice p").bounding_box()["height"] < PHONE["height"] / 3
        check_view(page)
        press(page, "Control+Enter")

        page.add_init_script(ON_A_MAC)
        page.reload()
        assert box.evaluate(IS_UNUSED, {"key": "~", "code": "KeyN", "altKey": True})
        press(page, "Control+s")

        visit(page, "History")
        page.locator(".entry").last.press("Enter")
        box.fill("Fewer. #### 2")
        page.keyboard.press("Escape")
        page.locator(".entry").last.press("Enter")
        expect(box).to_have_value("Fewer. #### 2")
        page.get_by_role("button", name="Discard it").click()
        expect(box).to_have_value(long)
        assert labels_of(expert) == [long, None]
        page.close()


def test_many_tags_stay_in_place_and_a_typed_one_is_saved(project, browser):
    project.use_rows([row | {"text": row["text"] + "\nand a line" * 60} for row in make_rows(60)])
    use_task(project, "Tags", tags=MANY)
    with page_of(project) as expert:
        page = browser.new_page()
        page.add_init_script("window.matchMedia = () => ({matches: true})")  # a phone's coarse pointer
        page.set_viewport_size(PHONE)
        page.goto(expert.link)
        box = page.get_by_role("combobox")
        tag = page.get_by_role("option", name="topic 15")
        tag.scroll_into_view_if_needed()
        spot = tag.bounding_box()
        tag.click()
        assert tag.bounding_box() == spot
        expect(page.get_by_role("button", name="None applies")).to_be_disabled()
        check_view(page)
        page.reload()
        expect(page.locator(".ticked")).to_have_text("topic 15")
        box.click()
        expect(box).to_be_focused()
        page.keyboard.type("opic")
        page.get_by_role("button", name="Save these tags").click()
        expect(page.locator(".ticked")).to_contain_text("Choose a tag for “opic”")
        box.fill("stolen")
        assert box.evaluate(IS_UNUSED, {"key": "Enter", "keyCode": 229})  # Safari's, which confirms an IME's word
        page.get_by_role("button", name="Save these tags").click()
        expect(page.locator(".progress")).to_contain_text("1 of")

        page.keyboard.type("refund")
        match = page.get_by_role("option", name="refund 0")
        expect(match).to_be_in_viewport(ratio=0.9)
        page.evaluate("scrollTo(0, 0)")
        page.keyboard.press("Enter")
        expect(match).to_be_in_viewport(ratio=0.9)
        expect(page.locator(".ticked")).to_have_text("No tag is ticked yet.")
        press(page, "Enter", "Enter")
        assert labels_of(expert) == ["topic 15; lost or stolen", "refund 0"]
        page.close()


@pytest.mark.parametrize(
    ("kind", "settings", "keys", "saved"),
    [
        ("Classification", {"labels": ["unsure", "0", "1", "2", "3"]}, [["1"], ["0"], ["4"]], ["1", "0", "unsure"]),
        ("Tags", {"tags": ["a", "b", "c"]}, [["Tab", "Space", "Tab", "Space", "Tab", "Tab", "Space"]], ["a; b"]),
    ],
)
def test_a_key_does_what_it_says(project, browser, kind, settings, keys, saved):
    use_task(project, kind, **settings)
    with page_of(project) as expert:
        page = opened(browser, expert.link)
        for some in keys:
            press(page, *some)
        assert labels_of(expert) == saved
        page.close()


def test_history_and_search_follow_what_is_done_elsewhere(project, browser):
    arabic = "iPhone لا يعمل منذ أمس"
    texts = [f"{'Some words first. ' * 40}My résumé can\u2019t be sent", arabic]
    rows = make_rows(70)
    project.use_rows([row | {"text": text} for row, text in zip(rows, texts, strict=False)] + rows[2:])
    use_task(project, "Classification", labels=["billing", "shipping", "other"])
    with page_of(project) as expert:
        done = [turn["id"] for turn in expert.label(lambda text: "other", 32)]
        page = opened(browser, f"{expert.link}#history")
        expect(page.locator(".entry")).to_have_count(30)
        done += [turn["id"] for turn in expert.label(lambda text: "other", 2)]
        expert.post("save", kind="change", id=done[0], label="billing", was="other")
        page.get_by_role("button", name="Show more").click()
        expect(page.locator(".entry")).to_have_count(34)
        assert ids_on(page) == done[::-1]
        page.locator(".entry").first.focus()
        expert.post("save", kind="change", id=done[1], label="shipping", was="other")
        expect(page.locator(".entry .chip").nth(32)).to_have_text("shipping")
        expect(page.locator(".entry").first).to_be_focused()

        visit(page, "Search")
        box = page.get_by_role("searchbox", name="Words, a")
        box.fill('resume "can\'t be"')
        expect(page.locator(".entry mark")).to_have_text(["résumé", "can\u2019t be"])
        check_view(page)
        box.fill("iphone")
        expect(page.locator(".entry .words")).to_have_text(arabic)
        expect(page.locator(".entry .words")).to_have_css("direction", "rtl")
        box.fill(done[2])
        expect(page.locator(".entry")).to_contain_text(f"otherIts id is {done[2]}")
        expert.post("save", kind="change", id=done[2], label="billing", was="other")
        expect(page.locator(".entry .chip")).to_have_text("billing")
        page.close()


def test_history_shows_an_options_words(project, browser, tiny_model):
    CASES["MultipleChoice"].set_up(project, tiny_model)
    one_long_round(project)
    with page_of(project) as expert:
        words = expert.label(lambda text: "B", 1)[0]["choices"][1]["words"]
        page = opened(browser, f"{expert.link}#history")
        expect(page.locator(".entry .chip")).to_have_text(f"B. {words}")
        page.close()


@pytest.mark.slow
def test_a_forms_error_stays_and_a_lost_connection_is_put_plainly(project, browser):
    one_long_round(project)
    with page_of(project) as expert:
        expert.label(label_of, 3)
        page = opened(browser, expert.link)
        for view, name, value in (("Results", "labels in all", "1000"), ("People", "A colleague", "a/b")):
            visit(page, view)
            if view == "People":
                page.get_by_label("Your name").fill("Ana")
            page.get_by_label(name).press("Control+a")  # in Firefox, `fill` adds to a number
            page.keyboard.type(value)
            page.get_by_label(name).press("Enter")
            fault = page.locator(".fault:not(:empty)")
            words = fault.inner_text()
            expert.label(label_of, 1)
            page.wait_for_timeout(4500)  # in which the view is brought up to date
            expect(fault).to_have_text(words)
            expect(page.get_by_label(name)).to_have_value(value)
    expect(page.locator(".alert")).to_contain_text("start it again as before")
    check_view(page)
    page.close()
