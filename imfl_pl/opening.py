"""A run, opened for work: its folder locked, its data read, its seed set and Lightning's repeats hushed."""

import contextlib
import logging
import os
import signal
import sqlite3
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import RunStopped
from imfl_pl.ledger import Ledger
from imfl_pl.run_folder import RunFolder

DEFAULT_RUN_DIR = "lightning_logs/run"
_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*You have overridden `transfer_batch_to_device`",
    ".*Total length of .* across ranks is zero",
    ".*You passed in a `val_dataloader` but have no",
    ".*is smaller than the logging interval",
    ".*Checkpoint directory .* exists and is not empty",
    ".*Experiment logs directory .* exists and is not empty",
    r".*isinstance\(treespec, LeafSpec\)",
)


@contextlib.contextmanager
def working_on(run_dir: str | Path, data: ActiveDataModule, seed: int | None, reworded: bool) -> Iterator[Ledger]:
    """The run's ledger, for this process alone, with the data read and checked against it."""
    folder = RunFolder(run_dir)
    try:
        with _stopping_when_killed(), folder.working() as ledger, taking_part(data, seed) as run_seed:
            data.open(folder, ledger, run_seed, reworded)
            yield ledger
    except (OSError, sqlite3.OperationalError) as error:
        raise RunStopped(f"A file could not be read or written ({error}). Check the free space and rights.") from error


@contextlib.contextmanager
def taking_part(data: ActiveDataModule, seed: int | None) -> Iterator[int]:
    """What every process of a run needs. Yields the run's seed."""
    data.is_in_a_run = True
    try:
        with quiet_lightning(), _own_seed(seed) as run_seed:
            yield run_seed
    finally:
        data.is_in_a_run = False


@contextlib.contextmanager
def _stopping_when_killed() -> Iterator[None]:
    """A `kill` acts as Ctrl-C. Lightning alone would ignore it while labels are bought, and else exit as if done."""
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


@contextlib.contextmanager
def _own_seed(seed: int | None) -> Iterator[int]:
    """Each fit is seeded, which Lightning notes in the environment. The next run must not inherit that."""
    before = os.environ.get("PL_GLOBAL_SEED")
    try:
        yield int(before or 0) if seed is None else seed
    finally:
        os.environ.pop("PL_GLOBAL_SEED", None)
        os.environ.update({"PL_GLOBAL_SEED": before} if before else {})


@contextlib.contextmanager
def quiet_lightning() -> Iterator[None]:
    """Lightning would repeat its banners for every fit, and warn about the fits that only acquire."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
