"""The ledger's file on shared disks, after a kill, and between processes."""

import contextlib
import errno
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from imfl_pl.items import Item
from imfl_pl.ledger import locks, store
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from tests.conftest import read_csv
from tests.test_run_folder import as_a_user

KILLED_WITH_A_LOG = """
ledger.execute("PRAGMA journal_mode = WAL")
ledger.execute("INSERT INTO settings VALUES (NULL, CURRENT_TIMESTAMP, 'only in the log', '7')")
"""
KILLED_IN_A_WRITE = """
ledger.execute("PRAGMA cache_size = 1")
ledger.execute("BEGIN")
for _ in range(500):
    ledger.execute("INSERT INTO answers (question, label, annotator, note, prompt, reply, undo) "
                   "VALUES (1, 'never saved', 'Ana', '', hex(zeroblob(500)), '', 0)")
"""


def kill_after(statements):
    opening = "import os, sqlite3\nledger = sqlite3.connect('run/ledger.sqlite', isolation_level=None)"
    subprocess.run([sys.executable, "-c", f"{opening}{statements}os._exit(0)"], check=True)


def journal_mode():
    with contextlib.closing(sqlite3.connect("run/ledger.sqlite")) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


def save(ledger, *texts):
    ledger.add_labels([(Item(text, text), "billing", "") for text in texts], "found", 0, "Ana")


@pytest.fixture
def done(project):
    project.config["budget"]["rounds"] = 1
    project.fit()
    return project


@pytest.fixture
def page_and_worker(tmp_path, monkeypatch):
    """Two connections, either of which fails at once if the other is in its way."""
    monkeypatch.setattr(store, "_PATIENCE", 0)
    path = tmp_path / "ledger.sqlite"
    with contextlib.closing(Ledger(path)) as page, contextlib.closing(Ledger(path)) as worker:
        save(page, *(f"text {number}" for number in range(100)))
        yield page, worker


def test_a_run_needs_no_shared_memory(project):
    Path("run/ledger.sqlite-shm").mkdir(parents=True)  # which SQLite then cannot map, as on Lustre
    project.fit("--budget.rounds", 1)
    assert project.status()["state"] == "done" and journal_mode() == "delete"


@pytest.mark.parametrize("has_shared_memory", [True, False])
def test_an_earlier_releases_log_is_read_and_then_folded_in(done, has_shared_memory):
    kill_after(KILLED_WITH_A_LOG)
    if not has_shared_memory:
        Path("run/ledger.sqlite-shm").unlink()
        Path("run/ledger.sqlite-shm").mkdir()
    log = Path("run/ledger.sqlite-wal")
    before = log.read_bytes()
    with done.ledger() as ledger:
        assert ledger.get("only in the log") == 7
    assert log.read_bytes() == before
    with RunFolder("run").working() as ledger:
        assert not log.exists() and journal_mode() == "delete" and ledger.get("only in the log") == 7


def test_a_killed_write_is_undone_even_for_a_reader_who_may_not_write(done):
    rows, whole = done.export(), Path("run/ledger.sqlite").read_bytes()
    kill_after(KILLED_IN_A_WRITE)
    assert Path("run/ledger.sqlite").read_bytes() != whole
    shutil.copytree("run", "shelved")
    for path in [*Path("shelved").glob("ledger*"), Path("shelved")]:
        path.chmod(0o555)
    as_a_user("export", "shelved", "--output", "shelved.csv", check=True)
    Path("shelved").chmod(0o755)
    assert read_csv("shelved.csv") == rows == done.export()
    assert Path("run/ledger.sqlite").read_bytes() == whole and not Path("run/ledger.sqlite-journal").exists()


def test_a_snapshot_keeps_no_answer_waiting_and_sees_none_that_came_later(page_and_worker):
    page, worker = page_and_worker
    with worker.snapshot():
        before = worker.answers()
        save(page, "a late one")
        page.state.llm = "another"
        page.close_round(1)
        assert worker.answers() == worker.by_people() == before and len(worker.questions()) == 100
        assert (worker.last_answer(), worker.state.llm, worker.closed_rounds()) == (100, None, 0)
    assert (len(worker.answers()), worker.state.llm, worker.closed_rounds()) == (101, "another", 1)


def test_an_answer_is_saved_while_another_process_is_taking_in_many_rows(page_and_worker):
    page, worker = page_and_worker

    def after_a_save(cell):
        """A busy thread could hold the reader up here for any time."""
        if cell == b"text 50":
            save(page, "a late one")
        return cell.decode()

    worker._connection.text_factory = after_a_save
    assert [question.item.text for question in worker.questions()] == [f"text {number}" for number in range(100)]
    assert page.last_answer() > 100


def test_a_long_write_keeps_no_reader_waiting(page_and_worker):
    page, worker = page_and_worker
    with worker.transaction():
        save(worker, *(f"{number} {'long ' * 20_000}" for number in range(30)))
        assert page.last_answer() == 100


def test_a_ledger_that_another_program_keeps_locked_is_named(done, monkeypatch):
    monkeypatch.setattr(store, "_PATIENCE", 0)
    with contextlib.closing(sqlite3.connect("run/ledger.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        done.imfl("status", "run", code=1)
    assert "Another program keeps the run's ledger locked" in done.err and "free space" not in done.err


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused_by_name(done, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        for command, flags in (("fit", []), ("label", ["--no_browser", "--port", 0])):
            done.fit(*flags, command=command, code=2)
            assert "is on a file system that has no file locks" in done.err and "`flock` for Lustre" in done.err
        assert done.status()["state"] == "done"


@pytest.mark.parametrize(
    ("mount", "named"),
    [
        ("lustre rw,localflock,lazystatfs", "`localflock`"),
        ("nfs rw,vers=3,nolock,local_lock=all", "`nolock`"),
        ("lustre rw,flock,lazystatfs", None),
        ("nfs4 rw,vers=4.2,local_lock=none", None),
    ],
)
def test_locks_that_other_machines_do_not_see_are_refused(done, monkeypatch, mount, named):
    kill_after(KILLED_IN_A_WRITE)  # as a write that is under way on another machine would look
    run = shutil.copytree("run", done.folder / "group share/run")
    share = str(run.parent).replace(" ", "\\040")
    Path("mounts").write_text(f"server:/ / nfs rw,nolock 0 0\nserver:/groups {share} {mount} 0 0\n")
    monkeypatch.setattr(locks, "_MOUNTS", Path("mounts"))
    assert done.status(run)["state"] == "done"
    assert (run / "ledger.sqlite-journal").exists() == bool(named)
    done.fit(run=run, code=2 if named else 0)
    assert not named or named in done.err


def test_every_commit_is_synced(tmp_path, monkeypatch):
    monkeypatch.undo()  # the other tests do without
    with contextlib.closing(Ledger(tmp_path / "ledger.sqlite")) as ledger:
        assert ledger._rows("PRAGMA synchronous") == [(3,)]  # EXTRA
