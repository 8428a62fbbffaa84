"""Finding which of a run's items each row of a returned file is about."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from imfl_pl.items import Item, content_id, id_in_context, is_bound_to_its_context, spellings_of_id
from imfl_pl.label_files.certified_labels import CERTIFIED
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.same_text import item_of_row
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.tables.table import Table


def items_of_rows(
    table: Table, texts: Sequence[str], folder: RunFolder, ledger: Ledger, takes_new_texts: bool
) -> tuple[list[Item | None], set[str]]:
    """Give each row's item, or None if it has none, and the ids of those that are in the test set.

    With `takes_new_texts` the rows may be of any file, whose ids need not be the pool's.
    """
    keys = list(map(content_id, texts))
    ids = [[cell, *spellings_of_id(cell.removeprefix("id:"))] for cell in table.values("id")]
    named = set(keys).union(*ids)
    rows = [row for row in pool_rows(folder, ledger) if row.text and {row.id, content_id(row.text)} & named]
    by_id = {row.id: Item(row.item, row.text) for row in rows}
    labelled = [answer.item for answer in ledger.with_split().labels().values()]
    in_context = _items_in_context(table, texts, labelled, ledger)
    labelled = [item for item in labelled if not is_bound_to_its_context(item)]
    by_text = {content_id(item.text): item for item in [*by_id.values(), *labelled]}
    # A row whose text has been edited is another item now, and the user's id means that one.
    by_id |= {item.id: item for item in labelled if by_id.get(item.id, item).id == item.id}
    variants: dict[str, dict[str, Item]] = defaultdict(dict)  # by content id and item id
    for row in rows:
        if row.context:
            variants[content_id(row.text)][row.item] = Item(row.item, row.text, json.loads(row.context))
    own_ids = table.values((ledger.state.reading or {}).get("id_column") or "id")

    def item_of(index: int, key: str) -> Item | None:
        if index in in_context:
            return in_context[index]
        # The text goes first, because a spreadsheet may have turned the id 007 into another row's 7.
        if key in variants:
            row_id = ids[index][0].removeprefix("id:")
            named_item = by_id.get(own_ids[index] or row_id)  # which is the first row's, for a repeat
            return item_of_row(list(variants[key].values()), table, index, named_item.id if named_item else row_id)
        if key in by_text:
            return by_text[key]
        if takes_new_texts and texts[index]:
            return Item(key, texts[index])
        return next(filter(None, map(by_id.get, ids[index])), None)

    tested = {row.item for row in rows if row.left_out == "test"}
    return [item_of(index, key) for index, key in enumerate(keys)], tested


def _items_in_context(table: Table, texts: Sequence[str], labelled: Sequence[Item], ledger: Ledger) -> dict[int, Item]:
    """Find by row the items of other certified files that only their context tells from another of the same text."""
    named = (ledger.state.reading or {}).get("context_columns", [])
    if not (named and ledger.state.inputs):
        return {}
    columns = {column: table.values(column) for column in named if table.find(column)}
    exported = {item.id: item for item in labelled if is_bound_to_its_context(item)}
    candidates = []
    for index, (text, row_id) in enumerate(zip(texts, table.values("id"), strict=True)):
        item = Item("", text, {column: cells[index] for column, cells in columns.items()})
        candidates.append(exported.get(row_id) or replace(item, id=id_in_context(item)))
    known = set(exported)
    if table.find(CERTIFIED):
        known.update(*(ledger.ids_in_file(number, candidates) for number in range(1, len(ledger.state.inputs) + 1)))
    return {index: item for index, item in enumerate(candidates) if item.id in known}
