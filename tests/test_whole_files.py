"""A file or a folder appears whole or not at all."""

import errno
import gc
import os
import resource
import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from imfl_pl import InputError
from imfl_pl.tables.whole import write_whole, write_whole_folder
from imfl_pl.tables.write import SUFFIXES, write_table
from tests.conftest import ROOT


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_two_writers_each_leave_a_whole_file(tmp_path):
    path = tmp_path / "labels.csv"
    with write_whole(path) as slow, slow.open("w") as file:
        file.write("first half, ")
        file.flush()
        with write_whole(path) as quick:
            quick.write_text("the other")
        assert path.read_text() == "the other"
        file.write("second half")
    assert path.read_text() == "first half, second half" and names(tmp_path) == ["labels.csv"]


def test_permissions_are_ordinary_and_a_private_file_stays_private(tmp_path):
    (ordinary := tmp_path / "ordinary").touch()
    write_table(path := tmp_path / "a.csv", ["label"], [["x"]])
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    write_table(path, ["label"], [["y"]])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_file_that_is_open_elsewhere_is_tried_again_and_then_named(tmp_path, monkeypatch, refusals):
    """Windows refuses to replace such a file."""
    replace, attempts = Path.replace, iter(range(99))

    def as_on_windows(self, target):
        if next(attempts) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied", str(self), 5, str(target))
        replace(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    if refusals == 2:
        write_table(tmp_path / "a.csv", ["label"], [["x"]])
        assert names(tmp_path) == ["a.csv"]
        return
    with pytest.raises(PermissionError) as raised:
        write_table(tmp_path / "a.csv", ["label"], [["x"]])
    assert raised.value.filename == str(tmp_path / "a.csv") and not names(tmp_path)


KILLED = """
import os, pathlib, signal
from imfl_pl.tables.whole import write_whole_folder
with write_whole_folder(pathlib.Path(os.environ["TARGET"])) as partial:
    (partial / "weights").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("target", ["model", "."])
def test_what_a_killed_export_of_a_folder_left_goes_with_the_next(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", KILLED], env=os.environ | {"PYTHONPATH": str(ROOT), "TARGET": target})
    assert names(".") and all(name.startswith(".") for name in names("."))
    with write_whole_folder(Path(target)) as partial:
        (partial / "weights").write_text("whole")
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["whole"]
    assert names(target) == ["weights"]


def test_a_folder_that_is_filled_meanwhile_is_left_as_it_is(tmp_path):
    (target := tmp_path / "model").mkdir()
    with pytest.raises(InputError, match="already exists"), write_whole_folder(target) as partial:
        (partial / "README.md").write_text("ours")
        (target / "README.md").write_text("theirs")
    assert (target / "README.md").read_text() == "theirs" and names(tmp_path) == ["model"]


@contextmanager
def no_file_over(size):
    """Writing fails there as it does on a full disk, with another code."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(("suffix", "count"), [*((suffix, 2000) for suffix in SUFFIXES), (".xlsx", 1)])
def test_a_full_disk_is_one_error_in_every_format(tmp_path, monkeypatch, suffix, count):
    """One row fits as a worksheet, so that the archive is what fails."""
    ignored, path = [], tmp_path / f"labels{suffix}"
    write_table(path, ["text", "label"], [["old", "a"]])
    before = path.read_bytes()
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with no_file_over(3000):
        with pytest.raises(OSError, match=f"too large.*{path.name}"):
            write_table(path, ["text", "label"], [[os.urandom(16).hex(), "a"] for _ in range(count)], ["a", "b"])
        gc.collect()
    assert not ignored and names(tmp_path) == [path.name] and path.read_bytes() == before


def test_a_full_disk_is_one_message_for_a_model(project):
    project.fit("--budget.rounds", 1)
    before = names(".")
    project.imfl("export", "run", "--model", "first", "--format", "sentence-transformers")
    for size in (33_000, 100_000):  # the tokenizer fails, and then the weights
        for format in ("sentence-transformers", "onnx"):
            with no_file_over(size):
                project.imfl("export", "run", "--model", "model", "--format", format, code=1)
            assert "too large" in project.err and "model" in project.err and len(project.err.splitlines()) <= 2
            assert names(".") == sorted([*before, "first"])
