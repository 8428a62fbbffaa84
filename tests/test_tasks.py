"""What is particular to each task."""

import json
import random
from pathlib import Path

import datasets
import numpy as np
import pytest
from sklearn import metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from imfl_pl import Classification, FreeText, InputError, MultipleChoice, Predictor, Tags
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from imfl_pl.tables.read import read_table
from imfl_pl.tasks import measures
from tests.conftest import make_rows, read_csv, write_csv
from tests.tasks import CASES, tags_of

NEWS = Tags("About?", ["up", "down", "past"])
QUESTION = "Which?\n\nA. Group B\nB. A\nC. None of these"


def by_scikit_learn(truth, given):
    return {
        "accuracy": metrics.accuracy_score(truth, given),
        "f1_weighted": metrics.f1_score(truth, given, average="weighted"),
        "f1_macro": metrics.f1_score(truth, given, average="macro"),
    }


def table_of(*rows):
    return read_table(datasets.Dataset.from_list(list(rows)), {})


@pytest.mark.parametrize("task", [Classification("?", list("ABCDEF")), MultipleChoice()])
def test_metrics_agree_with_scikit_learn(task):
    rng = random.Random(0)
    for _ in range(20):
        truth, given = (rng.choices("ABCD", k=8) for _ in range(2))
        assert task.metrics(given, truth) == pytest.approx(by_scikit_learn(truth, given))
        assert measures.kappa(given, truth) == pytest.approx(metrics.cohen_kappa_score(given, truth), abs=1e-6)


@pytest.mark.filterwarnings("ignore:F-score is ill-defined")
@pytest.mark.parametrize("true_shares", [(0.05, 0.5, 0.8), (0, 0.3, 1), (0, 0, 0)])
@pytest.mark.parametrize("given_shares", [(0.05, 0.5, 0.8), (0, 0, 1), (0, 0, 0)])
def test_the_usual_metrics_of_tags_are_scikit_learns(true_shares, given_shares):
    rng = np.random.default_rng(0)
    for count in (1, 2, 8, 50):
        truth = rng.random((count, 3)) < true_shares
        given = rng.random((count, 3)) < given_shares
        by_tag = [by_scikit_learn(truth[:, tag], given[:, tag]) for tag in range(3)]
        expected = by_scikit_learn(truth, given) | {
            "f1_paper": np.mean([tag["f1_weighted"] for tag in by_tag]),
            "tag_accuracy": 1 - metrics.hamming_loss(truth, given),
            "exact_match": metrics.accuracy_score(truth, given),
        }
        assert NEWS.metrics(list(map(NEWS.label_of, given)), list(map(NEWS.label_of, truth))) == pytest.approx(expected)


def test_metrics_of_tags_that_an_earlier_release_saved_get_todays_names():
    now = NEWS.metrics(["up", "none", "none"], ["up", "past", "none"]) | {"own": 0.1}
    then = {"accuracy": 8 / 9, "f1_weighted": 38 / 45, "f1_macro": 0.8, "exact_match": 2 / 3, "own": 0.1}
    kept = {name: value for name, value in now.items() if name not in ("f1_weighted", "f1_macro")}
    assert upgrade.tag_metrics(then) == pytest.approx(kept)
    assert upgrade.tag_metrics(now) == now and upgrade.tag_metrics({}) == {}


def test_a_run_of_tags_shows_no_figure_by_tag_as_its_accuracy(project):
    case = CASES["Tags"]
    case.set_up(project)
    rows = [{"text": row["text"], "label": case.answer(row["text"])} for row in make_rows(60)]
    replay = ["--annotation.llm", "ReplayAnnotator", "--annotation.llm.path", write_csv("said.csv", rows)]
    project.fit(*replay, "--budget.human", 20)
    project.imfl("status", "run")
    assert all(name in project.out for name in project.status()["rounds"][-1]["metrics"])
    curves = EventAccumulator("run/tensorboard").Reload().Tags()["scalars"]
    assert {"by_round/f1_paper", "audit/llm_accuracy"} <= set(curves)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Past, UP", "up; past"),
        ('["down"]', "down"),
        ('{"tags": []}', "none"),
        ('{"label": ["past", "up"]}', "up; past"),
        ('{"up": "yes", "down": 0, "past": true}', "up; past"),
        ("- up: no\n- down: Yes\n- past: no", "down"),
        ('{"up": true, "down": false}', None),
        ('{"up": true, "up": false, "down": false, "past": false}', None),
        ('{"up": null, "down": false, "past": false}', None),
        ('{"label": {}}', None),
        ('{"label": {"up": false}}', None),
        ('{"label": ""}', None),
        ("not up, rather down", None),
        ("none; up", None),
        (";", None),
    ],
)
def test_tags_in_a_reply(reply, label):
    assert NEWS.parse(reply) == label


@pytest.mark.parametrize(
    ("marks", "label"),
    [
        (["X", "", "x"], "up; past"),
        (["0", "FALSE", "no"], "none"),
        (["", "", ""], None),
        (["1", "0", ""], "leaves 'past' empty"),
        (["2", "0", "0"], "'up' holds '2'"),
    ],
)
def test_tags_in_columns(marks, label):
    table = table_of(dict(zip(["UP ", "down", "past"], marks, strict=True)))
    if label and "'" in label:
        with pytest.raises(InputError, match=f"row 1.*{label}"):
            NEWS.gold(table, None, ["text"])
    else:
        assert NEWS.gold(table, None, ["text"]) == [label]


def test_a_row_with_no_mark_in_a_file_of_ticks_is_ambiguous():
    table = table_of({"up": "x"}, {"up": ""})
    with pytest.raises(InputError, match=r"row 2 .*data\.task\.unmarked"):
        Tags("?", ["up"]).gold(table, None, "ab")
    assert Tags("?", ["up"], unmarked="untagged").gold(table, None, "ab") == ["up", "none"]
    assert Tags("?", ["up"], unmarked="unlabelled").gold(table, None, "ab") == ["up", None]


@pytest.mark.parametrize("label_column", [None, "label"])
def test_a_filled_sheet_of_tags_is_read_whole(label_column):
    rows = [("", "x"), ("none", ""), ("past", ""), ("skip", ""), ("", "")]
    table = table_of(*({"label": label, "up": up, "down": "", "past": ""} for label, up in rows))
    assert NEWS.gold(table, label_column, "abcde") == ["up", "none", "past", None, None]


def listed_tags(count, seed, empty=""):
    """A third of the texts have no tag."""
    rows = [{"text": row["text"], "codes": CASES["Tags"].answer(row["text"])} for row in make_rows(count, seed)]
    return [row | {"codes": empty} if row["codes"] == "none" else row for row in rows]


def ticked_tags(count, seed):
    texts = [row["text"] for row in make_rows(count, seed)]
    return [{"text": text} | {tag: "x" if applies else "" for tag, applies in tags_of(text).items()} for text in texts]


@pytest.fixture
def tagged(project):
    CASES["Tags"].set_up(project)
    project.config["data"] |= {"pool": write_csv("pool.csv", listed_tags(60, 0, "none")), "label_column": "codes"}
    return project


@pytest.mark.parametrize("of_the_run", ["null", "unlabelled"])
@pytest.mark.parametrize("rows", [listed_tags(30, 1), ticked_tags(30, 1)], ids=["listed", "ticked"])
def test_a_file_to_measure_on_never_loses_its_untagged_rows_unasked(project, rows, of_the_run):
    CASES["Tags"].set_up(project)
    project.fit("--data.task.unmarked", of_the_run)
    given = ["run", "--input", write_csv("new.csv", rows), *(["--label_column", "codes"] if "codes" in rows[0] else [])]
    for command in ("test", "evaluate"):
        project.imfl(command, *given, code=2)
        assert "new.csv, row 4" in project.err and "--unmarked untagged" in project.err
    for meaning, count in {"untagged": 30, "unlabelled": 20}.items():
        project.imfl("evaluate", *given, "--unmarked", meaning, "--json")
        assert json.loads(project.out)["items"] == count
    project.imfl("test", *given, "--unmarked", "untagged")
    written_out = write_csv("whole.csv", listed_tags(30, 1, "none"))
    assert json.loads(project.out) == Predictor("run").test(written_out, label_column="codes")


@pytest.mark.parametrize("name", ["pool.csv", "test.csv"])
def test_a_test_set_never_loses_its_untagged_rows_unasked(tagged, name):
    write_csv(name, listed_tags(60, 1))
    if name == "test.csv":
        tagged.config["data"] |= {"test": name, "test_fraction": None}
    tagged.fit(code=2)
    assert f"{name}, row 4" in tagged.err and "data.task.unmarked" in tagged.err
    whole = 60 if name == "test.csv" else 12
    for meaning, count in {"untagged": whole, "unlabelled": whole * 2 // 3}.items():
        tagged.fit("--data.task.unmarked", meaning, run=meaning)
        assert f"Test set: {count}." in tagged.err
    assert "20 rows have no tag, and are left out since `unmarked`" in tagged.err


def test_empty_rows_of_a_partly_labelled_pool_and_of_an_export_are_unlabelled(tagged):
    rows = listed_tags(60, 0, "none")
    write_csv("pool.csv", rows[:15] + [row | {"codes": ""} for row in rows[15:]])
    tagged.config["data"] |= {"initial_labels": "pool.csv", "test_fraction": None}
    tagged.config["budget"] = {"human": 0, "llm": 0}
    tagged.fit()
    assert tagged.status()["other_answers"]["initial"] == 15 and len(tagged.export("--all")) == 60
    tagged.imfl("test", "run", "--input", "export.csv", code=2)  # since the student has learnt all the others
    assert "45 rows lack a text or a label" in tagged.err
    write_csv("pool.csv", [{"text": row["text"]} for row in rows])
    tagged.fit("--data.initial_labels", "export.csv", "--data.task.unmarked", "untagged", run="next")
    assert tagged.status("next")["other_answers"]["initial"] == 15


def test_one_column_that_shares_a_tags_name_is_no_gold():
    assert NEWS.gold(table_of({"up": "12.50"}), None, "a") == [None]


def test_nested_options_serve_for_fit_test_and_predict(project, tiny_model):
    CASES["MultipleChoice"].set_up(project, tiny_model)
    rows = map(json.loads, Path("pool.jsonl").read_text().splitlines())
    Path("pool.jsonl").write_text(
        "\n".join(json.dumps(row | {"choices": {"text": row.pop("options")}}) for row in rows)
    )
    project.fit("--data.task.options_column", "choices.text", "--budget.rounds", 1)
    project.imfl("test", "run", "--input", "pool.jsonl")
    project.imfl("predict", "run", "--input", "pool.jsonl", "--output", "predicted.csv")
    assert {row["prediction"] for row in read_csv("predicted.csv")} <= set("ABC")


def test_a_tag_with_no_column_is_not_taken_for_a_no():
    with pytest.raises(InputError, match="no column for 'past'"):
        NEWS.sheet_cell(table_of({"up": "x", "down": ""}), 0, "")


def test_a_sheet_of_ticks_and_tags_renamed_but_never_added(project):
    case = CASES["Tags"]
    case.set_up(project)
    project.config["annotation"] = {"human": "Sheet"}
    project.fit("--budget.rounds", 1, code=75)
    rows = read_csv(sheet := project.status()["waiting_on"])
    for row in rows:
        row |= {tag: "x" * applies for tag, applies in tags_of(row["text"]).items()}
        row["label"] = "none" * (case.answer(row["text"]) == "none")
    write_csv(sheet, rows)
    project.fit("--budget.rounds", 1)
    assert all(row["label"] == case.answer(row["text"]) for row in project.export())
    task = project.config["data"]["task"]["init_args"]
    task |= {"tags": ["007", "late, lost", "money"], "descriptions": None}
    project.fit("--budget.rounds", 1, code=2)
    assert "has gained 'money'" in project.err
    task["renamed"] = {"billing": "money"}
    project.fit("--budget.rounds", 1)
    now = {"billing; 007": "007; money", "billing": "money"}
    assert [row["label"] for row in project.export()] == [
        now.get(old, old) for old in map(case.answer, (r["text"] for r in rows))
    ]


@pytest.mark.parametrize(
    "options",
    [
        ["two\nlines", "[b]"],
        {"b": "[b]", "a": "two lines"},
        '["two lines", "[b]"]',
        "two lines\n[b]",
        "a) two lines\nb) [b]",
    ],
)
def test_options_as_people_store_them(options):
    assert MultipleChoice().texts(table_of({"q": "Why?", "options": options}), ["q"]) == [
        "Why?\n\nA. two lines\nB. [b]"
    ]


def test_options_in_several_columns_keep_their_letters():
    table = table_of({"q": "Why?", "a": "x", "b": "", "c": "1.10"})
    assert MultipleChoice(options_column=["a", "b", "c"]).texts(table, ["q"]) == ["Why?\n\nA. x\nC. 1.10"]


@pytest.mark.parametrize(
    "options",
    [
        ["alone"],
        {"1": "x", "2": "y"},
        [{"text": "x", "correct": True}] * 2,
        ["x"] * 27,
        ["x" * 3000] * 2,
        "",
        "['a' 'b'\n 'c']",
    ],
)
def test_bad_options_name_their_row(options):
    with pytest.raises(InputError, match=r"row 1 has .*options"):
        MultipleChoice().texts(table_of({"q": "Why?", "options": options}), ["q"])


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("b", "B"),
        ("(A) group b", "A"),
        ("The answer is C.", "C"),
        ("none of these", "C"),
        ('{"step_by_step_thinking": "Not A.", "answer_choice": "C. None of these"}', "C"),
        ("A. None of these", None),
        ('{"answer_choice": "D"}', None),
        ("A or C", None),
    ],
)
def test_an_option_in_a_reply(reply, label):
    assert MultipleChoice().parse(reply, text=QUESTION) == label


def test_a_gold_column_of_words_is_not_read_as_letters():
    def gold(*cells):
        return MultipleChoice().gold(table_of(*({"gold": cell} for cell in cells)), "gold", [QUESTION] * 2)

    assert gold("A", "C") == ["A", "C"] and gold("A", "None of these") == ["B", "C"]
    groups, numbers = ["Group?\n\nA. O\nB. A"] * 2, ["Sum?\n\nA. 2\nB. 1"]
    assert MultipleChoice().gold(table_of({"gold": "A"}, {"gold": "O"}), "gold", groups) == ["B", "A"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        MultipleChoice().gold(table_of({"gold": 1}), "gold", numbers)


@pytest.mark.parametrize(
    ("answer", "final"),
    [
        ("2 #### 3\n#### $1,200.00\nDone.", "1200"),
        ("So the answer is -3.50.", "-3.5"),
        ("100", "100"),
        ("The answer is **18** dollars. Hope that helps 2.", "18"),
        ("#### Step 2\nThe answer is 18.", "18"),
        ("#### Step 2\nHe has 18.", None),
        ("#### 3 1/2", "3 1/2"),
        ("#### New  York", "new york"),
        ("He has 3 and buys", None),
        ("3 + 4 ####", None),
    ],
)
def test_the_final_answer_of_a_worked_solution(answer, final):
    assert FreeText("Solve.", final_marker="####").final_answer(answer) == final


def test_free_text_metrics_by_hand():
    found = FreeText("Say.").metrics(["The кот sat", "-5"], ["кот sat down", "5"])
    # Token F1 leaves out "the": 2 of 2 and of 3. ROUGE keeps it: 2 of 3 words, and 1 of 2 pairs.
    expected = {"accuracy": 0, "exact_match": 0.5, "token_f1": 0.9, "rouge1": 5 / 6, "rouge2": 0.25, "rougeL": 5 / 6}
    assert found == pytest.approx(expected)


def test_free_text_may_be_json_or_sad_but_not_a_refusal():
    task = FreeText("Say.")
    kept = ['{"hotel": "north"}', "I can't log in, says the customer."]
    assert list(map(task.parse, kept)) == kept
    leads = ("I apologize, but I cannot", "I'm afraid I can't", "Unfortunately, I am unable to", "I'm sorry, I won't")
    assert not any(task.parse(f"{lead} summarise that.") for lead in leads)
    assert task.parse('Here it is:\n{"label": "Paris"}') == "Paris"
    assert not any(map(task.parse, ["Sorry, I cannot help with this.", '{"label": "As an AI, no."}', "x" * 9000]))


SECRET = "the conclusion"
PUBLISHED = {
    "pubmedqa": lambda n: {"QUESTION": f"q{n}", "CONTEXTS": ["a", "b"], "LONG_ANSWER": SECRET, "final_decision": "no"},
    "pubmedqa-hub": lambda n: {
        "pubid": n,
        "question": f"q{n}",
        "context": {"contexts": ["a", "b"], "reasoning_free_pred": [SECRET]},
        "long_answer": SECRET,
        "final_decision": "no",
    },
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_pubmedqa_reads_the_question_and_the_contexts_alone(project, name):
    if name.endswith("hub"):
        datasets.Dataset.from_list(list(map(PUBLISHED[name], range(1000)))).to_parquet(pool := "pool.parquet")
    else:
        Path(pool := "pool.json").write_text(json.dumps({n: PUBLISHED[name](n) for n in range(1000)}))
    arguments = ["--config", f"task/{name}", "--config", "student/probe", "--data.pool", pool]
    setup = Settings(Config.of_arguments(arguments)).setup
    with setup.looking(RunFolder("run"), 0):
        budget, _ = setup.budget.plan(setup.data.run, has_llm=True)
    items = setup.data.run.pool.take(range(budget.human + budget.llm))
    assert len(items) == 500 and all(item.text.endswith(": a\nb") and SECRET not in item.text for item in items)
