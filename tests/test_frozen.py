"""Whole runs must give the results that are stored in `tests/frozen/results`, however the code is arranged.

Each scenario drives the command line as a user would. What it prints, writes, sends and records is compared with
its JSON file, output by output. To run one scenario:

    pytest tests/test_frozen.py -k several_people

When a result is meant to change, record it again, and read the diff before you commit it:

    IMFL_RECORD='*' pytest tests/test_frozen.py
    IMFL_RECORD='file predictions*' pytest tests/test_frozen.py

The variable is a shell pattern for the names of the outputs to record. All the others are still compared. An output
that is within the tolerance keeps its stored digits, so the diff shows only what has changed.

Floats may differ by about 0.001, so that the results hold on another processor. On the kind of processor that recorded
them, `IMFL_TOLERANCE=0` holds them to every stored digit.
"""

import logging
import os
import shutil
from pathlib import Path

import pytest

from tests.frozen import stored
from tests.frozen.recorder import Recorder
from tests.frozen.scenarios import SCENARIOS

RESULTS = Path(__file__).parent / "frozen" / "results"


@pytest.fixture
def recorder(tmp_path, monkeypatch, capfd, caplog, encoder, english_encoder, tiny_model):
    """The scenario has a folder and a cache of its own, and names its models by paths that are the same anywhere."""
    folder = tmp_path.resolve() / "project"
    shutil.copytree(encoder, folder / "static-encoder")
    shutil.copytree(english_encoder, folder / "bert-encoder")
    shutil.copytree(tiny_model("llama"), folder / "llama")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("IMFL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "120")
    caplog.set_level(logging.INFO, logger="torch.__trace")  # or an export's tracing buries the report
    return Recorder(folder, capfd)


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_whole_run_gives_its_stored_results(name, recorder):
    SCENARIOS[name](recorder)
    path = RESULTS / f"{name}.json"
    if os.environ.get("IMFL_RECORD"):
        stored.record(path, recorder.outputs, os.environ["IMFL_RECORD"])
    report = stored.report(stored.load(path), recorder.outputs)
    if report:
        pytest.fail(f"The scenario {name} differs from {path.name} (- stored, + now):\n{report}", pytrace=False)
