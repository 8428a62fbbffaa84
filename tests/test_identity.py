"""People have an identity apart from their names and places, and their links are theirs and in no run folder."""

import json
import shutil
import stat
from pathlib import Path

import platformdirs
import pytest

from benchmarks.people.visitor import Visitor
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.page.links import Links
from tests.conftest import label_of, make_rows, read_csv
from tests.page import colleague, page_of
from tests.test_people import fill, wrong


def name_people(project, *names, **renamed):
    project.config["annotation"] |= {"people": list(names), "renamed": renamed}


def secret_in(link):
    return link.split("/")[-2]


def opens_as(expert, link):
    """Give the person whom an earlier link opens this page as, or None if it is refused."""
    with Visitor(expert.link.replace(secret_in(expert.link), secret_in(link))).client as client:
        return None if (reply := client.get("state")).status_code == 403 else reply.json()["person"]


@pytest.fixture
def pair(project):
    """Anna and Bob each have a sheet of the same six texts."""
    project.use_rows(make_rows(12), human=12, llm=0, rounds=1)
    project.config["annotation"] = {"human": "Sheet", "overlap": 1.0}
    name_people(project, "Anna", "Bob")
    project.fit(code=75)
    return project


def test_a_link_stays_its_persons_when_the_expert_changes(pair):
    with page_of(pair) as anna:
        annas, bobs = anna.link, colleague(anna, "Bob").link
    name_people(pair, "Bob", "Anna")
    with page_of(pair) as bob:
        assert secret_in(bob.link) == secret_in(bobs) and opens_as(bob, annas) == "Anna"
        assert colleague(bob, "Anna").client.get("results").status_code == 403
        bob.post("link", name="Anna", withdraw=True, is_confirmed=True)
        assert opens_as(bob, annas) is None
    name_people(pair, "Anna", "Bob")
    with page_of(pair) as anna:
        assert opens_as(anna, annas) is None and opens_as(anna, anna.link) == "Anna"
    name_people(pair, "Carol", "Bob")
    with page_of(pair, "--annotation.people+", "[Dev]") as carol:
        assert [opens_as(carol, link) for link in (anna.link, bobs, carol.link)] == [None, "Bob", "Carol"]
        assert carol.turn() and [one["name"] for one in carol.get("people")["colleagues"]] == ["Bob", "Dev"]


def test_what_an_expert_settled_stands_until_the_next_one_answers_anew(pair):
    fill("round-1-Anna"), fill("round-1-Bob", wrong)
    pair.fit()
    disputes = pair.export("--disagreements")
    pair.import_rows(disputes[:4], "--reviewed")
    pair.fit()
    settled = {row["text"]: label_of(row["text"]) for row in disputes[:4]}
    trained = {row["text"]: row["fused_label"] for row in pair.export() if row["text"] in settled}

    name_people(pair, "Bob", "Carol")
    pair.fit()
    assert pair.labels().items() >= settled.items() and pair.status()["agreement"]["unsettled"] == 2
    assert {row["text"]: row["fused_label"] for row in pair.export()}.items() >= trained.items()
    with pair.ledger() as ledger:
        assert {answer.item.text for answer in ledger.truths().values()} == {row["text"] for row in disputes[4:]}

    pair.imfl("certify", "run", "--accuracy", 1, "--output", "final.csv", code=75)
    insisted_on = disputes[0]["text"]
    assert fill("certificate-1-Bob", lambda text: (wrong if text == insisted_on else label_of)(text)) >= set(settled)
    pair.imfl("certify", "run", "--accuracy", 1, "--output", "final.csv")
    final = {row["text"]: row["final_label"] for row in read_csv("final.csv")}
    assert final.items() >= (settled | {insisted_on: wrong(insisted_on)}).items() <= pair.labels().items()


@pytest.mark.parametrize("spelling", ["Ana", "Ánna", "Anna Silva"])
def test_a_name_is_corrected_without_making_two_people(pair, spelling):
    fill("round-1-Bob")
    name_people(pair, spelling, "Bob")
    pair.fit(code=2)
    assert f"`annotation.renamed: {{Anna: {spelling}}}`" in pair.err
    name_people(pair, spelling, "Bob", Anna=spelling)
    pair.fit(code=75)
    assert "round-1-Anna.csv: 6 to go" in pair.err and len(list(Path("run/sheets").glob("round-*"))) == 2
    fill("round-1-Anna")
    name_people(pair, spelling, "Bob")
    pair.fit()
    people = pair.status()["agreement"]["people"]
    assert {name: one["answers"] for name, one in people.items()} == {spelling: 6, "Bob": 6}
    assert {row["annotator"] for row in pair.export()} == {spelling}


def test_names_are_joined_afterwards_but_never_those_of_two_people(pair):
    fill("round-1-Anna"), fill("round-1-Bob")
    pair.fit()
    pair.imfl("evaluate", "run", "--items", 6, "--annotation.human", "GoldLabels")
    before = pair.status()
    name_people(pair, "Hanna", "Bob", Anna="Anna")
    pair.fit()
    assert "Hanna became the expert" in pair.status()["advice"][-1]
    name_people(pair, "Hanna", "Bob", Anna="Hanna")
    pair.fit()
    assert list(pair.status()["agreement"]["people"]) == ["Hanna", "Bob"]
    assert pair.status()["advice"] == before["advice"]

    name_people(pair, "Bob", "Carol", Anna="Bob")
    pair.fit(code=2)
    assert "they are two people" in pair.err
    name_people(pair, "Hanna", "Bob", "anna")
    pair.fit(code=2)
    assert "one person's names" in pair.err


def test_a_name_that_is_corrected_on_the_page_keeps_its_link_and_its_answers(pair):
    with page_of(pair) as anna:
        bob = colleague(anna, "Bob")
        bob.label(label_of, 2)
        on_screen = bob.turn()
        assert "somebody else's" in anna.post("rename", 400, name="Bob", to="anna")["error"]
        anna.post("rename", name="Bob", to="Robert")
        anna.post("rename", name="Anna", to="Ana")
        assert (bob.get("state")["person"], bob.get("history")["total"], bob.turn()) == ("Robert", 2, on_screen)
    with page_of(pair, "--annotation.people", "[Ana, Robert]") as ana:
        assert [opens_as(ana, one.link) for one in (anna, bob)] == ["Ana", "Robert"]
        ana.post("link", name="Robert", withdraw=False)
        assert opens_as(ana, bob.link) is None


def holds(folder, secret):
    return any(secret.encode() in path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_no_link_is_in_the_run_folder_or_opens_another_run(pair):
    with page_of(pair) as anna:
        secrets = [secret_in(anna.link), secret_in(colleague(anna, "Bob").link)]
        assert not any(holds("run", secret) for secret in secrets)
    kept = list(platformdirs.user_state_path("imfl_pl").rglob("*.json"))
    assert kept and {stat.S_IMODE(path.stat().st_mode) for path in kept} == {0o600}
    shutil.copytree("run", "copy")
    assert list(map(Links(RunFolder("copy")).holder, secrets)) == [None, None]
    assert list(map(Links(RunFolder("run")).holder, secrets)) == ["Anna", "Bob"]
    shutil.rmtree("run")
    pair.fit(code=75)
    assert list(map(Links(RunFolder("run")).holder, secrets)) == [None, None]


def test_a_released_runs_links_leave_its_folder_and_open_only_the_original(pair):
    Path("run/page").mkdir()
    Path("run/page/links.json").write_text(json.dumps({"port": 8700, "secrets": {"": "old-owner", "Bob": "old-bob"}}))
    for copy in ("copy", "fitted"):
        shutil.copytree("run", copy)
    pair.fit(run="fitted", code=75)
    for copy in ("copy", "fitted"):
        assert Links(RunFolder(copy)).holder("old-bob") is None and not holds(copy, "old-bob")
    name_people(pair, "Bob", "Anna")
    with page_of(pair) as bob:
        assert secret_in(bob.link) == "old-bob" and opens_as(bob, "/old-owner/") == "Anna"
    assert not holds("run", "old-bob")


def test_links_that_cannot_be_kept_last_for_one_start(project, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_state_path", lambda *names, **options: Path("pool.csv"))
    links = Links(RunFolder("run"))
    secret = links.secret_of(["Bob"])
    assert links.holder(secret) == "Bob" and not holds(".", secret)
    assert "only for this start" in project.capfd.readouterr().err
