"""Certifying on the page: for each goal, and of files that are added there."""

import base64
import re
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from imfl_pl.page.views import files
from imfl_pl.tables.table import MOST_BYTES
from tests.conftest import LABELS, overlapping_rows, read_csv, write_csv
from tests.page import NOT_PLAIN, browser_context, check_view, colleague, edit_task, page_of, retype
from tests.test_page_browser import opened
from tests.test_page_results import rows_in

SHOPS = ("north", "<b>south</b>")


def with_shops(rows):
    return [row | {"shop": SHOPS[place % 2], "serial": f"s{place}"} for place, row in enumerate(rows)]


@pytest.fixture
def fitted(project):
    project.use_rows(with_shops(overlapping_rows(200, own=0.8)), human=20, llm=0, rounds=1)
    project.config["annotation"] = {"human": "GoldLabels"}
    project.fit()
    may = with_shops(overlapping_rows(120, seed=1, own=0.8))
    project.gold |= {row["text"]: row["label"] for row in may}
    write_csv("may.csv", [{key: row[key] for key in ("text", "shop")} for row in may])
    return project


def add(expert, name, content, status=200):
    token = None
    for offset in range(0, len(content) or 1, 2000):
        piece = base64.b64encode(content[offset : offset + 2000]).decode()
        token = expert.post("upload", name=name, size=len(content), offset=offset, piece=piece, token=token)["token"]
    return expert.post("add_file", status, token=token, size=len(content))


def certified(expert, source=""):
    return expert.client.get("download", params={"file": "certify", "source": source})


def test_each_file_has_its_own_goal_result_and_download_across_a_restart(fitted):
    truth = fitted.gold.get
    with page_of(fitted) as expert:
        expert.label(truth)
        assert expert.post("describe_file")["columns"] == [{"name": "shop", "groups": 2}]
        for wrong in ({}, {"accuracy": 95}, {"margin": 3}, {"label": "billing", "recall": 0}, {"accuracy": "all"}):
            assert not NOT_PLAIN.findall(expert.post("start", 400, job="certify", **wrong)["error"])
        assert "labels" in expert.post("start", 400, job="certify", label="nothing", recall=0.9)["error"]

        expert.post("start", job="certify", margin=0.1, by="shop")
        expert.label(truth)
        own = expert.get("results")["source"]["certificate"]
        assert "within 10 points" in own["statement"] and own["statement"] in own["methods"]
        assert own["rows_by"] == dict.fromkeys(SHOPS, 100)
        assert "takes its place" in expert.post("start", 428, job="certify", accuracy=0.9)["costs"][0]

        look = add(expert, "may.csv", Path("may.csv").read_bytes())
        may = look["key"]
        assert look["rows"] == 120 and certified(expert, may).status_code == 400
        expert.post("start", job="certify", source=may, label="billing", recall=0.9)
        assert "still at work" in expert.post("start", 400, job="certify", accuracy=0.9)["error"]
        read = expert.label(truth, 12)

    with page_of(fitted) as expert:
        progress = expert.until(lambda state: state.get("turn"))["progress"]
        found = sum(truth(turn["text"]) == "billing" for turn in read)
        assert [progress[key] for key in ("goal", "file", "answered", "found")] == ["recall", "may.csv", 12, found]
        assert expert.get("results")["being_certified"] == "may.csv"
        assert len(expert.site.pool) == 200  # which Search goes through
        read += expert.label(truth)
        assert len({turn["id"] for turn in read}) == len(read) < 120

        results = expert.get("results", source=may)
        assert results["certificate"] == own and "certify" in results["files"]
        assert "We labelled 120 rows" in results["source"]["certificate"]["methods"]
        assert not NOT_PLAIN.findall(" ".join([*results["source"]["certificate"]["caveats"], *own["caveats"]]))
        reply = certified(expert, may)
        assert "may-final.csv" in reply.headers["content-disposition"]
        counts = Counter((truth(row["text"]), row["final_label"]) for row in rows_in(reply))
        wanted = sum(count for (label, _), count in counts.items() if label == "billing")
        assert counts.total() == 120 and counts["billing", "billing"] >= 0.9 * wanted
        assert len(rows_in(certified(expert))) == 200
        assert "no certificate" in expert.post("remove_file", 400, source=may)["error"]
        warned = expert.post("start", 428, job="evaluate", items=20)["costs"]
        assert "('may.csv') goes out of date, if you answer" in warned[1]
        assert "('may.csv') goes out of date." in edit_task(expert, 428, add="returns")["costs"][1]


def test_an_added_file_is_checked_and_stays_inside_the_run(fitted, monkeypatch):
    fitted.config["annotation"]["people"] = ["ana", "bob"]
    content = Path("may.csv").read_bytes()
    with page_of(fitted) as expert:
        expert.label(fitted.gold.get)
        first = {"name": "may.csv", "size": 3, "offset": 0, "piece": "YWJj"}
        colleague(expert, "bob").post("upload", 403, **first)
        assert "over the limit" in expert.post("upload", 400, **first | {"size": MOST_BYTES + 1})["error"]
        token = expert.post("upload", **first)["token"]
        for wrong in ({"offset": 4, "token": token}, {"offset": 3, "token": "../.."}, {"piece": "é"}):
            assert "Add it again" in expert.post("upload", 400, **first | wrong)["error"]
        expert.post("add_file", 400, token=token, size=9)

        for name, bad, words in [
            ("other.csv", b"body,shop\nsome words,north\n", "no column 'text'"),
            ("empty.csv", b"", "is empty"),
            ("blank.csv", b"text,shop\n,north\n", "no text"),
            ("may.pdf", content, "Save it as xlsx or CSV"),
            ("may.xlsx", content, "may.xlsx"),
        ]:
            error = add(expert, name, bad, 400)["error"]
            assert words in error and "upload" not in error and not NOT_PLAIN.findall(error)
        assert len(expert.get("results")["sources"]) == 1

        key = add(expert, "../../May: 1.csv", content)["key"]
        assert add(expert, "again.csv", content)["key"] == key
        (kept,) = Path("run/uploads").glob("*/*")
        assert (kept.name, kept.read_bytes()) == ("_.._May_ 1.csv", content)
        monkeypatch.setattr(files, "MOST_FILES", 1)
        assert "limit" in expert.post("upload", 400, **first)["error"]
        expert.post("start", 400, job="certify", source="pool.csv", accuracy=0.9)
        expert.post("remove_file", 400, source="")
        expert.post("remove_file", source=key)
        assert not kept.exists() and expert.get("results", source=key)["source"]["key"] == ""


@pytest.mark.slow
def test_an_expert_gets_shares_by_group_and_then_searches_next_months_file(fitted):
    truth = fitted.gold.get
    rows = read_csv("may.csv")
    write_csv("may.csv", [row | {"remark": f"{place} " + "é" * 3000} for place, row in enumerate(rows)])  # two pieces
    with page_of(fitted) as expert, browser_context() as browser:
        expert.label(truth)
        page = opened(browser, f"{expert.link}#results")
        card = page.locator("#certificate")
        page.get_by_label("How common each label is").check()
        expect(page.get_by_role("button", name="Estimate the work")).to_be_hidden()
        retype(page.get_by_label("Margin"), 10)
        page.get_by_label("Group the rows by").select_option("shop")
        check_view(page)
        page.get_by_role("button", name="Certify", exact=True).click()
        expect(page.locator(".progress")).to_contain_text(
            re.compile(r"how common.*0 of \d+ in this batch"), timeout=60_000
        )
        check_view(page)
        expert.label(truth)

        page.goto(f"{expert.link}#results")
        expect(page.locator(".statement")).to_contain_text("within 10 points")
        expect(card.get_by_role("cell", name=f"{SHOPS[1]} 100 rows")).to_have_count(len(LABELS))
        page.get_by_text("A methods paragraph").click()
        page.evaluate("() => { navigator.clipboard.writeText = async (text) => (window.copied = text); }")
        page.get_by_role("button", name="Copy the paragraph").click()
        assert page.evaluate("window.copied") == expert.get("results")["certificate"]["methods"]
        check_view(page)

        page.locator("input[type=file]").set_input_files("may.csv")
        expect(card).to_contain_text("It has 120 rows", timeout=60_000)
        expect(card).not_to_contain_text("within 10 points")
        page.get_by_label("A file that is right enough").check()
        expect(page.get_by_role("button", name="Estimate the work")).to_be_hidden()
        page.get_by_label("Nearly all texts").check()
        page.get_by_label("Label to find").select_option("billing")
        page.get_by_role("button", name="Certify", exact=True).click()
        text = page.locator(".question:not([inert]) .text")
        for count in range(25):  # which span several batches
            expect(page.locator(".progress")).to_contain_text(f"in may.csv{count} read", timeout=60_000)
            page.locator(".choice", has_text=truth(text.inner_text())).press("Enter")
        check_view(page)
        expert.label(truth)

        page.goto(f"{expert.link}#results")
        expect(page.locator(".verdict")).to_contain_text("may.csv is labelled and certified")
        check_view(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download may.csv with its labels").click()
        assert [row["text"] for row in read_csv(download.value.path())] == [row["text"] for row in rows]
        page.get_by_role("combobox", name="File").select_option(label="pool.csv")
        expect(page.locator(".statement")).to_contain_text("within 10 points")
