import json
import random
import zipfile

import datasets
import openpyxl
import pytest

from imfl_pl import InputError
from imfl_pl.tables import table
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.write import write_table

NEEDED = {"text": "data.text_column", "label": "data.label_column"}
ROWS = [("Café, “late”; again", "NA"), ("two\nlines", "007"), ("None", "1.10")]
CLEAN = 'text,label\n"Café, “late”; again",NA\n"two\nlines",007\nNone,1.10\n'
RECORDS = [dict(zip(NEEDED, row, strict=True)) for row in ROWS]


def read(path, content=None, needed=NEEDED, **stated):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_table(path, needed, FileFormat(**stated))
    return list(zip(*map(found.values, needed), strict=True))


def separated(separator):
    return "".join(f'"{text}"{separator}{label}\n' for text, label in [("text", "label"), *ROWS])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[("a.csv", CLEAN.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")],
        *[("a.csv", CLEAN.replace("\n", end)) for end in ("\r", "\r\n")],
        *[("a.CSV", separated(separator)) for separator in (";", "\t", "|", ", ")],
        ("a.txt", separated("\t").encode("utf-16")),
        ("a.csv", "Tickets, by text; 2026\n\n" + CLEAN + ",\n\n"),
        ("a.csv", "sep=;\n" + separated(";")),
        ("a.csv", CLEAN.replace("text,label", " TEXT , Label ,,")),
        ("a.csv", CLEAN + "text,label\n"),
        ("a.json", json.dumps(RECORDS)),
        ("a.json", json.dumps({"data": RECORDS, "version": 1})),
        ("a.json", json.dumps(dict(enumerate(RECORDS)))),
        ("a.json", json.dumps({key: [record[key] for record in RECORDS] for key in NEEDED})),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\n\n".join(map(json.dumps, RECORDS)).replace('"1.10"', "1.10").encode("utf-8-sig")),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content) == ROWS


def test_files_with_no_header(tmp_path):
    content = 'Profit , "net" rose@positive\r\n"Odd quote@neutral\r\n'.encode("latin-1")
    expected = [('Profit , "net" rose', "positive"), ('"Odd quote', "neutral")]
    assert read(tmp_path / "a.txt", content, separator="@", columns=["text", "label"]) == expected
    assert read(tmp_path / "b.csv", "up,Rose\rdown,Fell\r", columns=["label", "text"]) == [
        ("Rose", "up"),
        ("Fell", "down"),
    ]


@pytest.mark.parametrize(
    ("name", "content"), [("a.txt", 'one, two\n\n"three"\n'), ("a.csv", 'text\none, two\n"""three"""\n')]
)
def test_one_column(tmp_path, name, content):
    assert read(tmp_path / name, content, {"text": ""}) == [("one, two",), ('"three"',)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "body,label\nx,y\n", r"no column 'text'.*'body', 'label'.*data\.text_column"),
        ("a.csv", "text,label\nx,y\na, b,c\n", "row 3 has 3 cells"),
        ("a.csv", 'text,label\nx,y\n"open,y\nz,y\n', "row 3: a quotation mark"),
        ("a.csv", "text,text,label\na,b,c\n", "several columns named 'text'"),
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\n" + "x" * 1_000_001 + ",y\n", "row 2.*over the limit"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text"\n', "row 2 is not valid JSON"),
        ("a.jsonl", '{"text": ' + "[" * 60 + "]" * 60 + "}", "nested more than 50"),
        ("a.json", "[" * 200_000, "nested more than 50"),
        ("a.xlsx", "text,label", "not an xlsx"),
        ("a.parquet", "text,label", "not a Parquet"),
        ("a.xls", "", "Save it as xlsx"),
        ("a.csv", None, "does not exist"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_name_their_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


def test_size_limits_count_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MOST_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 20_000)
    write_table(tmp_path / "a.parquet", ["text", "label"], [["x" * 1000, "y"]] * 100)
    for name, content in (("a.xlsx", None), ("a.parquet", None), ("a.csv", "x" * 10_001)):
        with pytest.raises(InputError, match="over the limit of 10,000"):
            read(tmp_path / name, content)


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in ("May", "June"):
        sheet = book.create_sheet(title)
        for row in (["Tickets"], [], ["Text", "Label"], [title, 7], [], ["b", 1.1], ["c", 2.0]):
            sheet.append(row)
        sheet["B4"].number_format, sheet["B6"].number_format = "000", "0.00"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", worksheet="June") == [("June", "007"), ("b", "1.10"), ("c", "2")]
    with pytest.raises(InputError, match=r"several worksheets.*'May', 'June'"):
        read(tmp_path / "a.xlsx")


def test_data_sets_give_class_names(tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["down", "up"]))
    dataset = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, -1]}, features)
    dataset.to_parquet(tmp_path / "train.parquet")
    assert read(dataset) == read(tmp_path) == [("a", "up"), ("b", "down"), ("c", "")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet"])
def test_any_text_comes_back_as_written(tmp_path, suffix):
    rng = random.Random(0)
    pieces = [
        "=A1",
        "+",
        "-",
        "@",
        '"',
        ",",
        ";",
        "\t",
        "\n",
        "é",
        "返",
        "😀",
        "\x1b[31m",
        "_x001B_",
        "NA",
        "007",
        "|",
        "\u2028",
    ]
    for _ in range(20):
        texts = ["".join(rng.choices(pieces, k=rng.randint(1, 6))).strip() or "x" for _ in range(rng.randint(1, 8))]
        write_table(tmp_path / f"a{suffix}", ["text", "label"], [[text, "y"] for text in texts])
        assert texts_of(read_table(tmp_path / f"a{suffix}", NEEDED), ["text"]) == texts


def test_formulas_are_written_as_text(tmp_path):
    for suffix in (".csv", ".xlsx"):
        write_table(tmp_path / f"a{suffix}", ["text", "label"], [["=HYPERLINK(A1)", "-1"]])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=HYPERLINK(A1),-1"
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=HYPERLINK(A1)", "s")


def test_without_a_header_the_separator_is_the_one_that_gives_the_columns(tmp_path):
    rows = [("up", "Sales , costs , pay ; all rose"), ("flat", "No news"), ("down", "One , two ; fell")] * 4
    content = "".join(f'{label},"{text}"\r' for label, text in rows)
    assert read(tmp_path / "a.csv", content, columns=["label", "text"]) == [row[::-1] for row in rows]
    with pytest.raises(InputError, match=r"b\.csv: no one separator"):
        read(tmp_path / "b.csv", "a, b, c@up\nd@down\n", columns=["text", "label"])
