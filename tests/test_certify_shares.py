"""`imfl certify --margin` and `--by`, as a user meets them."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from imfl_pl import Project
from imfl_pl.encoders.embeddings import Embedder
from tests.conftest import LABELS, ROOT, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES
from tests.test_certify import BY_SHEET, asked

REGIONS = ["North", "North", " north", "South", "7", "7.0", ""]
NAMES = {"North": "North", "north": "North", "South": "South", "7": "7", "7.0": "7", "": "(empty)"}


def certify(project, *arguments, code=0, run="run"):
    returned = project.imfl("certify", run, "--output", "final.csv", "--json", *arguments, code=code)
    return json.loads(project.out) if returned in (0, 75) else None


def answer(project, sheet, count=None):
    rows = read_csv(sheet)
    count = len(rows) if count is None else count
    write_csv(sheet, [row | {"label": project.gold[row["text"]]} for row in rows[:count]] + rows[count:])


def widest(*groups):
    return max(max(one["high"] - one["value"], one["value"] - one["low"]) for of in groups for one in of.values())


def misses(shares, labels):
    counts = Counter(labels)
    return sum(
        not one["low"] - 1e-9 <= counts[name] / len(labels) <= one["high"] + 1e-9 for name, one in shares.items()
    )


@pytest.fixture
def fitted(project):
    rows = overlapping_rows(500, own=0.7)
    rows += [rows[0] | {"id": f"copy{number}"} for number in range(14)]
    rows = [row | {"Region": REGIONS[at % 7], "half": "ab"[at % 2]} for at, row in enumerate(rows)]
    project.use_rows(rows, noisy(rows[:500], 0.8), human=30, llm=40, rounds=1)
    write_csv("pool.csv", [*rows, dict.fromkeys(rows[0], "") | {"id": "no text", "Region": "Atlantis"}])
    project.fit()
    return project


def test_each_group_is_brought_within_the_margin_and_the_checks_serve_again(fitted):
    project = fitted
    result = certify(project, "--margin", 0.1, "--by", "region")
    assert result["by"] == "Region" and result["is_reached"] and result["by_person"] < 300
    assert result["rows_by"] == {"North": 222, "7": 146, "(empty)": 73, "South": 73}
    assert widest(result["shares"], *result["shares_by"].values()) <= 0.1
    truths = {
        group: [r["label"] for r in project.rows if NAMES[r["Region"].strip()] == group] for group in NAMES.values()
    }
    assert sum(misses(shares, truths[group]) for group, shares in result["shares_by"].items()) <= 2
    assert "in each group by 'Region', is within 10 points" in result["statement"]
    with project.ledger() as ledger:
        assert ledger.last_certificate().shares_by == result["shares_by"]

    written = read_csv("final.csv")
    assert list(written[0])[-5:] == ["final_label", "label_source", "confidence", "chance", "model_label"]
    assert all(bool(row["chance"]) == (row["label_source"] == "human") for row in written)
    assert sum(1 / float(row["chance"]) for row in written if row["chance"]) == pytest.approx(514, rel=0.15)
    assert all(row["model_label"] == row["final_label"] for row in written if row["label_source"] == "model")
    project.import_rows(written)
    assert "Labels changed: 0" in project.out

    project.imfl("certify", "run", "--output", "final.csv", "--margin", 0.1, "--by", "half")
    assert "Where 'half' is 'a' (257 rows):" in project.out and len(asked(project)) == result["asked"]
    tighter = certify(project, "--margin", 0.03)
    assert widest(tighter["shares"]) <= 0.03 and not tighter["shares_by"]
    assert result["asked"] < len(set(asked(project))) == tighter["asked"] < 400


def test_by_asks_nothing_more_beside_accuracy_and_a_margin_goes_on_from_there(fitted):
    project = fitted
    plain = certify(project, "--accuracy", 0.9)
    assert "chance" not in read_csv("final.csv")[0]
    grouped = certify(project, "--accuracy", 0.9, "--by", "half")
    assert grouped["asked"] == plain["asked"] and set(grouped["shares_by"]) == {"a", "b"}
    assert all(grouped["shares"][label] == pytest.approx(plain["shares"][label]) for label in LABELS)
    assert certify(project, "--accuracy", 0.9, "--margin", widest(plain["shares"]) + 0.001)["asked"] == plain["asked"]
    both = certify(project, "--accuracy", 0.9, "--margin", 0.02)
    assert widest(both["shares"]) <= 0.02 and "at least 90%" in both["statement"] and "2 points" in both["statement"]
    for label, count in Counter(row["label"] for row in project.rows).items():
        assert both["shares"][label]["value"] == pytest.approx(count / 514, abs=0.03)


def test_sheets_end_as_an_unbroken_run_does_and_one_can_be_taken_back(fitted):
    project = fitted
    shutil.copytree("run", "unbroken")
    expected = certify(project, "--margin", 0.05, run="unbroken")
    while (result := certify(project, *BY_SHEET, "--margin", 0.05, code=None))["state"] == "waiting":
        answer(project, result["waiting_on"])
    assert result | {"methods": ""} == expected | {"methods": ""}  # which say who answered
    answer(project, certify(project, *BY_SHEET, "--margin", 0.02, code=75)["waiting_on"], 5)
    stopped = certify(project, *BY_SHEET, "--margin", 0.02, "--max_human", result["asked"] + 5)
    assert not stopped["is_reached"] and "A margin of 2 points is not proved" in stopped["notes"][0]
    assert "within 2 points" not in stopped["statement"]
    assert all(stopped["shares"][label] == pytest.approx(result["shares"][label], abs=0.003) for label in LABELS)


def test_added_rows_widen_the_shares_and_many_corrections_refute_them(fitted):
    project = fitted
    first = certify(project, "--margin", 0.06)
    added = [row | {"label": "other", "Region": "New", "half": "a"} for row in overlapping_rows(100, 1, own=0.9)]
    project.gold |= {row["text"]: row["label"] for row in added}
    write_csv("pool.csv", added + project.rows)
    labels = [row["label"] for row in added + project.rows]
    stopped = certify(project, "--margin", 0.06, "--by", "Region", "--max_human", first["asked"])
    assert not misses(stopped["shares"], labels) and stopped["shares_by"]["New"]["other"]["high"] == 1
    assert "speak for 100 of the rows" in " ".join(stopped["notes"])
    again = certify(project, "--margin", 0.06)
    assert widest(again["shares"]) <= 0.06 and misses(again["shares"], labels) <= 1

    theirs = [row for row in read_csv("final.csv") if row["label_source"] == "model"]
    project.import_rows([row | {"final_label": LABELS[LABELS.index(row["final_label"]) - 1]} for row in theirs[:150]])
    assert not certify(project, "--margin", 0.06, "--max_human", again["asked"])["is_reached"]
    assert "shares may not have held" in project.err


def test_corrections_that_refute_only_the_shares_leave_the_accuracy_proved(fitted):
    project = fitted
    first = certify(project, "--accuracy", 0.7, "--margin", 0.04)
    allowed = int((1 - first["accuracy_at_least"]) * first["rows"])
    theirs = [row for row in read_csv("final.csv") if row["label_source"] == "model" and "copy" not in row["id"]]
    changed = theirs[1 : allowed * 3 // 4]
    project.import_rows([row | {"final_label": LABELS[LABELS.index(row["final_label"]) - 1]} for row in changed])
    again = certify(project, "--accuracy", 0.7)
    assert "shares may not have held" in project.err and "did not hold" not in project.err
    assert again["asked"] == first["asked"]


def test_the_sample_begins_again_if_the_checked_rows_are_deleted(fitted):
    project = fitted
    first = certify(project, "--margin", 0.06)
    drawn = {row["text"] for row in read_csv("final.csv") if float(row["chance"] or 1) < 1}
    write_csv("pool.csv", [row for row in project.rows if row["text"] not in drawn])
    assert certify(project, "--margin", 0.06)["asked"] > first["asked"]
    assert "shares begins again" in project.err


def test_a_margin_holds_beside_recall_in_a_new_file(fitted):
    project = fitted
    rows = [row | {"Shop": f"shop {at % 2}"} for at, row in enumerate(overlapping_rows(300, 2, own=0.7))]
    goals = ["--recall", "billing=0.8", "--margin", 0.06, "--by", "shop", "--max_llm", 0]
    result = certify(project, "--input", write_csv("next.csv", rows), *goals)
    assert result["rows_by"] == {"shop 0": 150, "shop 1": 150} and result["recall_at_least"] >= 0.8
    assert widest(*result["shares_by"].values()) <= 0.06 and result["by_person"] < 280
    for label, count in Counter(row["label"] for row in rows[::2]).items():
        assert result["shares_by"]["shop 0"][label]["value"] == pytest.approx(count / 150, abs=0.08)


def test_a_bad_column_is_refused_before_anything_is_asked_or_loaded(fitted, monkeypatch):
    monkeypatch.setattr(Embedder, "embed", None)
    for column, words in [
        ("regoin", "has no column 'regoin'. Its columns are"),
        ("", "has no column ''"),
        ("Label", "holds the gold labels"),
        ("id", "limit of 100 groups"),
    ]:
        certify(fitted, "--margin", 0.1, "--by", column, code=2)
        assert words in fitted.err
    assert not asked(fitted) and not asked(fitted, "llm")


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice"])
def test_other_tasks(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, None if name == "Tags" else tiny_model)
    project.config["budget"] = {"human": 6, "llm": 0, "rounds": 1}
    if name == "Tags":
        lines = [json.dumps({"text": row["text"], **case.row(row["text"])}) for row in make_rows(300)]
        Path("pool.jsonl").write_text("\n".join(lines))
    project.fit()
    result = certify(project, "--margin", 0.08)
    truth = [row["label"] if name == "MultipleChoice" else case.answer(row["text"]) for row in read_csv("final.csv")]
    assert widest(result["shares"]) <= 0.08
    for label, share in result["shares"].items():
        assert share["value"] == pytest.approx(np.mean([label in true.split("; ") for true in truth]), abs=0.1)


def test_the_manuals_regression_finds_a_gap_that_the_final_labels_hide(project):
    """In one region, texts that look like any others have one label, or are skipped. The model cannot see regions."""
    frame = pd.DataFrame(make_rows(1200)).drop_duplicates("text")
    frame["region"] = np.where(np.arange(len(frame)) % 5, "north", "south")
    truth = frame.pop("label").mask(frame.region == "south", "billing").mask(frame.text.str.endswith("77"), "")
    expert = dict(zip(frame.text, truth, strict=True)).get
    encoder = project.config["data"]["encoder"]
    config = {"model": "EmbeddingProbe", "data.encoder": encoder, "budget.human": 60, "budget.rounds": 1}
    own = Project(frame, "Which team?", LABELS, run_dir="own", config=config)
    own.fit(expert=expert)
    certificate = own.certify(margin=0.12, by="region", expert=expert)
    assert sum(share.value for share in certificate.shares.values()) == pytest.approx((truth != "").mean(), abs=0.03)

    page = (ROOT / "docs/how-to/shares.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(table = .*?)\nimport statsmodels", page, re.DOTALL)[1]
    names = {"certificate": certificate}
    exec(code, names)
    table = names["table"]

    def slope(outcome):
        return np.polyfit(table.region == "south", outcome.astype(float), 1)[0]

    assert slope(table.billing) == pytest.approx(slope(truth == "billing"), abs=0.1)
    assert slope(table.final_label == "billing") < slope(truth == "billing") - 0.15
