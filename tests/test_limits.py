"""Limits count what a file expands to."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from benchmarks import limits, oversized
from imfl_pl.errors import InputError
from imfl_pl.tables import data_sets, expansion, spool, workbook_reader
from imfl_pl.tables.read import read_like, read_long, read_table
from imfl_pl.tables.table import FileFormat, OverLimit
from tests.test_quick_check import IN_TURN

QUICKLY_WRITTEN = {
    oversized.parquet_dictionary: "4,500,000,000 bytes, over the limit of 1,073,741,824",
    oversized.parquet_dictionary_in_a_list: "4,500,000,000 bytes",
    oversized.parquet_run_of_rows: "over the limit of 100,000,000 for a file of its size",
    oversized.parquet_run_in_a_list: "for a file of its size",
    oversized.xlsx_shared_string: "for a file of its size",
    oversized.xlsx_empty_cells: "for a file of its size",
    oversized.xlsx_entities: "document type",
    oversized.csv_short_rows: "for a file of its size",
}
TEXT = "so long " * 1000


@pytest.fixture
def low_limit(monkeypatch):
    """A file may expand to a megabyte."""
    monkeypatch.setattr(expansion, "ALWAYS_READ", 10**6)
    monkeypatch.setattr(expansion, "MOST_TIMES", 1)


@pytest.mark.parametrize("writer", QUICKLY_WRITTEN)
def test_a_small_file_that_expands_is_refused(tmp_path, writer):
    path = oversized.written(writer, tmp_path)
    assert path.stat().st_size < 500_000
    with pytest.raises(OverLimit, match=f"{path.name}.*{QUICKLY_WRITTEN[writer]}"):
        read_long(path, {"text": ""})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("writer", oversized.WRITERS)
def test_every_oversized_file_is_refused_under_a_cap_on_memory(tmp_path, writer):
    path = oversized.written(writer, tmp_path)
    refusal = limits.refusal(["init", str(path), "--output", str(tmp_path / "imfl.yaml")])
    path.unlink()
    assert "limit" in refusal.message


@pytest.mark.parametrize(
    ("cell", "kind", "options"),
    [
        (TEXT, pyarrow.string(), {}),
        (TEXT, pyarrow.large_string(), {}),
        (TEXT, pyarrow.string_view(), {}),
        (TEXT, pyarrow.dictionary(pyarrow.int8(), pyarrow.string()), {}),
        (json.dumps(TEXT), pyarrow.json_(), {}),
        (TEXT.encode(), pyarrow.binary(len(TEXT)), {}),
        (["a", None, TEXT], pyarrow.list_(pyarrow.string()), {}),
        ([TEXT], pyarrow.list_(pyarrow.string(), 1), {}),
        ({"n": 1, "body": [TEXT]}, None, {}),
        ([("body", TEXT)], pyarrow.map_(pyarrow.string(), pyarrow.string()), {}),
        (TEXT, pyarrow.string(), {"use_dictionary": False}),
        (TEXT, pyarrow.string(), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (TEXT, pyarrow.string(), {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}),
        (TEXT, pyarrow.string(), {"version": "1.0", "row_group_size": 30}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_parquet_is_measured_in_every_type_and_encoding(tmp_path, low_limit, cell, kind, options):
    def write(count):
        table = pyarrow.table({"text": ["a"] * count, "other": pyarrow.array([cell] * count, kind)})
        parquet.write_table(table, tmp_path / "a.parquet", compression="zstd", **options)

    write(90)
    assert len(read_table(tmp_path / "a.parquet", {"text": ""}).rows) == 90
    write(130)
    with pytest.raises(OverLimit, match="over the limit of 1,000,000"):
        read_table(tmp_path / "a.parquet", {"text": ""})


def test_a_file_may_expand_in_proportion_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_READ", 0)
    texts = [f"ticket {number}" for number in range(5000)]
    parquet.write_table(
        pyarrow.table({"text": texts, "prompt": ["Answer briefly. " * 50] * 5000}), tmp_path / "a.parquet"
    )
    assert read_table(tmp_path / "a.parquet", {"text": ""}).values("text") == texts


@pytest.mark.parametrize(
    ("name", "start", "part", "count", "end", "message"),
    [
        ("a.txt", "a\r\nb\r\n", "x", 10_000_001, "", "line 3 is over the limit of 10,000,000 characters"),
        ("a.txt", "a\r", "x", 1_000_001, "", "row 2: column 'text' holds 1,000,001 characters"),
        ("a.csv", "text,", "x", 1_000_001, "\na,b\n", "row 1: the header holds 1,000,001 characters"),
        ("a.csv", 'text,n\na,1\n"', "a line of a long cell\n", 50_000, '",2\n', "row 3: .* limit of 1,000,000"),
        ("a.csv", "text,n\na,1\n", ",", 20_000, "\n", "row 3 has over 2,000 columns"),
        ("a.csv", "text\n", "\n", 20_000_000, "", "20,000,001 lines, over the limit"),
        ("a.jsonl", '{"text": "a"}\n{"text": [', "1,", 5_000_000, "1]}", "line 2 is over the limit"),
        ("a.json", '[{"text": [', "1,", 20_000_000, "1]}]", "limit of 20,000,000 for one JSON document"),
    ],
)
def test_a_huge_line_or_cell_is_refused_with_its_place(tmp_path, name, start, part, count, end, message):
    (tmp_path / name).write_bytes((start + part * count + end).encode())
    with pytest.raises(OverLimit, match=message):
        read_long(tmp_path / name, {"text": ""})


def test_long_cells_and_a_long_json_line_within_the_limits_are_read(tmp_path):
    texts = [f"{number:07}" + "x" * 999_993 for number in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["text", *texts]))
    (tmp_path / "a.jsonl").write_text(json.dumps([{"text": text} for text in texts]))
    for name in ("a.csv", "a.jsonl"):
        table = read_long(tmp_path / name, {"text": ""})
        assert table.is_long and table.whole().values("text") == texts


def test_a_stray_quote_in_a_long_tsv_is_still_read_as_text(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tn\n"so he said\t0\n' + f"{TEXT}\t1\n" * 1400)
    assert read_table(tmp_path / "a.tsv", {"text": ""}).values("text")[:2] == ['"so he said', TEXT.strip()]


def test_cells_that_json_leaves_out_count(tmp_path, low_limit, monkeypatch):
    by_column = {"text": dict.fromkeys(range(200), "a")} | {f"c{number}": {} for number in range(500)}
    (tmp_path / "a.json").write_text(json.dumps(by_column))
    with pytest.raises(OverLimit, match="expands"):
        read_long(tmp_path / "a.json", {"text": ""})
    monkeypatch.setattr(spool, "ROWS_AT_ONCE", 100)
    (tmp_path / "a.jsonl").write_text("".join(f'{{"text": "a", "c{number}": 1}}\n' for number in range(600)))
    with pytest.raises(OverLimit, match="expands"):
        read_long(tmp_path / "a.jsonl", {"text": ""})


def test_a_workbook_is_refused_for_what_is_parsed_and_not_for_its_pictures(tmp_path, low_limit):
    path = tmp_path / "a.xlsx"
    oversized.write_xlsx(path, ['<row><c/><c t="s"><v>3</v></c></row>'])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/logo.svg", "<!DOCTYPE svg><svg>" + "<g/>" * 10**6 + "</svg>")
    assert read_table(path, {"text": ""}).values("text") == ["a"]
    for method, styles, message in [
        (zipfile.ZIP_DEFLATED, "<xf/>" * 20_000, "expands"),
        (zipfile.ZIP_BZIP2, "", "method"),
    ]:
        oversized.write_xlsx(path, [])
        with zipfile.ZipFile(path, "a", method) as archive:
            archive.writestr("xl/styles.xml", f"<styleSheet>{styles}</styleSheet>")
        with pytest.raises(OverLimit, match=message):
            read_long(path, {"text": ""})


def test_row_numbers_that_go_back_add_no_blank_rows(tmp_path):
    rows = [f'<row r="{number}"><c/><c t="s"><v>3</v></c></row>' for number in (1000, 2) * 50]
    oversized.write_xlsx(tmp_path / "a.xlsx", rows)
    assert read_long(tmp_path / "a.xlsx", {"text": ""}).blank_rows == 998


def test_a_file_over_a_limit_is_not_read_again_in_another_format(tmp_path, low_limit, monkeypatch):
    loads, load = [], workbook_reader._load
    monkeypatch.setattr(workbook_reader, "_load", lambda *given: loads.append(given) or load(*given))
    with pytest.raises(OverLimit):
        read_like(oversized.written(oversized.xlsx_shared_string, tmp_path), {"text": ""}, FileFormat(separator=";"))
    assert len(loads) == 1


def test_a_file_that_outgrows_the_memory_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(data_sets, "from_records", lambda *_: pyarrow.allocate_buffer(2**60))
    parquet.write_table(pyarrow.table({"text": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet does not fit in the memory"):
        read_long(tmp_path / "a.parquet", {})


def test_no_command_loads_torch_for_an_input_over_a_limit(project):
    project.fit("--budget.rounds", 1)
    file = oversized.written(oversized.parquet_dictionary, Path()).name
    commands = limits.commands_that_read(file)
    for key in ("data.initial_labels", "annotation.llm.path"):
        commands.append(["fit", "--config", "config.yaml", f"--{key}", file])
    commands.append(["fit", "--config", "config.yaml", "--data.test_fraction", "null", "--data.test", file])
    for count in (1001, 6000):
        Path(f"{count}.yaml").write_text(json.dumps({"data": {"task": {"labels": [f"l{n}" for n in range(count)]}}}))
        commands.append(["plan", "--config", "config.yaml", "--config", f"{count}.yaml", "--data.pool", "owner/name"])
    commands += [one for own in limits.commands_with_many_labels(1001).values() for one in own]
    ended = subprocess.run([sys.executable, "-c", IN_TURN, json.dumps(commands)], capture_output=True, text=True)
    assert not ended.returncode, ended.stderr
    assert ended.stderr.count("4,500,000,000 bytes") == 9
    assert ended.stderr.count("1,001 labels, over the limit of 1,000") == 5
    assert ended.stderr.count("column 'label' has more different values than the limit") == 2
    assert ended.stderr.count("6000.yaml, line 1 starts a list") == 1
