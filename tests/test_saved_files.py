"""Files in which something could be dropped, merged, cut or garbled without a word."""

import datetime
import json
import zipfile
from pathlib import Path

import datasets
import openpyxl
import pandas
import pytest
from pyarrow import parquet

from imfl_pl import InputError
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.worksheet import Worksheet
from imfl_pl.tables.write import write_table
from tests.conftest import read_csv, write_csv
from tests.tasks import CASES

TEXT = {"text": ""}
FRAME = {"text": ["Where is it?", "text", "Refund, please"], "channel": ["mail", "chat", "text"]}
SAVED_BY_PANDAS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("columns", "split", "records", "index", "table")
    },
}


def texts(path, content, needed=TEXT, **stated):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, needed, FileFormat(**stated)).values("text")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("name", SAVED_BY_PANDAS)
def test_what_pandas_saves_keeps_its_first_row_as_the_header(tmp_path, name):
    for columns in (["text", "channel"], ["text"]):
        SAVED_BY_PANDAS[name](pandas.DataFrame(FRAME)[columns], tmp_path / name)
        assert [read_table(tmp_path / name, needed).values("text") for needed in (TEXT, {})] == [FRAME["text"]] * 2


@pytest.mark.parametrize("above", ["Text\n", "Kind,text\nFrom,May\n\n"])
def test_what_stands_above_the_header_is_named(tmp_path, capsys, above):
    for needed in (TEXT, {}):
        assert texts(tmp_path / "a.csv", f"{above}id,text,note\n1,a,x\n2,text,y\n3,c,z\n", needed) == ["a", "text", "c"]
        assert "is taken for the header" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("text\nA café\nTea\n".encode() + "Née\n".encode("cp1252"), "Windows-1252. It then has 'A cafÃ©'"),
        ("id,text\n1,Паром ушёл без нас\n".encode("cp1251"), "Windows-1251. It then has '1,Паром"),
    ],
)
def test_an_assumed_encoding_is_shown(tmp_path, capsys, content, shown):
    texts(tmp_path / "a.csv", content)
    assert shown in (said := capsys.readouterr().err) and "`encoding`" in said
    texts(tmp_path / "a.csv", content, encoding="cp1251")
    texts(tmp_path / "a.csv", "text\nA café\n".encode("utf-16"))
    assert not capsys.readouterr().err


def test_a_stated_encoding_holds_for_initial_labels_and_predictions(project):
    rows = [row | {"text": f"{row['text']} Да", "label": row["label"] * (n < 9)} for n, row in enumerate(project.rows)]
    write_csv("pool.csv", rows, encoding="cp1251")
    project.config["data"] |= {"encoding": "cp1251", "initial_labels": "pool.csv", "test_fraction": None}
    project.fit("--budget", "{human: 3, llm: 0, rounds: 1}", "--annotation.human", "Sheet", code=75)
    assert "Windows-1252" not in project.err and set(project.labels()) == {row["text"] for row in rows[:9]}
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert [row["text"] for row in read_csv("out.csv")] == [row["text"] for row in rows]


def test_a_long_pool_repeats_what_was_assumed_from_its_cache(project):
    write_csv("pool.csv", [{"text": f"café {number}", "label": "other"} for number in range(4200)], encoding="cp1252")
    for _ in range(2):
        project.fit("--annotation.llm", "null", command="plan")
        assert project.err.count("is not UTF-8") == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id\ttext\n7\t"a start\n8\tplain\n9\tsize 11"\n', ['"a start', "plain", 'size 11"']),
        (
            'text\tlabel\nfirst\tup\n"a start\tdown\nsize 11"\tup\nlast\tdown\n',
            ["first", '"a start', 'size 11"', "last"],
        ),
        ('id\ttext\n7\t"Fine" he said\n8\t"no"\n', ['"Fine" he said', '"no"']),
    ],
)
def test_stray_quotes_merge_no_rows(tmp_path, capsys, content, expected):
    assert texts(tmp_path / "a.tsv", content) == expected and "stray quotation mark" in capsys.readouterr().err


def test_rows_that_may_be_merged_or_split_are_named(tmp_path, capsys):
    with pytest.raises(InputError, match="row 3: a quotation mark"):
        texts(tmp_path / "a.tsv", 'id\ttext\n7\t"Dear\nsir"\n8\t"Fine" he said\n')
    with pytest.raises(InputError, match="row 2: quotation marks join lines"):
        texts(tmp_path / "a.csv", 'id,text\n7,"a start\n8,size 11"\n')
    texts(tmp_path / "a.csv", "id,text,tag\n7,one\ntwo,x\n8,b,y\n")
    assert "row 3" in capsys.readouterr().err
    assert texts(tmp_path / "a.csv", 'id,text\n7,"Dear Bo\nThanks, Al"\n') == ["Dear Bo\nThanks, Al"]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("quotes", [None, "none"])
def test_a_blank_line_is_no_row_whatever_the_quoting(tmp_path, quotes):
    assert texts(tmp_path / "a.csv", "text\none\n\ntwo\n", quotes=quotes) == ["one", "two"]


def test_a_file_with_no_header_has_no_further_header_rows(tmp_path):
    content = "Where is it?,other\nResponse ID,field\nIt is late,other\n"
    assert texts(tmp_path / "a.csv", content, columns=["text", "label"]) == [
        "Where is it?",
        "Response ID",
        "It is late",
    ]


def test_any_damage_to_a_workbook_gets_a_message(tmp_path):
    workbook(path := tmp_path / "a.xlsx", rows=[["text"], *([f"text {number}"] for number in range(200))])
    whole, refused = path.read_bytes(), 0
    for start in range(0, len(whole), 97):
        try:
            assert len(texts(path, whole[:start] + b"\xff" * 8 + whole[start + 8 :])) == 200
        except InputError:
            refused += 1
    assert refused > 10


def test_formatted_empty_cells_are_not_gone_through(tmp_path):
    book = workbook(tmp_path / "a.xlsx", rows=[["text"], ["a"]])
    for place in ("XFD2", "A1048576"):
        book["rows"][place].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx", read_only=True, data_only=True)["rows"]
    assert list(Worksheet(tmp_path / "a.xlsx", sheet).rows()) == [["text"], ["a"]]


def test_a_formula_with_no_value_is_not_read_as_empty(tmp_path, capsys):
    workbook(path := tmp_path / "a.xlsx", rows=[["text", "sum"], ["a", 1], ["b", "=1+1"]])
    assert read_table(path, TEXT).values("text") == ["a", "b"] and "row 3 has a formula" in capsys.readouterr().err
    with pytest.raises(InputError, match="row 3 has a formula with no saved value"):
        read_table(path, {"sum": ""})
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:  # one that gives ""
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert read_table(tmp_path / "b.xlsx", {"sum": ""}).values("sum") == ["1", ""]


def test_predictions_keep_the_types_of_the_users_columns(project):
    project.fit()
    own = ["late parcel", datetime.datetime(2026, 3, 1, 9, 30), 12.5, 7, True, None, "007", 0.25]
    book = workbook("in.xlsx", rows=[["text", *"abcdefg"], own, ["refund", None, "n/a", 8, False, None, "=", 0.5]])
    book["rows"]["H2"].number_format = "0%"
    book.save("in.xlsx")
    for suffix in ("xlsx", "parquet", "jsonl"):
        project.imfl("predict", "run", "--input", "in.xlsx", "--output", f"out.{suffix}")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [(type(c.value), c.value) for c in cells[:8]] == [(type(value), value) for value in own]
    assert cells[7].number_format == "0%"
    assert list(parquet.read_table("out.parquet").to_pylist()[0].values())[:5] == [*own[:2], "12.5", 7, True]
    record = {"text": "late\r\nparcel", "n": 1.5, "big": 2**70, "tags": ["a", "b"], "meta": {"k": 1}, "gone": None}
    Path("in.jsonl").write_text(json.dumps(record))
    for suffix in ("jsonl", "csv", "parquet", "xlsx"):
        project.imfl("predict", "run", "--input", "in.jsonl", "--output", f"out.{suffix}")
    assert json.loads(Path("out.jsonl").read_text()).items() > record.items()
    assert list(read_csv("out.csv")[0].values())[:6] == [
        "late\r\nparcel",
        "1.5",
        str(2**70),
        '["a", "b"]',
        '{"k": 1}',
        "",
    ]
    assert read_table("out.xlsx", {}).values("big") == read_table("out.parquet", {}).values("big") == [str(2**70)]


@pytest.mark.parametrize("piece", ["abcd\r\n", "abcd\x1b."])
def test_a_long_cell_is_not_cut(tmp_path, piece):
    write_table(tmp_path / "a.xlsx", ["text"], [[piece * 5300]])
    assert read_table(tmp_path / "a.xlsx", TEXT).values("text") == [(piece * 5300).replace("\r", "").strip()]


def test_an_export_of_all_rows_keeps_the_users_columns(project):
    rows = [row | {"source": "llm", "Channel": f"c{n}", "prediction": "old"} for n, row in enumerate(project.rows)]
    rows += [rows[0] | {"id": "again", "Channel": "repeat"}, rows[1] | {"id": "void", "text": "", "Channel": "none"}]
    write_csv("pool.csv", rows)
    project.fit("--data.id_column", "id")
    kept = {
        "label (input)": "label",
        "source (input)": "source",
        "Channel": "Channel",
        "prediction (input)": "prediction",
    }
    exported = project.export("--all")
    assert list(exported[0])[12:] == list(kept)
    assert [[row[name] for name in kept] for row in exported] == [[row[name] for name in kept.values()] for row in rows]
    project.imfl("import", "run", "--input", "export.csv")
    assert project.status()["other_answers"]["corrections"] == 0

    write_csv("pool.csv", [rows[0] | {"id": "new", "text": "new"}, *rows[:0:-1]])
    assert [row["Channel"] for row in project.export("--all")] == ["", *(row["Channel"] for row in rows[1:])]
    assert "1 of the run's rows are no longer" in project.err and "1 rows of the pool's file are new" in project.err


def test_a_pool_of_texts_alone_is_not_said_to_have_changed(project):
    write_csv("pool.csv", [{"text": row["text"]} for row in project.rows])
    project.config["data"] |= {"label_column": None, "test_fraction": None}
    project.fit("--annotation.human", "Sheet", code=75)
    assert len(project.export("--all")) == 120 and project.err == "Wrote 120 rows to export.csv.\n"


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice"])
def test_the_users_gold_in_an_export_is_never_read_back_as_a_persons_labels(project, tiny_model, name):
    CASES[name].set_up(project, tiny_model if name != "Tags" else None)
    project.fit("--budget", "{llm: 0, rounds: 1}")
    project.export("--all")
    project.imfl("import", "run", "--input", "export.csv")
    assert project.status()["other_answers"]["corrections"] == 0
    project.fit("--data.initial_labels", "export.csv", "--budget.llm", 0, command="plan", run="next")
    assert "Initial labels: 6." in project.out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 300}]", "2,000,000 characters"),
        (f"a: &a [{'*a,' * 3000}]", "100,000 values"),
        (
            "budget:\n\thuman: 5",
            "line 2 is not valid YAML: found character '\\t' that cannot start any token. It has a tab",
        ),
        ("budget:\n  max_usd: 2,5", "line 2: `max_usd` is '2,5'. Write a number with a point"),
        ("budget: {llm: 1,000}", "`llm` is '1,000'"),
        ("budget:\n  max_usd: 5 USD", "5 USD"),
        ('data:\n  pool: "C:\\Users\\me.csv"', "single quotes"),
        ("run_dir: 2026-13-45", "month must be"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_config_names_its_cause(project, text, message):
    Path("bad.yaml").write_text(text)
    project.fit("--config", "bad.yaml", code=2)
    assert message in project.err


def test_a_data_set_that_needs_a_script_names_the_file_to_fetch(project, monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("Dataset scripts are no longer supported, but found loader.py")

    monkeypatch.setattr(datasets, "load_dataset", refuse)
    project.imfl("plan", "--config", "student/probe", "--config", "task/phrasebank-hub", code=2)
    assert "FinancialPhraseBank-v1.0.zip" in project.err and "Sentences_75Agree.txt" in project.err
    project.fit("--data.pool", "someone/else", code=2)
    assert "Download its data files" in project.err
