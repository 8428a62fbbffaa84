"""Run commands as a user would, and keep what they give without what differs from one run to the next.

The package is reached only through its command line and its files, so that any of its modules can be moved.
"""

import base64
import hashlib
import io
import json
import math
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import imfl_pl
from imfl_pl.cli import main

PASSING = {
    r"(version \d+, of) \d{4}-\d\d-\d\d": r"\1 <date>",
    r"127\.0\.0\.1:\d+": "127.0.0.1:<port>",
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?": "<date>",
    r"\b(first|opinions|folds|episodes|policy|concepts)(-[0-9a-f]{8,})+": r"\1-<hash>",
    r"\b(file|table)-[0-9a-f]{16,}": r"\1-<hash>",
    r"tfevents\..*": "tfevents.<name>",
    r"\b(onnxruntime|tokenizers|numpy) \d+(\.\w+)+": r"\1 <version>",
    r"label on \d+( of \d+ random texts .* differ by) [\d.]+": r"label on <count>\1 <gap>",  # 8 bits vary by processor
}
PASSING_KEYS = {"began_at", "written"}
PROGRESS_BAR = re.compile(r"\rLoading weights.*\n|\r.*\r")  # ours appear only where a step is slow, and are wiped
CHART = re.compile(r"<svg.*?</svg>", re.DOTALL)
ZIP_IN_BASE64 = "UEsDB"
DIGESTED_OPTIONS = ("temperature", "max_tokens", "response_format")


class Recorder:
    """It works in the current folder, and gathers `outputs` by name."""

    def __init__(self, folder, capfd):
        self.folder = folder
        self.capfd = capfd
        self.outputs = {}
        self.digests = {}

    def keep(self, name, value):
        """A name that is taken gets a number."""
        numbered = name
        count = 1
        while numbered in self.outputs:
            count += 1
            numbered = f"{name} ({count})"
        self.outputs[numbered] = self._normalised(value)

    def imfl(self, command, codes=(0,)):
        """Run a command in this process, and keep its exit code and all that it prints.

        A code that is not among `codes` ends the scenario, so that a broken one cannot be recorded.
        """
        self.capfd.readouterr()
        code = main(shlex.split(command))
        printed = self.capfd.readouterr()
        self._keep_command(command, code, printed.out, printed.err)
        assert code in codes, f"`imfl {command}` exited with {code}:\n{printed.err}"
        return code

    def imfl_apart(self, command):
        """Run a command in a new process, with the same copy of the package as this one."""
        environment = os.environ | {"PYTHONPATH": str(Path(imfl_pl.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
        arguments = [sys.executable, "-m", "imfl_pl", *shlex.split(command)]
        ended = subprocess.run(arguments, env=environment, capture_output=True, timeout=400)
        self._keep_command(command, ended.returncode, ended.stdout.decode(), ended.stderr.decode())
        assert ended.returncode == 0, ended.stderr.decode()

    def file(self, path):
        text = Path(path).read_text(encoding="utf-8")
        if path.endswith(".json"):
            self.keep(f"file {path}", json.loads(text))
        else:
            self.keep(f"file {path}", CHART.sub(_words_of_chart, text).splitlines())

    def listing(self, folder):
        paths = [path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()]
        self.keep(f"files in {folder}", sorted(self._normalised(paths)))

    def run_folder(self, run="run"):
        """Keep the ledger's tables, the saved config, the curves, the checkpoints' shapes and the files' names."""
        with closing(sqlite3.connect(Path(run, "ledger.sqlite"))) as ledger:
            ledger.row_factory = sqlite3.Row
            self.keep(f"{run} format", ledger.execute("PRAGMA user_version").fetchone()[0])
            for table in ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name").fetchall():
                rows = ledger.execute(f"SELECT * FROM {table['name']} ORDER BY id").fetchall()
                self.keep(f"{run} table {table['name']}", [_ledger_row(row) for row in rows])
        self.keep(f"{run} config", yaml.safe_load(Path(run, "config.yaml").read_text(encoding="utf-8")))
        self.keep(f"{run} curves", _curves(Path(run, "tensorboard")))
        for path in sorted(Path(run).glob("checkpoints/fit-*.pt"))[-1:]:
            weights = torch.load(path)["state_dict"]
            self.keep(f"{run} last checkpoint", {key: list(tensor.shape) for key, tensor in weights.items()})
        self.listing(run)

    def requests(self, server):
        """Keep the first request whole, and a hash of each. Call this before `run_folder`.

        A request's digest in the ledger covers the server's port. So each is worked out here, and is kept as it would
        be with no port. One that the package works out in another way stays as it is, and so fails the test.
        """
        bodies = [request.body for request in server.requests]
        for body in bodies:
            self.digests[_digest(server.url, body)] = _digest("http://127.0.0.1/v1", body)[:16]
        self.keep("first request", bodies[0])
        self.keep("requests", [_hash(json.dumps(body)) for body in bodies])

    def _keep_command(self, command, code, out, err):
        stdout = json.loads(out) if out.startswith("{") else out.splitlines()
        stderr = PROGRESS_BAR.sub("", err).splitlines()
        self.keep(f"imfl {command}", {"exit": code, "stdout": stdout, "stderr": stderr})

    def _normalised(self, value, key=""):
        if key in PASSING_KEYS and value is not None:
            return f"<{key}>"
        if isinstance(value, dict):
            value = _without_passing_hashes(value)
            return {self._normalised(str(name)): self._normalised(entry, name) for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self._normalised(entry) for entry in value]
        if isinstance(value, float):
            return _rounded(value, key)
        if not isinstance(value, str):
            return value
        if value.startswith(ZIP_IN_BASE64):
            arrays = np.load(io.BytesIO(base64.b64decode(value)))
            return {name: self._normalised(_unpacked(name, array)) for name, array in arrays.items()}
        text = self.digests.get(value, value).replace(str(self.folder), "<folder>")
        for pattern, replacement in PASSING.items():
            text = re.sub(pattern, replacement, text)
        return text


def _without_passing_hashes(record):
    """The hash of an output covers its floats, and that of the cut texts covers the folder and the port."""
    if "digest" in record and record.get("path", "").endswith(("final.csv", ".html")):
        return record | {"digest": "<hash>"}
    if record.get("key") == "imported_files":
        return record | {"value": ["<hash>"] * len(record["value"])}
    if record.keys() == {"key", "lines", "plain"}:
        return record | {"key": "<hash>"}
    return record


def _unpacked(name, array):
    if name == "steps":  # confidences in ten-thousandths, which need the tolerance of floats
        return (array / 10_000).tolist()
    return array.tolist()


def _words_of_chart(chart):
    """Where matplotlib draws them depends on its version and on the fonts."""
    return f"<svg>{' | '.join(re.findall(r'>([^<]+)</text>', chart[0]))}</svg>"


def _rounded(number, key):
    if not math.isfinite(number):
        return str(number)
    return round(number, 12 if "usd" in key else 5)


def _ledger_row(row):
    """Leave out the time and the empty cells, read cells of JSON, and keep only a hash of a prompt."""
    cells = {}
    for column, cell in dict(row).items():
        if column == "at" or cell in (None, ""):
            continue
        if column == "prompt":
            cells[column] = _hash(cell)
        elif column == "tokens":
            cells[column] = _hash(json.dumps(json.loads(cell, parse_float=lambda digits: round(float(digits), 4))))
        elif column in ("value", "student", "metrics", "probabilities"):
            cells[column] = json.loads(cell)
        else:
            cells[column] = cell
    return cells


def _curves(folder):
    """Give each curve's number of points, and its last step and value."""
    if not folder.exists():
        return {}
    events = EventAccumulator(str(folder)).Reload()
    curves = {tag: events.Scalars(tag) for tag in sorted(events.Tags()["scalars"])}
    return {tag: [len(points), points[-1].step, points[-1].value] for tag, points in curves.items()}


def _digest(url, body):
    options = {name: body[name] for name in DIGESTED_OPTIONS if name in body}
    return hashlib.sha256(json.dumps([url, body["model"], body["messages"], options]).encode()).hexdigest()


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]
