"""What an expert would take a file's columns for. Each guess is empty where it is not obvious."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, compress
from statistics import fmean

from imfl_pl.errors import InputError, listed
from imfl_pl.tables.cells import labels_in, listed_in
from imfl_pl.tables.other_tools import ANSWERED, DOCCANO, LABEL_STUDIO, LABEL_STUDIO_COLUMNS, REJECTED, TICK_BOX
from imfl_pl.tables.table import MOST_COLUMNS, Table
from imfl_pl.tasks.names import spelling
from imfl_pl.tasks.tag_columns import is_ticked

KINDS = ("Classification", "Tags", "MultipleChoice", "FreeText")
_ID_NAME = re.compile(r"(?:(?i:^#|#$|(?:^|[\W_])(?:id|no|nr|number|key|ref|uuid|pmid|doi)\.?$)|[a-z]I[dD]$)")
_OF_OTHER_THINGS = re.compile("phone|annotat|author|^_", re.IGNORECASE)
_TEXT_NAME = r"(?:text|body|message|description|comment|content|abstract|ab|review|feedback|sentence|narrative)s?"
_WORD = re.compile(r"[\u0e00-\u1fff\u3040-\ud7ff]{2}|(?<!\S)[^\W\d_]+(?![\w@/-])")  # some scripts have no spaces
_ANSWER_NAMES = ["answer_idx", "answer"]
_LABEL_NAMES = {"Tags": ["tags"], "MultipleChoice": _ANSWER_NAMES, "FreeText": _ANSWER_NAMES}  # beside the usual two
_ROWS_LOOKED_AT = 1000
_SENTENCE = 2.5  # words, on average. A person's name has fewer
_AT_COMMAS = re.compile(r"[,|](?![^()]{0,200}\))")


def plain_columns(table: Table) -> dict[str, list[str]]:
    """Give the first cells of the columns that a person would read: no row numbers, records or a tool's bookkeeping."""
    tools = LABEL_STUDIO_COLUMNS if table.reading.tool == LABEL_STUDIO else ()
    unnamed = set(table.unnamed)
    found = {}
    for name in table.names[:MOST_COLUMNS]:
        cells = [row.get(name, "").strip() for row in table.rows[:_ROWS_LOOKED_AT]]
        is_a_tools = (
            name in (*tools, REJECTED, *table.reading.repeated)
            or name.rpartition(".")[2].startswith("_")
            or name.endswith(ANSWERED)
        )
        holds_records = all(cell[:2] in ("", "[]", "{}", "[{", '{"', "{'") for cell in cells)
        if not (is_a_tools or holds_records or (name in unnamed and all(map(str.isdecimal, cells)))):
            found[name] = cells
    return found


def text_columns(table: Table, likely: list[str]) -> list[str]:
    """Give the columns of the text, or none if several are `likely` and the kind of file does not say."""
    return list(table.reading.text_columns) or (likely if len(likely) == 1 else [])


def could_be_the_text(table: Table, others: Collection[str]) -> list[str]:
    """List the columns that could be the text, the likeliest first.

    Only one is listed if it is called text or question, or if it has twice the words of any other, and either no other
    holds sentences or it alone has a usual name for a text.
    """
    taken = list(map(table.find, [*others, "options"]))
    for name in map(table.find, ("text", "question")):
        if name and name not in taken and not table.holds_records(name):
            return [name]
    words = {
        name: [len(_WORD.findall(cell[:2000])) for cell in set(cells) if cell]
        for name, cells in plain_columns(table).items()
        if name not in taken
    }
    if not words:
        return table.columns
    first, *rest = sorted(words, key=lambda name: -sum(words[name]))
    rivals = [name for name in rest if sum(words[name]) >= sum(words[first]) / 2]
    if not (rivals or re.fullmatch(rf"(?i)(.*\.|full.)?{_TEXT_NAME}", first)):
        rivals = [name for name in rest if fmean(words[name]) >= _SENTENCE or re.search(rf"(?i){_TEXT_NAME}$", name)]
    return [first, *rivals]


def seems_to_lack_a_header(table: Table) -> bool:
    """Say whether the names could all be cells: one is a sentence, and the others hold digits or recur below."""
    sentences = [name for name in table.columns if len(name.split()) > 5]
    if not (sentences and table.reading.header_row):
        return False
    is_a_question = any(name.endswith("?") and not table.values(name)[0].endswith("?") for name in sentences)
    like_cells = (name in sentences or re.search(r"\d", name) or name in table.values(name) for name in table.columns)
    return all(like_cells) and not is_a_question


def require_a_header(table: Table) -> None:
    """Refuse a table whose first row may be one of its texts."""
    if seems_to_lack_a_header(table):
        raise InputError(
            f"{table.name} seems to have no header: it starts with {listed(table.columns, 3)}. Set `header_row` to 0 "
            "if it has none, or to 1 if that is the header. If each line is one text, set `separator` to none."
        )


def id_column(table: Table, texts: Sequence[str]) -> str:
    """Find a column that is named like an id, and is filled and distinct wherever there is a text."""
    for name in sorted(table.columns, key=lambda name: (name.lower() != "id", not name.lower().endswith("id"))):
        if _ID_NAME.search(name) and not _OF_OTHER_THINGS.search(name):
            ids = list(compress(table.values(name), texts))
            if all(ids) and len(set(ids)) == len(ids):
                return name
    return ""


def label_column(table: Table, kind: str, taken: Collection[str | None]) -> str:
    """Find a column that is named like labels of this `kind` of task, or else a Label Studio form's only question."""
    for name in map(table.find, ["label", "labels", *_LABEL_NAMES.get(kind, ())]):
        if name and name not in taken:
            return name.removesuffix(ANSWERED)
    others = set(table.columns).difference(taken, LABEL_STUDIO_COLUMNS)
    return others.pop() if table.reading.tool == LABEL_STUDIO and len(others) == 1 else ""


def names_in(table: Table, column: str) -> list[list[str]]:
    """Give the labels that each row lists. Commas separate them only in a column where nothing else does."""
    separator = "#" if table.reading.tool == DOCCANO else ";"
    lists = []
    for index, cell in enumerate(labels_in(table, column)):
        parts = listed_in(cell) or table.parts(index, column)
        lists.append(cell.split(separator) if parts == [cell] else parts)
    if all(len(parts) < 2 for parts in lists) and not (table.reading.tool or table.held(column)):
        lists = [_AT_COMMAS.split(parts[0]) for parts in lists]
    return [[part.strip() for part in parts if part.strip() not in ("", "[]")] for parts in lists]


def kind_of_labels(table: Table, column: str) -> str:
    """Say whether a column holds written answers, tags or classes."""
    cells = list(filter(None, labels_in(table, column)))
    whole = " ".join(cells)
    if len(set(cells)) > max(4, 0.8 * len(cells)) and len(whole.split()) > 5 * len(cells):
        return "FreeText"
    lists = names_in(table, column)
    alone = {spelling(names[0]) for names in lists if len(names) == 1}
    is_listed = table.reading.tool or "\n" in whole or any(cell.startswith(("[", "{")) for cell in cells)
    least = 1 if ";" in whole else 2  # "Yes, often" is one label, though "Yes" is another
    for names in lists:
        if len(names) > 1 and (is_listed or len(alone.intersection(map(spelling, names))) >= least):
            return "Tags"
    return "Classification"


def labels_found(table: Table, column: str, kind: str) -> list[str]:
    """List the labels in a column, each in its first spelling."""
    lists = names_in(table, column)
    if kind == "Classification":
        cells = labels_in(table, column)
        lists = [[cell] if len(names) > 1 else names for names, cell in zip(lists, cells, strict=True)]
    names = list(filter(None, chain(*lists, labels_in(table, REJECTED))))
    found = {spelling(re.sub(r"^(-?\d+)\.0$", r"\1", name)): name for name in reversed(names)}
    if kind == "Tags":
        found.pop("none", None)
    elif len(found) == 1 and table.find(REJECTED):
        return [*found.values(), f"not {names[0]}"]
    return sorted(found.values())


def tick_boxes(table: Table, taken: Collection[str | None]) -> list[str]:
    """List the columns that could each be a tag."""
    names = [name for name in plain_columns(table) if name not in taken]
    boxes = list(filter(TICK_BOX.search, names))
    return boxes or [
        name for name in names if all(is_ticked(one, name) is not None for one in table.values(name) if one)
    ]
