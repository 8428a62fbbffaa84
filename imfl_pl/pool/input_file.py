"""Reading a file that is none of the run's own, such as next month's, in the place of its pool."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from imfl_pl.console import remark, unsaid
from imfl_pl.errors import InputError, listed
from imfl_pl.items import NO_TEXT, Item, content_id, content_of_key, id_in_context, text_key
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.cache import stored_rows
from imfl_pl.pool.column_cells import ColumnCells
from imfl_pl.pool.continuity import history_with
from imfl_pl.pool.dataset import Dataset, read_test_set
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.same_text import same_items
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.pool.sources import Sources
from imfl_pl.tables.read import read_input
from imfl_pl.tables.table import FileFormat
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class InputFile:
    """A file to certify by itself, and how it differs from the pool's.

    Args:
        source: A path, or any table that can be a pool.
        text_columns: Unset: the run's.
        stated: Unset: it is worked out, or else taken to be the pool's.
    """

    source: Any
    text_columns: Sequence[str] = ()
    stated: FileFormat | None = None

    def sources_like(self, own: Sources, task: Task) -> Sources:
        """Give the run's `own` settings for this file, without the columns that it lacks.

        Its ids are never read, since they may start again at 1 every month.
        """
        from imfl_pl.tables.frames import TEXT, is_a_column  # which loads pandas

        text_columns = [TEXT] if is_a_column(self.source) else self.text_columns or own.text_columns
        optional = [*own.context_columns, *own.llm_columns]
        needed = dict.fromkeys(optional) | dict.fromkeys(text_columns, "--text_column") | task.input_columns
        table = read_input(self.source, needed, self.stated, own.stated.for_other_files())
        lacking = [column for column in optional if not table.find(column)]
        if lacking:
            remark(f"{table.name} lacks {listed(lacking)}, which the run's own file has. It is certified without.")
        return replace(
            own,
            pool=self.source,
            test=None,
            test_fraction=None,
            initial_labels=None,
            text_columns=text_columns,
            label_column=own.label_column if table.find(own.label_column or "") else None,
            id_column=None,
            context_columns=list(filter(table.find, own.context_columns)),
            llm_columns=list(filter(table.find, own.llm_columns)),
            stated=table.reading.stated,
        )


class InputReader:
    """Reads an input's `sources`. A text that the run knows keeps the id that it has there, and so its answers."""

    def __init__(self, sources: Sources, own: Sources, task: Task, folder: RunFolder, ledger: Ledger) -> None:
        self._sources = sources
        self._own = own
        self._task = task
        self._ledger = ledger
        self._stored = stored_rows(sources, task, reads_gold=False)
        self._keys = set(self._stored.columns["text_key"].to_pylist()) - {NO_TEXT}
        if not self._keys:
            raise InputError(f"{self._stored.name} has no text in {listed(sources.text_columns)}. Check --text_column.")
        self._known: dict[int, dict[str, Item]] = defaultdict(dict)  # by a text's key and an id, the best first
        self._tested = set((ledger.state.split or {"texts": []})["texts"])  # content ids
        self._pool_ids: set[str] = set()  # of the pool's items, unless it has texts that this file lacks
        self.has_the_pools_items = False
        for item in [*_asked_items(ledger), *self._items_of_the_pool(folder)]:
            key = text_key(item.text)
            if key in self._keys:
                self._known[key].setdefault(item.id, item)

    def dataset(self) -> Dataset:
        """Give the file as a pool that leaves no text out, and has no gold labels."""
        rows = self._with_known_ids(Rows(self._stored, self._sources, {}))
        pool, _ = rows.pool()
        llm_columns = ColumnCells(rows, self._task, self._sources, history_with(self._task, self._ledger))
        for line in llm_columns.describe():
            remark(line)
        return Dataset(rows, pool, LabelledSet(), {}, [], None, llm_columns)

    def gold(self) -> Mapping[str, str]:
        """Read the gold labels by item id. Only the simulated person needs them, so no other is refused for them."""
        with unsaid():
            rows = Rows(stored_rows(self._sources, self._task), self._sources, {})
        return self._with_known_ids(rows).pool()[1]

    def tested_texts(self) -> set[str]:
        """Give the content ids of the run's test set, as far as its files are still there."""
        tested = set(self._tested)
        if self._own.test is not None:
            with contextlib.suppress(InputError), unsaid():
                tested.update(read_test_set(self._own, self._task.accepting_split_labels()).by_content())
        return tested

    def _items_of_the_pool(self, folder: RunFolder) -> Iterator[Item]:
        """Yield those whose text is in the file too. They come from the run's copy, since the original may be gone."""
        try:
            rows = pool_rows(folder, self._ledger)
        except InputError:  # then the texts that were asked about must do
            return
        ids = set()
        has_others = False
        for row in rows:
            key = text_key(row.text)
            if key not in self._keys:
                has_others |= key != NO_TEXT
                continue
            ids.add(row.item)
            if row.left_out == "test":
                self._tested.add(content_id(row.text))
            yield Item(row.item, row.text, json.loads(row.context or "{}"))
        if not has_others:
            self._pool_ids = ids

    def _with_known_ids(self, rows: Rows) -> Rows:
        """Rename the items that the run knows, and those that only their context tells from another."""
        is_by_context = bool(self._own.context_columns)
        if is_by_context:
            rows.rename_items(dict(self._ids_by_context(rows)))
        else:
            rows.rename_items({content_of_key(key): next(iter(known)) for key, known in self._known.items()})
        self.has_the_pools_items = bool(self._pool_ids) and self._pool_ids == set(rows.all_items()[0].ids)
        if is_by_context and not self.has_the_pools_items:
            rows.key_items_by_id()
        return rows

    def _ids_by_context(self, rows: Rows) -> Iterator[tuple[str, str]]:
        """Yield the old and the new id of each item whose text is known, or has several contexts in this file."""
        for key in self._known.keys() | rows.keys_with_variants:
            items = rows.items_with_key(key)
            known = list(self._known.get(key, {}).values())
            for item, same in zip(items, same_items(items, known), strict=True):
                yield item.id, same.id if same else id_in_context(item)


def _asked_items(ledger: Ledger) -> list[Item]:
    """List the items in the ledger: those with a true label, then the people's others, and then the LLMs'."""
    true = [answer.item for answer in ledger.known_labels().values()]
    questions = [*ledger.questions_to("human"), *ledger.questions_to("llm")]
    return [*true, *(question.item for question in questions)]
