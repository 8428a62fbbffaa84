"""`certify --recall`: the bound on arrays, the search, and the command."""

import json
import random
import shutil

import numpy as np
import pytest

from imfl_pl.checks.certification.goals import recall as goal
from imfl_pl.fusion.search import Clues, LabelSearch
from imfl_pl.fusion.words import Terms
from imfl_pl.stats.recall import Clocks, RecallProof
from tests.conftest import WORDS, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES


def proofs(rows, truth, chances, share, rng, risk=0.2, most=np.inf):
    """Yields the proof before each sheet, and at the end."""
    is_read = np.zeros(len(rows), bool)
    clocks = Clocks(*np.zeros((2, len(rows))))
    while True:
        proof = RecallProof(rows, is_read.copy(), is_read & truth, clocks, share, risk)
        yield proof
        if proof.is_reached:
            return
        reading = proof.next_reading(chances, False, most, rng)
        assert len(reading.texts) <= most and not is_read[reading.texts].any()
        is_read[reading.texts] = True
        clocks = reading.clocks or clocks


@pytest.mark.parametrize(("hidden", "copies"), [(5, 1), (9, 1), (2, 3)])
def test_the_bound_holds_at_every_look_with_texts_hidden_from_the_ranking(hidden, copies):
    texts = np.arange(200)
    truth = (texts < 40) | (texts >= 200 - hidden)
    rows = np.where(texts >= 190, copies, 1)
    chances = np.where(texts < 40, 0.9, 0.002)
    rng = np.random.default_rng(0)
    failures = 0
    for _ in range(100):
        looks = proofs(rows, truth, chances, 0.9, rng, most=60)
        failures += any(proof.recall_at_least > proof.found / (rows @ truth) for proof in looks)
    assert 2 <= failures <= 28  # of the 20 that the risk allows, so it is not needlessly wide either


@pytest.mark.parametrize(("share", "left"), [(0.9, 0.2 ** (1 / 5)), (1, 0.2)])
def test_a_perfect_ranking_leaves_as_much_unread_as_any_valid_rule_could(share, left):
    truth = np.arange(4040) < 40
    chances = np.where(truth, 0.9, 1e-6)
    *_, proof = proofs(np.ones(4040, int), truth, chances, share, np.random.default_rng(0))
    assert proof.found == 40 and proof.recall_at_least >= share
    assert len(proof.unread) / 4000 == pytest.approx(left, abs=0.03)


def test_a_draw_that_is_cut_short_runs_the_clocks_only_until_its_last_text():
    is_read = np.arange(2040) < 40
    proof = RecallProof(np.ones(2040, int), is_read, is_read, Clocks(*np.zeros((2, 2040))), 0.9, 0.1)
    rng = np.random.default_rng(0)
    readings = [proof.next_reading(np.full(2040, 1e-6), False, 2, rng) for _ in range(150)]
    assert {len(reading.texts) for reading in readings} == {2}
    assert np.mean([reading.clocks.times.sum() for reading in readings]) == pytest.approx(2, abs=0.3)
    assert np.mean([(1 / one.chances[one.texts]).sum() for one in readings]) == pytest.approx(2000, rel=0.2)


def test_deleting_a_drawn_text_does_not_wipe_out_what_it_showed():
    times = np.array([0] * 20 + [0.5] + [1.5] * 50, float)
    clocks = Clocks(times, (times == 0.5) * 2.0)
    rows = np.ones(71, int)

    def most_missed(rows, is_answered, has_label):
        return RecallProof(rows, is_answered, has_label, clocks, 0.9, 0.1).most_missed

    without = rows * (times != 0.5)
    drawn_and_found = most_missed(rows, times < 1, times < 1)
    assert most_missed(rows, times < 1, times == 0) < drawn_and_found
    assert most_missed(without, times < 1, times < 1) == most_missed(without, times == 0, times == 0) == drawn_and_found


def test_the_search_follows_an_llm_only_as_far_as_it_is_right():
    rng = np.random.default_rng(0)
    rows = overlapping_rows(900, shares=(1, 5, 5), own=0.5)
    texts = [row["text"] for row in rows]
    truth = np.array([row["label"] == "billing" for row in rows])
    read = np.arange(200)

    def found(said):
        clues = Clues(Terms(texts).of(texts), rng.normal(size=(900, 300)), said[:, None])
        chances = LabelSearch(clues, clues[read], truth[read]).chances(clues)
        return truth[200:][np.argsort(-chances[200:])[:100]].sum()

    alone = found(np.full(900, np.nan))
    assert alone > 3 * 100 * truth.mean()
    assert found(rng.random(900)) >= alone - 4 and found(np.where(truth, 0.1, 0.9)) >= alone - 4
    assert found(np.where(truth, 0.9, 0.1)) == truth[200:].sum() > alone


def certify(project, wanted="billing=0.9", *arguments, code=0, run="run"):
    returned = project.imfl(
        "certify", run, "--recall", wanted, "--output", "final.csv", "--json", *arguments, code=code
    )
    return json.loads(project.out) if returned in (0, 75) else None


def rows_with(label):
    return [row for row in read_csv("final.csv") if row["final_label"] == label]


@pytest.fixture
def fitted(project):
    project.use_rows(overlapping_rows(400, shares=(1, 4, 4), own=0.85), human=30, llm=0, rounds=1)
    del project.config["annotation"]["llm"]
    project.fit()
    return project


def test_it_finds_the_label_and_goes_on_after_a_limit_a_rename_and_a_higher_goal(fitted, monkeypatch):
    project = fitted
    monkeypatch.setattr(goal, "_PART", 250)
    total = sum(row["label"] == "billing" for row in project.rows)
    short = certify(project, "Billing=0.8", "--max_human", 12)
    assert short["asked"] == 12 and not short["is_reached"] and short["recall_at_least"] < 0.2
    assert short["notes"][0].startswith("A recall of 80% is not proved")

    result = certify(project, "billing=0.8")
    found = sum(row["label_source"] == "human" for row in rows_with("billing"))
    assert result["is_reached"] and result["found"] == found and found / total >= result["recall_at_least"] >= 0.8
    assert result["statement"] == (
        f"The expert has given 'billing' to {found} rows. With 90% confidence, that is at least 80% of all that they "
        "would give it."
    )
    assert result["by_person"] < 220 and len(rows_with("billing")) < total + 5 and not rows_with("")
    assert result["shares"]["billing"]["low"] <= total / 400 <= result["shares"]["billing"]["high"]
    with project.ledger() as ledger:
        asks = {question.ask for question in ledger.questions_for("certificate")}
        assert len(ledger.saved_rows("stakes")) <= 8 < len(asks)

    shutil.copytree("run", "corrected")
    missed = [row | {"final_label": "billing"} for row in read_csv("final.csv") if row["label_source"] == "model"]
    project.imfl("import", "corrected", "--input", write_csv("edited.csv", missed[:30]))
    refuted = certify(project, "billing=0.8", "--max_human", 0, run="corrected")
    assert "did not hold" in project.err and refuted["found"] > found and refuted["recall_at_least"] < 0.5

    project.task |= {"labels": ["payments", "shipping", "other"], "renamed": {"billing": "payments"}}
    project.fit()
    renamed = certify(project, "payments=0.8")
    assert (renamed["asked"], renamed["recall_at_least"]) == (result["asked"], result["recall_at_least"])
    higher = certify(project, "payments=1")
    assert higher["recall_at_least"] == 1 and result["by_person"] < higher["by_person"]


def test_sheets_are_few_and_new_rows_count_as_missed_until_they_are_drawn(fitted):
    project = fitted
    by_sheet = ("--annotation.human", "Sheet")
    sizes = []
    while (result := certify(project, "billing=0.9", *by_sheet, code=None))["state"] == "waiting":
        sheet = read_csv(result["waiting_on"])
        write_csv(result["waiting_on"], [row | {"label": project.gold[row["text"]]} for row in sheet])
        sizes.append(len(sheet))
    assert result["is_reached"] and len(sizes) <= 6 and sizes[1] >= 40

    project.use_rows(project.rows + overlapping_rows(60, seed=1, shares=(1, 4, 4), own=0.85))
    assert certify(project, "billing=0.9", "--max_human", 0)["recall_at_least"] < 0.5
    again = certify(project)
    assert again["is_reached"] and 0 < again["asked"] - result["asked"] < 120


def test_a_column_of_probabilities_finds_what_the_texts_do_not_show(project):
    rng = random.Random(0)
    words = [word for some in WORDS.values() for word in some]
    rows = [{"text": f"{' '.join(rng.sample(words, 4))} {n}", "label": str(int(n % 8 == 0))} for n in range(320)]
    project.use_rows([row | {"p": 0.9 if row["label"] == "1" else 0.05} for row in rows], human=20, llm=0, rounds=1)
    project.task["labels"] = ["0", "1"]
    project.config["data"]["llm_columns"] = ["p"]
    del project.config["annotation"]["llm"]
    project.fit()
    result = certify(project, "1=0.8")
    assert result["found"] == 40 and result["by_person"] < 150


def test_a_label_that_no_row_has_and_one_that_the_task_lacks(project):
    project.use_rows([row for row in overlapping_rows(120) if row["label"] != "billing"], human=10, llm=10, rounds=1)
    project.fit()
    with project.ledger() as ledger:
        length = len(ledger.questions())
    certify(project, "biling=0.9", code=2)
    assert "Did you mean 'billing'?" in project.err
    with project.ledger() as ledger:
        assert len(ledger.questions()) == length
    assert "Nothing is proved" in certify(project, "billing=0.9", "--max_human", 5)["statement"]
    result = certify(project)
    assert (
        result["statement"] == "The expert has given 'billing' to 0 rows. They have read every row, so none is missed."
    )
    assert result["is_reached"] and result["by_person"] == result["rows"]


def test_a_tag_is_found_when_no_answer_is_to_todays_task(project):
    case = CASES["Tags"]
    case.set_up(project)
    project.config["budget"] = {"human": 6, "llm": 0, "rounds": 1}
    project.fit()
    project.config["data"]["task"]["init_args"]["guidelines"] = "Look twice."
    project.fit()
    result = certify(project, "late, lost=0.7")
    theirs = [row for row in read_csv("final.csv") if row["label_source"] == "human"]
    assert result["is_reached"] and result["found"] == sum("late, lost" in row["final_label"] for row in theirs) >= 14
    assert len(theirs) < 60


def test_initial_labels_lead_the_search_but_are_not_found_until_the_expert_agrees(project):
    rows = overlapping_rows(300, shares=(1, 15, 15), own=0.9)
    known = [row for row in rows if row["label"] == "billing"][:4]
    project.use_rows(rows, human=0, llm=0, rounds=1)
    project.config["data"]["initial_labels"] = write_csv("initial.csv", known + rows[:10])
    del project.config["annotation"]["llm"]
    project.fit()
    assert certify(project, "billing=0.9", "--max_human", 0)["found"] == 0
    assert certify(project, "billing=0.9", "--max_human", 5)["found"] >= 4
