"""Reading a run's files into a pool, a test set and the labels that the user brought."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imfl_pl.columns import content_of_key, key_of_content, text_key
from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Item, content_id
from imfl_pl.ledger import Ledger
from imfl_pl.pool import LabelledSet, Pool, batches_for, draw, labelled_set, read_labelled
from imfl_pl.row_files import stored_rows
from imfl_pl.rows import Rows, batch_of
from imfl_pl.run_folder import RunFolder
from imfl_pl.tables import FileFormat, LongTable, Table, read_like, read_long, read_table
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
    rows: Rows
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
    rows = _read_rows(sources, task, needed)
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
        split = _split(rows, known, sources.test_fraction, ledger, seed)
        taken = list(filter(None, (rows.labelled_item(key_of_content(key)) for key in split)))
        test = LabelledSet([item for item, _ in taken], [label for _, label in taken])

    tested = {content_id(item.text) for item in test.items}
    rows.leave_out_for_testing(test.items)
    pool, gold = rows.pool()
    say(rows.describe() + (f" Test set: {len(test.items):,}." if test.items else ""))
    if not len(pool):
        raise InputError(f"{rows.name} leaves no text for the pool. Check `data.text_column` and the test set.")
    usable = [(item, label) for item, label in initial if content_id(item.text) not in tested]
    if len(usable) < len(initial):
        say(f"{len(initial) - len(usable):,} initial labels are left out, because their texts are in the test set.")
    return Dataset(rows, pool, test, gold, usable, split)


def _read_rows(sources: Sources, task: Task, needed: Mapping[str, str]) -> Rows:
    def batch(table: Table) -> Any:
        texts = task.texts(table, sources.text_columns)
        gold = task.gold(table, sources.label_column, texts)
        return batch_of(table, texts, sources.id_column, gold, sources.context_columns)

    def read() -> tuple[LongTable, Iterator[Any]]:
        table = read_long(sources.pool, needed, sources.stated)
        return table, map(batch, batches_for(task, table, sources.label_column, gold=True))

    is_shipped = type(task).__module__.startswith("imfl_pl.")  # other code can change with no setting to show it
    settings = [replace(sources, pool=None, test=None, initial_labels=None), needed, task.settings]
    return stored_rows(sources.pool, settings if is_shipped else None, read)


def _split(rows: Rows, known: set[str], fraction: float, ledger: Ledger, seed: int) -> list[str]:
    """The first split stands for the whole run, so that later rows or another seed cannot move a text across it."""
    earlier = ledger.get("split")
    if (
        earlier
        and earlier["fraction"] == fraction
        and any(map(rows.labelled_item, map(key_of_content, earlier["texts"])))
    ):
        return earlier["texts"]
    labelled = rows.labelled_keys()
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
    barred = {text_key(item.text) for item in map(rows.item_with_id, known) if item and item.id in known}
    return draw((content_of_key(key) for key in map(int, labelled) if key not in barred), count, seed)


def _initial_labels(sources: Sources, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    if (
        isinstance(sources.initial_labels, str | Path)
        and (run := RunFolder(sources.initial_labels)).ledger_path.is_file()
    ):
        return _labels_of_run(run, rows, task)
    table, columns, label_column = _initial_table(sources, task)
    texts = task.texts(table, columns)
    cells = (texts, table.values(sources.id_column or "id"), table.values("source"))
    found: dict[str, tuple[Item, str]] = {}
    whole = [
        text or (rows.item_with_id(row_id) or Item("", "")).text for text, row_id in zip(texts, cells[1], strict=True)
    ]
    labels = task.gold(table, label_column, whole)
    for index, (label, text, row_id, source) in enumerate(zip(labels, *cells, strict=True)):
        if label is None or not (text or row_id) or source.lower() == "llm":  # an export's LLM rows are no person's
            continue
        item = _item_of(text, rows) if text else rows.item_with_id(row_id)
        if item is None:
            raise InputError(f"{table.place(index)}: the id {shown(row_id)} is not in the pool. Give the row's text.")
        if found.setdefault(item.id, (item, label))[1] != label:
            raise InputError(f"{table.place(index)} gives {shown(item.text)} a second label. Keep one of the rows.")
    if not found:
        raise InputError(f"{table.name} has no labelled row. Check its label column, or unset `data.initial_labels`.")
    return list(found.values())


def _item_of(text: str, rows: Rows) -> Item:
    return rows.item_with_text(text) or Item(content_id(text), text)


def _labels_of_run(run: RunFolder, rows: Rows, task: Task) -> list[tuple[Item, str]]:
    with run.reading() as ledger:
        labels = {a.question.item.text: str(a.label) for a in ledger.labels().values() if a.question.source == "human"}
    if not labels:
        raise InputError(f"{run.path} holds no label of a person's. Finish it, or unset `data.initial_labels`.")
    return [(_item_of(text, rows), task.require(label, str(run.path), text)) for text, label in labels.items()]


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
