"""The people's labels that a user brings to a run: from a file, or from another run."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from imfl_pl.console import remark
from imfl_pl.errors import InputError, Message, shown
from imfl_pl.items import Item, content_id, spellings_of_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.labelled_files import given_labels, read_labelled
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.same_text import item_of_row
from imfl_pl.pool.sources import Sources
from imfl_pl.tables.read import read_like, read_table
from imfl_pl.tables.table import Needed, Table
from imfl_pl.tasks import Task

_OF_AN_EXPORT = ("round", "annotator", "llm_label", "exported_label")


def read_initial_labels(sources: Sources, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    """Read `data.initial_labels`, and tell the user how many labelled rows are left out, and why."""
    source = sources.initial_labels
    if isinstance(source, str | Path) and RunFolder(source).ledger_path.is_file():
        return _labels_of_run(RunFolder(source), rows, task)
    table, label_column, columns = _read(sources, task)
    texts = task.words_in(table, columns)
    ids = table.values(sources.id_column or "id")
    items = [_item_of(text, row_id, rows) for text, row_id in zip(texts, ids, strict=True)]
    labels = given_labels(
        task, table, label_column, [item.text if item else "" for item in items], sources.context_columns
    )
    given_by = [cell.lower() for cell in table.values("source")]
    # In the pool, a column of that name is the user's own, unless others of an export stand beside it.
    may_be_an_export = any(map(table.find, _OF_AN_EXPORT)) or not sources.pool_is_initial
    is_an_export = may_be_an_export and set(given_by) <= {"human", "llm", ""}
    found: dict[str, Item] = {}
    given = defaultdict(list)  # by an item's id, the labels of its rows
    left_out: Counter[str] = Counter()
    for index, (label, item) in enumerate(zip(labels, items, strict=True)):
        if label is None:
            continue
        if texts[index]:
            item = item_of_row(_items_with_text(texts[index], rows), table, index, ids[index])
        if is_an_export and given_by[index] == "llm":
            left_out["have llm under `source`, as the LLM's labels do in an export"] += 1
        elif item:
            found.setdefault(item.id, item)
            given[item.id].append(label)
            if label != given[item.id][0] and not table.reading.tool:  # which writes a row for each annotator
                raise InputError(f"{table.place(index)} gives {shown(item.text)} a second label. Keep one of the rows.")
        elif ids[index] and not any(map(table.find, columns)):
            raise InputError(
                f"{table.place(index)}: the id {shown(ids[index])} is not in the pool. Give the row's text."
            )
        else:
            left_out["have no text"] += 1
    agreed = []
    for key, votes in given.items():
        if len(set(votes)) == 1:
            agreed.append((found[key], votes[0]))
        else:
            left_out["are of texts on which the annotators disagree"] += len(votes)
    for reason, count in left_out.items():
        words = f"{table.name}: {count:,} labelled rows {reason}, and are not among the initial labels."
        remark(Message(words, f"The labels of rows that {reason} are not used ({count:,} in all)."))
    if not agreed:
        raise InputError(f"{table.name} has no labelled row. Check its label column, or unset `data.initial_labels`.")
    return agreed


def _item_of(text: str, row_id: str, rows: Rows) -> Item | None:
    """Find a row's item by its text, or by its id if it has none."""
    if text:
        return _items_with_text(text, rows)[0]
    return next(filter(None, map(rows.item_with_id, spellings_of_id(row_id))), None)


def _items_with_text(text: str, rows: Rows) -> list[Item]:
    """Give the pool's items that have a text, or else a new one."""
    return rows.items_with_text(text) or [Item(content_id(text), text)]


def _labels_of_run(run: RunFolder, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    with run.reading() as ledger:
        answers = ledger.human_labels().values()
    if not answers:
        raise InputError(f"{run.path} holds no label of a person's. Finish it, or unset `data.initial_labels`.")
    found = {}
    for answer in answers:
        text = task.words_of(answer.item.text)
        items = _items_with_text(text, rows)
        for item in items:
            if len(items) == 1 or item.context == answer.item.context:
                found[item] = task.require(str(answer.label), str(run.path), text)
    return list(found.items())


def _read(sources: Sources, task: Task) -> tuple[Table, str | None, Sequence[str]]:
    """Read a file that gives each item by the pool's text columns, by an export's, or by its id.

    With the table come its label column and its text columns.
    """

    def whole(needed: Needed) -> Table:
        if sources.pool_is_initial:
            return read_table(sources.pool, needed, sources.stated)
        return read_like(sources.initial_labels, needed, sources.stated).whole()

    def read(*columns: str) -> tuple[Table, str | None]:
        return read_labelled(whole, dict.fromkeys(columns, "data.text_column"), task, sources.label_column)

    try:
        return *read(*sources.text_columns), sources.text_columns
    except InputError:  # whose message names the setting to change
        with contextlib.suppress(InputError):
            return *read("text"), ["text"]
        with contextlib.suppress(InputError):
            table, label_column = read(sources.id_column or "id")
            if not table.reading.tool:  # whose ids are its own, and may well be other rows' in the pool
                return table, label_column, ["text"]
        raise
