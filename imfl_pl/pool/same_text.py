"""Rows that have one text. Where the person sees different context beside it, they are different items."""

import json
from collections.abc import Mapping, Sequence

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id, spellings_of_id
from imfl_pl.tables.table import Table


def id_with_context(item: Item) -> str:
    """Make the id of a row that has none of its own, and whose text alone does not tell it from another."""
    return content_id(f"{item.text} {json.dumps(dict(item.context), sort_keys=True)}")


def ids_of_variants(variants: Sequence[Item], asked: Mapping[str, Item]) -> list[str]:
    """Give an id to each item of one text, in a pool with no id column. One that was `asked` about keeps its own.

    The text's content id goes to the item that was asked about under it, or else to the first that needs an id.
    """
    ids = list(map(id_with_context, variants))
    plain = content_id(variants[0].text)
    free = [place for place, key in enumerate(ids) if key not in asked]
    if plain in asked and asked[plain].context.keys() == variants[0].context.keys():
        free = [place for place in free if variants[place].context == asked[plain].context]
    if free:
        ids[free[0]] = plain
    return ids


def has_context_of(item: Item, table: Table, index: int) -> bool:
    """Say whether a table's row agrees with an item's context, in the columns of it that the table has."""
    cells = table.rows[index]
    columns = ((table.find(column), value) for column, value in item.context.items())
    return all(cells.get(name, "").strip() == value for name, value in columns if name)


def item_of_row(variants: Sequence[Item], table: Table, index: int, row_id: str) -> Item:
    """Find which of the items of one text a table's row is, by its id or else by its context."""
    if len(variants) == 1:
        return variants[0]
    spellings = spellings_of_id(row_id.removeprefix("id:"))
    by_id = [item for item in variants if item.id in spellings]
    found = by_id or [item for item in variants if has_context_of(item, table, index)]
    if len(found) != 1:
        raise InputError(
            f"{table.place(index)}: {len(variants):,} items of the pool have the text {shown(variants[0].text)}, and "
            "this row does not say which it is. Give it the pool's id, or its context columns."
        )
    return found[0]
