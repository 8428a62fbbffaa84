"""`pool.arrow`, the run's copy of the pool's rows, with no gold labels. If it is lost, the user's file serves."""

import contextlib
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger import upgrade as ledger_upgrade
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.ledger.results import Scope
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.pool import upgrade
from imfl_pl.pool.arrow_rows import cells_of, read_arrow, write_arrow
from imfl_pl.pool.pool import PoolRow
from imfl_pl.pool.sources import Sources
from imfl_pl.tables.read import read_long
from imfl_pl.tables.spool import batched
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.write import write_table

if TYPE_CHECKING:
    from imfl_pl.pool.rows import Rows

_SELDOM = ("context", "cell")  # the fields of a row that most pools leave empty


def keep(folder: RunFolder, ledger: Ledger, rows: "Rows", sources: Sources) -> None:
    """Write the copy unless it is whole and up to date, and record how to read the rows again."""
    state = ledger.state
    found = folder.pool_path
    path = found.with_suffix(".arrow")
    digest = file_digest(found)
    is_older_copy = found != path and state.task and state.rows_digest in (None, digest)
    if not (rows.version and [rows.version, digest, found] == [state.rows_version, state.rows_digest, path]):
        _save_rows(path, rows)
        digest = file_digest(path)
    recipe = _recipe(sources, folder)
    with ledger.transaction():
        state.rows_version = rows.version
        state.rows_digest = digest
        state.reading = recipe
        state.home = str(ledger.home)
    if is_older_copy:
        found.unlink()


def pool_rows(folder: RunFolder, ledger: Ledger) -> Iterable[PoolRow]:
    """Give every row of the pool's file, from the copy if that is whole. Nothing is written."""
    if _is_whole(folder, ledger):
        return load_rows(folder.pool_path)
    lost = f"{folder.pool_path} is missing or damaged"
    sources = recorded_sources(ledger) if ledger.state.reading else None
    if not sources:
        raise InputError(
            f"{lost}. To write it again, run `imfl fit --run_dir {folder.path}`, or your own `fit_rounds`."
        )
    from imfl_pl.pool.dataset import read_dataset  # which loads Arrow, and `export` must start quickly

    say(f"{lost}, so the rows are read from {sources.pool} again.")
    task = ledger.state.build_task()
    return read_dataset(sources, task, ledger, seed=0).rows  # the test split is the ledger's, whatever the seed


def html_cells(folder: RunFolder, ledger: Ledger, ids: Container[str]) -> dict[str, str]:
    """Give these items' texts as the file has them, where that is HTML. If the pool is lost, their words must do."""
    with contextlib.suppress(InputError):
        if ledger.state.has_html:
            rows = pool_rows(folder, ledger)
            return {row.item: row.cell for row in rows if row.item in ids and row.left_out != "duplicate"}
    return {}


def recorded_sources(ledger: Ledger) -> Sources | None:
    """Give the files and columns that the run last read, or None where an earlier release did not note them."""
    recipe = with_paths_found(ledger.state.reading or ledger_upgrade.reading(ledger), ledger.state.home, ledger.home)
    return Sources(**recipe | {"stated": FileFormat(**recipe["stated"])}) if recipe else None


def scope_of_format_1(folder: RunFolder, ledger: Ledger) -> Scope | None:
    """Say what the run last read, where the ledger does not."""
    if ledger.state.task and _is_whole(folder, ledger):
        return upgrade.scope_of(load_rows(folder.pool_path), ledger)
    return None


def load_rows(path: Path) -> Iterator[PoolRow]:
    """Read the rows of a copy, whatever its format."""
    if path.suffix == ".jsonl":
        yield from upgrade.load_json_lines(path)
    else:
        yield from map(PoolRow, *map(cells_of, read_arrow(path).columns))


def _save_rows(path: Path, rows: "Rows") -> None:
    import pyarrow

    names = [field.name for field in fields(PoolRow) if rows.has_context or rows.with_html or field.name not in _SELDOM]
    schema = pyarrow.schema(dict.fromkeys(names, pyarrow.large_string()))
    batches = (pyarrow.RecordBatch.from_pylist(list(map(vars, batch)), schema) for batch in batched(rows))
    with write_whole(path) as partial:
        write_arrow(partial, schema, batches)


def _recipe(sources: Sources, folder: RunFolder) -> dict[str, Any]:
    """Spell the sources for the ledger. One that only the user's program has is saved in the run first."""
    named: dict[str, Any] = dict.fromkeys(sources.files)
    for key, source in sources.files.items():
        if not isinstance(source, str | Path | None):
            source = _saved_table(source, folder)
        if source:
            path = Path(source).expanduser()
            named[key] = str(path.absolute() if path.exists() else source)
    return asdict(replace(sources, **named))


def _saved_table(source: Any, folder: RunFolder) -> Path:
    """Write a table with all its columns, in bounded memory, under a name that follows its contents."""
    table = read_long(source, {})
    rows = (row for batch in table.batches() for row in batch.rows_as_given())
    newest = folder.tables / "newest.parquet"
    write_table(newest, table.columns, rows)
    return newest.replace(newest.with_stem(str(file_digest(newest))[:12]))


def _is_whole(folder: RunFolder, ledger: Ledger) -> bool:
    path = folder.pool_path
    recorded = ledger.state.rows_digest
    return recorded == file_digest(path) if recorded else upgrade.seems_whole(path, load_rows(path), ledger)
