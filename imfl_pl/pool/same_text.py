"""Rows that have one text. Where the person sees different context beside it, they are different items."""

from collections.abc import Mapping, Sequence

from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id, id_with_context, spellings_of_id
from imfl_pl.tables.table import Table


def same_items(items: Sequence[Item], known: Sequence[Item]) -> list[Item | None]:
    """Find which of the `known` items of one text each of its `items` in another file is.

    Where a file lacks context columns the others must do, but only if the text has one item in both files.
    """
    by_context = {frozenset(other.context.items()): other for other in reversed(known)}
    found = [by_context.get(frozenset(item.context.items())) for item in items]
    if found != [None]:
        return found
    context = items[0].context
    agreeing = [
        other for other in known if all(context.get(name, cell) == cell for name, cell in other.context.items())
    ]
    return [agreeing[0] if len({other.id for other in agreeing}) == 1 else None]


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
