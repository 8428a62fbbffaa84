"""What programs written against release ab53d21 rely on."""

import hashlib
import pkgutil
import re
import subprocess
import sys

import pytest

from imfl_pl import Predictor, aliases
from tests.conftest import ROOT
from tests.released import program

NAMES = {
    place: names.split()
    for place, names in re.findall(r"^(\S+):(.*(?:\n .*)*)", (ROOT / "tests/released/names.txt").read_text(), re.M)
}
EXAMPLES = ["own_module/after.py", "own_module/before.py", "own_module/cli.py", "own_module/cli.yaml"]
EXAMPLES += ["own_parts/annotator.py", "own_parts/config.yaml", "own_parts/selector.py", "own_parts/task.py"]
EXAMPLES += ["slurm.sh"]


def test_every_released_module_and_name_is_there():
    missing = [
        (place, name) for place in NAMES for name in NAMES[place] if not hasattr(pkgutil.resolve_name(place), name)
    ]
    assert not missing and len(NAMES) > 150
    assert {f"imfl_pl.{old}" for old in [*aliases.MODULES, *aliases.NAMES]} <= NAMES.keys()


def test_a_moved_module_is_the_new_one_and_loads_no_more_than_it_did():
    script = """
import sys, imfl_pl.ledger, imfl_pl.run.ledger
from imfl_pl import budget, export_labels, read_status
from imfl_pl.pool import load_rows
from imfl_pl.report import *
assert imfl_pl.ledger is imfl_pl.run.ledger and imfl_pl.status.read_status is read_status
assert budget.Budget and advice and Report and not {"torch", "pyarrow", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
    with pytest.raises(ImportError):
        from imfl_pl.pool import no_such_name  # noqa: F401


def test_a_status_loads_no_numpy():
    script = """
import sys, imfl_pl.cli.status
from imfl_pl import read_status
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_the_examples_that_other_tests_run_are_the_released_ones():
    digest = hashlib.sha256(b"".join((ROOT / "examples" / name).read_bytes() for name in EXAMPLES)).hexdigest()
    assert digest.startswith("35c10d397bacd6c0"), "Run a copy of the released example from tests/released."


def test_released_subclasses_still_run(project, encoder, tiny_model):
    runs = program.main("pool.csv", encoder, tiny_model())
    for number, (status, lesson) in enumerate(zip(runs, ["Teams", "Teams", "Noting"], strict=True)):
        assert (status.state, status.labels) == ("done", {"human": 24, "llm": 6})
        assert set(program.calls) == {f"{lesson}.lesson", "First.pick", "PeopleOnly.examples"}
        with project.ledger(str(number)) as ledger:
            assert ledger.get("my_count") == 6
    assert Predictor("0").predict(["late parcel courier tracking"])[0][0] == "shipping"
