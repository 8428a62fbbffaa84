"""Reading a run's files into a pool, a test set and the labels that the user brought."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from imfl_pl.console import each_remark_once, remark, say
from imfl_pl.errors import InputError, Message, counted, joined, listed, plainly
from imfl_pl.items import Item, content_id, content_of_key, text_key
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.pool.cache import stored_rows
from imfl_pl.pool.column_cells import ColumnCells
from imfl_pl.pool.continuity import history_with
from imfl_pl.pool.initial_labels import read_initial_labels
from imfl_pl.pool.labelled_files import labelled_set, read_labelled
from imfl_pl.pool.pool import LabelledSet, Pool, draw
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.sources import Sources
from imfl_pl.tables.read import read_table
from imfl_pl.tasks import Task

Labelled = list[tuple[Item, str]]
_NARROWING = "They narrow the choice to that label's parts."
_NOT_MEASURED = "Their texts are left out of the figures until the file gives each its part."


@dataclass(frozen=True)
class Dataset:
    """All that a run reads from the user's files."""

    rows: Rows
    pool: Pool
    test: LabelledSet
    gold: Mapping[str, str]  # by item id; for the simulated person alone
    initial: list[tuple[Item, str]]
    split: list[str] | None  # content ids that `test_fraction` took
    llm_columns: ColumnCells
    # These have labels that have since been split, in the form that `TaskHistory.today` gives them.
    split_initial: list[tuple[Item, str]] = field(default_factory=list)
    split_test: LabelledSet = field(default_factory=LabelledSet)  # on which nothing can be measured
    split_gold: Mapping[str, str] = field(default_factory=dict)  # by a gold label in the pool's file

    @functools.cached_property
    def tested(self) -> dict[str, str]:
        """Give the gold labels of the file's rows that are in the test set, by item id."""
        by_text = self.test.by_content() | self.split_test.by_content()
        tested = {}
        for item, label in self.rows.tested_items():
            tested[item.id] = self.split_gold.get(label, label) if label else by_text[content_id(item.text)]
        return tested


@each_remark_once()
def read_dataset(sources: Sources, task: Task, ledger: Ledger, seed: int) -> Dataset:
    """Read and check everything, and write nothing."""
    sources.check_gold(task)
    sources.check_llm_columns(task)
    asked = {question.item.id: question.item for question in reversed(ledger.questions())}
    history = history_with(task, ledger)
    task = task.accepting_split_labels()
    rows = Rows(stored_rows(sources, task), sources, asked)
    rows.take_over(dict.fromkeys(question.item for question in ledger.asked_for_inputs()), asked)
    split_gold = history.split_in_a_file(rows.label_counts()) if history.splits else {}
    initial = read_initial_labels(sources, rows, task) if sources.initial_labels is not None else []

    test = LabelledSet()
    split = None
    if sources.test is not None:
        test = read_test_set(sources, task)
    elif sources.test_fraction:
        known = {item.id for item, _ in initial}.union(asked)
        split = _split(rows, known, sources.test_fraction, ledger, seed)
        test = LabelledSet.of(list(filter(None, map(rows.labelled_item, split))))

    tested = test.by_content()
    rows.leave_out_for_testing(test.items)
    pool, gold = rows.pool(without_gold=split_gold)
    disputed = sources.initial_labels is None and rows.disputed()
    if disputed:
        words = (
            f"{rows.name}: {disputed:,} texts have different labels in different rows. Each takes that of its first."
        )
        say(Message(words, f"A text with different labels in different rows takes its first ({disputed:,} in all)."))
    remark(joined([rows.describe(), f"Test set: {len(test.items):,}."]) if test.items else rows.describe())
    if rows.with_html:
        words = (
            f"{rows.name}: the HTML of {rows.with_html:,} rows is read as its words. `data.keep_html` turns that off."
        )
        remark(Message(words, f"The HTML of {counted(rows.with_html, 'row')} is read as its words."))
    repeated = rows.much_repeated()
    if repeated:
        remark(Message(f"{rows.name}: {repeated}", plainly(repeated)))
    if not pool:
        words = f"{rows.name} leaves no text for the pool. Check `data.text_column` and the test set."
        raise InputError(Message(words, f"{rows.name} has no text to label. Check which column holds the texts."))
    usable = [(item, label) for item, label in initial if content_id(item.text) not in tested]
    if len(usable) < len(initial):
        count = len(initial) - len(usable)
        words = f"{count:,} initial labels are left out, because their texts are in the test set."
        say(Message(words, f"Labels that you brought for texts of the test set are left out ({count:,} in all)."))
    llm_columns = ColumnCells(rows, task, sources, history)
    for line in llm_columns.describe():
        remark(line)
    usable, split_initial = _apart_from_split(usable, history, "initial labels", _NARROWING)
    measured, split_test = _apart_from_split(list(test.pairs()), history, "test labels", _NOT_MEASURED)
    test = LabelledSet.of(measured)
    return Dataset(
        rows, pool, test, gold, usable, split, llm_columns, split_initial, LabelledSet.of(split_test), split_gold
    )


def _apart_from_split(labelled: Labelled, history: TaskHistory, what: str, effect: str) -> tuple[Labelled, Labelled]:
    """Part a file's labels into those of today's task and those that have been split, and say so if there are any."""
    keys = history.split_in_a_file({label for _, label in labelled})
    split = [(item, keys[label]) for item, label in labelled if label in keys]
    if split:
        remark(f"{len(split):,} of the {what} are read as {listed(sorted(set(keys.values())))}. {effect}")
    return [(item, label) for item, label in labelled if label not in keys], split


def read_test_set(sources: Sources, task: Task) -> LabelledSet:
    """Read the file that `data.test` names."""
    is_like_the_pool = _suffix(sources.test) == _suffix(sources.pool)
    stated = sources.stated.for_other_files() if is_like_the_pool else None
    read = functools.partial(read_table, sources.test, stated=stated, split="test")
    table, column = read_labelled(read, sources.needed_for_texts, task, sources.label_column)
    test = labelled_set(table, sources.text_columns, column, task)
    lacking = len(table.rows) - len(test.items)
    if lacking:
        words = f"{table.name}: {lacking:,} rows lack a text or a label, and are not in the test set."
        say(Message(words, f"Rows of the test set that lack a text or a label are left out ({lacking:,} in all)."))
    return test


def _suffix(source: Any) -> str:
    return Path(source).suffix if isinstance(source, str | Path) else ""


def _split(rows: Rows, known: set[str], fraction: float, ledger: Ledger, seed: int) -> list[str]:
    """Draw the content ids of the test set, from the labelled texts whose ids are not `known` to the run.

    The first split stands for the whole run, so that later rows or another seed cannot move a text across it.
    """
    earlier = ledger.state.split
    if earlier and earlier["fraction"] == fraction and any(map(rows.labelled_item, earlier["texts"])):
        return earlier["texts"]
    labelled = rows.labelled_keys()
    count = round(fraction * len(labelled))
    if not count:
        raise InputError(
            f"`data.test_fraction` is {fraction}, which takes none of the {len(labelled)} labelled rows. "
            "Raise it, or check `data.label_column`."
        )
    if ledger.asked():
        raise InputError(
            f"`data.test_fraction` is {fraction}, but the run began with another test set, and the items that it has "
            "picked since are no random sample. Restore the setting and the pool, or start a new run folder."
        )
    barred = [text_key(item.text) for item in map(rows.item_with_id, known) if item and item.id in known]
    return draw(map(content_of_key, np.setdiff1d(labelled, barred)), count, seed)
