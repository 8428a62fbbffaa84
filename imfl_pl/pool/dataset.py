"""Reading a run's files into a pool, a test set and the labels that the user brought."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imfl_pl.console import each_remark_once, remark, say
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.pool.cache import stored_rows
from imfl_pl.pool.column_cells import ColumnCells
from imfl_pl.pool.initial_labels import read_initial_labels
from imfl_pl.pool.keys import content_of_key, key_of_content, text_key
from imfl_pl.pool.labelled_files import batches_for, given_labels, labelled_set, read_labelled, true_labels
from imfl_pl.pool.pool import LabelledSet, draw
from imfl_pl.pool.rows import Rows, batch_of
from imfl_pl.pool.sources import Sources as Sources
from imfl_pl.tables.read import read_long, read_table
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Table
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    pool: Pool
    test: LabelledSet
    gold: Mapping[str, str]  # by item id; for the simulated person alone
    initial: list[tuple[Item, str]]
    split: list[str] | None  # content ids that `test_fraction` took
    llm_columns: ColumnCells

    @functools.cached_property
    def tested(self) -> dict[str, str]:
        """By item id, the gold labels of the file's rows that are in the test set."""
        by_text = {content_id(item.text): label for item, label in zip(self.test.items, self.test.labels, strict=True)}
        return {item.id: label or by_text[content_id(item.text)] for item, label in self.rows.tested_items()}


@each_remark_once()
def read_dataset(sources: Sources, task: Task, ledger: Ledger, seed: int) -> Dataset:
    """Read and check everything, and write nothing."""
    sources.check_gold(task)
    sources.check_llm_columns(task)
    text = dict.fromkeys(sources.text_columns, "data.text_column")
    needed = text | task.input_columns | dict.fromkeys(sources.context_columns, "data.context_columns")
    needed |= {sources.id_column: "data.id_column"} if sources.id_column else {}
    needed |= dict.fromkeys(sources.llm_columns, "data.llm_columns")
    if sources.test_fraction or (sources.label_column and sources.test is None and sources.initial_labels is None):
        needed |= task.gold_columns(sources.label_column)
    rows = _read_rows(sources, task, needed)
    asked = {question.item.id: question.item for question in reversed(ledger.questions())}
    if sources.id_column:
        rows.set_apart_edited(asked)
    if sources.context_columns:
        rows.tell_apart(asked, bool(sources.id_column))
    if sources.id_column:
        rows.keep_ids(asked)
    initial = read_initial_labels(sources, rows, task) if sources.initial_labels is not None else []

    test = LabelledSet()
    split = None
    if sources.test is not None:
        alike = Path(str(sources.test)).suffix == Path(str(sources.pool)).suffix
        stated = replace(sources.stated, worksheet=None) if alike else None
        test_table, column = read_labelled(
            lambda wanted: read_table(sources.test, wanted, stated, "test"), text, task, sources.label_column
        )
        test = labelled_set(test_table, sources.text_columns, column, task)
        lacking = len(test_table.rows) - len(test.items)
        if lacking:
            say(f"{test_table.name}: {lacking:,} rows lack a text or a label, and are not in the test set.")
    elif sources.test_fraction:
        known = {item.id for item, _ in initial} | {question.item.id for question in ledger.questions()}
        split = _split(rows, known, sources.test_fraction, ledger, seed)
        taken = list(filter(None, (rows.labelled_item(key_of_content(key)) for key in split)))
        test = LabelledSet([item for item, _ in taken], [label for _, label in taken])

    tested = {content_id(item.text) for item in test.items}
    rows.leave_out_for_testing(test.items)
    pool, gold = rows.pool()
    if sources.initial_labels is None and (disputed := rows.disputed()):
        say(f"{rows.name}: {disputed:,} texts have different labels in different rows. Each takes that of its first.")
    remark(rows.describe() + (f" Test set: {len(test.items):,}." if test.items else ""))
    repeated = rows.much_repeated()
    if repeated:
        remark(f"{rows.name}: {repeated}")
    if not len(pool):
        raise InputError(f"{rows.name} leaves no text for the pool. Check `data.text_column` and the test set.")
    usable = [(item, label) for item, label in initial if content_id(item.text) not in tested]
    if len(usable) < len(initial):
        say(f"{len(initial) - len(usable):,} initial labels are left out, because their texts are in the test set.")
    llm_columns = ColumnCells(rows, task, sources)
    for line in llm_columns.describe():
        remark(line)
    return Dataset(rows, pool, test, gold, usable, split, llm_columns)


def _read_rows(sources: Sources, task: Task, needed: Mapping[str, str]) -> Rows:
    labels_of = given_labels if sources.pool_is_initial else true_labels

    def batch(table: Table) -> Any:
        texts = task.texts(table, sources.text_columns)
        gold = labels_of(task, table, sources.label_column, texts)
        return batch_of(table, texts, sources.id_column, gold, sources.context_columns, sources.llm_columns)

    def read() -> tuple[LongTable, Iterator[Any]]:
        table = read_long(sources.pool, needed, sources.stated)
        sources.check_llm_columns(task, table.find)  # another tool's export may have two names for one column
        return table, map(batch, batches_for(task, table, sources.label_column, gold=True))

    without_files = replace(sources, pool=None, test=None, initial_labels=None)
    settings = [without_files, needed, task.settings, sources.pool_is_initial]
    return stored_rows(sources.pool, settings if task.caches_rows else None, read)


def _split(rows: Rows, known: set[str], fraction: float, ledger: Ledger, seed: int) -> list[str]:
    """The first split stands for the whole run, so that later rows or another seed cannot move a text across it."""
    earlier = ledger.state.split
    kept = map(key_of_content, earlier["texts"]) if earlier and earlier["fraction"] == fraction else ()
    if earlier and any(map(rows.labelled_item, kept)):
        return earlier["texts"]
    labelled = rows.labelled_keys()
    count = round(fraction * len(labelled))
    if not count:
        raise InputError(
            f"`data.test_fraction` is {fraction}, which takes none of the {len(labelled)} labelled rows. "
            "Raise it, or check `data.label_column`."
        )
    if any(question.ask for question in ledger.questions()):
        raise InputError(
            f"`data.test_fraction` is {fraction}, but the run began with another test set, and the items that it has "
            "picked since are no random sample. Restore the setting and the pool, or start a new run folder."
        )
    barred = {text_key(item.text) for item in map(rows.item_with_id, known) if item and item.id in known}
    return draw((content_of_key(key) for key in map(int, labelled) if key not in barred), count, seed)
