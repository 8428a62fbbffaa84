"""The groups into which a column of the user's file sorts its rows."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from imfl_pl.checks.certification.request import MOST_GROUPS
from imfl_pl.errors import InputError, Message, RunStopped, listed, shown
from imfl_pl.items import NO_TEXT
from imfl_pl.pool.sources import overlap
from imfl_pl.rounds.run import Run
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.read import read_long
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import column_key

NO_GROUP = "(empty)"
_NEEDLESS_ZEROS = re.compile(r"^(-?\d+)\.0+$")  # pandas writes 7 as 7.0 in a column that has a gap


@dataclass(frozen=True)
class Groups:
    """The group of each row that has a text. Rows with one text can be in several groups."""

    column: str  # as the file spells it
    names: list[str]  # the largest group first
    item_keys: np.ndarray  # of each row
    places: np.ndarray  # of each row's group among the `names`


def read_groups(run: Run, column: str) -> Groups:
    """Read a column of the file. Cells that differ only in case or spacing are one group, under its commonest name."""
    table = read_again(run, column)
    name = _checked_name(run, table, column)
    has_text = run.dataset.rows.text_keys != NO_TEXT
    spellings: dict[str, int] = {}
    cells = (cell for batch in table.batches() for cell in labels_in(batch, name))
    codes = np.fromiter((spellings.setdefault(cell, len(spellings)) for cell in cells), np.int64)[has_text]
    spelt = list(spellings)
    names: dict[str, str] = {}  # by what counts in a name
    sizes: Counter[str] = Counter()
    group_of: dict[int, str] = {}
    counts = np.bincount(codes)
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        cell = _NEEDLESS_ZEROS.sub(r"\1", spelt[code]) or NO_GROUP
        group_of[code] = names.setdefault(column_key(cell), cell)
        sizes[group_of[code]] += counts[code]
        if len(names) > MOST_GROUPS:
            raise _too_many(table, name, list(names.values()))
    ranked = sorted(sizes, key=lambda group: (-sizes[group], group))
    places = np.zeros(len(spelt), int)
    places[list(group_of)] = list(map(ranked.index, group_of.values()))
    return Groups(name, ranked, run.dataset.rows.item_keys[has_text], places[codes])


def read_again(run: Run, by: str | None = None) -> LongTable:
    """Read the file that is being certified. A column to group `by` may be a nested field, or be missing."""
    sources = run.sources
    needed: dict[str, str | None] = dict.fromkeys([*sources.text_columns, *run.task.input_columns], "")
    if by:
        needed.setdefault(by, None)
    table = read_long(sources.pool, needed, sources.stated)
    if table.count != len(run.dataset.rows):
        raise changed_meanwhile(table)
    return table


def changed_meanwhile(table: LongTable) -> RunStopped:
    words = f"{table.name} has changed since this command began."
    return RunStopped(Message(words, "Your file has changed while it was being certified. Try again."))


def _checked_name(run: Run, table: LongTable, column: str) -> str:
    """Give the file's name for the column, unless it has none, or the column holds the gold labels."""
    name = table.find(column)
    if not name:
        found = f"has no column {shown(column)}. Its columns are {listed(table.names)}."
        raise InputError(Message(f"{table.name} {found} Set --by to one of them.", f"Your file {found}"))
    table.require({column: "--by"})
    if any(overlap(name, table.find(gold) or gold) for gold in run.sources.gold_columns(run.task)):
        why = "holds the gold labels, which must not steer the checks. Choose another column."
        raise InputError(Message(f"--by is {shown(name)}, which {why}", f"The column {shown(name)} {why}"))
    return name


def _too_many(table: LongTable, column: str, names: list[str]) -> InputError:
    found = (
        f"{shown(column)} has more different values than the limit of {MOST_GROUPS} groups ({listed(names[:3])}, ...)."
    )
    fix = "Choose a column with fewer, such as a month in place of a date."
    return InputError(Message(f"{table.name}: column {found} {fix}", f"The column {found} {fix}"))
