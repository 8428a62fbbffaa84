import random
from pathlib import Path

import openpyxl
import pytest

from imfl_pl.annotators.people.sheet import sheet_id
from imfl_pl.students import EmbeddingProbe
from tests.conftest import LABELS, label_of, read_csv, write_csv


@pytest.fixture
def project(project):
    del project.config["annotation"]["human"]
    return project


def waiting_sheet(project):
    path = Path(project.status()["waiting_on"])
    return path, read_csv(path)


def filled(rows):
    return [{**row, "label": label_of(row["text"])} for row in rows]


def test_sheets_give_the_simulated_persons_run_however_they_are_saved(project):
    sheets = 0
    while project.fit(code=None) == 75:
        path, rows = waiting_sheet(project)
        assert str(path) in project.err and not any(row["label"] for row in rows)
        assert list(rows[0]) == ["id", "text", "label", "note"]
        random.Random(0).shuffle(rows)
        rows = [{"Label ": f"{row['label'].title()} ", "mine": "é", "ID": row["id"]} for row in filled(rows)]
        write_csv(path, rows, delimiter=";", encoding=["cp1252", "utf-16", "utf-8-sig"][sheets])
        sheets += 1
    project.fit("--annotation.human", "GoldLabels", run="simulated")
    assert sheets == 3 and project.weights() == project.weights("simulated")


def test_a_half_filled_sheet_with_a_wrong_label(project, monkeypatch):
    project.config["annotation"]["human"] = {"class_path": "Sheet", "init_args": {"name": "Ada"}}
    project.fit(code=75)
    path, rows = waiting_sheet(project)
    write_csv(path, [{**rows[0], "label": "biling"}, {**rows[1], "label": "other", "note": "unsure"}, *rows[2:]])
    saved = path.read_bytes()
    monkeypatch.setattr(
        EmbeddingProbe, "score_items", lambda *given: pytest.fail("a half-filled sheet needs no student")
    )
    project.fit(code=2)
    assert "row 2: 'biling' is not a label. Did you mean 'billing'?" in project.err
    assert path.read_bytes() == saved and project.status()["state"] == "waiting"
    assert [(row["label"], row["annotator"], row["note"]) for row in project.export()] == [("other", "Ada", "unsure")]
    write_csv(path, filled(rows[:3]) + rows[3:])
    project.fit(code=75)
    assert project.status()["labels"] == {"human": 3, "llm": 0}
    assert all(row["label"] == label_of(row["text"]) for row in project.export())


def test_a_skipped_item_is_free_and_replaced(project):
    project.fit(code=75)
    path, rows = waiting_sheet(project)
    write_csv(path, [{**rows[0], "label": "Skip"}, *filled(rows[1:])])
    project.fit(code=75)
    path, (replacement,) = waiting_sheet(project)
    assert replacement["id"] not in [row["id"] for row in rows] and project.status()["labels"]["human"] == 5
    write_csv(path, filled([replacement]))
    project.fit(code=75)
    assert project.quotas() == [(6, 8)]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: [{**rows[0], "id": "7"}], "was not asked"),
        (lambda rows: [{**rows[0], "id": rows[1]["id"]}], "belongs to another text"),
        (lambda rows: [{**rows[0], "label": label} for label in LABELS], "another label"),
    ],
)
def test_a_doubtful_row_is_never_saved(project, spoil, message):
    project.fit(code=75)
    path, rows = waiting_sheet(project)
    write_csv(path, spoil(filled(rows)))
    project.fit(code=2)
    assert message in project.err and project.export() == []


def test_a_lost_sheet_is_written_again_with_what_is_left(project):
    project.fit(code=75)
    path, rows = waiting_sheet(project)
    write_csv(path, filled(rows[:2]))
    project.fit(code=75)
    path.unlink()
    project.fit(code=75)
    assert waiting_sheet(project)[1] == rows[2:]


def test_a_workbook_has_a_drop_down_guidelines_and_context_and_may_come_back_as_csv(project):
    write_csv("pool.csv", [{**row, "text": f"=1+1 {row['text']}", "shop": "York"} for row in project.rows])
    project.task |= {"guidelines": "Refunds are billing.", "descriptions": {"shipping": "Parcels."}}
    project.config["annotation"] = {"human": {"class_path": "Sheet", "init_args": {"format": "xlsx"}}}
    project.fit("--data.context_columns", "[shop]", code=75)
    path = Path(project.status()["waiting_on"])
    rows, guide = openpyxl.load_workbook(path)
    offered = guide[rows.data_validations.dataValidation[0].formula1.removeprefix("guide!").replace("$", "")]
    assert [cell.value for (cell,) in offered] == [*LABELS, "skip"]
    lines = [tuple(filter(None, line)) for line in guide.values]
    assert lines[:3] == [("How to label",), ("Which team?",), ("Refunds are billing.",)]
    assert ("shipping", "Parcels.") in lines and ("billing",) in lines
    assert str(rows.data_validations.dataValidation[0].sqref) == "C2:C7"
    assert (rows["B2"].data_type, rows["E1"].value, rows["E2"].value) == ("s", "shop", "York")
    write_csv(path.with_suffix(".csv"), filled({"id": row[0], "text": row[1]} for row in list(rows.values)[1:]))
    project.fit(code=75)
    assert project.quotas() == [(6, 0)]


def test_ids_that_a_spreadsheet_would_change_are_prefixed():
    assert all(
        sheet_id(name) == f"id:{name}" for name in ["007", "1.10", "1-2", "1E5", "MARCH1", "TRUE", "=A", "9" * 17]
    )
    assert all(sheet_id(name) == name for name in ["17", "T001", "t12e4"])


def test_suggestions_are_shown_on_request_and_are_never_labels(project):
    project.use_eeq()
    project.fit("--annotation.suggest", "true", code=75)
    assert [row["suggestion"] == label_of(row["text"]) for row in waiting_sheet(project)[1]] == [True] * 6
    assert project.status()["labels"] == {"human": 0, "llm": 0} and project.export() == []


def test_labels_change_while_a_sheet_is_out_and_its_budget_shrinks(project):
    project.fit("--budget.llm", 0, code=75)
    path, rows = waiting_sheet(project)
    write_csv(path, [{**rows[0], "label": "praise"}, {**rows[1], "label": "other"}, *rows[2:]])
    project.task |= {"labels": ["billing", "shipping", "misc", "praise"], "renamed": {"other": "misc"}}
    project.fit("--budget.llm", 0, "--budget.human", 2)
    assert sorted(row["label"] for row in project.export()) == ["misc", "praise"]
