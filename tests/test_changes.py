"""What a run does when its labels, its files or its settings change."""

import pytest

from imfl_pl.rounds.fit_plan import FitPlanner
from tests.conftest import label_of, make_rows, read_csv, write_csv


@pytest.fixture
def trained_on(monkeypatch):
    """The labels of the last fit that trained, by text."""
    labels, make = {}, FitPlanner.plan

    def spy(planner):
        plan = make(planner)
        if plan.training:
            labels.clear()
            labelled = (example for example in plan.training if example.source != "judge")
            labels.update({example.text: planner.run.task.labels[example.label_index] for example in labelled})
        return plan

    monkeypatch.setattr(FitPlanner, "plan", spy)
    return labels


def audited(project):
    with project.ledger() as ledger:
        return {question.item.text for question in ledger.questions() if question.purpose == "audit"}


@pytest.mark.parametrize("train_on", ["all", "round"])
def test_the_next_fit_uses_a_correction(project, trained_on, train_on):
    write_csv("pool.csv", [{**row, "id": f"{index:03}"} for index, row in enumerate(project.rows)])
    project.config["data"] |= {"id_column": "id", "train_on": train_on}
    project.fit()
    rows = [{**row, "id": str(int(row["id"]))} for row in project.export()]  # as a spreadsheet leaves them
    learnt = [row for row in rows if row["text"] not in audited(project)]
    wrong = [next(row for row in learnt if row["source"] == s and row["label"] != "other") for s in ("human", "llm")]
    stale = write_csv("stale.csv", [row for row in rows if row["source"] == "llm"])
    for row in wrong:
        row["label"] = "Other"
    for edited, changed in ((write_csv("edited.csv", rows), 2), ("edited.csv", 0), (stale, 0)):
        project.imfl("import", "run", "--input", edited, "--annotator", "Ada")
        assert f"Labels changed: {changed}" in project.out
    project.fit()
    assert [trained_on[row["text"]] for row in wrong] == ["other", "other"]
    assert [(row["source"], row["label"]) for row in project.export() if row["annotator"] == "Ada"] == [
        ("human", "other")
    ] * 2
    assert project.status()["labels"] == {"human": 12, "llm": 24} and len(project.quotas()) == 3


def test_a_bad_import_saves_nothing(project):
    project.fit()
    rows, everything = project.export(), project.export("--all")
    tested = next(row for row in everything if row["left_out"] == "test")
    for row, message in (({**rows[0], "label": "x"}, "not a label"), ({**tested, "label": "other"}, "test set")):
        write_csv("edited.csv", [*({**r, "label": "other"} for r in rows[1:]), row], columns=list(tested))
        project.imfl("import", "run", "--input", "edited.csv", code=2)
        assert message in project.err and project.export() == rows


def test_initial_labels_are_free_and_never_asked_again(project, trained_on):
    given = [{"text": row["text"], "label": row["label"].upper()} for row in project.rows[:30] + make_rows(2, seed=1)]
    project.config["data"]["initial_labels"] = write_csv("mine.csv", given)
    project.fit()
    project.fit()
    assert project.status()["labels"] == {"human": 12, "llm": 24} and project.status()["other_answers"]["initial"] == 32
    assert {row["text"] for row in given} <= set(trained_on) == {r["text"] for r in project.export()} - audited(project)
    with project.ledger() as ledger:
        assert {q.item.text for q in ledger.questions() if q.purpose != "initial"}.isdisjoint(r["text"] for r in given)


def test_initial_labels_alone_train_a_student(project):
    write_csv("mine.csv", [{"id": row["id"], "label": row["label"]} for row in project.rows[:30]])
    project.fit("--data.initial_labels", "mine.csv", "--data.id_column", "id", "--budget", "{human: 0, llm: 0}")
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert sum(row["prediction"] == row["label"] for row in read_csv("out.csv")) > 100


def test_a_finished_run_goes_on_with_more_budget_rounds_and_rows(project):
    project.use_eeq()
    project.fit()
    first, tested = project.export(), [row["id"] for row in project.export("--all") if row["left_out"]]
    project.fit("--budget.human", 14)
    for name in ("pool.csv", "recorded.csv"):
        write_csv(name, make_rows(60, seed=1) + project.rows)
    project.fit("--budget", "{human: 22, llm: 124, rounds: 6}", "--seed_everything", 5)
    assert project.quotas() == [(6, 8), (3, 8), (3, 8), (2, 0), (4, 50), (4, 50)]
    assert (
        project.export()[:36] == first and [row["id"] for row in project.export("--all") if row["left_out"]] == tested
    )


@pytest.mark.parametrize("student", ["probe", "lora"])
def test_labels_are_added_renamed_and_merged(project, tiny_model, trained_on, student):
    project.use_eeq()
    if student == "lora":
        project.use_lora(tiny_model())
    project.fit()
    project.task |= {"labels": ["money", "shipping", "other", "praise"], "renamed": {"billing": "money"}}
    project.fit()
    project.task |= {"labels": ["shipping", "rest"], "renamed": {"money": "rest", "other": "rest"}}
    project.fit("--budget.llm", 30)
    expected = {row["text"]: "shipping" if label_of(row["text"]) == "shipping" else "rest" for row in project.export()}
    assert {row["text"]: row["label"] for row in project.export()} == expected == trained_on and len(expected) == 42
    project.imfl("test", "run", "--input", "pool.csv")


def test_another_student_learns_the_same_labels(project, tiny_model):
    project.fit()
    labels = project.export()
    project.use_lora(tiny_model())
    project.fit()
    assert project.export() == labels
    project.imfl("export", "run", "--adapter", "adapter")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data.task.labels", "[billing, shipping]"], "no longer has 'other'"),
        (["--data.task.instruction", "Is it urgent?"], "--reworded"),
        (["--data.task.renamed", "{billing: other, other: billing}"], "take the old one out"),
        (["--data.pool", "shifted.csv"], "another text"),
        (["--data.id_column", "null"], "bought twice"),
        (["--data.test_fraction", "null", "--data.pool", "other.csv"], "None of the texts"),
        (["--data.test_fraction", 0.5], "began with another test set"),
        (["--data.test_fraction", "null", "--data.test", "test.csv"], "test set now holds"),
        (["--budget.human", 5], "already spent 12"),
    ],
)
def test_changes_that_would_spoil_the_labels_are_refused(project, arguments, message):
    project.config["data"]["id_column"] = "id"
    project.fit()
    labels = project.export()
    write_csv("shifted.csv", [{**row, "id": project.rows[index - 1]["id"]} for index, row in enumerate(project.rows)])
    write_csv("other.csv", make_rows(100, seed=1))
    write_csv("test.csv", labels[:1])
    project.fit(*arguments, code=2)
    assert message in project.err and project.export() == labels and project.status()["state"] == "done"


def test_a_reworded_instruction_is_taken_on_the_users_word(project):
    project.fit()
    project.task["instruction"] = "Which team should answer?"
    project.fit("--reworded", "true")
    project.fit("--budget.human", 13)


def test_a_held_out_share_gives_metrics_and_is_never_trained_on(project, trained_on):
    project.fit("--data.test_fraction", "null", "--budget.human", 22, "--budget.holdout", 10)
    assert project.quotas() == [(16, 8), (3, 8), (3, 8)]
    assert all(entry["metrics"]["accuracy"] > 0.3 for entry in project.status()["rounds"])
    with project.ledger() as ledger:
        held = {question.item.text for question in ledger.questions() if question.purpose == "holdout"}
    assert len(held) == 10 and len(trained_on) >= 24 and held.isdisjoint(trained_on)
