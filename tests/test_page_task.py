"""Editing the task on the page, and looking for a new label among the earlier answers."""

import random
from pathlib import Path

import pytest
import yaml

from imfl_pl.errors import InputError
from imfl_pl.project.config_edit import with_values
from imfl_pl.project.config_files import load_yaml
from imfl_pl.project.task_edit import LabelEdit, TaskEdit
from imfl_pl.tasks import Classification, FreeText, Tags
from tests.conftest import LABELS, label_of, make_rows
from tests.page import edit_task, page_of
from tests.tasks import CASES


def without_an_llm(project, rows=None, human=12):
    project.use_rows(rows or make_rows(90), human=human, llm=0, rounds=1)
    project.config["annotation"] = {}


def configured():
    return yaml.safe_load(Path("config.yaml").read_text())["data"]["task"]["init_args"]


def test_labels_keep_their_answers_through_renames_merges_and_a_name_that_is_used_again(project):
    without_an_llm(project)
    with page_of(project) as expert:
        given = {turn["text"]: label_of(turn["text"]) for turn in expert.label(label_of)}
        edit_task(expert, became={"billing": "payments"}, described={"payments": "Money: in, or out"}, add="spare")
        assert "Choose the label" in edit_task(expert, 400, became={"other": None})["error"]
        assert "in one step" in edit_task(expert, 400, became={"other": "shipping", "shipping": "other"})["error"]
        merging = {"became": {"other": "shipping", "spare": None}, "add": "billing"}
        before = configured()
        assert "cannot be told apart" in edit_task(expert, 428, **merging)["error"] and configured() == before
        edit_task(expert, **merging, is_confirmed=True)
        assert not expert.label(label_of)
        task = expert.get("task_to_edit")
    today = {"billing": "payments", "shipping": "shipping", "other": "shipping"}
    assert project.labels() == {text: today[label] for text, label in given.items()}
    assert task["texts"].keys() == {"payments", "shipping"} and sum(task["texts"].values()) == 12
    assert configured()["labels"] == ["payments", "shipping", "billing"]
    assert configured()["descriptions"] == {"payments": "Money: in, or out"}
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")
    assert project.status()["by_label"]["billing"]["human"] == 0


def test_a_typo_undoes_nothing_and_a_new_meaning_asks_first(project):
    without_an_llm(project)
    project.task |= {"instruction": "Whcih team?", "guidelines": "Refunds are biling."}
    with page_of(project) as expert:
        expert.label(label_of)
        expert.post("start", job="evaluate", items=20)
        expert.label(label_of, 2)
        assert "count as answers to the new question" in edit_task(expert, 428, instruction="Which team?")["error"]
        edit_task(expert, instruction="Which team?", is_confirmed=True)
        assert expert.get("state")["job"] == "evaluate" and expert.get("task")["instruction"] == "Which team?"
        edit_task(expert, guidelines="Refunds are billing.", is_reworded=True)
        assert expert.label(label_of)
        saved = yaml.safe_load(Path("run/config.yaml").read_text())["data"]["task"]["init_args"]
        assert (saved["instruction"], saved["guidelines"]) == ("Which team?", "Refunds are billing.")
        with project.ledger() as ledger:
            fits = ledger.fit_count()
        assert any(line.startswith("Evaluated:") for line in project.status()["advice"])
        asked = edit_task(expert, 428, guidelines="Refunds are other.")
        assert "evaluated" in asked["error"] and configured()["guidelines"] == "Refunds are billing."
        edit_task(expert, guidelines="Refunds are other.", is_confirmed=True)
        expert.label(label_of)
    with project.ledger() as ledger:
        assert not ledger.truths() and ledger.fit_count() == fits
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")


def test_an_edit_builds_on_a_hand_edit_of_the_config(project):
    without_an_llm(project)
    with page_of(project) as expert:
        expert.turn()
        version = expert.get("task_to_edit")["version"]
        text = Path("config.yaml").read_text().replace("- other\n", "- other  # the rest\n      - careers  # mine\n")
        Path("config.yaml").write_text(text)
        assert "changed elsewhere" in edit_task(expert, 400, add="legal", version=version)["error"]
        edit_task(expert, became={"careers": None})
        assert configured()["labels"] == LABELS
        Path("config.yaml").write_text(text)
        edit_task(expert, add="legal", became={"billing": "payments"}, guidelines='One "rule".\nAnd: another.')
        labels = [choice["value"] for choice in expert.get("task")["choices"]]
        expert.turn()
    assert labels == configured()["labels"] == ["payments", "shipping", "other", "careers", "legal"]
    assert configured()["guidelines"] == 'One "rule".\nAnd: another.'
    assert (
        "- other  # the rest\n" in Path("config.yaml").read_text()
        and "careers  # mine" in Path("config.yaml").read_text()
    )


def test_a_label_that_only_the_file_has_cannot_just_be_removed(project):
    without_an_llm(project)
    with page_of(project) as expert:
        expert.turn()
        assert "Choose the label" in edit_task(expert, 400, became={"other": None})["error"]


def test_a_tag_that_is_removed_comes_off_its_texts(project):
    case = CASES["Tags"]
    case.set_up(project, None)
    project.config["data"] |= {"label_column": None, "test_fraction": None}
    project.config |= {"annotation": {}, "budget": {"human": 12, "llm": 0, "rounds": 1}}
    with page_of(project) as expert:
        given = {turn["text"]: case.answer(turn["text"]) for turn in expert.label(case.answer)}
        assert "Every text loses 'billing'" in edit_task(expert, 428, became={"billing": None})["error"]
        edit_task(expert, became={"billing": None}, is_confirmed=True)
        assert not expert.label(case.answer)
    left = {text: [tag for tag in label.split("; ") if tag != "billing"] for text, label in given.items()}
    assert project.labels() == {text: "; ".join(tags) or "none" for text, tags in left.items()} != given
    project.imfl("fit", "--config", "config.yaml", "--run_dir", "run")


def test_corrections_between_two_labels_stay_true_when_those_are_merged(project):
    project.fit()
    rows = [row for row in project.export() if row["source"] == "llm" and row["label"] == "other"]
    project.import_rows([row | {"label": "shipping"} for row in rows])
    project.task |= {"labels": ["billing", "shipping"], "renamed": {"other": "shipping"}}
    project.fit()
    with project.ledger() as ledger:
        assert rows and {row["id"] for row in rows} <= ledger.truths().keys()


def test_an_edit_lasts_where_the_run_has_only_its_own_config(project):
    without_an_llm(project)
    project.fit("--annotation.human", "GoldLabels")
    with page_of(project, source=[]) as expert:
        expert.until(lambda state: not state["job"])
        assert not edit_task(expert, instruction="Which desk?", became={"other": "rest"}, is_confirmed=True)["where"]
        expert.label(label_of)
    project.imfl("fit", "--run_dir", "run")
    assert list(project.status()["by_label"]) == ["billing", "shipping", "rest"]


def test_each_new_label_is_offered_for_as_long_as_the_expert_finds_some(project):
    rows = make_rows(150)
    without_an_llm(project, rows, human=120)
    project.fit("--annotation.human", "GoldLabels")
    fitting = {text for text in project.labels() if "parcel" in text}
    with page_of(project) as expert:
        edit_task(expert, add="parcel")
        edit_task(expert, add="weather")
        expert.label(label_of)
    with page_of(project, source=["--config", "config.yaml"]) as expert:
        parcel, weather = expert.get("review")["new_labels"]
        assert expert.get("results")["new_labels"] == [parcel, weather]
        screens = 0
        while (found := expert.post("earlier_answers", key=parcel["key"]))["is_due"]:
            for row in found["rows"]:
                if row["text"] in fitting:
                    expert.post("save", kind="change", id=row["id"], label="parcel", was=row["label"])
            expert.post("looked_through", key=parcel["key"], ids=[row["id"] for row in found["rows"]])
            screens += 1
        edit_task(expert, became={"weather": "climate"})
        parcel, climate = expert.get("review")["new_labels"]
    assert len(fitting) > 20 and {text for text, label in project.labels().items() if label == "parcel"} == fitting
    assert screens < 6 and parcel["left"] == 120 - 20 * screens and not parcel["is_due"]
    assert climate["is_due"] and (climate["label"], climate["key"]) == ("climate", weather["key"])


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([LabelEdit("a", was=["a"]), LabelEdit(" ", was=["b"])], "no name"),
        ([LabelEdit("a", was=["a"]), LabelEdit("A_", was=["b"])], "Two labels"),
        ([LabelEdit("a", was=["a"]), LabelEdit("b" * 201, was=["b"])], "Shorten"),
        ([LabelEdit("a", was=["a", "b"]), LabelEdit("c")], "cannot be added"),
        ([LabelEdit("a", was=["a", "b", "z"])], "changed elsewhere"),
    ],
)
def test_an_edit_that_cannot_work_is_refused(labels, words):
    with pytest.raises(InputError, match=words):
        TaskEdit("Which?", "", labels).changes_to(Tags("Which?", ["a", "b"]), ["a"])


def test_an_edit_changes_only_the_arguments_that_differ():
    task = Classification("Which?", LABELS, renamed={"money": "billing", "post": "shipping"})
    labels = [
        LabelEdit("money", was=["billing"]),
        LabelEdit("Delivery", was=["shipping"]),
        LabelEdit("Other", was=["other"]),
    ]
    assert TaskEdit("Which?", "", labels).changes_to(task, LABELS) == {
        "labels": ["money", "Delivery", "Other"],
        "renamed": {"billing": "money", "post": "Delivery", "shipping": "Delivery"},
    }
    assert TaskEdit(" Why? ", "Be brief.", []).changes_to(FreeText("Why?"), []) == {"guidelines": "Be brief."}


def test_any_list_of_labels_can_be_written_into_a_config_beside_its_comments():
    rng = random.Random(0)
    names = ["a", "no", "007", "b: c", "#d", "é"]
    text = "data:\n  task:\n    labels:  # mine\n    - a  # first\n    - z\n"
    for _ in range(40):
        labels = rng.sample(names, rng.randint(1, 6))
        described = {name: rng.choice(["yes", "1.10", "x\ny"]) for name in rng.sample(labels, rng.randint(0, 1))}
        text = with_values(text, {"data.task.labels": labels, "data.task.descriptions": described})
        assert load_yaml(text, "")["data"]["task"] == {"labels": labels, "descriptions": described}
        assert "# mine" in text
