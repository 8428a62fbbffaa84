"""Several people, in sheets: who gets what, whose label stands, their agreement, and the judge's trust in each."""

import itertools
import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from imfl_pl import Classification
from imfl_pl.annotators.people.label_studio_answers import Accounts, submitted
from imfl_pl.fusion.evidence import UNANSWERED, Evidence, Votes
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.reliability import likeliest_reliability
from imfl_pl.items import Item, Question
from imfl_pl.ledger.people import People
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.status.agreement import krippendorffs_alpha
from tests.conftest import LABELS, label_of, read_csv, write_csv


def wrong(text):
    return LABELS[LABELS.index(label_of(text)) - 1]


def fill(name, answer=label_of):
    rows = [row | {"label": answer(row["text"])} for row in read_csv(f"run/sheets/{name}.csv")]
    write_csv(f"run/sheets/{name}.csv", rows)
    return {row["text"] for row in rows}


@pytest.fixture
def pair(project):
    project.config["annotation"] |= {"human": "Sheet", "people": ["ana", "bob"], "overlap": 0.25}
    project.config["budget"] |= {"human": 20, "rounds": 1}
    project.fit(code=75)
    return project


def test_each_has_a_sheet_and_the_expert_settles_what_they_disagree_on(pair):
    assert pair.status()["waiting_on"] == str(Path("run/sheets").resolve())
    assert pair.status()["agreement"]["alpha"] is None
    anas = fill("round-1-ana")
    pair.fit(code=75)
    assert "round-1-bob.csv: 10 to go" in pair.err and not any(
        r["label"] for r in read_csv("run/sheets/round-1-bob.csv")
    )
    shared = sorted(anas & {row["text"] for row in read_csv("run/sheets/round-1-bob.csv")})
    bobs = fill("round-1-bob", lambda text: wrong(text) if text in shared[:2] else label_of(text))
    assert (len(anas), len(bobs), len(shared)) == (10, 10, 4)
    pair.fit()
    status, agreement = pair.status(), pair.status()["agreement"]
    assert status["labels"]["human"] == 20 and (agreement["items"], agreement["unsettled"]) == (4, 2)
    assert agreement["low"] < agreement["alpha"] < agreement["high"] < 1
    assert agreement["people"]["bob"]["answers"] == 10 and agreement["people"]["bob"]["with_others"]["accuracy"] == 0.5
    assert all(pair.labels()[text] == label_of(text) for text in shared)  # although Bob answered later
    with pair.ledger() as ledger:
        assert {q.person for q in ledger.questions() if (q.source, q.purpose) == ("human", "audit")} == {"ana"}

    first, second = pair.export("--disagreements")
    assert sorted(first["answers"].split("\n")) == [f"ana: {label_of(first['text'])}", f"bob: {wrong(first['text'])}"]
    pair.import_rows([first, second | {"label": wrong(second["text"])}], "--reviewed")
    pair.fit()
    assert pair.status()["agreement"] == agreement | {"unsettled": 0}  # a settled label was not given unseen
    assert [pair.labels()[row["text"]] for row in (first, second)] == [label_of(first["text"]), wrong(second["text"])]

    pair.imfl("evaluate", "run", "--items", 60, code=75)
    asked = fill("evaluation-1-ana")
    assert asked & bobs and not asked & anas
    pair.imfl("evaluate", "run")


def test_a_certificates_doubtful_texts_do_not_lower_the_agreement(pair):
    fill("round-1-ana"), fill("round-1-bob", wrong)
    pair.fit()
    before = pair.status()["agreement"]
    pair.imfl("certify", "run", "--accuracy", 1, "--output", "final.csv", "--annotation.human", "GoldLabels")
    after = pair.status()["agreement"]
    assert (after["items"], after["alpha"]) == (4, before["alpha"]) and after["unsettled"] > before["unsettled"]


def test_a_colleague_who_leaves_is_replaced_and_a_late_sheet_is_kept(pair):
    anas = fill("round-1-ana")
    pair.config["annotation"] |= {"people": ["ana"], "overlap": None}
    pair.fit(code=75)
    assert len(fill("round-1-ana-from-bob") - anas) == 6
    pair.fit(code=75)
    assert len(fill("round-1-part-2-ana")) == 4  # in place of the texts that she has seen
    pair.fit()
    before = pair.labels()
    fill("round-1-bob", wrong)
    for _ in range(2):
        pair.fit()
        assert pair.labels() == before and pair.status()["labels"]["human"] == 20
        assert pair.status()["agreement"]["unsettled"] == 10


def test_a_sheet_is_known_by_its_column_or_else_by_its_name(pair):
    fill("round-1-ana"), fill("round-1-bob")
    Path("run/sheets/round-1-ana.csv").rename("run/sheets/back from bob.csv")
    unsigned = [{"id": row["id"], "label": row["label"]} for row in read_csv("run/sheets/round-1-bob.csv")]
    Path("run/sheets/round-1-bob.csv").unlink()
    write_csv("run/sheets/answers.csv", unsigned)
    pair.fit(code=2)
    assert "Write whose it is in the `annotator` column" in pair.err
    Path("run/sheets/answers.csv").rename("run/sheets/Round 1 - BOB (1).csv")
    pair.fit()
    assert {name: one["answers"] for name, one in pair.status()["agreement"]["people"].items()} == {
        "ana": 10,
        "bob": 10,
    }


@pytest.mark.parametrize(("people", "overlap", "texts"), [("abc", None, 36), ("ab", 1.0, 20), ("ab", 0.0, 40)])
def test_the_overlap_holds_over_the_rounds_and_every_answer_costs_budget(project, people, overlap, texts):
    project.config["annotation"] |= {"people": list(people), "overlap": overlap}
    project.config["budget"] |= {"human": 40, "rounds": 4}
    project.fit()
    with project.ledger() as ledger:
        asked = [(answer.item.id, answer.question.person) for answer in ledger.by_people() if answer.question.ask]
    load = Counter(person for _, person in asked).values()
    assert len(set(asked)) == len(asked) == 40 and len(dict(asked)) == texts and max(load) - min(load) <= 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"people": ["ana", "Ana"]}, "'ana' twice"),
        ({"people": ["ana", "../bob"]}, "part of a sheet's name"),
        ({"people": ["ana"], "overlap": 0.1}, "takes two people"),
        ({"people": ["ana", "bob"], "overlap": 10}, "from 0 to 1"),
        ({"people": ["ana", "bob"], "human": "Terminal"}, "room for one"),
    ],
)
def test_people_that_cannot_work_are_refused(project, settings, words):
    project.config["annotation"] |= settings
    project.fit(code=2)
    assert words in project.err and not Path("run").exists()


def test_alpha_is_that_of_krippendorffs_own_example():
    """Four coders and missing values, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11"]
    assert krippendorffs_alpha([[[value] for value in unit] for unit in units])[0] == pytest.approx(0.743, abs=5e-4)
    assert krippendorffs_alpha([[["a"], ["a"]]] * 5) is None
    alpha, low, high = krippendorffs_alpha([[["a"], ["a"]], [["b"], ["b"]]] * 3)
    assert low < 0.5 and alpha == high == 1


def test_alphas_interval_covers_the_truth():
    rng, covered = random.Random(0), 0
    for _ in range(100):
        truths = rng.choices("abc", k=30)
        units = [[[truth if rng.random() < 0.8 else rng.choice("abc")] for _ in range(2)] for truth in truths]
        _, low, high = krippendorffs_alpha(units)
        covered += low <= 0.8**2 <= high
    assert covered >= 84


def crowd(slips, items, seed=0):
    """Each item has two of the people's answers."""
    rng = np.random.default_rng(seed)
    truth, pairs = rng.integers(3, size=items), itertools.cycle(itertools.combinations(range(len(slips)), 2))
    people, rows = np.concatenate([next(pairs) for _ in truth]), np.arange(items).repeat(2)
    said = np.where(rng.random(len(rows)) < np.array(slips)[people], rng.integers(3, size=len(rows)), truth[rows])
    return truth, Votes(rows, people, said[:, None], len(slips))


def test_each_persons_slip_rate_is_found():
    slips = [0.02, 0.1, 0.1, 0.7]
    truth, votes = crowd(slips, 1500)
    found, _ = likeliest_reliability(votes, np.full((len(truth), 1, 3), 1 / 3), np.zeros(len(truth)))
    assert found.slips == pytest.approx(slips, abs=0.07)


def test_texts_that_mislead_the_judge_are_not_blamed_on_people_who_agree():
    truth, votes = crowd([0.02, 0.02, 0.02], 600)
    believed = np.where(np.arange(600) % 6, truth, (truth + 1) % 3)
    beliefs = np.where(believed[:, None, None] == np.arange(3), 1 - 2e-6, 1e-6)
    found, calibrated = likeliest_reliability(votes, beliefs, np.zeros(600))
    assert found.slips.max() < 0.06 and calibrated.max(-1).mean() == pytest.approx(5 / 6, abs=0.03)
    assert ((calibrated * found.likelihoods(votes, 600))[:, 0].argmax(-1) == truth).mean() > 0.98


def test_the_judge_sides_with_the_careful_person_even_against_the_expert():
    truth, votes = crowd([0.6, 0.02, 0.02], 300)
    human, points = votes.choices[::2], np.random.default_rng(0).normal(size=(300, 4)) / 10
    verdicts = Judge(Evidence(points, human, np.full_like(human, UNANSWERED), 3, votes=votes)).verdicts
    assert (human[:, 0] == truth).mean() < 0.8 and (verdicts[:, 0].argmax(-1) == truth).mean() > 0.95


def test_label_studio_keeps_each_named_accounts_answer_and_says_when_it_cannot(capfd):
    def annotation(account, label, at):
        result = [{"from_name": "label", "value": {"choices": [label]}}]
        return {"completed_by": account, "result": result, "updated_at": at, "was_cancelled": False}

    question, emails = Question(1, Item("a", "text"), "human", 1, 1, "train"), {1: "Ana@x.org", 2: "bob@x.org"}
    given = [annotation(1, "billing", "1"), annotation(2, "other", "2"), annotation(1, "shipping", "3")]
    sent = {1: SimpleNamespace(id=9, annotations=given)}
    job = SimpleNamespace(task=Classification("?", LABELS), ledger=SimpleNamespace(tasks=TaskHistory()))

    def read(people, owner):
        return [(a.annotator, a.label) for a in submitted([question], sent, job, Accounts(emails, people, owner), [])]

    assert read(People().changed_to(["ana", "bob@x.org"], 0), "bob@x.org") == [
        ("bob@x.org", "other"),
        ("ana", "shipping"),
    ]
    assert not capfd.readouterr().err
    assert read(People(), None) == [("Ana@x.org", "shipping")] and "several accounts" in capfd.readouterr().err
