import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fake_batches import FakeBatches
from benchmarks.fake_llm import FakeLLM
from imfl_pl.annotators import Sheet
from imfl_pl.checks.certification import whole_pool
from imfl_pl.checks.certification.state import CertificateState
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from imfl_pl.rounds.opening import working_on
from imfl_pl.stats.bets import Draw
from tests.conftest import LABELS, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES

BY_SHEET = ("--annotation.human", Sheet.__name__)


def certify(project, *arguments, accuracy=0.9, code=0, run="run"):
    returned = project.imfl(
        "certify", run, "--accuracy", accuracy, "--output", "final.csv", "--json", *arguments, code=code
    )
    return json.loads(project.out) if returned in (0, 75) else None


def by_sheets(project, *arguments, answer=None, **options):
    """Returns the result, and the names of the sheets."""
    sheets = []
    while (result := certify(project, *BY_SHEET, *arguments, code=None, **options))["state"] == "waiting":
        sheets.append(Path(result["waiting_on"]))
        assert project.status()["waiting_on"] == str(sheets[-1]) and len(sheets) < 15
        write_csv(
            sheets[-1], [row | {"label": (answer or project.gold.get)(row["text"])} for row in read_csv(sheets[-1])]
        )
    return result, [sheet.name for sheet in sheets]


def right(project):
    return np.mean([row["final_label"] == project.gold[row["text"]] for row in read_csv("final.csv") if row["text"]])


def asked(project, source="human"):
    with project.ledger() as ledger:
        return [q.item.id for q in ledger.questions() if (q.source, q.purpose) == (source, "certificate")]


@pytest.fixture
def fitted(project):
    rows = overlapping_rows(500, own=0.7)
    project.use_rows(rows, noisy(rows, 0.8), human=30, llm=40, rounds=1)
    project.config["data"]["id_column"] = "id"
    project.fit()
    return project


def test_the_users_file_comes_back_whole_with_a_true_statement(project, monkeypatch):
    monkeypatch.setattr(whole_pool, "PART", 200)
    rows = overlapping_rows(500, own=0.7)
    rows += [rows[0] | {"id": f"copy{number}"} for number in range(20)] + [{"id": "empty", "text": "", "label": ""}]
    project.use_rows([row | {"Confidence": "=1+1"} for row in rows], noisy(rows[:500], 0.8), human=30, llm=40, rounds=1)
    project.config["data"]["test_fraction"] = 0.1
    project.fit()
    before, result, written = project.labels(), certify(project), read_csv("final.csv")
    assert list(written[0]) == [
        "id",
        "text",
        "label",
        "Confidence (input)",
        "final_label",
        "label_source",
        "confidence",
    ]
    assert [row["id"] for row in written] == [row["id"] for row in rows] and not written.pop()["final_label"]
    theirs = [row for row in written if row["label_source"] == "human"]
    assert all(row["final_label"] == project.gold[row["text"]] for row in theirs)
    assert (result["rows"], result["by_person"]) == (520, len(theirs)) and len(theirs) < 300
    assert right(project) >= result["accuracy_at_least"] >= 0.9 and result["is_reached"]
    assert result["statement"] == "With 90% confidence, at least 90% of these labels are what the expert would say."
    assert all(words in " ".join(result["notes"]) for words in ("in the test set", "1 rows have no text", "assumes"))
    for label, count in Counter(row["label"] for row in written).items():
        share = result["shares"][label]  # whose interval may miss, one time in ten
        assert abs(share["value"] - count / 520) < share["high"] - share["low"] < 0.15
    assert len(set(asked(project))) == len(asked(project)) == result["asked"] and len(asked(project, "llm")) > 100
    status = project.status()
    assert status["labels"] == status["budget"] and status["advice"][-1].endswith(result["statement"])
    assert len(project.labels()) - len(before) <= result["asked"]  # the LLM's answers are only evidence
    assert certify(project) == result and read_csv("final.csv")[:-1] == written


def test_sheets_end_as_the_simulated_person_does_and_corrections_count(fitted):
    project = fitted
    shutil.copytree("run", "unbroken")
    expected, written = certify(project, run="unbroken"), read_csv("final.csv")
    waiting = certify(project, *BY_SHEET, code=75)
    assert (
        "so far prove an accuracy of 6%." in project.err
        and "is left empty" in project.err
        and "replaced" not in project.err
    )
    half = read_csv(waiting["waiting_on"])
    write_csv(waiting["waiting_on"], [row | {"label": project.gold[row["text"]]} for row in half[:7]] + half[7:])
    result, sheets = by_sheets(project)
    assert result | {"methods": ""} == expected | {"methods": ""}  # which says who was simulated
    assert read_csv("final.csv") == written
    assert sheets == [f"certificate-{number + 1}.csv" for number in range(len(sheets))]

    # Nothing but an edit is imported, although the file has the user's own `label` column too.
    project.import_rows(written)
    assert "Labels changed: 0" in project.out
    edited = next(row for row in written if row["label_source"] == "model")
    other = next(label for label in LABELS if label != edited["final_label"])
    project.import_rows([row | {"final_label": other} if row is edited else row for row in written])
    assert "Labels changed: 1" in project.out and "out of date" in project.status()["advice"][-1]

    # The person finds that the model was wrong on texts of a random sheet after all.
    last = Path("run/sheets", sheets[-1])
    turned = {label: LABELS[place - 1] for place, label in enumerate(LABELS)}
    project.gold |= {row["text"]: turned[row["label"]] for row in read_csv(last)[:15]} | {edited["text"]: other}
    write_csv(last, [row | {"label": project.gold[row["text"]]} for row in read_csv(last)])
    lowered = certify(project, *BY_SHEET, "--max_human", result["asked"])
    assert (
        lowered["accuracy_at_least"] < 0.9 and not lowered["is_reached"] and "at least 90%" not in lowered["statement"]
    )
    assert all(
        r["final_label"] == project.gold[r["text"]] for r in read_csv("final.csv") if r["label_source"] == "human"
    )
    project.import_rows(written)  # an older file's labels are still told from edits
    assert "Labels changed: 0" in project.out


def test_a_models_label_beside_a_mended_text_is_not_the_persons(fitted):
    project = fitted
    certify(project, "--max_human", 0, "--max_llm", 0)
    rows, before = read_csv("final.csv"), project.labels()
    next(row for row in rows if row["label_source"] == "model")["text"] += " mended"
    project.import_rows([*rows, dict.fromkeys(rows[0], "") | {"text": "typed in", "final_label": "other"}])
    assert "1 rows have a changed text" in project.err and project.labels() == before | {"typed in": "other"}
    project.import_rows([{column: cell for column, cell in row.items() if column != "text"} for row in rows], code=2)
    assert "no text" in project.err


def test_added_rows_and_labels_are_not_vouched_for_until_they_are_checked(fitted):
    project, first = fitted, certify(fitted)
    added = [row | {"label": "other"} for row in overlapping_rows(150, 1, own=0.9)]  # which the model cannot know
    project.gold |= {row["text"]: row["label"] for row in added}
    write_csv("pool.csv", added + project.rows[::-1])
    stopped = certify(project, "--max_human", first["asked"])
    assert right(project) >= stopped["accuracy_at_least"] == pytest.approx(0.7, abs=0.05)
    assert stopped["shares"]["other"]["high"] > list(project.gold.values()).count("other") / 650
    again = certify(project)
    assert right(project) >= again["accuracy_at_least"] >= 0.9 and len(set(asked(project))) == again["asked"]
    labels = json.dumps([*LABELS, "legal"])
    anew = certify(project, "--max_human", again["asked"], "--data.task.init_args.labels", labels)
    assert "'legal' joined" in project.err and anew["accuracy_at_least"] == anew["by_person"] / 650


def test_corrections_never_raise_the_bound_and_too_many_refute_it(fitted):
    project, first = fitted, certify(fitted)
    theirs, limit = [row for row in read_csv("final.csv") if row["label_source"] == "model"], first["asked"]
    wrong = [row | {"final_label": LABELS[LABELS.index(row["final_label"]) - 1]} for row in theirs]
    project.import_rows(wrong[:20])
    assert certify(project)["accuracy_at_least"] == first["accuracy_at_least"]
    project.import_rows(wrong[:60])
    result = certify(project, "--max_human", limit)
    assert "did not hold" in project.err and result["accuracy_at_least"] == result["by_person"] / 500
    assert project.status()["other_answers"]["certificate"] == limit


def test_a_limit_lowers_what_it_states(fitted):
    project = fitted
    assert certify(project, "--max_human", 0, "--max_llm", 0)["accuracy_at_least"] == 30 / 500
    assert not asked(project, "llm")
    result = certify(project, "--max_human", 45, accuracy=0.99)
    assert (result["asked"], result["by_person"]) == (45, 75) and "stopped at --max_human" in result["notes"][0]
    assert right(project) >= result["accuracy_at_least"] > 0.6 and "last that --max_human allows" in project.err


def test_a_label_that_the_model_changes_loses_its_winnings(fitted):
    settings = Settings(Config.of_run("run"))
    with working_on("run", settings.datamodule, 0, False) as run:
        state = CertificateState(run)
        texts = np.arange(500)
        state.relabel(texts, state.codes(["billing"] * 500), np.full(500, 0.1))
        state.stakes = state.stakes.after(Draw(np.full(500, 0.5), np.full(500, 0.25)), texts < 0)
        state.relabel(texts[:3], state.codes(["other", "other", "billing"]), np.full(3, 0.1))
        state.save()
        again = CertificateState(run)
    assert again.stakes.log_factor[:4].tolist() == [0, 0, 0.25, 0.25]


@pytest.mark.parametrize("batch", [False, True])
def test_the_llm_is_priced_first_and_kept_within_the_cap(project, batch):
    rows = overlapping_rows(300)
    project.use_rows(rows, human=20, llm=20, rounds=1, max_usd=0.1 if batch else 0.02)
    with (FakeBatches if batch else FakeLLM)(project.gold.get) as server:
        project.use_server(server)
        project.fit()
        spent, outputs = project.status()["usd"], []
        server.ending = None
        while certify(project, "--annotation.llm.init_args.batch", batch, code=None)["state"] == "waiting":
            assert project.status()["batches"] and len(outputs) < 20
            outputs.append(project.err)
            server.ending = "completed"
        said, sent = "".join([*outputs, project.err]), len(server.requests)
        price = float(said.partition("for about $")[2][:6])
        assert project.status()["usd"] == pytest.approx(server.billed(1, 4)) and bool(outputs) == batch
        assert project.status()["usd"] <= project.config["budget"]["max_usd"] and right(project) >= 0.9
        assert ("is used up" in said) == (price > 0.02 - spent and not batch) == (not batch)
        assert len({request.text for request in server.requests}) == sent > 30
        certify(project, "--budget.max_usd", 1)
        assert len(server.requests) == sent


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_other_tasks_with_no_llm(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, None if name == "Tags" else tiny_model)
    project.config["budget"] = {"human": 6, "llm": 0, "rounds": 1}
    if name == "Tags":
        Path("pool.jsonl").write_text(
            "\n".join(json.dumps({"text": r["text"], **case.row(r["text"])}) for r in make_rows(300))
        )
    project.fit()
    result = certify(project, accuracy=0.8, code=2 * (name == "FreeText"))
    if name == "FreeText":
        assert "cannot be certified" in project.err
        return
    written = read_csv("final.csv")
    truth = [row["label"] if name == "MultipleChoice" else case.answer(row["text"]) for row in written]
    assert np.mean([row["final_label"] == true for row, true in zip(written, truth, strict=True)]) >= 0.8
    most = 0.65 if name == "Tags" else 1  # 0.8 of the rows would need no model
    assert result["accuracy_at_least"] >= 0.8 and result["by_person"] < most * result["rows"]
    assert ("every tag right" in result["statement"]) == (name == "Tags")
    for label, share in result["shares"].items():
        assert share["low"] <= np.mean([label in true.split("; ") for true in truth]) <= share["high"] + 1e-9
    if name == "MultipleChoice":
        assert all("ABC".index(row["final_label"]) < len(json.loads(row["options"])) for row in written)


def test_bad_requests_are_refused_before_anything_is_asked_or_loaded(project, monkeypatch):
    project.config["annotation"]["human"] = "Sheet"
    project.fit(code=75)
    monkeypatch.setattr(Embedder, "embed", None)
    for arguments, words in [
        (["--accuracy", 95], "0.95 for 95%"),
        (["--confidence", 1], "--confidence is 1"),
        (["--max_human", -1], "--max_human"),
        (["--output", "pool.csv"], "a file that this run reads"),
        (["--output", "final.txt"], "must be a file that ends in"),
        (["--max_humans", 3], "max_humans"),
        ([], "has not finished round 1"),
    ]:
        certify(project, *arguments, code=2)
        assert words in project.err
    certify(project, run="nowhere", code=2)
    assert project.status()["state"] == "waiting" and not Path("nowhere").exists()
