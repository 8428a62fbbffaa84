"""Files as other programs export them. Each is read rightly, or refused by name."""

import csv
import io
import json
import random
from pathlib import Path

import datasets
import openpyxl
import pandas
import pyarrow
import pyreadstat
import pytest
from pyarrow import parquet

from imfl_pl import Classification, FreeText, InputError, Project, Tags
from imfl_pl.pool.labelled_files import given_labels
from imfl_pl.project import guessing
from imfl_pl.project.first_look import ColumnChoices, FirstLook
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat
from tests.conftest import LABELS, label_of, write_csv
from tests.test_saved_files import workbook

pytestmark = pytest.mark.usefixtures("in_a_folder")

REMARKS = [
    "The ferry left without us, again",
    "Clean cabins and a friendly crew",
    "Nobody answered the phone all week",
    "The café had run out of soup",
    "Boarding with a bicycle was easy",
    "Our car was scratched on the ramp",
]
PAPERS = [(f"Tides and mussel bed {n}", f"We sampled bed {n} at low water. Its mussels were small.") for n in range(3)]
PAPERS.append(("A letter about tides", ""))


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def as_csv(rows, **options):
    return pandas.DataFrame(rows).to_csv(header=False, index=False, **options)


def look_at(name, stated=None, **chosen):
    return FirstLook(name, ColumnChoices(**chosen), stated or FileFormat())


def tags_of(name, **chosen):
    """Read a file's tags as `init` and then a run would."""
    look = look_at(name, task="Tags", **chosen)
    column = look.label_column
    found = guessing.labels_found(look.table, column, "Tags") if column else guessing.tick_boxes(look.table, look.taken)
    task = Tags("Which?", found)
    table = read_table(name, dict.fromkeys(look.text_columns, "") | task.gold_columns(column))
    return given_labels(task, table, column, look.texts, chosen.get("context_columns", ()))


def ris(number, title, abstract):
    tags = ("TI", "AB") if number % 2 else ("T1", "N2")
    lines = [
        f"{tag}  - {words}" for tag, words in zip(tags, (title, abstract.replace(". ", ".\n")), strict=True) if words
    ]
    return "\n".join(
        [f"{number + 1}.", "TY  - JOUR", "AU  - Ek, A.", "AU  - Oja, B.", *lines, "ZZ  - x", "ER  - ", "", ""]
    )


def pubmed(number, title, abstract):
    lines = [f"PMID- {number + 100}", f"TI  - {title}", "FAU - Ek, Anna", "AD  - Harbour", "      Institute"]
    return "\n".join([*lines, *(["AB  - " + abstract.replace(". ", ". \n      ")] if abstract else []), "", ""])


def web_of_science(number, title, abstract):
    lines = ["PT J", "AU Ek, A", "   Oja, B", "C3 Harbour Institute", f"TI {title}"]
    return "\n".join([*lines, *(["AB " + abstract.replace(". ", ".\n   ")] if abstract else []), "ER", "", ""])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "opening", "reference"),
    [
        ("found.ris", "Provider: a library\n\n", ris),
        ("found.txt", "", ris),
        ("found.nbib", "\n", pubmed),
        ("savedrecs.txt", "\ufeffFN Web of Science\nVR 1.0\n", web_of_science),
    ],
)
def test_a_reference_is_a_row_even_with_no_abstract_or_no_end(name, opening, reference, ending):
    text = opening + "".join(reference(number, *paper) for number, paper in enumerate(PAPERS))
    for content in (text, text.rstrip("ER -\n")):
        look = look_at(saved(name, content.replace("\n", ending)))
        assert list(zip(*map(look.table.values, look.text_columns), strict=True)) == PAPERS


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|"])
@pytest.mark.parametrize("name", ["a.txt", "a.dat", "a.tsv", "a.csv"])
def test_a_table_is_one_whatever_its_name_and_the_commas_in_its_header(name, separator):
    rows = [
        ["Ref", "Crew, first", "Remark", "Crew, second"],
        *([n, "Ek,A,B", one, "O"] for n, one in enumerate(REMARKS)),
    ]
    assert look_at(saved(name, as_csv(rows, sep=separator))).texts == REMARKS
    assert read_table(name, {"remark": ""}).values("remark") == REMARKS


@pytest.mark.parametrize(
    "lines",
    [
        REMARKS,
        ["Hello, is it late?", "Yes, very", "No, not at all"],
        ["text, they say, is cheap", "Q: when?", "A: soon", "Note: it sank", '"Never" again', "[urgent] call me"],
        ["1. Too slow; too dear", "2. Fine", "<3 the crew", "12/3/2024 was stormy", "Nice one ;)"],
    ],
)
def test_prose_is_a_text_on_each_line(lines):
    for needed in ({}, {"text": ""}):
        assert read_table(saved("a.txt", "\n".join(lines)), needed).values("text") == lines


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.bib", "@article{ek2020,\n  title = {Tides},\n}\n", "BibTeX"),
        ("a.txt", "%0 Journal Article\n%T Tides\n", "tagged references"),
        ("a.txt", "<1>\nUI  - 3\nTI  - Tides\nAB  - Wet.\n", "tagged references"),
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,000\nAhoy\n", "subtitles"),
        ("a.txt", "[03/01/24, 09:00:01] Ek: Ahoy\n[03/01/24, 09:00:09] Oja: Hello\n", "a chat"),
        ("a.txt", "From ek@example.org Mon Mar 1\nFrom: Ek\nSubject: Late\n\nIt was.\n", "mail"),
        ("a.txt", "Title: Tides\nYear: 2020\nAbstract: Wet.\n\nTitle: Ice\nYear: 2021\nAbstract: Cold.\n", "a field"),
        ("a.txt", "__label__good Clean cabins\n", "labelled lines"),
        ("a.txt", "Remarks\n\n| id | text |\n|---|---|\n| 1 | Late |\n", "Markdown table"),
        ("a.txt", "id    text\n1     Late\n2     Cold\n3     Fine\n", "lined up"),
        ("a.txt", "<rows>\n<row>\n<text>Late</text>\n", "markup"),
        ("a.txt", r"{\rtf1 one}", "RTF"),
        ("a.rtf", r"{\rtf1 one\par two}", "RTF"),
        ("a.html", "<!DOCTYPE html>\n<p>one", r"\.html files"),
        ("a.htm", "<p>one</p>", r"\.htm files"),
        ("a", "%PDF-1.4\n", "PDF"),
        ("a.csv", "<!DOCTYPE html>\n<p>one", "HTML"),
        ("a.yaml", "- Late\n- Cold\n", r"\.yaml file"),
        ("a.rds", b"\x1f\x8b", r"\.rds files"),
        ("a.bin", bytes(range(256)) * 9, "not text"),
        ("a.sav", "not SPSS's", "could not be read"),
    ],
)
def test_what_is_no_prose_is_refused_by_its_kind(name, content, kind):
    with pytest.raises(InputError, match=kind):
        read_table(saved(name, content), {})


def test_an_encoding_makes_no_texts_of_binary_data_and_a_separator_of_none_does_of_any_lines():
    with pytest.raises(InputError, match="binary data"):
        read_table(saved("a.bin", b"ab\0\0\0\xff" * 9), {}, FileFormat(encoding="latin-1"))
    table = read_table(saved("a.log", "1\tLate\n2\tCold\n"), {"text": ""}, FileFormat(separator="none"))
    assert table.values("text") == ["1\tLate", "2\tCold"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "further",
    [
        [["Response ID", "How was the crossing?"], ['{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}']],
        [["Response ID", "How was the crossing?"]],
        [["", ""], ["Response ID", "How was the crossing?"], ['{"ImportId":"_recordId"}', ""]],
        [["", "Open-Ended Response"]],
    ],
)
def test_a_surveys_further_header_rows_are_left_out_and_said(capsys, suffix, further):
    rows = [["ResponseId", "Q1"], *further, *([f"R_{number}", one] for number, one in enumerate(REMARKS))]
    saved("a.csv", as_csv(rows))
    workbook("a.xlsx", rows=rows)
    assert look_at(f"a{suffix}").texts == REMARKS
    assert f"The texts begin in row {len(further) + 2}" in capsys.readouterr().err
    assert look_at(f"a{suffix}", FileFormat(first_row=2)).texts[1:][-6:] == REMARKS


def test_the_header_rows_can_be_stated():
    saved("a.csv", as_csv([["id", "v1"], ["Number", "Remark"], ["count", "words"], *enumerate(REMARKS)]))
    assert read_table("a.csv", {"Remark": ""}, FileFormat(header_row=2, first_row=4)).values("Remark") == REMARKS
    assert look_at("a.csv", FileFormat(header_row=0, first_row=4)).table.values("column 2") == REMARKS
    with pytest.raises(InputError, match="header_row"):
        read_table("a.csv", {}, FileFormat(header_row=30))


@pytest.mark.parametrize(
    ("columns", "could_be"),
    [
        ({"Abstract": 1, "References": 5}, ["References", "Abstract"]),
        ({"Review Text": 0, "Developer Reply Text": 2}, ["Developer Reply Text", "Review Text"]),
        ({"Likes": 1, "Dislikes": 1}, ["Likes", "Dislikes"]),
        ({"Subject": 1, "Body": 4}, ["Body"]),
        ({"text": 1, "Reply": 4}, ["text"]),
        ({"What would you tell us about the crossing?": 1}, ["What would you tell us about the crossing?"]),
        ({"Please tell us anything else about it.": 1}, ["Please tell us anything else about it."]),
    ],
)
def test_the_text_is_taken_only_where_no_other_column_could_be(columns, could_be):
    rows = [
        {"Author(s) ID": f"{n}; 9", "Name": f"Anna Ek{'a' * n}", "Sent": f"2025/03/1{n} 9:10 AM", "DOI": f"10.1/{n}"}
        | {name: " ".join([one] * times) or one.split()[1] for name, times in columns.items()}
        for n, one in enumerate(REMARKS)
    ]
    look = look_at(write_csv("a.csv", rows))
    assert look.could_be_the_text == could_be and look.text_columns == (could_be if len(could_be) == 1 else [])
    assert look.id_column == "DOI"
    guessing.require_a_header(look.table)


def test_a_first_row_like_the_others_is_no_header():
    for rows in ([[one] for one in REMARKS], [[n, one, "bad"] for n, one in enumerate(REMARKS)]):
        with pytest.raises(InputError, match="seems to have no header"):
            guessing.require_a_header(look_at(saved("a.csv", as_csv(rows))).table)


CODED = [["Delay", "Crew (cabin, deck)"], ["Crew (cabin, deck)"], ["Delay"], ["Food"], ["Delay", "Food"], []]
TAGS = ["Crew (cabin, deck)", "Delay", "Food"]


@pytest.mark.parametrize(
    "rows",
    [
        *(
            [["Remark", "Labels"], *([one, separator.join(tags)] for one, tags in zip(REMARKS, CODED, strict=True))]
            for separator in (", ", ";", "|", "\n")
        ),
        [
            ["Labels", "Remark", "Labels"],
            *([(*t, "")[0], one, (*t, "", "")[1]] for one, t in zip(REMARKS, CODED, strict=True)),
        ],
        [["Remark", "Label"], *([one, tag] for one, tags in zip(REMARKS, CODED, strict=True) for tag in tags or [""])],
        [
            ["Remark", *TAGS],
            *([one, *(tag * (tag in t) for tag in TAGS)] for one, t in zip(REMARKS[:5], CODED, strict=False)),
        ],
    ],
    ids=["commas", "semicolons", "bars", "lines", "repeated columns", "a row each", "boxes with their names"],
)
def test_tags_are_the_same_however_they_are_laid_out(rows):
    expected = {one: "; ".join(sorted(tags)) or None for one, tags in zip(REMARKS, CODED, strict=True)}
    workbook("a.xlsx", rows=rows)
    for name in (saved("a.csv", as_csv(rows)), "a.xlsx"):
        assert tags_of(name) == [expected[text] for text in look_at(name).texts]


def test_rows_that_their_context_tells_apart_keep_their_own_tags():
    rows = [["Title", "text", "label"], ["A", "No abstract", "Delay"], ["B", "No abstract", "Food"]]
    assert tags_of(saved("a.csv", as_csv(rows)), context_columns=["Title"]) == ["Delay", "Food"]


def test_one_of_the_repeated_columns_of_labels_is_gold_too(project, encoder):
    saved("pool.csv", as_csv([["text", "label", "label"], *([row["text"], row["label"], ""] for row in project.rows)]))
    for key in ("context_columns", "llm_columns"):
        project.fit(f"--data.{key}", '["label (2)"]', code=2)
    project.imfl("init", "pool.csv", "--instruction", "Which?", "--encoder", encoder)
    assert "label (2)" not in Path("imfl.yaml").read_text()
    project.fit()
    assert "label (2) (input)" in project.export("--all")[0]
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    project.imfl("import", "run", "--input", "out.csv")
    assert project.status()["other_answers"]["corrections"] == 0


@pytest.mark.parametrize(
    ("above", "extra"),
    [
        ([], "app;urgent"),
        ([], "a|b"),
        ([], "One\n| a | b |\n| --- | --- |"),
        ([], "Hello\nI paid 1,200 euros"),
        ([["# Exported"], ["# Filter: all", " open"]], "x"),
        ([["Remarks"], []], ""),
        ([["", "About it", ""]], "x"),
    ],
)
def test_neither_other_cells_nor_lines_above_are_taken_for_the_header(above, extra):
    rows = [["text", "more", "rest"], *([one, extra, extra and "x"] for one in REMARKS)]
    with Path("a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([*above, *rows])
    assert look_at("a.csv").texts == REMARKS


def test_a_note_in_the_margin_is_no_header():
    workbook("a.xlsx", rows=[["Remark"], *([one] for one in REMARKS), ["Late", "twice?"], ["Cold"]])
    with pytest.raises(InputError, match="row 8 has 2 cells"):
        look_at("a.xlsx")


def test_stray_quotes_are_seen_beside_a_cell_that_has_several_lines():
    lines = ["id,text", '0,"Dear Ek', 'Thanks"', '1,"It was', "", "2,late", '3,by 2"', "4,fine"]
    with pytest.raises(InputError, match="row 3: quotation marks join"):
        look_at(saved("a.csv", "\n".join(lines)))


def test_a_comma_in_a_label_makes_no_tags():
    labels = ["Yes", "Yes, often", "No", "Yes, often", "No", "Yes"]
    look = look_at(saved("a.csv", as_csv([["text", "label"], *zip(REMARKS, labels, strict=True)])))
    assert guessing.labels_found(look.table, "label", look.kind) == ["No", "Yes", "Yes, often"]


@pytest.mark.parametrize(
    ("box", "marks", "status", "states"),
    [
        ("topic___{}", "01", "coding_complete", "02"),
        ("Topic (choice={})", ["Unchecked", "Checked"], "Complete?", ["Incomplete", "Complete"]),
    ],
)
def test_unticked_boxes_say_no_only_in_a_complete_record(box, marks, status, states):
    ticks = [(1, 0, 1), (1, 1, 0), (0, 0, 1), (0, 0, 0)]
    rows = [[one, marks[a], marks[b], states[done]] for one, (a, b, done) in zip(REMARKS, ticks, strict=False)]
    first, second = map(box.format, "ab")
    saved("a.csv", as_csv([["comment", first, second, status], *rows]))
    assert tags_of("a.csv") == [first, f"{first}; {second}", "none", None]


POSTS = [{"id": number, "body": one} for number, one in enumerate(REMARKS)]
USERS = [{"id": 7, "name": "Ek"}]


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.json", json.dumps({"users": USERS, "posts": POSTS, "next": None}), "body"),
        ("a.json", json.dumps({"id": 1, "name": "Friends of the ferry", "posts": POSTS}), "body"),
        ("a.json", json.dumps({"data": {"children": [{"data": post} for post in POSTS]}}), "data.body"),
        ("a.json", json.dumps([{"page": n, "posts": POSTS[n : n + 3]} for n in (0, 3)]), "body"),
        ("a.jsonl", "\n".join(json.dumps({"posts": POSTS[n : n + 2], "users": USERS}) for n in (0, 2, 4)), "body"),
        ("a.jsonl", "\n".join(json.dumps(post | {"seen_by": USERS * 30}) for post in POSTS), "body"),
        (
            "a.json",
            json.dumps({"hits": {"hits": [{"_id": "x y z", "_source": post} for post in POSTS]}}),
            "_source.body",
        ),
        ("a.txt", "\n".join(json.dumps({"by": {"post": post}}) for post in POSTS), "by.post.body"),
        ("a.json", json.dumps({"chats": [{"name": f"Deck {n}", "posts": POSTS[n : n + 3]} for n in (0, 3)]}), "body"),
        ("a.js", f"window.archive.part0 = {json.dumps([{'post': post} for post in POSTS], indent=1)};", "post.body"),
        ("a.json", json.dumps([{"text": [one[:4], {"type": "bold", "text": one[4:]}, ""]} for one in REMARKS]), "text"),
    ],
)
def test_the_texts_are_found_in_wrapped_nested_and_styled_json(name, content, column):
    look = look_at(saved(name, content))
    assert (look.text_columns, look.texts) == ([column], REMARKS)
    assert read_table(name, {column: "", look.id_column or column: ""}).values(column) == REMARKS


def test_of_two_lists_of_texts_one_must_be_named():
    saved("a.json", json.dumps({"open": POSTS[:3], "closed": POSTS[3:]}))
    with pytest.raises(InputError, match="several lists that could be meant: 'open', 'closed'"):
        read_table("a.json", {"body": ""})
    assert read_table("a.json", {"body": ""}, FileFormat(worksheet="closed")).values("body") == REMARKS[3:]


def test_a_nested_field_is_a_column_and_its_record_is_no_text():
    parquet.write_table(pyarrow.Table.from_pylist([{"source": post} for post in POSTS]), "a.parquet")
    assert read_table("a.parquet", {}).values("Source.Body") == REMARKS
    with pytest.raises(InputError, match=r"'source' holds fields.*'source\.body'"):
        look_at("a.parquet", text_column=["source"])


@pytest.mark.parametrize(("name", "write"), [("a.sav", pyreadstat.write_sav), ("a.dta", pyreadstat.write_dta)])
def test_statistics_files_give_their_value_labels(name, write):
    cases = pandas.DataFrame({"id": range(6), "remark": REMARKS, "label": [1, 2, 1, None, 2, 3]})
    write(cases, name, variable_value_labels={"label": {1: "bad", 2: "good"}})
    look = look_at(name)
    assert look.texts == REMARKS and look.table.values("id") == list("012345")
    assert look.table.values("label") == ["bad", "good", "bad", "", "good", "3"]


def test_a_parquet_files_class_numbers_are_their_names():
    names = datasets.ClassLabel(names=["bad", "good"])
    features = datasets.Features(text=datasets.Value("string"), label=names, tags=datasets.List(names))
    cells = {"text": REMARKS[:3], "label": [1, -1, 0], "tags": [[0, 1], [], [1]]}
    datasets.Dataset.from_dict(cells, features).to_parquet("a.parquet")
    assert read_table("a.parquet", {}).values("label") == ["good", "", "bad"]
    assert tags_of("a.parquet", label_column="tags") == ["bad; good", "none", "good"]


def test_a_taxonomys_paths_are_labels_in_every_form_of_export():
    paths = [["Cabin", "Other"], ["Deck", "Other"], ["Deck"]]
    answers = [{"taxonomy": [path]} for path in paths]
    tasks = [
        {"data": {"text": one}, "annotations": [{"result": [{"from_name": "topic", "value": answer}]}]}
        for one, answer in zip(REMARKS, answers, strict=False)
    ]
    flat = [
        {"annotation_id": 1, "lead_time": 2, "text": one, "topic": [a]}
        for one, a in zip(REMARKS, answers, strict=False)
    ]
    in_cells = write_csv("a.csv", [row | {"topic": json.dumps(row["topic"])} for row in flat])
    for name in (saved("a.json", json.dumps(tasks)), saved("min.json", json.dumps(flat)), in_cells):
        look = look_at(name)
        task = Classification("Which?", guessing.labels_found(look.table, look.label_column, look.kind))
        assert task.gold(look.table, look.label_column, look.texts) == ["Cabin > Other", "Deck > Other", "Deck"]


def test_several_right_answers_are_refused():
    rows = [{"text": "Decks?", "answers": ["two", "two"]}, {"text": "Funnels?", "answers": ["one", "1"]}]
    table = read_table(saved("a.json", json.dumps(rows)), {})
    with pytest.raises(InputError, match="row 2 lists several answers in 'answers': 'one', '1'"):
        FreeText("Answer.").gold(table, "answers", table.values("text"))
    table = read_table(saved("a.json", json.dumps(rows[:1])), {})
    assert FreeText("Answer.").gold(table, "answers", table.values("text")) == ["two"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1250", ["Prom odpłynął bez nas", "Załoga była miła", "Proszę o zwrot pieniędzy"]),
        ("cp1251", ["Паром ушёл без нас", "Команда была очень приветливой"]),
        ("cp1252", ["Le bateau était à l'heure", "Très bon café, 5 €"]),
        ("cp1253", ["Το πλοίο έφυγε χωρίς εμάς", "Το πλήρωμα ήταν ευγενικό"]),  # noqa: RUF001
        ("cp932", ["フェリーは定刻に出発しました", "船室はとても清潔でした"]),
    ],
)
def test_a_files_encoding_is_found(encoding, texts):
    assert look_at(saved("a.csv", as_csv([["id", "text"], *enumerate(texts)]).encode(encoding))).texts == texts


@pytest.mark.parametrize("line", ["{text}", "{number},{text}", "{text},", "{number};{text};bad"])
@pytest.mark.parametrize("last", [16, 70])
def test_two_stray_quotes_swallow_no_rows(line, last):
    texts = [f"crossing {number} was fine" for number in range(100)]
    texts[10] = '"' + texts[10]
    texts[last] += ' by 2"'
    header = line.format(number="id", text="text").replace("text,", "text,label")
    saved("a.csv", "\n".join([header, *(line.format(number=number, text=one) for number, one in enumerate(texts))]))
    with pytest.raises(InputError, match="row 12: quotation marks join"):
        read_table("a.csv", {"text": ""})
    assert read_table("a.csv", {"text": ""}, FileFormat(quotes="none")).values("text") == texts
    assert len(read_table("a.csv", {"text": ""}, FileFormat(quotes="standard")).rows) == 110 - last


@pytest.mark.parametrize("seed", range(40))
def test_letters_in_a_properly_quoted_file_are_never_taken_for_rows(seed):
    rng = random.Random(seed)
    lines = ["Hello,", "Dear Ek, dear Oja,", "Thanks, Al", "", *REMARKS]
    letters = ["\n".join(rng.choices(lines, k=rng.randint(1, 5))).strip() or "Hi" for _ in range(rng.randint(1, 30))]
    rows = [[letter, rng.choice(["", "bad"])][: 1 + seed % 2] for letter in letters]
    content = as_csv([["text", "label"][: 1 + seed % 2], *rows], sep=rng.choice(",;\t"))
    assert look_at(saved("a.csv", content)).texts == letters


def test_an_output_is_the_users_file_with_columns_added(project):
    project.fit()
    texts = [row["text"] for row in project.rows[:3]]
    theirs = [["", "text", "Seen", "Seen"], *([str(number), text, "1,5", "b"] for number, text in enumerate(texts))]
    saved("in.csv", as_csv(theirs, sep=";"))
    project.imfl("predict", "run", "--input", "in.csv", "--output", "out.csv")
    assert [line.split(";")[:4] for line in Path("out.csv").read_text().splitlines()] == theirs
    project.imfl("import", "run", "--input", "out.csv")

    book = workbook("in.xlsx", rows=[["Tickets"], [], ["text", "number"], *([text, 7] for text in texts)])
    book["rows"]["A4"].hyperlink = "https://example.org/a?b=1&c=2"
    book["rows"]["B6"].hyperlink = "https://example.org/7"
    book.save("in.xlsx")
    project.imfl("predict", "run", "--input", "in.xlsx", "--output", "out.xlsx")
    cells = (cell for row in openpyxl.load_workbook("out.xlsx").active for cell in row if cell.hyperlink)
    assert [(cell.coordinate, cell.value, cell.hyperlink.target) for cell in cells] == [
        ("A2", texts[0], "https://example.org/a?b=1&c=2"),
        ("B4", 7, "https://example.org/7"),
    ]

    kinds = {"label": datasets.ClassLabel(names=["bad", "good"]), "n": datasets.Value("int8")}
    kinds |= {"share": datasets.Value("float32"), "text": datasets.Value("large_string")}
    cells = {"label": [1, -1, 0], "n": [1, None, 3], "share": [0.1, float("inf"), 1], "text": texts}
    datasets.Dataset.from_dict(cells, datasets.Features(kinds)).to_parquet("in.parquet")
    project.imfl("predict", "run", "--input", "in.parquet", "--output", "out.parquet")
    assert parquet.read_table("out.parquet").select(list(cells)) == parquet.read_table("in.parquet")
    assert read_table("out.parquet", {}).values("label") == ["good", "", "bad"]


def test_a_certified_file_and_an_export_of_all_rows_keep_the_pools_separator(project):
    write_csv("pool.csv", project.rows, delimiter=";")
    project.fit()
    project.imfl("certify", "run", "--accuracy", 0.8, "--output", "final.csv")
    project.imfl("export", "run", "--all", "--output", "all.csv")
    assert all(Path(name).read_text().startswith("id;text;label;") for name in ("final.csv", "all.csv"))


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_init_shows_what_it_read_and_takes_changes(project, encoder, monkeypatch):
    rows = [["No", "Ref", "Likes", "Dislikes", "Mood"], ["", "", "What was good?", "What was bad?", ""]]
    rows += [[n, f"r{n}", f"The soup was hot {n}", one, ["bad", "good", ""][n % 3]] for n, one in enumerate(REMARKS)]
    workbook("a.xlsx", May=rows[:5], June=rows)
    typed = ["May", "worksheet", "June", "first row", "x", "first row", "3", "id", "Nope", "id", "Ref", "label", "Mood"]
    monkeypatch.setattr("sys.stdin", Terminal("\n".join([*typed, "", "Dilsikes", "Dislikes", "How was it?"])))
    project.imfl("init", "a.xlsx", "--encoder", encoder)
    assert "text?  'Likes'" in project.err and "Type the row's number" in project.err
    assert "no column 'Nope'" in project.err
    last = project.err.rpartition("a.xlsx, 'June': 6 rows, from row 3")[2]
    assert all(line in last for line in ("id     'Ref'", "text   'Dislikes'", "label  'Mood'", "'r0', 'r1', 'r2'"))
    project.imfl("plan", "--config", "imfl.yaml")
    assert "6 texts in the pool" in project.out and "Initial labels: 4" in project.out and "r0  'The f" in project.out


def test_init_with_nobody_to_ask_names_the_flag(project, encoder, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    flags = ["--instruction", "Which?", "--labels", "a,b", "--encoder", encoder]
    project.imfl("init", write_csv("a.csv", [{"Likes": one, "Dislikes": one} for one in REMARKS]), *flags, code=2)
    assert "--text_column" in project.err and not Path("imfl.yaml").exists()
    project.imfl("init", saved("b.csv", as_csv(list(enumerate(REMARKS)))), *flags, code=2)
    assert "`--header_row` to 0" in project.err
    project.imfl("init", "b.csv", *flags, "--header_row", 0)
    project.imfl("plan", "--config", "imfl.yaml")
    assert "6 texts in the pool" in project.out


@pytest.mark.parametrize(
    ("above", "stated"),
    [([["id", "text", "label"], ["No", "Remark", "Mood"]], {"first_row": 3}), ([], {"header_row": 0})],
)
def test_results_stand_beside_the_rows_that_the_run_read(project, encoder, above, stated):
    text, label = ("text", "label") if above else ("column 2", "column 3")
    saved("mine.csv", as_csv([*above, *(list(row.values()) for row in project.rows)]))
    data = {"text_column": text, "encoder": encoder, **stated}
    config = {"data": data, "model": "EmbeddingProbe", "budget": {"human": 30, "llm": 0, "rounds": 1}}
    mine = Project("mine.csv", "Which?", LABELS, run_dir="run", config=config)
    mine.fit(expert=label_of)
    table = mine.certify(1, expert=label_of).table
    assert len(table) == 120 and list(table["final_label"]) == list(table[label])
    assert list(mine.predict("mine.csv")[text])[-120:] == [row["text"] for row in project.rows]
