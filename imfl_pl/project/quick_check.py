"""Refusing a wrong column or too large an input before torch loads.

Whatever is not certainly wrong is left to the full checks.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from imfl_pl import tasks
from imfl_pl.console import unsaid
from imfl_pl.errors import InputError, MissingColumn
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import continuity
from imfl_pl.pool.dataset import read_dataset
from imfl_pl.pool.sources import Sources
from imfl_pl.project.config import Config
from imfl_pl.sequences import as_list
from imfl_pl.tables.read import read_long
from imfl_pl.tables.table import OverLimit


def quick_check(config: Config) -> None:
    """Read the files that a config names. A long pool is then in the cache, so it is not read twice."""
    if config.asks_for_help or "torch" in sys.modules or was_launched():  # no wait to spare, or it may be a helper
        return
    kind = str(config.given.get("data.task")).removeprefix("imfl_pl.").removeprefix("tasks.")
    if kind in tasks.__all__:
        with _refusing_only(MissingColumn, OverLimit):
            _read_data(config, getattr(tasks, kind)(**config.section("data.task")))
    if str(config.given.get("annotation.llm")).endswith("ReplayAnnotator"):
        with _refusing_only(OverLimit):
            recording = config.located(config.given["annotation.llm.path"])
            if Path(recording).is_file():
                read_long(recording, {}, config.file_format("annotation.llm"))


def _read_data(config: Config, task: tasks.Task) -> None:
    data = config.section("data")
    pool, test, initial = (data.get(key) and config.located(data[key]) for key in ("pool", "test", "initial_labels"))
    if not all(Path(path).exists() for path in (pool, test, initial) if path):  # one is on a hub, which is slow to ask
        return
    sources = Sources(
        pool=pool,
        test=test,
        test_fraction=data.get("test_fraction"),
        initial_labels=initial,
        text_columns=as_list(data.get("text_column", "text")),
        label_column=data.get("label_column"),
        id_column=data.get("id_column"),
        context_columns=as_list(data.get("context_columns")),
        stated=config.file_format(),
        llm_columns=as_list(data.get("llm_columns")),
        llm_probability_of=data.get("llm_probability_of"),
        keep_html=data.get("keep_html"),
    )
    # The cached rows must be those that the run will want. A change that it refuses is left to the run to say.
    with RunFolder(config.run_dir).reading_or_blank() as ledger, contextlib.suppress(InputError):
        task = task.keeping_html(continuity.keeps_html(sources.keep_html, ledger))
    with contextlib.closing(Ledger(":memory:")) as ledger:
        read_dataset(sources, task, ledger, 0)


@contextlib.contextmanager
def _refusing_only(*certain: type[InputError]) -> Iterator[None]:
    try:
        with unsaid():
            yield
    except certain:
        raise
    except Exception:  # no value's type has been checked yet, and the run's own ledger may excuse a fault
        return
