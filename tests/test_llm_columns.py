"""`data.llm_columns`: answers that the user already has are free evidence, and follow the file."""

import json
from collections import Counter
from pathlib import Path

import pytest

from imfl_pl.errors import InputError
from imfl_pl.pool.llm_columns import CellAnswer, format_of, read_cell
from imfl_pl.rounds import column_answers, judging
from imfl_pl.tasks import Classification, Tags
from tests.conftest import LABELS, noisy, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES
from tests.test_certify import certify

TEAMS = Classification("Which?", LABELS)
SCREENING = Classification("Keep it?", ["include", "exclude"])
CODED = Classification("Keep it?", ["0", "1"])
TAGS = Tags("Which?", ["late", "broken"])
INCLUDED = CellAnswer("include", {"include": 0.8, "exclude": 0.2})


@pytest.mark.parametrize(
    ("task", "column", "said"),
    [
        (TEAMS, ["BILLING"], CellAnswer("billing")),
        (TEAMS, ['<think>shipping?</think>Sure! {"label": "billing"}'], CellAnswer("billing")),
        (TEAMS, ['{"Billing": 0.2, "other": 0.8}'], CellAnswer("other", {"billing": 0.2, "other": 0.8})),
        (TEAMS, ["billing or shipping", "other"], None),
        (TEAMS, ['{"billing": 0.3}', "other"], None),
        (TAGS, ["Broken, late"], CellAnswer("late; broken")),
        (TAGS, ['{"late": 0.1, "broken": 0.7}'], CellAnswer("broken", {"late": 0.1, "broken": 0.7})),
        (Tags("Which?", ["late"]), ["0.2"], CellAnswer("none", {"late": 0.2})),
        (SCREENING, ["0.8"], INCLUDED),
        (SCREENING, ["0,8"], INCLUDED),
        (SCREENING, ["80 %", "0.3"], INCLUDED),
        (SCREENING, ["\uff10\uff0e\uff18", "0.3"], INCLUDED),  # 0.8 in full width, as a Japanese keyboard types it
        (SCREENING, ["80", "1", "0"], INCLUDED),
        (SCREENING, ["1", "80", "0"], CellAnswer("exclude", {"include": 0.01, "exclude": 0.99})),
        (SCREENING, ["0.8", "0.1", "70"], INCLUDED),
        (SCREENING, ["70", "0.8", "0.1"], None),
        (SCREENING, ["0.5"], None),
        (SCREENING, ["False", "?"], CellAnswer("exclude", {"include": 0.0, "exclude": 1.0})),
        (SCREENING, ["Exclude.", "0.8", "0.1"], CellAnswer("exclude")),
        (CODED, ["1.0", "0"], CellAnswer("1")),
        (CODED, ["0.3", *["0", "1"] * 100], CellAnswer("0", {"1": 0.3, "0": 0.7})),
    ],
)
def test_the_first_cell_is_read_in_the_light_of_its_column(task, column, said):
    how, _ = format_of(task, "gpt", column, [""] * len(column), "include" if task is SCREENING else None)
    assert read_cell(task, column[0], "", how) == said and read_cell(task, " ", "", how) is None


@pytest.mark.parametrize(("task", "column"), [(SCREENING, "1 2 5"), (TEAMS, "0 1 2"), (TEAMS, "? " * 9 + "other")])
def test_codes_and_ratings_are_not_guessed_at(task, column):
    with pytest.raises(InputError, match=r"'gpt'.*data\.task\.renamed"):
        format_of(task, "gpt", column.split(), [""] * len(column.split()), None)


def with_columns(project, count=150, **accuracies):
    """Give the pool a column for each LLM, which is right so often. The run asks no LLM."""
    rows = list({row["text"]: row for row in overlapping_rows(count)}.values())
    for seed, (name, accuracy) in enumerate(accuracies.items()):
        rows = [row | {name: given["label"]} for row, given in zip(rows, noisy(rows, accuracy, seed), strict=True)]
    project.use_rows(rows, human=40, llm=None, rounds=2)
    project.config["data"]["llm_columns"] = list(accuracies)
    project.config["annotation"]["llm"] = None
    return rows


def from_columns(project):
    with project.ledger() as ledger:
        return {(one.author, one.item.text): one.label for one in ledger.answers() if one.is_from_a_column}


def test_the_best_of_many_columns_is_found_and_the_others_change_nothing(project):
    useless = {f"useless {number}": 1 / 3 for number in range(5)}
    rows = with_columns(project, **useless, poor=0.6, good=0.95)
    project.fit()
    status = project.status()
    assert status["labels"] == {"human": 40, "llm": 0} and status["report"]["llm"]["items"] == 4
    first, *others = status["report"]["by_llm"]
    assert first["name"] == "good" and len(others) == 6 and first["compared"]["items"] == 36
    project.imfl("status", "run")
    assert "beyond chance, is good." in project.out and f"{first['compared']['low']:.0%} to " in project.out
    exported = project.export()
    assert {row["text"]: row["llm_label"] for row in exported} == {row["text"]: row["good"] for row in rows}
    assert Counter(row["annotator"] for row in exported) == {"simulated": 40, "good": len(rows) - 40}
    project.fit("--data.llm_columns", "[good]", run="alone")
    assert project.labels("alone") == project.labels()


def test_a_lesser_column_fills_the_gaps_of_a_better_one(project):
    rows = with_columns(project, poor=0.5, good=1.0)
    write_csv("pool.csv", [row | {"good": ""} for row in rows[:30]] + rows[30:] + [rows[0] | {"id": "again"}])
    project.fit()
    expected = [rows[0]["good"], *(row["poor"] for row in rows[1:30]), *(row["good"] for row in rows[30:])]
    exported = {row["text"]: row["llm_label"] for row in project.export()}
    assert [exported[row["text"]] for row in rows] == expected


def test_the_run_follows_a_column_that_is_edited_added_or_removed(project):
    rows = with_columns(project, 60, first=0.7, second=1.0)
    project.config["data"] |= {"llm_columns": ["first"], "id_column": "id"}

    def fits_after(*arguments):
        project.fit(*arguments)
        with project.ledger() as ledger:
            return len(ledger.fits()), ledger.last_answer()

    before = fits_after()
    assert fits_after() == before
    rows[0]["first"] = ""
    rows[1]["first"] = next(label for label in LABELS if label != rows[1]["first"])
    rows[2]["text"] = "a text that was written anew"
    write_csv("pool.csv", rows[:-1])
    assert fits_after()[0] == before[0] + 1
    assert from_columns(project) == {("first", row["text"]): row["first"] for row in rows[1:-1]}
    assert fits_after("--data.llm_columns", "[first, second]")[0] == before[0] + 2
    assert project.status()["report"]["by_llm"][0]["name"] == "second"
    assert fits_after("--data.llm_columns", "null")[0] == before[0] + 3
    assert not from_columns(project) and len(project.export()) == 40 and not project.status()["report"]["by_llm"]


@pytest.mark.parametrize("labels", [pytest.param(["keep", "drop"], marks=pytest.mark.slow), ["drop", "keep"]])
def test_the_persons_answers_show_which_label_a_probability_is_of(project, labels):
    rows = with_columns(project, 80, sure=1.0)
    rows = [row | {"label": "keep" if row["label"] == "billing" else "drop"} for row in rows]
    rows = [row | {"sure": "0,9" if row["label"] == "keep" else "5%"} for row in rows]
    project.use_rows(rows)
    project.task["labels"] = labels
    project.fit("--budget.human", 0, code=2)
    assert "data.llm_probability_of" in project.err
    project.fit()
    assert project.err.count("the numbers in 'sure' are the probability of 'keep'") == 1
    assert from_columns(project) == {("sure", text): label for text, label in project.gold.items()}
    project.fit("--data.llm_probability_of", "drop")
    assert all(label != project.gold[text] for (_, text), label in from_columns(project).items())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["gtp"], "has no column 'gtp'"),
        (["Label"], "`data.label_column` reads too"),
        (["text"], "`data.text_column` reads too"),
        (["gpt", "GPT"], "twice"),
        (["id"], "gives no label in"),
        (["blank"], "is empty"),
    ],
)
def test_a_wrong_column_is_refused_before_anything_is_saved(project, columns, message):
    write_csv("pool.csv", [row | {"blank": ""} for row in with_columns(project, 30, gpt=1.0)])
    project.config["data"] |= {"llm_columns": columns, "encoder": "no/such-model"}
    project.fit(code=2)
    assert message in project.err and "data.llm_columns" in project.err


def test_columns_take_no_text_from_an_llm_of_the_same_name_or_from_the_person(project):
    rows = with_columns(project, 90, **{"recorded.csv": 0.5})
    project.config["annotation"]["llm"] = {"class_path": "ReplayAnnotator", "init_args": {"path": "recorded.csv"}}
    project.config["acquisition"] = {"strategy": "EEQ", "audit": 0.25}
    project.fit("--budget.llm", 30)
    assert project.quotas() == [(20, 15), (20, 15)]
    report = project.status()["report"]
    assert [one["name"] for one in report["by_llm"]] == ["recorded.csv", "recorded.csv (column)"]
    assert report["llm"]["accuracy"] == 1 and len(from_columns(project)) == len(rows)


def test_the_first_sheet_does_not_wait_for_the_columns(project):
    with_columns(project, gpt=0.9)
    project.fit("--annotation.human", "Sheet", code=75)
    with project.ledger() as ledger:
        assert not ledger.answers() and not ledger.fits()


def test_the_rounds_read_a_sample_of_a_large_pool_and_certify_reads_all_of_it(project, monkeypatch):
    monkeypatch.setattr(column_answers, "MOST_TEXTS", 60)
    monkeypatch.setattr(judging, "SPARE_TEXTS", 50)
    monkeypatch.setattr(judging, "_LEAST_BUDGET", 0)
    rows = with_columns(project, 400, poor=0.4, good=1.0)
    project.fit()
    recorded = Counter(author for author, _ in from_columns(project))
    assert recorded["poor"] == 40 and 60 <= recorded["good"] <= 100

    def wrong_in_the_file(checks):
        certify(project, "--max_human", checks)
        return sum(row["final_label"] != project.gold[row["text"]] for row in read_csv("final.csv"))

    assert wrong_in_the_file(0) < 10 and project.status()["extra_llm_answers"] == 0
    seen = {text for _, text in from_columns(project)}
    write_csv("pool.csv", [row if row["text"] in seen else row | {"good": "", "poor": ""} for row in rows])
    assert wrong_in_the_file(1) > 40


@pytest.mark.slow
def test_columns_alone_train_a_student_that_stand_ins_can_measure(project):
    with_columns(project, 60, good=1.0)
    project.fit("--budget.human", 0)
    assert project.labels() == project.gold
    project.imfl("evaluate", "run", "--count", 10)
    assert "stand-in" in project.err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_every_kind_of_task_reads_its_columns(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, None if case.probe else tiny_model)
    rows = list(map(json.loads, Path("pool.jsonl").read_text().splitlines()))
    for row in rows:
        row["gpt"] = row.get("label") or case.answer(row["text"])
    Path("pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.fit("--data.llm_columns", "gpt")
    assert project.quotas() == [(3, 0), (3, 0)] and len(from_columns(project)) == 48
    assert all(label == case.answer(text) for (_, text), label in from_columns(project).items())
