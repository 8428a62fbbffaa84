"""Reading a run's files into a pool, a test set and the labels that the user brought."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id
from imfl_pl.ledger import Ledger
from imfl_pl.pool import LabelledSet, Pool, PoolRow, describe, draw, labelled_set, pool_rows, read_labelled
from imfl_pl.run_folder import RunFolder
from imfl_pl.tables import FileFormat, Table, read_like, read_table
from imfl_pl.tables.table import column_key
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Sources:
    """The data settings of `ActiveDataModule`, which describes them."""

    pool: Any
    test: Any
    test_fraction: float | None
    initial_labels: Any
    text_columns: Sequence[str]
    label_column: str | None
    id_column: str | None
    context_columns: Sequence[str]
    stated: FileFormat

    def __post_init__(self) -> None:
        if not self.text_columns:
            raise InputError("`data.text_column` is empty. Name the column that holds the texts.")
        if self.test_fraction and self.test is not None:
            raise InputError("`data.test` and `data.test_fraction` are both set. Keep one.")
        if not 0 <= (self.test_fraction or 0) < 1:
            raise InputError(f"`data.test_fraction` is {self.test_fraction}. Set it between 0 and 1, such as 0.2.")

    def check_gold(self, task: Task) -> None:
        gold = task.gold_columns(self.label_column)
        if self.test_fraction and not gold:
            raise InputError(
                "`data.test_fraction` needs gold labels, but `data.label_column` is not set. Set it, or use "
                "`budget.holdout` to have the person label a test set."
            )
        seen = {
            *map(column_key, [*self.text_columns, *task.input_columns, *self.context_columns, self.id_column or ""])
        }
        for column, setting in (gold | dict.fromkeys(task.sheet_columns, "data.task.tags")).items():
            if any(f"{column_key(column)}.".startswith(f"{name}.") for name in seen):
                raise InputError(
                    f"`{setting}` names {shown(column)}, which is also a text, id or context column, or part of one. "
                    "Gold labels must stay hidden: take it out of those."
                )

    @property
    def paths(self) -> list[str]:
        named = (source for source in (self.pool, self.test, self.initial_labels) if isinstance(source, str | Path))
        return [str(Path(source).expanduser().resolve()) for source in named]


@dataclass(frozen=True)
class Dataset:
    rows: list[PoolRow]
    pool: Pool
    test: LabelledSet
    gold: Mapping[str, str]  # by item id; for the simulated person alone
    initial: list[tuple[Item, str]]
    split: list[str] | None  # content ids that `test_fraction` took


def read_dataset(sources: Sources, task: Task, ledger: Ledger, seed: int) -> Dataset:
    """Read and check everything, and write nothing."""
    sources.check_gold(task)
    text = dict.fromkeys(sources.text_columns, "data.text_column")
    needed = text | task.input_columns | dict.fromkeys(sources.context_columns, "data.context_columns")
    needed |= {sources.id_column: "data.id_column"} if sources.id_column else {}
    if sources.test_fraction or (sources.label_column and sources.test is None and sources.initial_labels is None):
        needed |= task.gold_columns(sources.label_column)
    table = read_table(sources.pool, needed, sources.stated)
    texts = task.texts(table, sources.text_columns)
    rows, labels = pool_rows(table, texts, sources.id_column), task.gold(table, sources.label_column, texts)
    gold = {row.item: label for row, label in reversed(list(zip(rows, labels, strict=True))) if label and row.text}
    initial = _initial_labels(sources, rows, task) if sources.initial_labels is not None else []

    test, split = LabelledSet(), None
    if sources.test is not None:
        alike = Path(str(sources.test)).suffix == Path(str(sources.pool)).suffix
        stated = replace(sources.stated, worksheet=None) if alike else None
        test_table, column = read_labelled(
            lambda wanted: read_table(sources.test, wanted, stated, "test"), text, task, sources.label_column
        )
        test = labelled_set(test_table, sources.text_columns, column, task)
    elif sources.test_fraction:
        known = {item.id for item, _ in initial} | {question.item.id for question in ledger.questions()}
        labelled = {content_id(row.text): row for row in rows if not row.left_out and row.item in gold}
        split = _split(labelled, known, sources.test_fraction, ledger, seed)
        taken = [labelled[key] for key in split if key in labelled]
        test = LabelledSet([Item(row.item, row.text) for row in taken], [gold[row.item] for row in taken])

    tested = {content_id(item.text) for item in test.items}
    rows = [replace(row, left_out="test") if row.text and content_id(row.text) in tested else row for row in rows]
    context = {column: table.values(column) for column in sources.context_columns}
    items = [
        Item(row.item, row.text, {column: cells[index] for column, cells in context.items()})
        for index, row in enumerate(rows)
        if not row.left_out
    ]
    say(describe(table.name, rows, table.blank_rows) + (f" Test set: {len(test.items):,}." if test.items else ""))
    if not items:
        raise InputError(f"{table.name} leaves no text for the pool. Check `data.text_column` and the test set.")
    usable = [(item, label) for item, label in initial if content_id(item.text) not in tested]
    if len(usable) < len(initial):
        say(f"{len(initial) - len(usable):,} initial labels are left out, because their texts are in the test set.")
    return Dataset(
        rows, Pool(items), test, {item.id: gold[item.id] for item in items if item.id in gold}, usable, split
    )


def _split(labelled: Mapping[str, PoolRow], known: set[str], fraction: float, ledger: Ledger, seed: int) -> list[str]:
    """The first split stands for the whole run, so that later rows or another seed cannot move a text across it."""
    earlier = ledger.get("split")
    if earlier and earlier["fraction"] == fraction and any(key in labelled for key in earlier["texts"]):
        return earlier["texts"]
    count = round(fraction * len(labelled))
    if not count:
        raise InputError(
            f"`data.test_fraction` is {fraction}, which takes none of the {len(labelled)} labelled rows. "
            "Raise it, or check `data.label_column`."
        )
    if any(question.ask for question in ledger.questions()):
        raise InputError(
            f"`data.test_fraction` is {fraction}, but the run began with another test set, and the items that it has "
            "picked since are no random sample. Restore the setting and the pool, or start a new run folder."
        )
    return draw((key for key, row in labelled.items() if row.item not in known), count, seed)


def _initial_labels(sources: Sources, rows: Sequence[PoolRow], task: Task) -> list[tuple[Item, str]]:
    by_text = {content_id(row.text): Item(row.item, row.text) for row in reversed(rows) if row.text}
    if (
        isinstance(sources.initial_labels, str | Path)
        and (run := RunFolder(sources.initial_labels)).ledger_path.is_file()
    ):
        return _labels_of_run(run, by_text, task)
    table, columns, label_column = _initial_table(sources, task)
    by_id = {row.id: Item(row.item, row.text) for row in rows if row.text}
    texts = task.texts(table, columns)
    cells = (texts, table.values(sources.id_column or "id"), table.values("source"))
    found: dict[str, tuple[Item, str]] = {}
    whole = [text or by_id.get(row_id, Item("", "")).text for text, row_id in zip(texts, cells[1], strict=True)]
    labels = task.gold(table, label_column, whole)
    for index, (label, text, row_id, source) in enumerate(zip(labels, *cells, strict=True)):
        if label is None or not (text or row_id) or source.lower() == "llm":  # an export's LLM rows are no person's
            continue
        item = by_text.get(content_id(text), Item(content_id(text), text)) if text else by_id.get(row_id)
        if item is None:
            raise InputError(f"{table.place(index)}: the id {shown(row_id)} is not in the pool. Give the row's text.")
        if found.setdefault(item.id, (item, label))[1] != label:
            raise InputError(f"{table.place(index)} gives {shown(item.text)} a second label. Keep one of the rows.")
    if not found:
        raise InputError(f"{table.name} has no labelled row. Check its label column, or unset `data.initial_labels`.")
    return list(found.values())


def _labels_of_run(run: RunFolder, by_text: Mapping[str, Item], task: Task) -> list[tuple[Item, str]]:
    with run.reading() as ledger:
        labels = {a.question.item.text: str(a.label) for a in ledger.labels().values() if a.question.source == "human"}
    if not labels:
        raise InputError(f"{run.path} holds no label of a person's. Finish it, or unset `data.initial_labels`.")
    return [
        (by_text.get(content_id(text), Item(content_id(text), text)), task.require(label, str(run.path), text))
        for text, label in labels.items()
    ]


def _initial_table(sources: Sources, task: Task) -> tuple[Table, Sequence[str], str | None]:
    """The file has the pool's columns or an export's, and gives each item by its text or by its id."""
    keys = [list(sources.text_columns), ["text"], [sources.id_column or "id"]]
    errors = []
    for key in keys:
        try:
            table, label_column = read_labelled(
                lambda wanted: read_like(sources.initial_labels, wanted, sources.stated),
                dict.fromkeys(key, "data.text_column"),
                task,
                sources.label_column,
            )
            return table, ["text"] if key is keys[2] else key, label_column
        except InputError as error:
            errors.append(error)
    raise errors[0]
