"""Run folders that release ab53d21 wrote, by `format_1/write.py`, in a project that has moved since."""

import json
import sqlite3
from pathlib import Path

import pytest

from benchmarks.fake_llm import FakeLLM
from benchmarks.people.visitor import Visitor
from imfl_pl.ledger import store
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.migrations import FORMAT_VERSION
from imfl_pl.page.config import PageConfig
from imfl_pl.page.server import serving
from imfl_pl.tables.table import FileFormat
from tests.conftest import label_of, read_csv, write_csv
from tests.old_runs import assert_answers_as_it_did, contents, files, has, keeps_every_row, unpack

RUNS = ["finished", "waiting", "killed", "tags", "lora", "select"]


@pytest.fixture
def old(project):
    return unpack("format_1", project)


def given(project, run):
    """By text, the labels as the annotators gave them."""
    with project.ledger(run) as ledger:
        return {answer.item.text: answer.label for answer in ledger.labels().values()}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_read_as_it_was_and_left_as_it_is(old, name):
    run, before = f"runs/{name}", files(f"runs/{name}")
    status, then = old.status(run), json.loads(Path(f"said/{name}-status.json").read_text())
    assert set(then.pop("advice")) <= set(status["advice"])
    assert status["waiting_on"] == (then.pop("waiting_on") and str(Path(run, "sheets/round-2.csv").resolve()))
    assert has(status, then)
    assert_answers_as_it_did(old, name)
    assert files(run) == before


@pytest.mark.slow
def test_a_waiting_run_is_finished_on_the_page(old):
    labels = old.labels(run := "runs/waiting")
    with serving(PageConfig(None, [], run, FileFormat()), "127.0.0.1", 0) as site:
        assert Visitor(site.link_of("")).label(label_of)
    status = old.status(run)
    assert (status["state"], status["labels"]) == ("done", status["budget"])
    assert old.labels(run).items() >= labels.items()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_and_keeps_every_row(old, name):
    run = f"runs/{name}"
    (version, before), labels = contents(old, run), given(old, run)
    more = {"select": ["--count", 8], "waiting": [], "killed": []}.get(name, ["--budget.llm", 36, "--budget.rounds", 4])
    if name == "waiting":
        write_csv(sheet := old.status(run)["waiting_on"], [r | {"label": label_of(r["text"])} for r in read_csv(sheet)])
    with FakeLLM(label_of) as server:
        more += ["--annotation.llm.base_url", server.url] * (name == "killed")
        old.imfl("select" if name == "select" else "fit", "--run_dir", run, *more)
    status, (new_version, after) = old.status(run), contents(old, run)
    assert (version, new_version, status["state"], status["labels"]) == (1, FORMAT_VERSION, "done", status["budget"])
    assert keeps_every_row(after, before)
    assert given(old, run).items() >= labels.items() and (name == "select" or len(status["report"]["llms"]) == 1)
    assert [path.name for path in Path(run).glob("pool.*")] == ["pool.arrow"]
    if name == "killed":
        paid = json.loads(Path("said/killed-paid.json").read_text())
        assert len(server.requests) == 10 and {request.text for request in server.requests}.isdisjoint(paid)
        assert status["unconfirmed_usd"] > 0


@pytest.mark.parametrize("name", ["finished", "lora"])
def test_a_run_can_be_evaluated_and_certified(old, name):
    run, labels = f"runs/{name}", old.labels(f"runs/{name}")
    old.imfl("evaluate", run, "--items", 20, "--json")
    assert json.loads(old.out)["items"] == 20
    old.imfl("certify", run, "--accuracy", 0.8, "--output", "final.csv", "--json")
    right = [row["final_label"] == label_of(row["text"]) for row in read_csv("final.csv")]
    assert sum(right) / len(right) >= json.loads(old.out)["accuracy_at_least"] >= 0.8
    assert old.labels(run).keys() > labels.keys()


def test_the_migration_keeps_the_report_the_fused_labels_and_the_rows(old):
    before = old.status("runs/tags"), old.export("--all", run="runs/tags")
    old.imfl("fit", "--run_dir", "runs/tags")
    assert (
        contents(old, "runs/tags")[0] == FORMAT_VERSION
        and before[0]["report"]
        and any(row["fused_label"] for row in before[1])
    )
    assert (old.status("runs/tags"), old.export("--all", run="runs/tags")) == before


def test_a_finished_run_is_not_trained_again_and_owns_up_to_its_holdout(old):
    _, before = contents(old, "runs/finished")
    old.imfl("fit", "--run_dir", "runs/finished")
    assert contents(old, "runs/finished")[1]["fits"] == before["fits"] and "too high for new texts" in old.out
    labels = old.labels("runs/finished")
    old.imfl("import", "runs/finished", "--input", "before-corrections.csv")
    assert "2 rows are older" in old.err and old.labels("runs/finished") == labels


def test_rows_added_at_the_upgrade_make_the_audit_old(old):
    write_csv("pool.csv", read_csv("pool.csv") + read_csv("new.csv"))
    old.imfl("fit", "--run_dir", "runs/tags")
    assert "from 120 texts to 129" in old.out


def test_a_refused_fit_or_a_failed_migration_leaves_format_1(old, monkeypatch):
    before, migration = contents(old, "runs/finished"), store.migration
    old.imfl("fit", "--run_dir", "runs/finished", "--budget.human", 1, code=2)
    monkeypatch.setattr(store, "migration", lambda version: [*migration(version), "no statement"])
    ledger = Ledger("runs/finished/ledger.sqlite")
    with pytest.raises(sqlite3.OperationalError):
        ledger.state.progress = ("running", None)
    ledger.close()
    assert contents(old, "runs/finished") == before
