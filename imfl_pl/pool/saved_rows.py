"""`pool.arrow`, the run's copy of the pool's rows, with no gold labels. If it is lost, the user's file serves."""

import functools
import json
import operator
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.moved_paths import found_again, with_paths_found
from imfl_pl.ledger.results import Scope
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.pool.arrow_rows import arrow_writer, cells_of, mapped
from imfl_pl.pool.keys import id_key
from imfl_pl.pool.pool import PoolRow
from imfl_pl.pool.sources import Sources
from imfl_pl.status.advice import fixed_labels
from imfl_pl.tables.spool import batched
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.whole import write_whole

if TYPE_CHECKING:
    from imfl_pl.pool.rows import Rows


def keep(folder: RunFolder, ledger: Ledger, rows: "Rows", sources: Sources) -> None:
    """Write the copy unless it is whole and up to date, and record how to read the rows again."""
    state = ledger.state
    found = folder.pool_path
    path = folder.pool_path.with_suffix(".arrow")
    digest = file_digest(found)
    is_older_copy = found != path and state.task and state.rows_digest in (None, digest)
    if not (rows.version and [rows.version, digest, found] == [state.rows_version, state.rows_digest, path]):
        save_rows(path, rows, rows.has_variants)
        digest = file_digest(path)
    with ledger.transaction():
        state.rows_version = rows.version
        state.rows_digest = digest
        state.reading = _recipe(sources)
        state.home = str(ledger.home)
    if is_older_copy:
        found.unlink()


def pool_rows(folder: RunFolder, ledger: Ledger) -> Iterable[PoolRow]:
    """Every row of the pool's file. Nothing is written."""
    if _is_whole(folder, ledger):
        return load_rows(folder.pool_path)
    lost = f"{folder.pool_path} is missing or damaged"
    if not (ledger.state.reading and (sources := recorded_sources(ledger))):
        raise InputError(
            f"{lost}. To write it again, run `imfl fit --run_dir {folder.path}`, or your own `fit_rounds`."
        )
    from imfl_pl.pool.dataset import read_dataset  # which loads Arrow, and `export` must start quickly

    say(f"{lost}, so the rows are read from {sources.pool} again.")
    task = ledger.state.build_task()
    return read_dataset(sources, task, ledger, seed=0).rows  # the test split is the ledger's, whatever the seed


def recorded_sources(ledger: Ledger) -> Sources | None:
    """None where only the user's program had them. Format 1 recorded no more than the texts need."""
    state = ledger.state
    recipe = with_paths_found(state.reading, state.home, ledger.home)
    if recipe:
        return Sources(**recipe | {"stated": FileFormat(**recipe["stated"])})
    if state.home or not state.source_paths:
        return None
    pool = found_again(state.source_paths[0], None, ledger.home)
    columns = state.columns
    return Sources(pool, None, None, None, columns["text"], columns["label"], None, [], state.file_format)


def scope_of_format_1(folder: RunFolder, ledger: Ledger) -> Scope | None:
    """What the run last read, where the ledger does not say."""
    if not (ledger.state.task and _is_whole(folder, ledger)):
        return None
    keys = [id_key(row.id) for row in load_rows(folder.pool_path) if not row.left_out]
    return {"texts": len(keys), "ids": functools.reduce(operator.xor, keys, 0), "labels": fixed_labels(ledger)}


def save_rows(path: Path, rows: Iterable[PoolRow], with_context: bool = False) -> None:
    import pyarrow

    names = [field.name for field in fields(PoolRow) if with_context or field.name != "context"]
    schema = pyarrow.schema((name, pyarrow.large_string()) for name in names)
    with write_whole(path) as partial, arrow_writer(partial, schema) as writer:
        for batch in batched(rows):
            writer.write_batch(pyarrow.RecordBatch.from_pylist(list(map(vars, batch)), schema))


def load_rows(path: Path) -> Iterator[PoolRow]:
    if path.suffix == ".jsonl":
        with path.open(encoding="utf-8") as file:
            yield from (PoolRow(**json.loads(line)) for line in file)
    else:
        yield from map(PoolRow, *map(cells_of, mapped(path).columns))


def _recipe(sources: Sources) -> dict[str, Any] | None:
    """None where a source is an object that only the user's program has."""
    files = {key: getattr(sources, key) for key in ("pool", "test", "initial_labels")}
    if not all(isinstance(source, str | Path | None) for source in files.values()):
        return None
    places = {key: Path(source).expanduser() for key, source in files.items() if source}
    named = {key: str(place.absolute() if place.exists() else files[key]) for key, place in places.items()}
    return asdict(sources) | named


def _is_whole(folder: RunFolder, ledger: Ledger) -> bool:
    recorded = ledger.state.rows_digest
    if recorded:
        return recorded == file_digest(folder.pool_path)
    # Format 1 kept no digest, so a cut between two lines shows only in the rows that it has taken away.
    asked = {question.item.id for question in ledger.questions() if question.ask}
    count = 0
    try:
        for row in load_rows(folder.pool_path):
            asked.discard(row.item)
            count += 1
    except (OSError, ValueError, TypeError):
        return False
    if asked and count:
        say(
            f"{len(asked):,} texts that the run asked about are not in {folder.pool_path}. If you did not take "
            "them out of the pool, it is cut short: `imfl fit` writes it again."
        )
    return count > 0
