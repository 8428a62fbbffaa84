"""Splitting a label: its answers narrow the choice to the parts, and never pass for one of them."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from imfl_pl import Project
from imfl_pl.errors import InputError
from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.items import Item
from imfl_pl.ledger.batches import Batch, save_batch
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.continuity import check_task, record_task
from imfl_pl.status.agreement import undisputed_examples
from imfl_pl.tasks import Classification, Tags
from tests.conftest import LABELS, label_of, read_csv, write_csv
from tests.old_runs import unpack

PARTS = ["billing", "shipping"]
WHOLES = pytest.mark.parametrize("whole", ["orders", "billing"], ids=["a new name for each part", "the name is kept"])


def coarse(rows, whole):
    return [row | {"label": whole if row["label"] in PARTS else row["label"]} for row in rows]


def begin_coarse(project, whole, **budget):
    """The files and the task have one label for billing and shipping."""
    fine = project.rows
    project.use_rows(coarse(fine, whole), **budget)
    project.rows = fine
    project.task["labels"] = [whole, "other"]


def split(project, whole, gold=True):
    project.task |= {"labels": list(LABELS), "renamed": {whole: PARTS}}
    if gold:
        write_csv("pool.csv", project.rows)


def fill_in(round, label_for):
    """Fill in everybody's sheet of a round, and give their rows."""
    rows = []
    for sheet in Path("run/sheets").glob(f"round-{round}*.csv"):
        rows += read_csv(write_csv(sheet, [row | {"label": label_for(row["text"])} for row in read_csv(sheet)]))
    return rows


def change(ledger, labels, **renamed):
    task = Classification("Which?", labels.split(), renamed=renamed)
    check_task(task, ledger, reworded=False)
    record_task(task, ledger)


def answer(ledger, **labels):
    ledger.add_labels([(Item(key, key), label, "") for key, label in labels.items()], "found", 0, "Ada")


def known(ledger):
    """By item, its label or else the parts that it may have."""
    awaiting = {key: set(one.parts) for key, one in ledger.awaiting_a_part().items()}
    return {key: one.label for key, one in ledger.labels().items()} | awaiting


@pytest.fixture
def ledger():
    ledger = Ledger(":memory:")
    change(ledger, "a x")
    answer(ledger, one="a", two="x")
    yield ledger
    ledger.close()


def test_an_entry_splits_once_whether_it_stays_or_goes(ledger):
    change(ledger, "a b x", a=["a", "b"])
    answer(ledger, three="a")
    for renamed in ({"a": ["a", "b"]}, {}, {"a": ["b", "a"]}):
        change(ledger, "a b x", **renamed)
        assert known(ledger) == {"one": {"a", "b"}, "two": "x", "three": "a"} and ledger.tasks.now == 1
    assert set(ledger.truths()) == {"three"} and not ledger.tasks.additions()
    change(ledger, "a c x", a=["a", "b"], b="c")
    assert known(ledger) == {"one": {"a", "c"}, "two": "x", "three": "a"}
    change(ledger, "a c1 c2 x", a=["a", "c"], c=["c1", "c2"])
    assert known(ledger) == {"one": {"a", "c1", "c2"}, "two": "x", "three": "a"}


@pytest.mark.parametrize("parts", ["a b", "b c", "b x", "x y"])
def test_taking_a_split_back_restores_every_answer(ledger, parts):
    change(ledger, "a x y")
    answer(ledger, one="a", two="x")
    first = parts.split()[0]
    change(ledger, " ".join({*parts.split(), "x", "y"}), a=parts.split())
    answer(ledger, three=first)
    assert known(ledger)["one"] == set(parts.split())
    change(ledger, "a x y")
    assert known(ledger) == {"one": "a", "two": "x", "three": "x" if first == "x" else "a"}
    assert {"one", "two"} <= set(ledger.truths())


def test_parts_are_split_again_merged_and_joined_by_another(ledger):
    change(ledger, "b c x", a=["b", "c"])
    answer(ledger, three="b")
    change(ledger, "b c d x", a=["b", "c", "d"])
    change(ledger, "b e c d x", a=["b", "c", "d"], b=["b", "e"])
    assert known(ledger) == {"one": set("bcde"), "two": "x", "three": set("be")}
    with pytest.raises(InputError, match="no longer has 'd'"):
        change(ledger, "b e c x")
    change(ledger, "b c x", e="b", d="x")
    assert known(ledger) == {"one": set("bcx"), "two": "x", "three": "b"}


def test_a_label_that_was_corrected_to_the_split_one_does_not_come_back(ledger):
    answer(ledger, two="a")
    change(ledger, "b c x", a=["b", "c"])
    assert known(ledger) == {"one": set("bc"), "two": set("bc")} and not ledger.usable()


@pytest.mark.parametrize("seed", range(25))
def test_no_run_of_changes_invents_a_label_or_loses_one(seed):
    """Each text has a true leaf, and each label is a set of leaves."""
    rng = random.Random(seed)
    leaves = {"l0": set(range(8)), "l1": set(range(8, 16))}
    ledger = Ledger(":memory:")
    change(ledger, "l0 l1")
    for step in range(2, 26, 3):
        for leaf in rng.sample(range(16), 3):
            answer(ledger, **{f"t{leaf}": next(name for name in leaves if leaf in leaves[name])})
        before = set(known(ledger))
        old, other = rng.sample(sorted(leaves), 2)
        own = sorted(leaves.pop(old))
        if len(own) > 1 and rng.random() < 0.6:
            new = [rng.choice([old, f"l{step}"]), f"l{step + 1}"]
            leaves |= {new[0]: set(own[::2]), new[1]: set(own[1::2])}
        else:
            new = other if len(leaves) > 1 and rng.random() < 0.5 else f"l{step}"
            leaves[new] = leaves.get(new, set()).union(own)
        for renamed in ({old: new}, rng.choice([{}, {old: new}])):
            change(ledger, " ".join(leaves), **renamed)
        assert set(known(ledger)) == before
        for key, said in known(ledger).items():
            assert any(int(key[1:]) in leaves[name] for name in ({said} if isinstance(said, str) else said))
    ledger.close()


@pytest.mark.parametrize(
    ("labels", "parts", "message"),
    [
        ("b c", [], "an empty list"),
        ("b c", ["b", "d"], "lacks 'd'"),
        ("a b c", ["b", "c"], "name it as one of its own parts"),
        ("a x", ["a", "x"], "must be a new label"),
    ],
)
def test_a_split_that_cannot_be_is_refused(ledger, labels, parts, message):
    with pytest.raises(InputError, match=message):
        change(ledger, labels, a=parts)
    assert known(ledger) == {"one": "a", "two": "x"}


def test_a_tag_cannot_be_split_and_a_list_of_one_is_a_rename():
    with pytest.raises(InputError, match="a tag cannot be split"):
        Tags("Which?", ["b", "c"], renamed={"a": ["b", "c"]})
    assert Classification("Which?", ["b", "c"], renamed={"a": ["b", "b"]}).match("a") == "b"


def test_the_judge_learns_from_split_answers_and_keeps_to_their_parts():
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    points = (np.eye(3)[truth] + rng.normal(0, 0.3, (300, 3))).astype(np.float32)
    human = np.full((300, 1), UNANSWERED)
    human[:2, 0] = truth[:2]
    human[2:90:3, 0] = 2
    parts = np.zeros((300, 1, 3), bool)
    parts[3:90, 0, :2] = truth[3:90, None] < 2
    nobody = np.full_like(human, UNANSWERED)
    narrowed = Judge(Evidence(points, human, nobody, 3, parts=parts)).verdicts[:, 0]
    without = Judge(Evidence(points, human, nobody, 3)).verdicts[:, 0]
    assert narrowed[parts.any((1, 2)), 2].max() < 0.2
    assert (narrowed.argmax(1) == truth)[90:].mean() > max(0.9, (without.argmax(1) == truth)[90:].mean())


@WHOLES
def test_a_finished_run_asks_again_only_about_the_split_label_and_invents_no_part(project, plans, whole):
    begin_coarse(project, whole, human=30, llm=30)
    project.fit()
    before = project.export()
    split(project, whole)
    project.config["annotation"]["llm"] = None
    project.fit()
    assert f"'{whole}' was split into 'billing', 'shipping'. No part has been" in " ".join(project.status()["advice"])
    assert project.status()["labels"] == {"human": 30, "llm": 30} and project.status()["other_answers"]["skipped"] == 0
    had_it = {row["text"] for row in before if row["label"] == whole}
    rows = project.export()
    assert {row["text"] for row in rows} == {row["text"] for row in before}
    assert {(row["label"], row["split_label"], row["one_of"]) for row in rows if row["text"] in had_it} == {
        ("", whole, "billing; shipping")
    }
    taught = [one for one in next(plan for plan in reversed(plans) if plan.training).training if one.text in had_it]
    assert taught and all(one.source == "judge" for one in taught)
    assert f"{whole} (before its split)" in {row["answer"] for row in project.export("--answers")}
    project.import_rows(before)
    assert project.export() == rows
    with project.ledger() as ledger:
        assert {label for _, label in undisputed_examples(ledger)} == {"other"}
    chosen = next(row for row in rows if row["source"] == "human" and label_of(row["text"]) == "billing")
    project.import_rows([row | {"label": "billing"} if row is chosen else row for row in rows])
    assert [text for text, label in project.labels().items() if label in PARTS] == [chosen["text"]]

    del project.task["renamed"]
    project.fit("--budget", "{human: 44, rounds: 5}")
    with project.ledger() as ledger:
        asked = {question.item.text for question in ledger.asked_of_people() if question.round > 3}
    again = asked & {row["text"] for row in before if row["source"] == "human"}
    assert len(asked) == 14 and again and again < had_it
    assert all(row["label"] == label_of(row["text"]) for row in project.export() if row["text"] in asked)
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert sum(row["prediction"] == row["label"] for row in read_csv("out.csv")) > 110


@pytest.mark.parametrize(("whole", "people"), [("orders", []), ("billing", ["Ana", "Bob"])])
def test_a_sheet_that_is_out_answers_the_task_that_it_was_written_for(project, whole, people):
    begin_coarse(project, whole, human=40, llm=0, rounds=3)
    project.config["annotation"] = {"human": "Sheet", "people": people, "overlap": 0.3 if people else None}
    project.fit(code=75)
    fill_in(1, project.gold.get)
    project.fit(code=75)
    split(project, whole)
    project.fit(code=75)
    fill_in(2, project.gold.get)
    project.fit(code=75)
    assert {row["label"] for row in project.export()} == {"", "other"} and project.status()["labels"]["human"] == 30
    if whole == "orders":
        fill_in(3, project.gold.get)
        project.fit(code=2)
        assert "'orders' has been split into 'billing', 'shipping'" in project.err
    last = fill_in(3, label_of)
    assert {row.get("one_of") for row in last} - {"", None} == {"billing; shipping"}
    for _ in range(2):
        project.fit()
        assert all(project.labels()[row["text"]] == label_of(row["text"]) for row in last)
        assert project.status()["labels"]["human"] == 40 and project.status()["other_answers"]["corrections"] == 0

    project.task |= {"labels": [whole, "other"], "renamed": {}}
    project.fit()
    assert all(label == project.gold[text] for text, label in project.labels().items())


@WHOLES
def test_files_from_before_the_split_narrow_the_choice(project, whole):
    rows = [row | {"gpt": row["label"]} for row in coarse(project.rows, whole)]
    write_csv("pool.csv", rows)
    project.task["labels"] = [whole, "other"]
    project.config["data"] |= {"initial_labels": write_csv("mine.csv", rows[:12]), "llm_columns": ["gpt"]}
    project.config["annotation"]["llm"] = None
    project.fit()
    split(project, whole, gold=False)
    Path("config.yaml").unlink()
    changed = {"data.task.labels": LABELS, "data.task.renamed": {whole: PARTS}}
    status = Project.open("run", changed).fit()
    assert {row["label"] for row in project.export()} == {"", "other"} and status.other_answers["initial"] == 12
    assert "The test set's figures leave out" in " ".join(status.advice)
    Project.open("run", {"budget.human": 24, "budget.rounds": 5}).fit(expert=label_of)
    Project.open("run").certify(0.9, expert=label_of, output="final.csv")
    certified = read_csv("final.csv")
    assert sum(row["final_label"] == label_of(row["text"]) for row in certified) >= 108
    assert {row["label_source"] for row in certified if row["final_label"] in PARTS} <= {"human", "model"}
    Project.open("run", {"data.task.labels": [whole, "other"], "data.task.renamed": {}}).fit()
    assert set(project.labels().values()) == {whole, "other"} and "was split" not in str(project.status()["advice"])


def test_what_was_skipped_is_still_junk_after_a_split(project):
    junk = [{"id": f"j{number}", "text": f"Out of office until day {number}", "label": ""} for number in range(30)]
    project.use_rows(project.rows + junk)
    begin_coarse(project, "orders", human=30, llm=0, rounds=1)
    project.fit()
    Project.open("run").certify(0.9)
    split(project, "orders")
    project.fit()
    table = Project.open("run").certify(0.9, max_human=0).table
    assert (table["final_label"].fillna("") == "").tolist() == [False] * 120 + [True] * 30


def test_a_split_waits_for_a_batch_that_is_out(ledger):
    batch = Batch("tag", "", None, "model", [], 1, "round 1", 1, 1, 1, 0.0)
    save_batch(ledger, batch)
    with pytest.raises(InputError, match="while a batch is out"):
        change(ledger, "b c x", a=["b", "c"])
    save_batch(ledger, batch, is_open=False)
    change(ledger, "b c x", a=["b", "c"])
    assert known(ledger)["one"] == {"b", "c"}


def test_a_run_of_an_earlier_release_can_be_split(project):
    unpack("format_6", project)
    before = project.labels("runs/checked")
    changed = {"data.task.labels": [*LABELS, "refunds"], "data.task.renamed": {"billing": ["billing", "refunds"]}}
    Project.open("runs/checked", changed).fit()
    after = project.labels("runs/checked")
    assert after.keys() == before.keys() and "" in after.values()
    assert all(after[text] == "" for text in before if before[text] == "billing")


def test_a_split_outdates_the_checks_and_the_student(project):
    begin_coarse(project, "billing", human=20, llm=0, holdout=6)
    project.fit()
    project.imfl("evaluate", "run", "--items", 20)
    project.imfl("certify", "run", "--accuracy", 0.9, "--output", "final.csv")
    with project.ledger() as ledger:
        held_out = ledger.held_out_ids()
    write_csv("pool.csv", project.rows)
    flags = ["--data.task.labels", json.dumps(LABELS), "--data.task.renamed", "{billing: [billing, shipping]}"]
    project.imfl("certify", "run", "--accuracy", 0.9, "--output", "final.csv", *flags)
    assert "'billing' was split into 'billing', 'shipping', so they begin again" in project.out + project.err
    assert sum(row["final_label"] == row["label"] for row in read_csv("final.csv")) >= 108
    project.imfl("status", "run", "--methods")
    assert "version 2 split “billing” into “billing” and “shipping”." in " ".join(project.out.split())
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert "Since this student was trained, 'billing' was split" in project.out + project.err
    project.fit(*flags)
    project.imfl("evaluate", "run")
    with project.ledger() as ledger:
        (*_, last) = ledger.evaluations()
        assert held_out <= ledger.held_out_ids()
        assert last.truths == [label_of(ledger.truths()[key].item.text) for key in last.ids]
