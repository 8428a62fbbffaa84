"""What an expert would take a file's columns for. Each guess is None or empty where it is not obvious."""

import re
from collections.abc import Collection, Iterable, Sequence

from imfl_pl.errors import InputError, listed
from imfl_pl.tables.cells import labels_in, listed_in
from imfl_pl.tables.other_tools import ANSWERED, DOCCANO, LABEL_STUDIO, LABEL_STUDIO_COLUMNS, REJECTED
from imfl_pl.tables.table import Table, column_key
from imfl_pl.tasks.names import spelling

KINDS = ("Classification", "Tags", "MultipleChoice", "FreeText")
_ID_NAME = re.compile(r"(?:(?i:^#|#$|(?:^|[\W_])(?:id|no|nr|number|key|ref|uuid|pmid|doi)\.?$)|[a-z]I[dD]$)")
_ROWS_LOOKED_AT = 1000
_BINARY = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "x", ""}


def plain_columns(table: Table) -> list[str]:
    """List the columns that a person would read: no row numbers, nested records or another tool's bookkeeping."""
    tools = LABEL_STUDIO_COLUMNS if table.reading.tool == LABEL_STUDIO else ()
    return [
        name
        for name in table.columns
        if any(cells := table.values(name)[:_ROWS_LOOKED_AT])
        and not all(cell[:2] in ("", "[]", "{}", "[{", '{"', "{'") for cell in cells)
        and not (name in tools or name.startswith("_") or name.endswith(ANSWERED) or name == REJECTED)
        and not (name in table.unnamed and all(map(str.isdecimal, cells)))
    ]


def named_text_column(table: Table, leave_out: Collection[str | None]) -> str | None:
    return next((name for name in map(table.find, ("text", "question")) if name not in (None, *leave_out)), None)


def clear_text_column(table: Table, other_columns: Iterable[str]) -> str | None:
    """Find the column called text or question, or else one that is clearly the wordiest."""
    leave_out = list(map(table.find, [*other_columns, "options"]))
    name = named_text_column(table, leave_out)
    if name:
        return name
    (first, words), *others = by_wordiness(table, leave_out)
    return first if not others or words > 2 * others[0][1] else None


def by_wordiness(table: Table, leave_out: Collection[str | None]) -> list[tuple[str, int]]:
    """Rank the columns by their words. Characters count too, since some scripts have no spaces."""
    names = [name for name in plain_columns(table) if name not in leave_out] or table.columns
    cells = {name: set(table.values(name)[:_ROWS_LOOKED_AT]) for name in names}
    words = {name: sum(len(c.split()) + sum(one > "\u0e00" for one in c) // 2 for c in cells[name]) for name in names}
    ranked = sorted(words.items(), key=lambda pair: -pair[1])
    first = ranked[0][0]
    if len(first.split()) > 5:
        raise InputError(f"{table.name} seems to have no header: it starts with {listed([first])}. Pass --columns.")
    return ranked


def id_column(table: Table, texts: Sequence[str]) -> str | None:
    """Find a column that is named like an id, and is filled and distinct wherever there is a text."""
    for name in sorted(table.columns, key=lambda name: not name.lower().endswith("id")):
        ids = [cell for cell, text in zip(table.values(name), texts, strict=True) if text]
        is_named_so = _ID_NAME.search(name) and not re.search("phone|annotat|^_", name, re.I)
        if is_named_so and all(ids) and len(set(ids)) == len(ids):
            return name
    return None


def label_column(table: Table, kind: str | None, taken: Collection[str | None]) -> str | None:
    names = ["label", "labels", *{"Tags": ["tags"], None: [], "Classification": []}.get(kind, ["answer_idx", "answer"])]
    name = next((name for name in names if table.find(name) not in (None, *taken)), None)
    if name:
        return str(table.find(name)).removesuffix(ANSWERED)
    others = [name for name in table.columns if name not in (*taken, *LABEL_STUDIO_COLUMNS)]
    return others[0] if table.reading.tool == LABEL_STUDIO and len(others) == 1 else None


def names_in(table: Table, column: str) -> list[list[str]]:
    """Give the labels that each row lists."""
    separator = "#" if table.reading.tool == DOCCANO else ";"
    lists = []
    for index, cell in enumerate(labels_in(table, column)):
        parts = listed_in(cell) or table.parts(index, column)
        parts = cell.split(separator) if parts == [cell] else parts
        lists.append([] if cell == "[]" else [part.strip() for part in parts if part.strip()])
    return lists


def task_kind(table: Table, column: str | None) -> str:
    if not table.reading.tool and table.find("options"):
        return "MultipleChoice"
    cells = list(filter(None, labels_in(table, column or "")))
    if len(set(cells)) > max(4, 0.8 * len(cells)) and sum(len(cell.split()) for cell in cells) > 5 * len(cells):
        return "FreeText"
    lists = names_in(table, column) if column else []
    alone = {spelling(names[0]) for names in lists if len(names) == 1}
    is_listed = table.reading.tool or any(cell.startswith(("[", "{")) or "\n" in cell for cell in cells)
    has_several = any(len(names) > 1 and (is_listed or alone & set(map(spelling, names))) for names in lists)
    return "Tags" if has_several else "Classification"


def labels_found(table: Table, column: str | None, kind: str) -> list[str]:
    """List the labels in a column, each in its first spelling."""
    lists = names_in(table, column) if column else []
    if kind == "Classification":
        cells = labels_in(table, column or "")
        lists = [[cell] if len(names) > 1 else names for names, cell in zip(lists, cells, strict=False)]
    names = [name for names in lists for name in names] + list(filter(None, labels_in(table, REJECTED)))
    found = {spelling(re.sub(r"^(-?\d+)\.0$", r"\1", name)): name for name in reversed(names)}
    if kind == "Tags":
        found.pop("none", None)
    elif len(found) == 1 and table.find(REJECTED):
        return [*found.values(), f"not {names[0]}"]
    return sorted(found.values())


def binary_columns(table: Table, taken: Collection[str | None]) -> list[str]:
    """List the columns that could each be a tag."""
    names = (name for name in plain_columns(table) if name not in taken)
    return [name for name in names if set(map(column_key, table.values(name))) <= _BINARY]
