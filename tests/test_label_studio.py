"""The real Label Studio, started by `make label-studio`, and labelled by clicking in Chromium."""

import re
import secrets
import shutil
from pathlib import Path

import pytest

from tests.conftest import label_of
from tests.programs import free_port, serving
from tests.spreadsheets import read_xlsx, write_xlsx
from tests.tasks import CASES

pytestmark = pytest.mark.slow

EMAIL, PASSWORD = "ada@example.org", secrets.token_hex(8)
TOKENS = {}
MARKUP = "<script>document.title='ran'</script> <b>$text</b> {label}"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label-studio")
    port, flags = free_port(), f"--username {EMAIL} --password {PASSWORD}"
    settings = [f"LABEL_STUDIO_PORT={port}", f"LABEL_STUDIO_DATA={folder}", f"LABEL_STUDIO_FLAGS={flags}"]
    with serving(["make", "label-studio", *settings], f"http://127.0.0.1:{port}/health", folder / "log"):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def page(url):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}/user/login")
        page.fill("#email", EMAIL)
        page.fill("#password", PASSWORD)
        page.get_by_role("button", name="Log in").click()
        yield page
        browser.close()


@pytest.fixture
def token(page, url):
    if url not in TOKENS:  # an account can hold only one
        TOKENS[url] = create_token(page, url)
    return TOKENS[url]


def create_token(page, url):
    page.goto(f"{url}/user/account/personal-info")
    page.get_by_text("Personal Access Token").click()
    with page.expect_response(lambda r: "/api/token" in r.url and r.request.method == "POST") as created:
        page.get_by_role("button", name="Create New Token").click()
    return created.value.json()["token"]


def click_through(page, address, actions):
    """Submit or skip one task for each action. Returns the texts shown."""
    page.goto(address)
    page.get_by_text("Label All Tasks").click()
    shown = []
    for action in actions:
        task = page.locator(".lsf-main-view").get_by_text(MARKUP)
        for earlier in shown:
            task = task.filter(has_not_text=earlier)
        shown.append(task.inner_text())
        page.keyboard.press("Escape")  # closes the guidelines
        if action == "note":
            page.get_by_placeholder("Note (optional)").fill("hard one")
        if action != "skip":
            page.locator(f"input[name='{label_of(shown[-1])}']").click()
        with page.expect_response(lambda response: "/annotations" in response.url):
            page.get_by_text("Skip" if action == "skip" else "Submit", exact=True).click()
    assert page.title() != "ran"
    return shown


def test_from_a_workbook_to_predictions_by_clicking(project, encoder, url, page, token, monkeypatch):
    from label_studio_sdk import LabelStudio

    write_xlsx("tickets.xlsx", ["Message"], [[f"{MARKUP} {row['text']} ."] for row in project.rows])
    task = ["--instruction", "Which <i>team</i>?", "--labels", "billing,shipping,other"]
    project.imfl("init", "tickets.xlsx", *task, "--human", "LabelStudio")
    fit = ["fit", "--config", "imfl.yaml", "--run_dir", "run", "--data.encoder", encoder, "--annotation.human.url", url]
    fit += ["--data.keep_html", "true"]  # so that the markup reaches the server, where it must stay text
    fit += ["--budget", "{human: 7, rounds: 2}", "--data.task.guidelines", "Refunds are <u>billing</u>."]
    project.imfl(*fit, code=2)
    assert "needs a token" in project.err
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "wrong")
    project.imfl(*fit, code=1)
    assert "Check the token" in project.err

    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    client = LabelStudio(base_url=url, api_key=token)

    def sent():
        (ours,) = client.projects.list()
        return len(list(client.tasks.list(project=ours.id)))

    for _ in range(2):
        project.imfl(*fit, code=75)
        assert sent() == 4
    address = project.status()["waiting_on"]
    noted, skipped = click_through(page, address, ["note", "skip"])
    project.imfl(*fit, code=75)
    assert [(row["text"], row["note"], row["annotator"]) for row in project.export()] == [(noted, "hard one", EMAIL)]
    for still_to_label in (2, 1, 3):  # the rest of round 1, the skipped text's replacement, round 2
        assert project.status()["state"] == "waiting"
        click_through(page, address, ["submit"] * still_to_label)
        project.imfl(*fit, code=None)
    assert project.status()["state"] == "done" and project.quotas() == [(4, 0), (3, 0)] and sent() == 8
    assert all(row["label"] == label_of(row["text"]) and row["text"] != skipped for row in project.export())
    project.imfl("predict", "run", "--input", "tickets.xlsx", "--output", "predictions.xlsx")
    assert len([row for row in read_xlsx("predictions.xlsx") if row["prediction"]]) == 120

    (ours,) = client.projects.list()
    for kind, name in (("JSON", "full.json"), ("JSON_MIN", "short.json"), ("CSV", "flat.csv")):
        Path(name).write_bytes(b"".join(client.projects.exports.download_sync(ours.id, export_type=kind)))
        project.imfl("init", name, *task[:2], "--encoder", encoder, "--output", f"{name}.yaml")
        assert "Texts with a label: 7 " in project.err or "Initial labels: 7 " in project.err
        anew = ["--data.initial_labels", name, "--data.encoder", encoder, "--annotation.human", "Sheet"]
        project.imfl("fit", "--config", "imfl.yaml", "--run_dir", f"from-{name}", *anew, code=75)
        assert project.labels(f"from-{name}") == project.labels()

    first = next(task for task in client.tasks.list(project=ours.id) if task.data["text"] == noted)
    changed = next(label for label in ("billing", "other") if label != label_of(noted))
    page.goto(f"{address}?task={first.id}")
    page.locator(".lsf-main-view").get_by_text(noted).wait_for()
    page.keyboard.press("Escape")
    page.locator(f"input[name='{changed}']").click()
    with page.expect_response(lambda response: "/annotations" in response.url and response.request.method == "PATCH"):
        page.get_by_text("Update", exact=True).click()
    for _ in range(2):
        project.imfl(*fit)
        assert project.status()["other_answers"]["corrections"] == 1 and project.quotas() == [(4, 0), (3, 0)]
        assert {row["text"]: row["label"] for row in project.export()}[noted] == changed


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_the_other_tasks_by_clicking(project, tiny_model, url, page, token, monkeypatch, name):
    case = CASES[name]
    case.set_up(project, tiny_model)
    project.config["annotation"] = {"human": {"class_path": "LabelStudio", "init_args": {"url": url}}}
    project.config["budget"] = {"human": 4, "rounds": 1}
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    project.fit(code=75)
    with project.ledger() as ledger:
        texts = [question.item.text for question in ledger.questions()]
    page.goto(project.status()["waiting_on"])
    page.get_by_text("Label All Tasks").click()
    for text in texts:
        page.locator(".lsf-main-view").get_by_text(text.partition("\n")[0]).wait_for()
        page.keyboard.press("Escape")
        if name == "FreeText":
            page.get_by_placeholder("Answer").fill(case.answer(text))
        else:
            for choice in case.answer(text).split("; "):
                page.locator(f"input[name='{choice}']").click()
        with page.expect_response(lambda response: "/annotations" in response.url):
            page.get_by_text("Submit", exact=True).click()
    project.fit()
    assert [row["label"].lstrip("'") for row in project.export()] == list(map(case.answer, texts))


def test_each_person_has_a_project_and_every_answer_is_kept(project, url, page, token, monkeypatch):
    project.use_rows([row | {"text": f"{MARKUP} {row['text']} ."} for row in project.rows], human=6, llm=0, rounds=1)
    project.config["data"]["keep_html"] = True
    human = {"class_path": "LabelStudio", "init_args": {"url": url}}
    project.config["annotation"] = {"human": human, "people": ["ana", "bob"], "overlap": 0.5}
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    project.fit(code=75)
    addresses = dict(re.findall(r"  (\w+): 3 to go at (\S+)", project.err))
    anas = click_through(page, addresses["ana"], ["submit"] * 3)
    project.fit(code=75)
    assert "ana: " not in project.err and addresses["bob"] in project.err
    bobs = click_through(page, addresses["bob"], ["note", "submit", "submit"])
    for _ in range(2):
        project.fit()
        status = project.status()
        assert status["labels"]["human"] == 6 and status["agreement"]["items"] == len(set(anas) & set(bobs)) == 2
        assert [one["answers"] for one in status["agreement"]["people"].values()] == [3, 3]
