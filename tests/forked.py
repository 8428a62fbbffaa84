"""A real process that starts at once, because it is forked from one that has loaded the slow libraries."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["lightning.pytorch.cli", "sentence_transformers", "peft", "sklearn.cluster"])


def _run(arguments, terminal, folder, environment):
    for stream in range(3):
        os.dup2(os.open(terminal, os.O_RDWR | os.O_NOCTTY), stream)
    sys.stdin = os.fdopen(0)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", buffering=1) for stream in (1, 2))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    flag, program, *sys.argv[1:] = arguments
    if flag == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})


class Forked:
    """As `python -m MODULE ...` or `python -c PROGRAM` on this terminal."""

    def __init__(self, arguments, terminal):
        self._process = CONTEXT.Process(target=_run, args=(arguments, terminal, Path.cwd(), dict(os.environ)))
        self._process.daemon = True
        self._process.start()
        self.ended, self.kill = self._process.sentinel, self._process.kill

    def wait(self, seconds=None):
        self._process.join(seconds)
        return self._process.exitcode
