"""Running `imfl label` for a program that waits for it.

The page starts a process that imports its parent's main module again, which would run a user's script twice. So it
is given a parent of its own.
"""

import subprocess
import sys

from imfl_pl.errors import InputError
from imfl_pl.project.config import Config

_BAD_INPUT = 2  # the exit code


def run_page(config: Config, port: int | None, browser: bool) -> None:
    """Show what the command says, until it ends or is interrupted."""
    command = [sys.executable, "-m", "imfl_pl", "label", *(f"{flag}={value}" for flag, value in config.entries)]
    if port is not None:
        command.append(f"--port={port}")
    if not browser:
        command.append("--no_browser")
    error = "The page refused its settings."
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as page:
        assert page.stdout
        try:
            for line in page.stdout:
                print(line, end="", flush=True)
                if line.startswith("Error: "):
                    error = line.removeprefix("Error: ").strip()
        except KeyboardInterrupt:
            page.terminate()
            print(page.communicate()[0], end="")
    if page.returncode == _BAD_INPUT:
        raise InputError(error)
