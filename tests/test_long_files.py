import os
import random
import threading
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Item
from imfl_pl.pool import pool
from imfl_pl.tables.read import read_table
from imfl_pl.tables.spool import Batches
from imfl_pl.tables.typed import Number, Typed
from imfl_pl.tables.write import SUFFIXES, write_table
from tests.conftest import make_rows, read_csv, write_csv


@pytest.fixture
def few_at_once(monkeypatch):
    return lambda: monkeypatch.setattr("imfl_pl.tables.spool.ROWS_AT_ONCE", 7)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_is_the_same_in_batches(tmp_path, few_at_once, suffix):
    rows = [[f"two\nlines {n}" + "\u00e9" * (n == 29), None if n < 20 else n + 0.5] for n in range(30)]
    write_table(whole := tmp_path / f"whole{suffix}", ["text", "number"], rows)
    expected = read_table(whole, {"text": ""})
    few_at_once()
    streamed = tmp_path / f"streamed{suffix}"
    assert write_table(streamed, ["text", "number"], iter(rows)) == 30
    found = read_table(streamed, {"text": ""})
    assert (found.rows, found.numbers) == (expected.rows, expected.numbers) and found.values("number")[-1] == "29.5"


def test_a_mapped_pool_gives_the_same_run_and_is_read_once(project, few_at_once, monkeypatch):
    rows = [*project.rows, *project.rows[:3], {"id": "blank", "text": "", "label": ""}]
    rows[0] = rows[0] | {"label": ""}  # its duplicate has the label
    write_csv("pool.csv", rows)

    def results(run):
        project.fit(run=run)
        project.imfl("predict", run, "--input", "pool.csv", "--output", "out.csv")
        predicted = [(row["id"], row["prediction"]) for row in read_csv("out.csv")]
        return project.status(run)["rounds"], project.export("--all", run=run), predicted

    expected = results("held")
    few_at_once()
    assert results("mapped") == expected
    written = Path("mapped/pool.arrow").stat().st_mtime_ns
    with monkeypatch.context() as patch:
        patch.delattr("imfl_pl.pool.cache.read_long")
        project.fit(run="mapped")
    assert Path("mapped/pool.arrow").stat().st_mtime_ns == written
    for path in Path(os.environ["IMFL_CACHE_DIR"]).glob("pool-*.arrow"):
        path.unlink()
        path.write_bytes(b"damaged")
    project.fit(run="mapped")
    write_csv("pool.csv", rows + make_rows(5, seed=1))
    project.fit(run="mapped")
    assert len(project.export("--all", run="mapped")) == len(rows) + 5


def test_a_clash_of_ids_is_found_across_batches(project, few_at_once):
    few_at_once()
    write_csv("pool.csv", [*project.rows, project.rows[2] | {"text": "another"}])
    project.fit("--data.id_column", "id", code=2)
    assert "row 122 has the id 'r0n2', as row 4 does" in project.err


def test_a_large_pools_sample_follows_the_ids_and_the_seed(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_DRAWN_BY_ID", 10)
    items = [Item(f"id{n}", f"text {n}") for n in range(2000)]
    sample = pool.Pool(items).sample(200, seed=0)
    assert pool.Pool(random.Random(0).sample(items, len(items))).sample(200, seed=0) == sample
    assert 5 < len(set(sample) & set(pool.Pool(items).sample(200, seed=1))) < 40
    assert 70 < len(set(sample) & set(items[:1000])) < 130


def test_an_interrupted_embedding_pass_goes_on_where_it_stopped(encoder, monkeypatch):
    texts, encoded, encode = [row["text"] for row in make_rows(700, seed=77)], [], Embedder._encode

    def until_the_third_batch(self, batch):
        encoded.append(len(batch))
        if len(encoded) == 3:
            raise KeyboardInterrupt
        return encode(self, batch)

    monkeypatch.setattr(Embedder, "_encode", until_the_third_batch)
    with pytest.raises(KeyboardInterrupt):
        Embedder(encoder).embed(texts)
    assert len(Embedder(encoder).embed(texts)) == 700 and encoded == [256, 256, 188, 188]


LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.decimals(), st.uuids()),
    *(st.dates(), st.times(), st.timedeltas(), st.integers().map(lambda number: Number(f"{number}.10"))),
    st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)),
    st.floats(0, 4e9).map(lambda seconds: datetime.fromtimestamp(seconds, ZoneInfo("Europe/Berlin"))),
)
VALUES = st.recursive(LEAVES, lambda parts: st.lists(parts) | st.dictionaries(st.text(), parts), max_leaves=8)


def exactly(value):
    """Equality would take 1 for 1.0, a Number for its text, and one time zone for another."""
    if isinstance(value, Typed):
        return "typed", str(value), exactly(value.value), value.number_format
    if isinstance(value, list | dict):
        return [exactly(part) for part in value], isinstance(value, dict) and exactly(list(value.values()))
    return type(value), str(value), getattr(value, "tzinfo", None)


@settings(max_examples=100, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(VALUES | st.builds(Typed, st.text(), VALUES, st.none() | st.text()), max_size=4), max_size=3))
def test_spilled_cells_come_back_with_their_types(batches):
    spilled = Batches([])
    for batch in [*batches, []]:
        spilled.append(batch)
    assert exactly(list(spilled)) == exactly(list(spilled)) == exactly([[], *batches, []])


def test_a_spilled_cell_that_no_file_holds_comes_back_as_its_text():
    cell = threading.Lock()  # which cannot be pickled, as a data set's sound cannot
    spilled = Batches([{"sounds": [cell]}])
    spilled.append([])
    assert next(iter(spilled)) == [{"sounds": [str(cell)]}]


def test_half_an_emoji_in_a_list_does_not_stop_a_long_file(tmp_path, few_at_once):
    few_at_once()
    (path := tmp_path / "pool.jsonl").write_text('{"text": "a", "options": ["b", "\\ud83d"]}\n' * 20)
    table = read_table(path, {"text": ""})
    assert [table.parts(row, "options") for row in range(20)] == [["b", "\ufffd"]] * 20
