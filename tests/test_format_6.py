"""Run folders that release f216375 wrote, by `format_6/write.py`, in a project that has moved since."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.fake_batches import FakeBatches
from imfl_pl.ledger.batches import open_batches, save_batch
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.migrations import FORMAT_VERSION
from tests.conftest import label_of, read_csv, write_csv
from tests.old_runs import assert_answers_as_it_did, contents, files, has, keeps_every_row, unpack

RUNS = ["checked", "brought", "certifying", "changed", "people", "tuned", "tags", "batch"]
UNTRUE = ("brought", "changed")  # whose certificate and evaluation that release took for current


@pytest.fixture
def old(project):
    return unpack("format_6", project)


def said(name):
    return json.loads(Path(f"said/{name}-status.json").read_text())


def fill_in(run):
    for sheet in Path(run, "sheets").glob("*.csv"):
        write_csv(sheet, [row | {"label": row["label"] or label_of(row["text"])} for row in read_csv(sheet)])


def certify(project, name, *arguments, code=0):
    output = ("--output", f"final-{name}.csv", "--json")
    return project.imfl("certify", f"runs/{name}", "--accuracy", 0.9, *output, *arguments, code=code)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_read_as_it_was_and_left_as_it_is(old, name):
    run, then = f"runs/{name}", said(name)
    before, status = files(run), old.status(run)
    assert Path(status["waiting_on"] or "").name == Path(then.pop("waiting_on") or "").name
    if name in UNTRUE:
        del then["advice"]
    if name == "people":  # whose intervals are worked out as they are read, and are exact now
        for person in then["agreement"]["people"].values():
            del person["with_others"]["low"], person["with_others"]["high"]
    if name == "tags":
        for entry in then["rounds"]:
            metrics = entry["metrics"]
            entry["metrics"] = {"f1_paper": metrics["f1_weighted"], "accuracy": metrics["exact_match"]}
    assert has(status, then)
    assert_answers_as_it_did(old, name)
    assert files(run) == before


def test_an_evaluation_and_a_certificate_still_stand_and_nothing_is_asked_again(old):
    run, (_, before) = "runs/checked", contents(old, "runs/checked")
    old.imfl("predict", run, "--input", "new.csv", "--output", "kept.csv", "--min_precision", 0.8)
    kept = {(row["id"], row["prediction"]) for row in read_csv("kept.csv") if row["prediction"]}
    assert kept and kept <= {(row["id"], row["prediction"]) for row in read_csv("said/kept.csv")}
    final = read_csv("final-checked.csv")
    certify(old, "checked")
    stated = json.loads(old.out)  # whose shares rest on the old draws, and not only on the answers
    assert all(
        one["high"] - one["low"] < 0.5 * (1 - stated["by_person"] / stated["rows"]) for one in stated["shares"].values()
    )
    assert [row["final_label"] for row in read_csv("final-checked.csv")] == [row["final_label"] for row in final]
    assert old.status(run)["advice"] == said("checked")["advice"]
    old.imfl("evaluate", run)  # which fits its stand-ins again, by today's method
    version, after = contents(old, run)
    assert version == FORMAT_VERSION and keeps_every_row(after, before)
    assert [row for row in after["questions"] if "prediction" not in row] == before["questions"]  # but the free LLM
    evaluated, *others = old.status(run)["advice"]
    assert "of 60 random texts of the pool" in evaluated and others == said("checked")["advice"][1:]


@pytest.mark.parametrize(("name", "reason"), [("brought", "initial labels"), ("changed", "the guidelines changed")])
def test_what_it_should_not_have_vouched_for_is_out_of_date_and_can_be_made_again(old, name, reason):
    run = f"runs/{name}"
    evaluated, certified = old.status(run)["advice"][-2:]
    assert said(name)["advice"][-1].startswith("Certified")
    assert "out of date" in certified and reason in certified and reason in evaluated
    old.imfl("predict", run, "--input", "new.csv", "--output", "kept.csv", "--min_precision", 0.8, code=2)
    certify(old, name)
    renamed = {"billing": "money"} if name == "changed" else {}
    final = read_csv(f"final-{name}.csv")
    assert sum(row["final_label"] == renamed.get(row["label"], row["label"]) for row in final) >= 0.9 * len(final)
    assert old.status(run)["advice"][-1].startswith("Certified")


def test_a_half_filled_certificate_is_finished(old):
    while certify(old, "certifying", "--annotation.human", "Sheet", code=None) == 75:
        fill_in("runs/certifying")
    assert json.loads(old.out)["is_reached"] and "begin again" not in old.err


def test_several_people_go_on_and_keep_their_answers(old):
    run, (_, before) = "runs/people", contents(old, "runs/people")
    while old.imfl("fit", "--run_dir", run, code=None) == 75:
        fill_in(run)
    status = old.status(run)
    assert status["labels"] == status["budget"] and keeps_every_row(contents(old, run)[1], before)
    assert status["agreement"]["unsettled"] == said("people")["agreement"]["unsettled"] > 0


def test_a_tuned_encoder_is_not_trained_again_and_can_be_evaluated(old):
    run, (_, before) = "runs/tuned", contents(old, "runs/tuned")
    old.imfl("fit", "--run_dir", run)
    old.imfl("evaluate", run, "--items", 10)
    assert contents(old, run)[1]["fits"] == before["fits"] and old.status(run)["advice"][-1].startswith("Evaluated")


def test_an_open_batch_is_collected_and_not_bought_again(old):
    run, kept = "runs/batch", json.loads(Path("said/server.json").read_text())
    with FakeBatches(label_of) as server:
        server.batches, server.files = kept["batches"], {name: text.encode() for name, text in kept["files"].items()}
        with RunFolder(run).working() as ledger:  # the stand-in server cannot have its old port again
            (batch,) = open_batches(ledger)
            save_batch(ledger, replace(batch, base_url=server.url))
        old.imfl("fit", "--run_dir", run, "--annotation.llm.base_url", server.url, "--annotation.llm.batch", False)
    status = old.status(run)
    assert status["labels"] == status["budget"] and not status["batches"] and not status["unconfirmed_usd"]
    assert sum(request.rate < 1 for request in server.requests) == batch.requests
    assert len(server.requests) == len({request.text for request in server.requests}) == status["budget"]["llm"]
