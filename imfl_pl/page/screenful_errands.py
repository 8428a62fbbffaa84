"""The errands that choose a screenful of texts. They read the run, and write nothing."""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from imfl_pl.console import unsaid
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config import Config
from imfl_pl.project.project import Project

if TYPE_CHECKING:
    from imfl_pl.rounds.run import Run


def suggest(config: Config, state: object) -> dict[str, list[str]]:
    """Give the run's `suggestions`. Its files are read anew when `state` changes."""
    from imfl_pl.rounds.screenfuls import suggestions

    with _reading(config, state) as run:
        return suggestions(run)


def rank_for(config: Config, state: object, label: str) -> list[str]:
    """Give the people's texts, those `nearest_to` a label first."""
    from imfl_pl.rounds.screenfuls import nearest_to

    with _reading(config, state) as run:
        return nearest_to(run, label)


@contextlib.contextmanager
def _reading(config: Config, state: object) -> Iterator["Run"]:
    run = _opened(config, state)
    with run.folder.reading() as ledger:
        yield run.with_ledger(ledger)


@functools.lru_cache(maxsize=1)
def _opened(config: Config, state: object) -> "Run":
    with unsaid():  # the run has said what there is to say of its files
        settings = Project.of_config(config).settings(needs_a_student=False)
        folder = RunFolder(settings.run_dir)
        with folder.reading() as ledger:
            return settings.datamodule.open(folder, ledger, settings.seed)
