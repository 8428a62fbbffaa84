"""Whatever a person types is saved or is named, in any sheet, export or copy."""

import csv
from pathlib import Path

import openpyxl
import pytest

from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv
from tests.spreadsheets import read_xlsx, write_xlsx

NEXT = dict(zip(LABELS, LABELS[1:] + LABELS[:1], strict=True))
SHEET = Path("run/sheets/round-1.csv")


def filled(rows):
    return [row | {"label": label_of(row["text"])} for row in rows]


def changed(rows, *places, column="label"):
    return [row | {column: NEXT[row[column]]} if place in places else row for place, row in enumerate(rows)]


@pytest.fixture
def waiting(project):
    project.config |= {"budget": {"human": 9, "rounds": 1}, "annotation": {}}
    project.fit(code=75)
    return project


@pytest.fixture
def done(project):
    project.fit("--budget.rounds", 1)
    project.config["budget"]["rounds"] = 1
    return project


def test_a_finished_sheet_takes_corrections_and_undoes_no_later_one(waiting):
    write_csv(SHEET, rows := filled(read_csv(SHEET)))
    waiting.fit()
    first, (one, other) = waiting.weights(), (row["text"] for row in rows[:2])
    write_csv(SHEET, changed(rows, 0))
    waiting.fit("--annotation.human", "GoldLabels")
    assert "Labels changed in finished rounds: 1" in waiting.err and waiting.weights() != first
    assert waiting.labels()[one] == NEXT[label_of(one)]
    assert (waiting.status()["labels"]["human"], waiting.status()["other_answers"]["corrections"]) == (9, 1)

    later = {one: NEXT[NEXT[label_of(one)]], other: NEXT[label_of(other)]}
    waiting.import_rows([{"text": text, "label": label} for text, label in later.items()])
    waiting.fit()
    assert waiting.labels().items() >= later.items()
    write_csv(SHEET, [rows[0], rows[1], rows[2] | {"label": "skip"}, rows[3] | {"label": ""}, rows[4] | {"label": "x"}])
    waiting.fit(code=2)
    assert all(
        words in waiting.err for words in ("can only be changed", "row 5 has lost its label", "row 6: 'x' is not")
    )
    assert waiting.labels() == {row["text"]: row["label"] for row in rows} | {other: later[other]}


def test_copies_that_disagree_are_reported_and_the_rest_is_saved(waiting):
    rows = filled(read_csv(SHEET))
    write_csv(SHEET, rows[:5])
    write_xlsx(SHEET.with_suffix(".xlsx"), list(rows[0]), [list(row.values()) for row in changed(rows, 1)])
    waiting.fit(code=2)
    assert "round-1.xlsx, row 3" in waiting.err and "round-1.csv, row 3" in waiting.err
    assert waiting.labels() == {row["text"]: row["label"] for row in rows if row is not rows[1]}
    SHEET.unlink()
    waiting.fit()
    assert waiting.labels()[rows[1]["text"]] == NEXT[rows[1]["label"]]


def test_a_copy_is_read_under_any_name_or_is_named(waiting):
    rows, folder = filled(read_csv(SHEET)), SHEET.parent
    write_csv(folder / "round-1 (1).csv", rows[:2])
    write_csv(folder / "round-1.CSV", rows[2:4])
    write_xlsx(folder / "Copy of round-1-ana.xlsx", list(rows[0]), [list(row.values()) for row in rows[4:6]])
    for path in (folder / "round-1.ods", folder / "~$round-1.xlsx", folder / ".DS_Store", Path("run/round-1.csv")):
        path.write_bytes(b"PK")
    waiting.fit(code=75)
    assert "round-1.ods: .ods files are not read. Save it as xlsx or CSV" in waiting.err
    assert "run/round-1.csv is not read" in waiting.err and "~$" not in waiting.err and "DS_Store" not in waiting.err
    assert waiting.labels() == {row["text"]: row["label"] for row in rows[:6]}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_comment_under_no_header_is_kept_as_a_note(waiting, suffix):
    rows = [[*row.values(), "", ""] for row in filled(read_csv(SHEET))]
    rows[0] += ["", "ask Bob"]
    rows[1][3:] = ["hard", "really", "mine"]
    header = ["id", "text", "label", "note", "", "who"]
    if suffix == ".xlsx":
        write_xlsx(SHEET.with_suffix(suffix), header, rows)
    else:
        with SHEET.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
    waiting.fit()
    assert "'who' is not read" in waiting.err
    assert [row["note"] for row in waiting.export()] == ["ask Bob", "hard; really", *[""] * 7]


@pytest.mark.parametrize("columns", [slice(None), slice(-1)], ids=["today's", "format 1's"])
def test_two_copies_of_an_export_each_add_their_own_edits(done, columns):
    rows = [dict(list(row.items())[columns]) for row in done.export()]
    human, llm = ([place for place, row in enumerate(rows) if row["source"] == source] for source in ("human", "llm"))
    for copy, count in ((0, 2), (1, 2), (0, 0)):
        done.import_rows(changed(rows, human[copy], llm[copy]), name=f"copy-{copy}.csv")
        assert f"Labels changed: {count}" in done.out
    assert "2 rows are older than the person's label" in done.err
    assert list(done.labels().values()) == [row["label"] for row in changed(rows, *human[:2], *llm[:2])]
    done.import_rows(rows, "--reviewed")
    assert "Labels changed: 0" in done.out and "4 rows are older" in done.err


def test_a_label_can_be_changed_back_and_by_replacing_all(done):
    rows = done.export()
    for edit in (changed(rows, 0), [row | {"label": rows[0]["label"]} for row in changed(rows, 0)[:1]]):
        done.import_rows(
            [now | {"label": row["label"]} for now, row in zip(done.export(), edit, strict=False)],
            "--annotator",
            "simulated",
        )
        assert "Labels changed: 1" in done.out
    assert done.labels()[rows[0]["text"]] == rows[0]["label"]
    done.import_rows(changed(changed(done.export(), 5), 5, column="exported_label"))
    assert done.labels()[rows[5]["text"]] == NEXT[rows[5]["label"]]


def test_an_import_names_what_it_cannot_use(done):
    human, llm = ([row for row in done.export() if row["source"] == source] for source in ("human", "llm"))
    rows = [
        human[0] | {"note": "sure"},
        human[1] | {"label": ""},
        llm[0] | {"note": "odd"},
        *changed(llm[1:2], 0, column="fused_label"),
    ]
    done.import_rows(rows)
    assert "Labels changed: 0. Notes saved: 1." in done.out and done.status()["other_answers"]["corrections"] == 0
    assert all(words in done.err for words in ("lost their label", "1 notes are not saved", "under `fused_label`"))
    assert [row["note"] for row in done.export() if row["note"]] == ["sure"]


def edit_cells(path, column, labels):
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].rows
    for place, label in labels.items():
        rows[place][[cell.value for cell in header].index(column)].value = label
    book.save(path)


def drop_down(path):
    sheet, guide = openpyxl.load_workbook(path)
    (validation,) = sheet.data_validations.dataValidation
    cells = guide[validation.formula1.partition("!")[2].replace("$", "")]
    return sheet[f"{str(validation.sqref)[0]}1"].value, [cell.value for (cell,) in cells]


def test_edited_predictions_come_back_even_after_another_fit(done, monkeypatch):
    labelled, tested = done.labels(), {row["text"] for row in done.export("--all") if row["left_out"]}
    texts = [row["text"] for row in done.rows + make_rows(3, seed=1) if row["text"] not in {*labelled, *tested}][::-1]
    write_xlsx("tickets.xlsx", ["Ticket", "text"], enumerate([*texts, *tested]))
    done.imfl("predict", "run", "--input", "tickets.xlsx", "--output", "predictions.xlsx")
    done.imfl("export", "run", "--output", "labels.xlsx")
    assert [drop_down(name) for name in ("predictions.xlsx", "labels.xlsx")] == [
        ("prediction", LABELS),
        ("label", LABELS),
    ]
    done.import_rows(changed(done.export(), *range(12)))
    done.fit()
    before, rows = done.labels(), read_xlsx("predictions.xlsx")
    edit_cells("predictions.xlsx", "prediction", edits := {place: NEXT[rows[place]["prediction"]] for place in (0, 9)})
    monkeypatch.delattr("imfl_pl.predict.saved_student.SavedStudent.load_into")
    done.imfl("import", "run", "--input", "predictions.xlsx")
    assert done.labels() == before | {texts[place]: label for place, label in edits.items()}


def predicted(project, texts):
    write_csv("new.csv", [{"text": text} for text in texts])
    project.imfl("predict", "run", "--input", "new.csv", "--output", "predictions.csv")
    return read_csv("predictions.csv")


def without(rows, column):
    return [{name: cell for name, cell in row.items() if name != column} for row in rows]


def test_predictions_with_no_copy_are_recorded_only_as_a_review(done):
    before = done.labels()
    exported = done.export("--all")
    theirs = next(row["text"] for row in exported if row["source"] == "human")
    tested = next(row["text"] for row in exported if row["left_out"])
    rows = predicted(done, [*(row["text"] for row in make_rows(3, seed=1)), theirs, tested])
    rows = changed(rows, 0, column="prediction")
    rows[3]["prediction"] = NEXT[before[theirs]]
    older = without(rows, "exported_prediction")
    cleared = [row | {"exported_prediction": ""} for row in rows]
    with_their_columns = [{"id": "1", "label": "other"} | row for row in older]
    stacked = [*rows[:2], *cleared[2:]]
    beside_a_gap = [cleared[0] | {"prediction": ""}, *cleared[1:]]
    unreadable = [row | {"exported_prediction": "#REF!"} for row in rows]
    for unusable in (older, cleared, with_their_columns, stacked, beside_a_gap, unreadable):
        done.import_rows(unusable, code=2)
        assert "no `exported_prediction`" in done.err and "--reviewed" in done.err and done.labels() == before
    done.import_rows([*older, *changed(older[:1], 0, column="prediction")], "--reviewed", code=2)
    assert "second new label" in done.err
    done.import_rows(older, "--reviewed")
    assert "1 rows are older than the person's label" in done.err and "1 rows are in the test set" in done.err
    assert done.labels() == before | {row["text"]: row["prediction"] for row in rows[:3]}


def test_no_prediction_passes_for_a_persons_label(done):
    before = done.labels()
    rows = predicted(done, [row["text"] for row in done.rows if row["text"] not in before])
    mended = [row | {"text": f"{row['text']} mended"} for row in rows]
    renamed = [row | {"label": row["prediction"]} for row in rows]
    for unedited in (mended, without(rows, "confidence"), without(renamed, "prediction")):
        done.import_rows(unedited)
        assert done.labels() == before
    done.import_rows([{"id": "1", "text": rows[0]["text"], "label": "", "prediction": "other"}])
    assert "`prediction` is not read" in done.err and done.labels() == before


def test_predictions_keep_their_meaning_when_a_label_is_renamed(done):
    rows = predicted(done, [row["text"] for row in make_rows(9, seed=1)])
    edited, untouched, *_ = (row for row in rows if row["prediction"] == "billing")
    edited["prediction"] = "other"
    done.task |= {"labels": ["payments", "shipping", "other"], "renamed": {"billing": "payments"}}
    done.fit()
    before = done.labels()
    done.import_rows(rows)
    assert done.labels() == before | {edited["text"]: "other"}
    done.import_rows([untouched], "--reviewed")
    assert done.labels()[untouched["text"]] == "payments"

    done.task |= {"labels": ["payments", "shipping", "other", "billing"], "renamed": {}}
    done.fit()
    done.import_rows([untouched | {"text": "a text that the run has not seen"}], "--reviewed", code=2)
    assert "'billing' has been the name of several labels" in done.err
    done.import_rows(
        [{"text": "unseen", "prediction": "", "exported_prediction": "", "label": "billing"}], "--reviewed"
    )
    assert done.labels()["unseen"] == "billing"


def test_gold_labels_beside_predictions_are_not_imported(done):
    done.imfl("predict", "run", "--input", "pool.csv", "--output", "predictions.csv")
    before = done.export()
    done.imfl("import", "run", "--input", "predictions.csv")
    assert "holds the gold labels" in done.err and done.export() == before


def test_status_counts_the_labels_by_class(done):
    rows = done.export()
    counts = {
        name: [sum((r["label"], r["source"]) == (name, s) for r in rows) for s in ("human", "llm")] for name in LABELS
    }
    assert {name: list(both.values()) for name, both in done.status()["by_label"].items()} == counts
    done.imfl("status", "run")
    assert all(f"{name} {human} + {llm}" in done.out for name, (human, llm) in counts.items())
