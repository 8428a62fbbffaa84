"""Opening the archives of run folders that released versions wrote, and comparing them with what those said."""

import os
import tarfile
from pathlib import Path

import pytest

from tests.conftest import read_csv

TABLES = ["settings", "questions", "answers", "requests", "replies", "closed_rounds", "fits"]


def unpack(name, project):
    """The `project` fixture restores the working directory."""
    with tarfile.open(Path(__file__).parent / name / "project.tar.xz") as archive:
        archive.extractall(filter="data")
    os.chdir("project")
    return project


def files(run):
    """The -shm file is SQLite's index of the log, which any reader rebuilds."""
    return {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file() and path.suffix != ".sqlite-shm"}


def contents(project, run):
    with project.ledger(run) as ledger:
        return ledger.format, {table: ledger._rows(f"SELECT * FROM main.{table}") for table in TABLES}


def has(now, then):
    """Whether all that was said then is said still. New keys and columns may stand beside it."""
    if isinstance(then, dict):
        return all(key in now and has(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(has, now, then)) if isinstance(then, list) else now == then


def keeps_every_row(after, before):
    """A row may have gained columns."""
    return all(
        [new[: len(row)] for row, new in zip(rows, after[table], strict=False)] == rows
        for table, rows in before.items()
    )


def assert_answers_as_it_did(project, name):
    """Only where the judge had overruled the LLM does an export now give another `label`, which is the judge's."""
    then = read_csv(f"said/{name}-export.csv")
    for row in (row for row in then if row["source"] == "llm" and row["fused_label"]):
        row |= {column: row["fused_label"] for column in ("label", "exported_label") if column in row}
    assert has(project.export("--all", run=f"runs/{name}"), then)
    if (predictions := Path(f"said/{name}-predictions.csv")).exists():
        project.imfl("predict", f"runs/{name}", "--input", "new.csv", "--output", "out.csv")
        now = [(row["prediction"], float(row["confidence"])) for row in read_csv("out.csv")]
        expected = [(row["prediction"], float(row["confidence"])) for row in read_csv(predictions)]
        assert now == [(label, pytest.approx(sure, abs=1e-4)) for label, sure in expected]
