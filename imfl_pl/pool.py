"""The texts of a run: which rows become items, which are held out for testing, and which are left out."""

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Item, content_id
from imfl_pl.tables import Table, write_whole
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class PoolRow:
    """A row of the user's file. `item` is the id under which its text is labelled: a duplicate names its first."""

    id: str
    text: str
    item: str
    left_out: str  # "", "empty", "duplicate" or "test"


@dataclass
class LabelledSet:
    items: list[Item] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)


class Pool:
    """The items that can be asked about, held in Arrow columns. They carry no gold labels."""

    def __init__(self, items: Sequence[Item]) -> None:
        import pyarrow  # here, because `export` uses this module and must start quickly

        self.ids = [item.id for item in items]
        self.positions = {item_id: position for position, item_id in enumerate(self.ids)}
        self._texts = pyarrow.array([item.text for item in items], pyarrow.large_string())
        self._contexts = pyarrow.array([json.dumps(dict(item.context)) for item in items], pyarrow.large_string())

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, positions: Iterable[int]) -> list[Item]:
        return [
            Item(self.ids[position], self._texts[position].as_py(), json.loads(self._contexts[position].as_py()))
            for position in map(int, positions)
        ]


def read_items(read: Callable[[dict[str, str]], Table], needed: Mapping[str, str], task: Task) -> Table:
    """A table with the task's own columns or, as an export is, without. The task says if it then misses them."""
    try:
        return read({**needed, **task.input_columns})
    except InputError:
        if not task.input_columns:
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
    except InputError:
        with contextlib.suppress(InputError):  # the first message names the setting to change
            return read_items(read, {**needed, "label": ""}, task), "label"
        raise


def labelled_set(table: Table, text_columns: Sequence[str], label_column: str | None, task: Task) -> LabelledSet:
    """The rows that have both a text and a label."""
    texts = task.texts(table, text_columns)
    rows = zip(texts, task.gold(table, label_column, texts), strict=True)
    usable = [(text, label) for text, label in rows if text and label]
    if not usable:
        columns = listed(task.gold_columns(label_column))
        raise InputError(f"{table.name} has no row with both a text and a label in {columns}. Add some.")
    return LabelledSet([Item(content_id(text), text) for text, _ in usable], [label for _, label in usable])


def pool_rows(table: Table, texts: Sequence[str], id_column: str | None) -> list[PoolRow]:
    """Give every row its id, and mark the empty and the repeated."""
    rows = []
    first_with_text: dict[str, str] = {}
    first_with_id: dict[str, int] = {}
    for index, (text, given) in enumerate(zip(texts, table.values(id_column or ""), strict=True)):
        if not text:
            rows.append(PoolRow(given, "", "", "empty"))
            continue
        key = content_id(text)
        row_id = given if id_column else key
        if not row_id:
            raise InputError(f"{table.place(index)} has no id in {shown(id_column)}. Give it one.")
        if content_id(texts[earlier := first_with_id.setdefault(row_id, index)]) != key:
            raise InputError(
                f"{table.place(index)} has the id {shown(row_id)}, as row {table.numbers[earlier]} does with another "
                "text. Make the ids distinct, or leave out `data.id_column`."
            )
        left_out = "duplicate" if key in first_with_text else ""
        rows.append(PoolRow(row_id, text, first_with_text.setdefault(key, row_id), left_out))
    return rows


def draw(keys: Iterable[str], count: int, seed: int) -> list[str]:
    """A random few of the keys, the same whatever their order."""
    return sorted(keys, key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())[:count]


def describe(table_name: str, rows: Sequence[PoolRow], blank_rows: int) -> str:
    counts = Counter(row.left_out for row in rows)
    counts["empty"] += blank_rows
    kinds = {"empty": "empty", "duplicate": "duplicate", "test": "in the test set"}
    left_out = ", ".join(f"{counts[kind]:,} {words}" for kind, words in kinds.items() if counts[kind])
    return f"{table_name}: {counts['']:,} texts in the pool" + (f"; left out: {left_out}." if left_out else ".")


def save_rows(path: Path, rows: Sequence[PoolRow]) -> None:
    with write_whole(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(asdict(row)) + "\n" for row in rows)


def load_rows(path: Path) -> Iterator[PoolRow]:
    with path.open(encoding="utf-8") as file:
        yield from (PoolRow(**json.loads(line)) for line in file)
