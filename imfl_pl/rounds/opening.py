"""A run, opened for work: its folder locked, its data read, its seed set and Lightning's repeats hushed."""

import contextlib
import logging
import os
import sqlite3
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from imfl_pl.errors import RunStopped, describe_file_error
from imfl_pl.launch import stopping_when_killed
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.input_file import InputFile
from imfl_pl.rounds.run import Run

DEFAULT_RUN_DIR = "lightning_logs/run"
_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*You have overridden `transfer_batch_to_device`",
    ".*Total length of .* across ranks is zero",
    ".*You passed in a `val_dataloader` but have no",
    ".*is smaller than the logging interval",
    ".*Checkpoint directory .* exists and is not empty",
    ".*Experiment logs directory .* exists and is not empty",
    ".*`LightningModule.configure_optimizers` returned `None`",
    r".*isinstance\(treespec, LeafSpec\)",
)


class RunSource(Protocol):
    """This is what `working_on` needs of an `ActiveDataModule`."""

    def open(
        self, folder: RunFolder, ledger: Ledger, seed: int, reworded: bool = False, input: InputFile | None = None
    ) -> Run: ...


@contextlib.contextmanager
def working_on(
    run_dir: str | Path, data: RunSource, seed: int | None, reworded: bool, input: InputFile | None = None
) -> Iterator[Run]:
    """Open the run for this process alone, on its pool or on an `input`."""
    folder = RunFolder(run_dir)
    try:
        with stopping_when_killed(), folder.working() as ledger, quiet_lightning(), own_seed(seed) as run_seed:
            yield data.open(folder, ledger, run_seed, reworded, input)
    except (OSError, sqlite3.OperationalError) as error:
        raise RunStopped(describe_file_error(error)) from error


@contextlib.contextmanager
def own_seed(seed: int | None) -> Iterator[int]:
    """Give the run's seed. Lightning notes each fit's in the environment, which the next run must not inherit."""
    before = os.environ.get("PL_GLOBAL_SEED")
    try:
        yield int(before or 0) if seed is None else seed
    finally:
        os.environ.pop("PL_GLOBAL_SEED", None)
        if before:
            os.environ["PL_GLOBAL_SEED"] = before


@contextlib.contextmanager
def quiet_lightning() -> Iterator[None]:
    """Keep Lightning from repeating its banners for every fit, and from warning about the fits that only query."""
    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield
