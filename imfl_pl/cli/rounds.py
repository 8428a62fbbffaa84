"""The commands that set a run up and run its rounds: `init`, `plan` and `fit`."""

import shlex
from pathlib import Path

from imfl_pl.cli.showing import DONE, WAITING, as_progress, show
from imfl_pl.project.config import Config
from imfl_pl.project.init import InitOptions, write_config
from imfl_pl.project.project import Project
from imfl_pl.project.status_text import ShownStatus
from imfl_pl.tables.table import FileFormat


def init(file: str, *, options: InitOptions, stated: FileFormat) -> None:
    """Look at a file of texts and write a short config for it. What it cannot tell, it asks for or takes from flags.

    Args:
        file: The texts.
    """
    write_config(file, options, stated)
    config = f"--config {shlex.quote(options.output)}"
    show(
        f"Wrote {Path(options.output)}. Next:\n  imfl plan {config}\n  imfl fit {config}\n"
        f"To label in a browser, run `imfl label {config}` in place of `fit`."
    )


def plan(overrides: list[str]) -> None:
    """Show what was read and is cut, the quotas, a real prompt, where the texts will go and the cost to expect."""
    show(Project.of_config(Config.of_arguments(overrides, "plan")).plan())


def fit(overrides: list[str]) -> int:
    """Run the rounds, or resume those in the run's folder."""
    project = Project.of_config(Config.of_arguments(overrides))
    if project.config.asks_for_help:
        project.settings()  # which prints it on stdout, and exits
    with as_progress():
        status = project.fit()
    return ending(status)


def ending(status: ShownStatus) -> int:
    """Print where the rounds have left a run, and give the exit code for that."""
    show(status)
    return WAITING if status.state == "waiting" else DONE
