"""The people's labels that a user brings to a run: from a file, or from another run."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from imfl_pl.console import remark
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id, spellings_of_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.labelled_files import given_labels, read_labelled
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.same_text import item_of_row
from imfl_pl.pool.sources import Sources
from imfl_pl.tables.read import read_like
from imfl_pl.tables.table import Table
from imfl_pl.tasks import Task

_OF_AN_EXPORT = ("round", "annotator", "llm_label", "exported_label")


def read_initial_labels(sources: Sources, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    """Whatever is left out is counted."""
    source = sources.initial_labels
    if isinstance(source, str | Path) and (run := RunFolder(source)).ledger_path.is_file():
        return _labels_of_run(run, rows, task)
    table, columns, label_column = _read(sources, task)
    texts = task.texts(table, columns)
    ids = table.values(sources.id_column or "id")
    items = [_item_of(text, row_id, rows) for text, row_id in zip(texts, ids, strict=True)]
    labels = given_labels(task, table, label_column, [item.text if item else "" for item in items])
    found = dict[str, tuple[Item, str]]()
    disputed = set[str]()
    left_out = Counter[str]()
    for index, (label, item, is_llms) in enumerate(zip(labels, items, _are_the_llms(table, sources), strict=True)):
        if label is None:
            continue
        variants = rows.items_with_text(texts[index])
        if len(variants) > 1:
            item = item_of_row(variants, table, index, ids[index])
        if is_llms:
            left_out["have llm under `source`, as the LLM's labels do in an export"] += 1
        elif item is None and ids[index] and not any(map(table.find, columns)):
            raise InputError(
                f"{table.place(index)}: the id {shown(ids[index])} is not in the pool. Give the row's text."
            )
        elif item is None:
            left_out["have no text"] += 1
        elif found.setdefault(item.id, (item, label))[1] != label:
            if not table.reading.tool:  # which writes a row for each annotator
                raise InputError(f"{table.place(index)} gives {shown(item.text)} a second label. Keep one of the rows.")
            disputed.add(item.id)
    left_out["are of texts on which the annotators disagree"] = sum(
        bool(label and item and item.id in disputed) for label, item in zip(labels, items, strict=True)
    )
    for reason, count in (+left_out).items():
        remark(f"{table.name}: {count:,} labelled rows {reason}, and are not among the initial labels.")
    if not found.keys() - disputed:
        raise InputError(f"{table.name} has no labelled row. Check its label column, or unset `data.initial_labels`.")
    return [pair for key, pair in found.items() if key not in disputed]


def _are_the_llms(table: Table, sources: Sources) -> list[bool]:
    """By an export's `source` column, which a column of the user's own with that name is not."""
    cells = [cell.lower() for cell in table.values("source")]
    is_the_pool = len(set(sources.paths)) < len(sources.paths)
    is_ours = set(cells) <= {"human", "llm", ""} and (any(map(table.find, _OF_AN_EXPORT)) or not is_the_pool)
    return [is_ours and cell == "llm" for cell in cells]


def _item_of(text: str, row_id: str, rows: Rows) -> Item | None:
    if not text:
        return next(filter(None, map(rows.item_with_id, spellings_of_id(row_id))), None)
    return next(iter(rows.items_with_text(text)), Item(content_id(text), text))


def _labels_of_run(run: RunFolder, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    with run.reading() as ledger:
        answers = [answer for answer in ledger.labels().values() if answer.is_human]
    if not answers:
        raise InputError(f"{run.path} holds no label of a person's. Finish it, or unset `data.initial_labels`.")
    found = {}
    for answer in answers:
        text = answer.item.text
        items = rows.items_with_text(text) or [Item(content_id(text), text)]
        for item in items:
            if len(items) == 1 or item.context == answer.item.context:
                found[item] = task.require(str(answer.label), str(run.path), text)
    return list(found.items())


def _read(sources: Sources, task: Task) -> tuple[Table, Sequence[str], str | None]:
    """The file has the pool's columns or an export's, and gives each item by its text or by its id."""
    keys = [list(sources.text_columns), ["text"], [sources.id_column or "id"]]
    errors = []
    read = functools.partial(read_like, sources.initial_labels, stated=sources.stated)
    for key in keys:
        try:
            table, label_column = read_labelled(
                read, dict.fromkeys(key, "data.text_column"), task, sources.label_column
            )
        except InputError as error:
            errors.append(error)
            continue
        if key is keys[2] and table.reading.tool:
            raise errors[0]  # its ids are that tool's own, and may well be other rows' in the pool
        return table, ["text"] if key is keys[2] else key, label_column
    raise errors[0]
