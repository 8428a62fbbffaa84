"""Reading a file's texts and labels for a task."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from imfl_pl.console import remark
from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Item, content_id
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.other_tools import ANSWERED, REJECTED
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import OverLimit, Table
from imfl_pl.tasks import Classification, Task
from imfl_pl.tasks.classification import MOST_LABELS

Read = TypeVar("Read", Table, LongTable)


def read_items(read: Callable[[dict[str, str]], Read], needed: Mapping[str, str], task: Task) -> Read:
    """A table with the task's own columns or, as an export is, without. The task says if it then misses them."""
    try:
        return read({**needed, **task.input_columns})
    except InputError as error:
        if not task.input_columns or isinstance(error, OverLimit):
            raise
    return read(dict(needed))


def read_labelled(
    read: Callable[[dict[str, str]], Table], needed: Mapping[str, str], task: Task, label_column: str | None
) -> tuple[Table, str | None]:
    """A table that has the task's gold columns or else, as an export does, `label`; and its `label_column`."""
    gold = task.gold_columns(label_column)
    if not gold:
        return read_items(read, {**needed, "label": "data.label_column"}, task), "label"
    try:
        return read_items(read, {**needed, **gold}, task), label_column
    except OverLimit:
        raise
    except InputError:
        with contextlib.suppress(InputError):  # the first message names the setting to change
            return read_items(read, {**needed, "label": ""}, task), "label"
        raise


def labelled_set(table: Table, text_columns: Sequence[str], label_column: str | None, task: Task) -> LabelledSet:
    """The rows that have both a text and a label."""
    texts = task.texts(table, text_columns)
    rows = zip(texts, true_labels(task, table, label_column, texts), strict=True)
    usable = [(text, label) for text, label in rows if text and label]
    if not usable:
        columns = listed(task.gold_columns(label_column))
        raise InputError(f"{table.name} has no row with both a text and a label in {columns}. Add some.")
    return LabelledSet([Item(content_id(text), text) for text, _ in usable], [label for _, label in usable])


def batches_for(task: Task, table: LongTable, label_column: str | None = None, gold: bool = False) -> Iterator[Table]:
    """The table in parts, unless the task may judge a cell by the rest of its column."""
    kind = type(task)
    has_gold = gold and any(map(table.find, [*task.gold_columns(label_column), *task.sheet_columns]))
    by_row = kind.texts in task.row_by_row and (
        not has_gold or (kind.gold in task.row_by_row and not table.find(REJECTED))
    )
    return table.batches() if by_row else iter([table.whole()])


def true_labels(task: Task, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
    """Return the `given_labels` of a file that is measured on, where it matters which rows have none."""
    labels = given_labels(task, table, label_column, texts)
    task.check_left_out(table, label_column, texts, labels)
    return labels


def given_labels(task: Task, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
    """Each row's label, or None where it has none."""
    if not (table.find(REJECTED) and table.find(label_column or "") == "label" + ANSWERED):
        try:
            return task.gold(table, label_column, texts)
        except InputError:
            _check_label_count(task, table, label_column or "")
            raise
    # Prodigy asked about one label at a time, so a text's rows are read together.
    verdicts: dict[str, dict[str, set[bool]]] = {text: {} for text in texts}
    for applies, column in ((True, label_column or ""), (False, REJECTED)):
        for index, (cell, text) in enumerate(zip(labels_in(table, column), texts, strict=True)):
            if cell:
                verdicts[text].setdefault(task.require(cell, table.place(index), text), set()).add(applies)
    labels = {text: _settled(task, text, said) for text, said in verdicts.items() if said}
    unsettled = sum(label is None for label in labels.values())
    if unsettled:
        remark(
            f"{table.name}: {unsettled:,} texts get no label, because what was accepted and rejected for them "
            "leaves more than one answer possible, or none."
        )
    return [labels.get(text) for text in texts]


def _check_label_count(task: Task, table: Table, column: str) -> None:
    """Refuse a column with more unknown labels than a task can have, since adding them would not mend it."""
    if not isinstance(task, Classification):
        return
    unknown = [cell for cell in dict.fromkeys(labels_in(table, column)) if cell and not task.match(cell)]
    if len(unknown) > MOST_LABELS:
        raise OverLimit(
            f"{table.name}: column {shown(column)} has more different values than the limit of {MOST_LABELS:,} labels "
            f"({listed(unknown, 3)}). Name the column that holds the labels, or merge the rare ones."
        )


def _settled(task: Task, text: str, verdicts: dict[str, set[bool]]) -> str | None:
    if any(len(said) > 1 for said in verdicts.values()):
        return None
    accepted = [label for label, said in verdicts.items() if True in said]
    if task.has_tags:
        return task.label_of([tag in accepted for tag in task.labels]) if verdicts.keys() == set(task.labels) else None
    possible = accepted or [label for label in task.choices(text) if label not in verdicts]
    return possible[0] if len(possible) == 1 else None
