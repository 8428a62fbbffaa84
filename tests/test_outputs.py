"""No command replaces an input of the run, or an output that someone has edited."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pandas
import pytest

from imfl_pl import InputError, Predictor, export_labels
from imfl_pl.ledger.folder import RunFolder
from tests.conftest import LABELS, ROOT, make_rows, overlapping_rows, read_csv, write_csv
from tests.old_runs import unpack
from tests.test_run_folder import as_a_user

COMMANDS = {  # each with the column that a person corrects
    "export run": "label",
    "export run --all": "label",
    "predict run --input pool.csv": "prediction",
    "certify run --accuracy 0.8": "final_label",
}
KEPT = "so it is not replaced"


@pytest.fixture
def done(project):
    project.use_rows([row | {"city": "Oslo", "paid": "12.50"} for row in make_rows(60)], rounds=1, llm=12)
    project.fit("--data.id_column", "id")
    return project


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    """The cache remembers what was written, and other tests write the very same files."""
    monkeypatch.setenv("IMFL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


def write(project, command, output="out.csv", code=0):
    project.imfl(*command.split(), "--output", output, code=code)


def refused(project, command, output="out.csv", words=KEPT):
    before = Path(output).read_bytes()
    write(project, command, output, code=2)
    assert words in project.err and Path(output).read_bytes() == before


def other_than(label):
    return next(other for other in LABELS if other != label)


def correct(path, column, count=3):
    rows = read_csv(path)
    for row in [row for row in rows if row[column]][:count]:
        row[column] = other_than(row[column])
    write_csv(path, rows)
    return rows


@pytest.mark.parametrize(("command", "column"), COMMANDS.items())
def test_corrections_are_kept_until_they_are_imported(done, command, column):
    write(done, command)
    write(done, command)
    correct("out.csv", column)
    refused(done, command, words="imfl import run --input out.csv")
    # As a spreadsheet would save it: sorted, and with its numbers spelt anew.
    pandas.read_csv("out.csv").sort_values("text").to_csv("out.csv", index=False)
    done.imfl("import", "run", "--input", "out.csv")
    assert "Labels changed: 3" in done.out
    done.imfl("fit", "--run_dir", "run")
    write(done, command)


@pytest.mark.parametrize("suffix", ["tsv", "xlsx", "json", "jsonl", "parquet"])
def test_every_format_may_be_replaced_after_an_import(done, suffix):
    command, path = "predict run --input new.jsonl", f"out.{suffix}"
    more = [{"text": "=late parcel\r\nnow", "tags": ["a", "b"], "paid": 1.5, "is_new": True}, {"text": "", "paid": 7}]
    pandas.DataFrame([*more, {"text": "refund"}]).to_json("new.jsonl", orient="records", lines=True)
    write(done, command, path)
    label = Predictor("run").predict(["refund"])[0][0]
    if suffix == "xlsx":
        book = openpyxl.load_workbook(path)
        book["rows"]["E4"] = other_than(label)
        book.save(path)
    elif suffix == "parquet":
        frame = pandas.read_parquet(path)
        frame.loc[2, "prediction"] = other_than(label)
        frame.to_parquet(path)
    else:
        before, between, after = Path(path).read_bytes().rsplit(label.encode(), 2)  # the last is the copy
        Path(path).write_bytes(before + other_than(label).encode() + between + label.encode() + after)
    refused(done, command, path)
    done.imfl("import", "run", "--input", path)
    assert "Labels changed: 1" in done.out
    write(done, command, path)


def test_what_an_import_does_not_take_is_still_kept(done):
    command = "export run --all"
    write(done, command)
    rows = correct("out.csv", "label")
    labelled = next(row for row in reversed(rows) if row["label"])
    unlabelled = next(row for row in rows if not row["label"])

    def with_cell(changed, **cells):
        return [row | cells if row is changed else row for row in rows]

    for edited in (
        [row | {"checked by": "Ana"} for row in rows],
        with_cell(labelled, city="Bergen"),
        with_cell(labelled, label=""),
        with_cell(unlabelled, label="skip"),
        with_cell(unlabelled, note="ask the courier"),
        rows[:-1],
    ):
        done.import_rows(edited, name="out.csv")
        refused(done, command)
    done.import_rows(with_cell(unlabelled, label="other", note="a greeting"), name="out.csv")
    write(done, command)

    for add in (lambda book: book.create_sheet("sums"), comment):
        Path("out.xlsx").unlink(missing_ok=True)
        write(done, command, "out.xlsx")
        book = openpyxl.load_workbook("out.xlsx")
        add(book)
        book.save("out.xlsx")
        done.imfl("import", "run", "--input", "out.xlsx")
        refused(done, command, "out.xlsx")


def comment(book):
    book["rows"]["B2"].comment = openpyxl.comments.Comment("Is this ours?", "Ana")


def test_gaps_that_a_person_filled_are_kept_until_they_are_recorded(project):
    project.use_rows(overlapping_rows(150), human=30, llm=30, rounds=1)
    project.fit()
    project.imfl("evaluate", "run", "--input", write_csv("test.csv", overlapping_rows(300, seed=1)))
    write_csv("new.csv", [{"text": row["text"]} for row in overlapping_rows(40, seed=2)])
    command = "predict run --input new.csv --min_precision 0.8"
    write(project, command)
    rows = read_csv("out.csv")
    gap = next(row for row in rows if not row["prediction"])
    gap["prediction"] = Predictor("run").predict([gap["text"]])[0][0]  # the person agrees with the unsure model
    assert all(row["exported_prediction"] == (row["prediction"] or "(no prediction)") for row in rows if row is not gap)
    before = project.labels()
    write_csv("out.csv", rows)
    refused(project, command)
    project.import_rows(rows, name="out.csv")
    assert project.labels() == before | {gap["text"]: gap["prediction"]}
    write(project, "predict run --input new.csv")


def test_inputs_are_refused_even_if_they_are_untouched_outputs(done):
    write(done, "export run", "replies.csv")
    done.config["annotation"]["llm"]["init_args"]["path"] = "replies.csv"
    done.fit("--data.id_column", "id", "--budget.human", 6, "--budget.llm", 3, run="second")
    write_csv("test.csv", overlapping_rows(30, seed=4))
    write(done, "predict run --input test.csv", "marked.csv")
    done.imfl("evaluate", "second", "--input", "marked.csv")
    Path("link.csv").symlink_to("replies.csv")
    Path("alias").symlink_to(".")
    os.link("replies.csv", "twin.csv")
    Path("settings.json").symlink_to("second/config.yaml")
    spellings = ["link.csv", "alias/replies.csv", "twin.csv", "run/../replies.csv", Path("replies.csv").absolute()]
    for path in ["replies.csv", "marked.csv", "pool.csv", "settings.json", *spellings]:
        refused(done, "export second", path, "a file that this run reads")
    refused(done, "certify second --accuracy 0.8", "replies.csv", "a file that this run reads")
    refused(done, "predict run --input marked.csv", "alias/marked.csv", "is the input file")
    for path in ("second/page/check.json", "second/sheets/Ana/round-1.csv"):
        write(done, "export second", path, code=2)

    Path("second/config.yaml").unlink()  # as a run from Python has none
    refused(done, "export second", "replies.csv", "a file that this run reads")


def test_a_strangers_file_is_refused_before_a_model_loads_or_anyone_is_asked(done, monkeypatch):
    Path("out.csv").write_text("month,sales\nMay,12\n")
    Path("mine.html").write_text("<p>Minutes</p>")
    monkeypatch.setattr(Predictor, "load_into", lambda *_: pytest.fail("A model was loaded."))
    before = done.status()
    for command in COMMANDS:
        refused(done, command)
    done.imfl("evaluate", "run", "--html", "mine.html", code=2)
    assert KEPT in done.err and done.status() == before
    with pytest.raises(InputError, match=KEPT):
        export_labels("run", "out.csv")
    Path("out.csv").write_text("")  # as `mktemp` leaves it
    write(done, "export run")


def test_a_file_that_is_edited_while_the_command_runs_is_kept(done, monkeypatch):
    write(done, "predict run --input pool.csv")
    predict, edited = Predictor.predict, []

    def predict_while_a_person_saves(self, texts):
        edited.extend(correct("out.csv", "prediction"))
        return predict(self, texts)

    monkeypatch.setattr(Predictor, "predict", predict_while_a_person_saves)
    write(done, "predict run --input pool.csv", code=2)
    assert KEPT in done.err and read_csv("out.csv") == edited


def test_the_record_serves_a_busy_a_moved_a_read_only_and_a_new_run(done):
    with RunFolder("run").working():
        write(done, "export run")
        write(done, "export run --all")
    shutil.rmtree(os.environ["IMFL_CACHE_DIR"])
    Path("run").rename("moved")
    write(done, "export moved")

    shutil.rmtree("moved/written")
    paths = [Path("moved"), *Path("moved").rglob("*")]
    with contextlib.ExitStack() as undo:
        for path in paths:
            path.chmod(0o555)
            undo.callback(path.chmod, 0o755)
        as_a_user("export", "moved", "--all", "--output", "out.xlsx", check=True)
        assert not Path("moved/written").exists()
    done.fit("--budget.human", 9)
    write(done, "export run", "out.xlsx")

    Path("out.xlsx").chmod(0o444)
    locked = as_a_user("export", "run", "--output", "out.xlsx")
    assert locked.returncode == 2 and "open in Excel" in locked.stderr


KILLED = """
import os, pathlib, signal, sys
from imfl_pl import cli
replace = pathlib.Path.replace
def replace_and_die(self, target):
    if sys.argv[1] == "after":
        replace(self, target)
    os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = replace_and_die
cli.main(["export", "run", "--output", "exports/out.xlsx"])
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_killed_export_is_run_again_and_leaves_nothing(done, moment):
    ended = subprocess.run([sys.executable, "-c", KILLED, moment], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert ended.returncode == -signal.SIGKILL and any(Path("exports").glob(".*"))
    assert Path("exports/out.xlsx").exists() == (moment == "after")
    write(done, "export run", "exports/out.xlsx")
    assert [path.name for path in Path("exports").iterdir()] == ["out.xlsx"]


def test_a_certified_file_of_the_last_release_is_replaced_only_if_untouched(project):
    unpack("format_6", project)
    command = "certify runs/checked --accuracy 0.9"
    write(project, command, "final-checked.csv")
    correct("final-brought.csv", "final_label")
    refused(project, "certify runs/brought --accuracy 0.9", "final-brought.csv")
    refused(project, "export runs/checked --all", "said/checked-export.csv")  # of which it kept no record


def test_a_link_is_written_through(done):
    write(done, "export run", "shared/labels.csv")
    Path("out.csv").symlink_to("shared/labels.csv")
    write(done, "export run --all")
    assert Path("out.csv").is_symlink() and len(read_csv("shared/labels.csv")) == 60


def test_an_edited_file_that_the_run_named_is_set_aside(done):
    export_labels("run", path := "run/downloads/labels.csv")
    export_labels("run", path)
    untouched = read_csv(path)
    edited = correct(path, "label")
    export_labels("run", path)
    (kept,) = Path("run/downloads").glob("labels-kept-*.csv")
    assert read_csv(kept) == edited and read_csv(path) == untouched


def test_two_downloads_at_once_are_both_whole(done):
    def download(_):
        export_labels("run", "run/downloads/labels.xlsx", all_rows=True)
        return openpyxl.load_workbook(io.BytesIO(Path("run/downloads/labels.xlsx").read_bytes()))["rows"].max_row

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(download, range(8))) == {61}
    assert [path.name for path in Path("run/downloads").iterdir()] == ["labels.xlsx"]


def test_all_rows_are_refused_without_the_pools_file(done):
    Path("pool.csv").rename("elsewhere.csv")
    write(done, "export run --all", code=2)
    assert "pool.csv does not exist" in done.err and "--data.pool" in done.err
    write_csv("pool.csv", [row | {"city": "Rome"} for row in make_rows(5, seed=9)])
    write(done, "export run --all", code=2)
    assert "pool.csv, which no longer has any" in done.err and not Path("out.csv").exists()
    done.imfl("fit", "--run_dir", "run", "--data.pool", "elsewhere.csv")
    assert {row["city"] for row in done.export("--all")} == {"Oslo"}


def test_what_is_meant_for_sharing_holds_no_text_unless_asked(done):
    rows = [
        row | {"text": f"{row['text']} for Ingrid Tveit", "label": other_than(row["label"])}
        for row in make_rows(20, seed=5)
    ]
    done.imfl("evaluate", "run", "--input", write_csv("test.csv", rows))
    assert "Tveit" in done.out and "Tveit" not in Path("run/evaluation.html").read_text()
    done.imfl("evaluate", "run", "--input", "test.csv", "--with_texts", "--html", "mistakes.html")
    assert "Tveit" in Path("mistakes.html").read_text()
    done.imfl("export", "run", "--model", "model", "--format", "sentence-transformers")
    shipped = b"".join(path.read_bytes() for path in Path("model").rglob("*") if path.is_file())
    assert b"Which team?" in shipped and b"Tveit" not in shipped
    assert not any(row["text"].encode() in shipped for row in done.rows)
