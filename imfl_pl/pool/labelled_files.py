"""Reading a file's texts and labels for a task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from imfl_pl.console import remark
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.items import Item, content_id
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.other_tools import ANSWERED, REJECTED
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Needed, OverLimit, Table
from imfl_pl.tasks import Classification, Task
from imfl_pl.tasks.classification import MOST_LABELS
from imfl_pl.tasks.form import FileColumns


def with_inputs(needed: Needed, task: Task) -> Needed:
    """Add the task's own columns, which an export lacks. The task says if it misses them."""
    return {**needed, **dict.fromkeys(task.input_columns)}


def read_labelled(
    read: Callable[[Needed], Table],
    needed: Needed,
    task: Task,
    label_column: str | None,
    setting: str = "data.label_column",
) -> tuple[Table, str | None]:
    """Read a table that has the task's gold columns or else, as an export does, `label`, and say which it has.

    `setting` is what names the label column.
    """
    gold = task.gold_columns(label_column)
    table = read({**with_inputs(needed, task), **dict.fromkeys([*gold, "label"])})
    if gold and all(map(table.find, gold)):
        return table, label_column
    if not table.find("label"):
        table.require(gold if gold and not label_column else {label_column or "label": setting})
    return table, "label"


def labelled_set(table: Table, text_columns: Sequence[str], label_column: str | None, task: Task) -> LabelledSet:
    """Give the rows that have both a text and a label."""
    texts = task.words_in(table, text_columns)
    rows = zip(texts, true_labels(task, table, label_column, texts), strict=True)
    usable = [(Item(content_id(text), text), label) for text, label in rows if text and label]
    if not usable:
        columns = listed(task.gold_columns(label_column))
        raise InputError(f"{table.name} has no row with both a text and a label in {columns}. Add some.")
    return LabelledSet.of(usable)


def batches_for(task: Task, table: LongTable, label_column: str | None = None, gold: bool = False) -> Iterator[Table]:
    """Give the table in parts, unless the task may judge a cell by the rest of its column."""
    kind = type(task)
    has_gold = gold and any(map(table.find, [*task.gold_columns(label_column), *task.sheet_columns]))
    needs_all_gold = has_gold and (kind.gold not in task.row_by_row or table.find(REJECTED))
    return iter([table.whole()]) if needs_all_gold or kind.texts not in task.row_by_row else table.batches()


def true_labels(
    task: Task, table: Table, label_column: str | None, texts: Sequence[str], context: Sequence[str] = ()
) -> list[str | None]:
    """Return the `given_labels` of a file that is measured on, where it matters which rows have none."""
    labels = given_labels(task, table, label_column, texts, context)
    task.check_left_out(table, label_column, texts, labels)
    return labels


def given_labels(
    task: Task, table: Table, label_column: str | None, texts: Sequence[str], context: Sequence[str] = ()
) -> list[str | None]:
    """Give each row's label, or None where it has none. The columns of `context` tell apart rows of one text."""
    column = label_column or ""
    if table.find(REJECTED) and table.find(column) == "label" + ANSWERED:
        return _labels_from_verdicts(task, table, column, texts)
    try:
        labels = task.gold(table, label_column, texts)
    except InputError:
        _check_label_count(task, table, column)
        raise
    task.gathered(table, column, list(zip(texts, *map(table.values, context), strict=True)), labels)
    return labels


def _labels_from_verdicts(task: Task, table: Table, column: str, texts: Sequence[str]) -> list[str | None]:
    """Read a text's rows together, where Prodigy asked about one label at a time."""
    accepted: dict[str, set[str]] = defaultdict(set)
    rejected: dict[str, set[str]] = defaultdict(set)
    for by_text, name in ((accepted, column), (rejected, REJECTED)):
        # A cell names one label, whatever else the task's own `gold` would make of the file.
        for text, label in zip(texts, FileColumns.gold(task, table, name, texts), strict=True):
            if label:
                by_text[text].add(label)
    labels = {text: _settled(task, text, accepted[text], rejected[text]) for text in {*accepted, *rejected}}
    unsettled = list(labels.values()).count(None)
    if unsettled:
        why = "what was accepted and rejected for them leaves more than one answer possible, or none"
        words = f"{table.name}: {unsettled:,} texts get no label, because {why}."
        remark(Message(words, f"Some texts get no label from your file ({unsettled:,} in all), because {why}."))
    return list(map(labels.get, texts))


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


def _settled(task: Task, text: str, accepted: set[str], rejected: set[str]) -> str | None:
    """Give the one answer that the verdicts on a text leave possible."""
    if accepted & rejected:
        return None
    if task.has_tags:
        is_whole = accepted | rejected == set(task.labels)
        return task.label_of([tag in accepted for tag in task.labels]) if is_whole else None
    possible = accepted or set(task.choices(text)) - rejected
    return possible.pop() if len(possible) == 1 else None
