"""The page's server and the process behind it, through the requests that the page makes."""

import contextlib
import io
import shutil
import socket
import traceback
import zipfile
from pathlib import Path

import httpx2
import pytest

from imfl_pl.errors import RunStopped
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.page import turns
from imfl_pl.page.config import PageConfig
from imfl_pl.page.guard import MOST_BYTES, Address
from imfl_pl.project.config_edit import with_values
from imfl_pl.project.config_files import load_yaml
from imfl_pl.rounds import judging
from imfl_pl.tables.table import FileFormat
from tests.conftest import LABELS, label_of, make_rows, noisy, read_csv, write_csv
from tests.page import Gated, colleague, edit_task, page_of
from tests.test_people import fill, wrong


def finish(expert):
    return expert.label(label_of)


def test_the_person_goes_on_while_the_llm_is_silent_and_nothing_is_doubled(project):
    llm = Gated(project)
    with page_of(project) as expert:
        first = expert.turn()
        answer = {"kind": "answer", "id": first["id"], "label": label_of(first["text"]), "note": "hard"}
        assert "Did you mean" in expert.post("save", 400, **answer | {"label": "bill"})["error"]
        assert [expert.post("save", **answer)["outcome"] for _ in range(2)] == ["saved", "repeated"]
        assert expert.post("save", 409, **answer | {"label": wrong(first["text"])})["standing"] == answer["label"]
        assert [expert.post("save", kind="undo", id=first["id"])["outcome"] for _ in range(2)] == ["saved", "repeated"]
        assert expert.turn() == first and project.status()["labels"]["human"] == 0
        expert.post("save", **answer)
        (skipped,) = expert.label(lambda text: None, 1)
        done = expert.label(label_of, 8)
        assert expert.post("save", kind="undo", id=done[-1]["id"])["state"]["turn"] == done[-1]  # one picked ahead
        done = [first, *done[:-1], *expert.label(label_of, 4)]
        state = expert.get("state", labelling=1)
        assert (state["turn"], state["progress"]["done"], state["job"]) == (None, 12, "open")
        assert project.status()["labels"] == {"human": 12, "llm": 0} and not project.status()["rounds"]
        llm.open()
        assert not finish(expert)
        assert "cannot be undone" in expert.post("save", 400, kind="undo", id=first["id"])["error"]
        results = expert.get("results")
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)] and project.status()["state"] == "done"
    theirs = {row["text"]: row["note"] for row in project.export() if row["source"] == "human"}
    assert theirs == {turn["text"]: "hard" * (turn == first) for turn in done} and skipped["text"] not in theirs
    assert [point["labels"] for point in results["curve"]] == [11] * 3  # and one is the audit's
    assert [point["changed"] for point in results["curve"]] == [None] * 3 and not results["is_settled"]
    assert results["curve"][-1]["accuracy"]["accuracy"] == pytest.approx(
        project.status()["rounds"][-1]["metrics"]["accuracy"]
    )


def test_a_text_picked_ahead_stays_when_the_last_round_asks_for_all_the_rest(project):
    llm = Gated(project)
    with page_of(project, "--budget.rounds", 2, "--acquisition.strategy", "Random") as expert:
        expert.label(label_of, 9)
        ahead = expert.turn()
        llm.open()
        expert.until(lambda state: turns.Standing(expert.site.ledger, expert.site.news).waiting)
        assert expert.turn() == ahead
        assert finish(expert)[0] == ahead
    assert project.status()["labels"]["human"] == 12 and project.labels()[ahead["text"]] == label_of(ahead["text"])


def test_a_run_moves_from_sheets_to_the_page_and_back(project):
    project.config["annotation"]["human"] = "Sheet"
    project.fit(code=75)
    rows = read_csv("run/sheets/round-1.csv")
    write_csv("run/sheets/round-1.csv", [row | {"label": label_of(row["text"])} for row in rows[:2]] + rows[2:])
    Gated(project)
    with page_of(project) as expert:
        expert.until(lambda state: state["progress"]["done"] == 2)
        assert [turn["text"] for turn in expert.label(label_of, 5)][:4] == [row["text"] for row in rows[2:]]
        expert.turn()  # which stays on the screen
    Path("go").touch()
    for name, count in (("round-2", 2), ("round-3", 3)):
        project.imfl("fit", "--run_dir", "run", code=75)
        assert len(fill(name)) == count
    project.imfl("fit", "--run_dir", "run")
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)]


def test_searching_reviewing_and_a_new_label_are_not_taken_for_random(project):
    rows = make_rows(120)
    project.use_rows(rows, noisy(rows, 0.7), human=30, llm=60, rounds=1)
    project.config["annotation"]["suggest"] = True
    with page_of(project) as expert:
        expert.until(lambda state: state.get("turn") and not state["doing"])
        shown = {turn["id"]: turn for turn in finish(expert)}
        with project.ledger() as ledger:
            audit = ledger.held_out_ids()
        assert len(audit) == 3 and {key for key, turn in shown.items() if not turn.get("suggestion")} == audit

        found = expert.get("search", words="REFUND card")
        assert found["total"] == sum({"refund", "card"} <= set(row["text"].split()) for row in rows) > 0
        new = next(row for row in found["rows"] if "label" not in row)
        expert.post("save", kind="found", id=new["id"], label="billing")
        doubts = [doubt for doubt in expert.get("review")["doubts"] if doubt["source"] == "llm"]
        assert doubts and not audit & {doubt["id"] for doubt in doubts}
        review = {
            "kind": "revisit",
            "id": doubts[0]["id"],
            "label": doubts[0]["label"],
            "answers": doubts[0]["answers"],
        }
        assert [expert.post("save", **review)["outcome"] for _ in range(2)] == ["saved", "repeated"]
        assert doubts[0] not in expert.get("review")["doubts"] and expert.get("results")["unlearnt"] == 2

        edit_task(expert, add="parcel courier")
        assert expert.get("task")["choices"][-1]["value"] == "parcel courier"
        assert not finish(expert)
        nearest = expert.post("earlier_answers", key=expert.get("review")["new_labels"][0]["key"])["rows"][0]
        assert {"parcel", "courier"} <= set(nearest["text"].split())
        expert.post("save", kind="change", id=nearest["id"], label="parcel courier", was=nearest["label"])
        change = {"kind": "change", "id": nearest["id"], "label": "other"}
        expert.post("save", 409, **change, was="shipping")
        expert.post("save", **change, was="parcel courier")
        assert expert.get("history", words=nearest["text"])["rows"][0]["label"] == "other"
    with project.ledger() as ledger:
        histories = ledger.histories()
    assert [provenance(histories[row["id"]]).kind for row in (new, doubts[0])] == ["initial", "volunteered"]
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")
    assert project.status()["labels"]["human"] == 30 and "parcel courier" in project.status()["by_label"]


def test_colleagues_have_links_of_their_own_and_see_no_other_answer(project):
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 0.5}
    project.config["budget"] |= {"human": 18, "rounds": 2}
    with page_of(project) as ana:
        ana.turn()
        bob = colleague(ana, "bob")
        stale = bob.turn()
        anas = ana.label(label_of, 5)
        assert bob.turn() == stale
        found = [row for turn in anas for row in bob.get("search", words=turn["text"])["rows"]]
        assert len(found) >= 5 and not any("label" in row for row in found)
        assert bob.get("history")["total"] == 0 and not any(bob.get("review").values())
        for request in ("results", "people", "download?file=labels"):
            assert bob.client.get(request).status_code == 403
        bob.post("task", 403)
        while turn := ana.get("state", labelling=1)["turn"]:  # she takes over all that she can
            ana.post("save", kind="answer", id=turn["id"], label=label_of(turn["text"]))
        assert list(ana.get("state")["waiting_for"]) == ["bob"]

    with page_of(project) as ana:
        old, bob = bob, colleague(ana, "bob")
        assert bob.link.split("/")[-2] == old.link.split("/")[-2]
        while (state := bob.get("state", labelling=1))["job"]:
            for who, answer in ((bob, wrong), (ana, label_of)):
                if turn := who.get("state", labelling=1)["turn"]:
                    who.post("save", kind="answer", id=turn["id"], label=answer(turn["text"]))
        agreement, disputes = ana.get("results")["agreement"], ana.get("review")["disagreements"]
        assert state["progress"]["done"] == 18 and agreement["items"] == len(disputes) >= 5 and agreement["alpha"] < 0
        assert {vote["name"] for vote in disputes[0]["votes"]} == {"ana", "bob"}
        settling = {key: disputes[0][key] for key in ("id", "answers")}
        ana.post("save", kind="revisit", label=label_of(disputes[0]["text"]), **settling)
        assert ana.get("review")["disagreements"] == disputes[1:]

        ana.post("link", name="bob", withdraw=True, is_confirmed=True)
        assert bob.client.get("state").status_code == 403 and ana.get("people")["colleagues"][0]["link"] is None
        ana.post("link", name="bob", withdraw=False)
        assert colleague(ana, "bob").get("state")["person"] == "bob" and bob.client.get("state").status_code == 403
        ana.post("people", name="Cy Ö")
        assert (cy := colleague(ana, "Cy Ö")).get("state")["person"] == "Cy Ö"
        assert not any(ana.post("remove", name=name, is_confirmed=True)["where"] for name in ("bob", "Cy Ö"))
        assert cy.client.get("state").status_code == 403 and not finish(ana)
    assert load_yaml(Path("config.yaml").read_text(), "")["annotation"]["people"] == ["ana"]


def test_evaluating_certifying_and_the_downloads(project, monkeypatch, tmp_path_factory):
    project.use_rows(make_rows(120), human=20, llm=20, rounds=1)
    project.fit()
    with page_of(project) as expert:
        finish(expert)
        expert.post("start", job="evaluate", items=30)
        first, *_ = expert.label(label_of, 3)
        total = expert.get("state")["progress"]["total"]
    with page_of(project) as expert:  # which takes the evaluation up again
        assert expert.until(lambda state: state["turn"])["progress"] == {"of": "evaluation", "done": 3, "total": total}
        assert expert.post("save", kind="undo", id=first["id"])["state"]["turn"] == first
        assert len(finish(expert)) == total - 2
        assert expert.get("results")["accuracy"]["source"] == "evaluation"
        for job in ("certify", "predict", "model"):
            expert.post("start", job=job, accuracy=0.9)
            finish(expert)
        assert set(expert.get("results")["files"]) == {"evaluate", "certify", "predict", "model"}
        files = {name: expert.client.get("download", params={"file": name}) for name in expert.site.files()}
        assert "sandbox" in files["evaluate"].headers["content-security-policy"]
        assert first["text"] not in files["evaluate"].text
        assert [len(files[name].text.splitlines()) for name in ("certify", "predict")] == [121, 121]
        assert first["text"] in files["labels"].text
        assert "model/predict.py" in zipfile.ZipFile(io.BytesIO(files["model"].content)).namelist()
        expert.post("save", kind="change", id=first["id"], label="other", note="x", was=label_of(first["text"]))
        expert.post("start", job="evaluate", items=30, with_texts=True, is_confirmed=True)
        finish(expert)
        assert first["text"] in expert.client.get("download", params={"file": "evaluate"}).text
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    with page_of(project) as expert:
        finish(expert)
        assert (results := expert.get("results"))["unlearnt"] and "evaluate" in results["files"]
        expert.post("budget", 400, human=19)
        expert.post("budget", human=23, is_confirmed=True)
        assert len(finish(expert)) == 3 and not expert.get("results")["files"]


def test_a_file_alone_gets_inits_questions_and_a_config_of_its_own(project):
    Path("imfl.yaml").write_text("data: {pool: recorded.csv}")
    config = PageConfig("pool.csv", [], None, FileFormat())
    assert (config.questions["text_column"], config.questions["labels"]) == (["text"], sorted(LABELS))
    options = config.init_arguments(config.questions | {"text_column": ["text"], "instruction": "Which?"})["options"]
    assert (options.output, options.encoder, config.run_dir) == (
        "imfl-pool.yaml",
        None,
        Path("lightning_logs/pool"),
    )
    project.imfl("fit", code=2)  # no arguments at all


def test_only_its_own_origin_host_and_secret_are_served(project):
    with page_of(project) as expert, httpx2.Client(trust_env=False) as client:
        link, root = expert.link, expert.link.rsplit("/", 2)[0]

        def status(url, method="GET", content=None, **headers):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return client.request(method, url, headers=named, content=content).status_code

        assert root.startswith("http://127.0.0.1:") and [status(link), status(link, origin=root)] == [200, 200]
        assert "script-src 'self';" in client.get(link).headers["content-security-policy"]
        assert {status(root + path) for path in ("/", "/app.js", "/api/state", "/wrong/api/state", "/%C3%A9/")} == {403}
        assert status(f"{link}api/state", host="rebound.example") == 403
        assert {status(f"{link}api/save", "POST", "{}", origin=other) for other in ("http://127.0.0.1:1", "null")} == {
            403
        }
        assert status(f"{link}api/state", sec_fetch_site="cross-site", sec_fetch_dest="script") == 403
        assert status(link, sec_fetch_site="cross-site", sec_fetch_dest="document") == 200
        assert {status(f"{link}api/save", "POST", body) for body in ("{", "[]", "[" * 9999, '{"id": 1}')} == {400}
        assert status(f"{link}api/save", "POST", " " * (MOST_BYTES + 1)) == 413
        with pytest.raises(RunStopped, match="already"), page_of(project):
            pass


def test_a_proxys_name_and_origin_are_admitted_only_when_given():
    plain, proxied = Address("0.0.0.0", 80), Address("127.0.0.1", 80, "https://labels.example.org/imfl/")
    assert plain.admits("192.0.2.7:80") and plain.admits("[::1]:80") and not proxied.admits("192.0.2.7:80")
    assert proxied.admits("labels.example.org") and not plain.admits("labels.example.org") and not plain.admits("[")
    assert [one.is_own_origin("https://labels.example.org", "127.0.0.1:80") for one in (plain, proxied)] == [
        False,
        True,
    ]


def test_bad_input_ends_the_command_and_leaves_no_run(project):
    project.fit("--budget.humans", 3, command="label", code=2)
    assert "Did you mean `budget.human`?" in project.err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.fit("--port", taken.getsockname()[1], command="label", code=2)
    assert "--port" in project.err
    for arguments in ([], ["absent.csv"], ["pool.csv", "--config", "config.yaml"]):
        project.imfl("label", *arguments, code=2)
    with page_of(project, "--budget.human", 500) as expert:
        assert expert.site.refused.wait(60) and "leave room for at most 72" in expert.get("state")["error"]
    assert not Path("run").exists() and not Path("lightning_logs").exists()


@pytest.mark.parametrize(
    "text",
    [
        "data:\n  task:\n    init_args:\n      labels: [no, b]  # mine\nbudget: {rounds: 2}\n",
        "data:\n  task:\n    labels:\n    - no\n    - b  # mine\n\nbudget:\n  human:\n",
        "# mine\ndata.task.init_args:\n  labels:\n    - no\n    - b\nbudget:\n  rounds: 2\n  # human: 9",
        "data: {task: {init_args: {labels: [no, b]}}}  # mine",
    ],
)
def test_a_config_keeps_its_comments_when_the_page_changes_it(text):
    changes = {"data.task.labels": ["no", "b", 'c: "#ü'], "budget.human": 7, "annotation.people": ["007", "yes"]}
    for key, value in changes.items():
        text = with_values(text, {key: value})
    config = load_yaml(text, "")
    assert "# mine" in text and config["budget"]["human"] == 7 and config["annotation"]["people"] == ["007", "yes"]
    assert repr(changes["data.task.labels"]) in repr(config)
    assert with_values(f"x: &a {LABELS}\ndata: {{task: {{labels: *a}}}}", {"data.task.labels": [*LABELS, "c"]}) is None


def test_a_holdout_that_is_added_late_gets_its_share_and_then_the_person_goes_on(project):
    project.use_rows(make_rows(40), human=24, llm=4, rounds=1)
    project.fit("--acquisition.audit", 0)
    Gated(project)
    project.config["budget"] |= {"human": 34, "llm": 6, "holdout": 8, "rounds": 3}
    with page_of(project, "--acquisition.audit", 0) as expert:
        expert.until(lambda state: state["progress"]["total"] == 34)
        assert len(expert.label(label_of, 10)) == 10 and project.status()["other_answers"]["holdout"] == 8


def test_the_expert_keeps_their_text_when_they_take_a_name(project):
    with page_of(project) as expert:
        first = expert.turn()
        expert.post("people", name="bob", own_name="ana")
        assert expert.turn() == first


def test_an_answer_to_a_text_that_was_taken_over_is_kept(project, monkeypatch):
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 0}
    monkeypatch.setattr(turns, "_AWAY_AFTER", 0)
    with page_of(project) as ana:
        ana.turn()
        stale = (bob := colleague(ana, "bob")).turn()
        assert stale in finish(ana)
        late = {"kind": "answer", "id": stale["id"], "label": wrong(stale["text"])}
        assert [bob.post("save", **late)["outcome"] for _ in range(2)] == ["saved", "repeated"]
    assert project.labels()[stale["text"]] == label_of(stale["text"])
    assert (project.status()["labels"]["human"], project.status()["agreement"]["unsettled"]) == (12, 1)


def test_an_answer_may_arrive_between_any_two_reads_of_the_engines(project, monkeypatch):
    project.use_rows(rows := make_rows(900), human=30, llm=30, rounds=2, holdout=4)
    monkeypatch.setattr(judging, "SPARE_TEXTS", -800)  # so that most texts are outside the judge's sample
    places, unlabelled, last_answer = set(), iter(rows), Ledger.last_answer

    def after_an_answer(ledger):
        """Once for each chain of calls that leads here."""
        place = tuple((frame.f_code, line) for frame, line in traceback.walk_stack(None) if "imfl_pl" in str(frame))
        is_writing = ledger._connection.in_transaction and not ledger._is_a_snapshot
        if place not in places and not is_writing and ledger.closed_rounds():
            places.add(place)
            with contextlib.closing(Ledger("run/ledger.sqlite")) as page:
                row = next(unlabelled)
                page.add_labels([(Item(content_id(row["text"]), row["text"]), row["label"], "")], "found", 0, "ana")
        return last_answer(ledger)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "last_answer", after_an_answer)
        project.fit()
        project.export()
    assert len(places) > 50 and project.status()["other_answers"]["found"] == len(places)
    assert project.quotas() == [(17, 15), (13, 15)]
