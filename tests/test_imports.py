"""The quick commands stay quick, since they leave the heavy libraries unloaded."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("statement", "unloaded"),
    [
        ("import imfl_pl.cli.status; from imfl_pl import read_status", {"numpy"}),
        ("from imfl_pl import export_labels, read_status", {"torch", "scipy"}),
    ],
)
def test_an_import_leaves_heavy_libraries_unloaded(statement, unloaded):
    script = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, capture_output=True, text=True)
    assert not unloaded & set(loaded.stdout.split())
