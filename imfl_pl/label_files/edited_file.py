"""The rows of a file that comes back to a run: an export, predictions, final labels, a sheet, or ids and labels."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Item, content_id, spellings_of_id
from imfl_pl.label_files.certified_labels import CERTIFIED, SOURCE, CertifiedLabels, labels_as_certified
from imfl_pl.label_files.export import AS_EXPORTED
from imfl_pl.label_files.weighed_labels import PREDICTED_BY
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.same_text import item_of_row
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat, OverLimit, Table, column_key


@dataclass(frozen=True)
class EditedRow:
    place: str
    item: Item
    label: str
    shown: str | None  # the label that the row had when the run wrote it, as far as that is known
    note: str

    @property
    def is_edited(self) -> bool:
        return self.label != self.shown


class EditedFile:
    """Reads and checks the whole file, and says what it holds that cannot be used. It writes nothing.

    A row answers the task as it was when the file was saved, and an untouched one the task that the run wrote it for.
    """

    def __init__(
        self,
        source: str | Path,
        folder: RunFolder,
        ledger: Ledger,
        stated: FileFormat,
        text_columns: Sequence[str],
        is_reviewed: bool,
    ) -> None:
        self.folder = folder
        self.ledger = ledger
        self.is_reviewed = is_reviewed
        self.task = ledger.state.build_task()
        self.tasks = ledger.tasks
        self.saved_under = self.written_under = self.tasks.version_of_file(source)
        self.labels = ledger.labels()
        self.histories = ledger.histories()
        columns = list(text_columns or ledger.state.columns["text"])
        self.table = table = _read(source, columns, stated)
        # The column of the file that `predict` or `certify` wrote, if it is one of those.
        self.output = next(filter(table.find, (CERTIFIED, "prediction")), "")
        is_export = bool(table.find("text") and table.find("source")) or not all(map(table.find, columns))
        self.texts = texts_of(table, ["text"]) if is_export else self.task.texts(table, columns)
        self.has_skips = False  # these three are known once the `rows` have been read
        self.has_typed_labels = False
        self.has_notes_without_labels = False

    def rows(self) -> list[EditedRow]:
        """Those with a label."""
        table = self.table
        rows = []
        unused = Counter[str]()
        items = list(self._items())
        if not self.output:
            self.written_under = self._version_of_export([item for item, _ in items])
        typed = self._typed()
        predicted = self._predicted([item for item, _ in items])
        sources = table.values(SOURCE)
        self.has_typed_labels = any(typed)
        cells = zip(items, typed, predicted, table.values("id"), table.values("note"), strict=True)
        as_written = {name: labels_in(table, name) for name in ("label", AS_EXPORTED, "source", "round", "annotator")}
        for index, ((item, is_tested), cell, (prediction, was), row_id, note) in enumerate(cells):
            place = table.place(index)
            written = {name: column[index] for name, column in as_written.items()}
            if not (cell or prediction):
                had_one = bool(written[AS_EXPORTED])
                unused[f"have an empty `{self.output}`, which changes nothing"] += bool(was and not had_one)
                unused["have lost their label, which cannot be taken back: the saved one stays"] += had_one
                unused["have a note and no label, so the note is not saved"] += bool(note and not written[AS_EXPORTED])
                self.has_notes_without_labels |= bool(note or table.unnamed_cells(index))
                continue
            if item is None:
                what = f"the id {shown(row_id)}" if row_id else f"the text {shown(self.texts[index])}"
                raise InputError(f"{place}: {what} is not in this run. Remove the row or its label.")
            if self.output == CERTIFIED and sources[index] and was is None and not (cell or self.is_reviewed):
                unused[f"have a changed text, so their `{CERTIFIED}` is read only with --reviewed"] += 1
                continue
            if cell.lower() in ("skip", "(skip)") and not self.task.match(cell, item.text):
                unused["are skipped, which changes nothing"] += 1
                self.has_skips = True
                continue
            note = "; ".join(filter(None, [note, *table.unnamed_cells(index)]))
            options = [EditedRow(place, item, prediction, was or None, note)] if prediction else []
            if cell:
                version = self.written_under if cell == written[AS_EXPORTED] else self.saved_under
                label = self.task.require(self.tasks.as_typed(cell, version), place, item.text)
                options.insert(0, EditedRow(place, item, label, self._shown(item, label, written, was), note))
            if len({one.label for one in options if one.is_edited}) > 1:
                raise InputError(
                    f"{place} has one new label under `label` and another under `{self.output}`. Keep one."
                )
            row = max(options, key=lambda one: one.is_edited)
            if is_tested and row.is_edited:
                raise InputError(
                    f"{place}: {shown(item.text)} is in the test set, which is never trained on. "
                    "Remove the row or its label."
                )
            unused["are in the test set, and are left out"] += is_tested and self.is_reviewed
            self.has_notes_without_labels |= is_tested and bool(note)
            rows += [row] * (not is_tested)
            for column in self._edited_outputs(index, item):
                unused[f"have a change under `{column}`, which is not read: put it under `label`"] += 1
        for what, count in (+unused).items():
            say(f"{table.name}: {count:,} rows {what}.")
        return rows

    def _items(self) -> Iterator[tuple[Item | None, bool]]:
        """Each row's item, and whether it is in the test set."""
        ids = [cell.removeprefix("id:") for cell in self.table.values("id")]
        named = {*self.table.values("id"), *(key for one in ids for key in spellings_of_id(one))}
        named |= set(map(content_id, self.texts))
        rows = [r for r in pool_rows(self.folder, self.ledger) if r.text and {r.id, content_id(r.text)} & named]
        tested = {row.item for row in rows if row.left_out == "test"}
        by_id = {row.id: Item(row.item, row.text) for row in rows}
        labelled = {item_id: answer.item for item_id, answer in self.labels.items()}
        by_text = {content_id(item.text): item for item in [*by_id.values(), *labelled.values()]}
        # A row whose text has been edited is another item now, and the user's id means that one.
        by_id |= {item_id: item for item_id, item in labelled.items() if by_id.get(item_id, item).id == item_id}
        variants: dict[str, dict[str, Item]] = {}  # by content id and item id, where a text has several items
        for row in (row for row in rows if row.context):
            variants.setdefault(content_id(row.text), {})[row.item] = Item(row.item, row.text, json.loads(row.context))
        own_ids = self.table.values((self.ledger.state.reading or {}).get("id_column") or "id")
        for index, (cell, row_id, text) in enumerate(zip(self.table.values("id"), ids, self.texts, strict=True)):
            # The text goes first, because a spreadsheet may have turned the id 007 into another row's 7.
            item = by_text.get(content_id(text))
            shared = variants.get(content_id(text))
            if shared:
                named_item = by_id.get(own_ids[index] or row_id)  # which is the first row's, for a repeat
                item = item_of_row(list(shared.values()), self.table, index, named_item.id if named_item else row_id)
            if self.output and text:  # of any file, whose ids need not be the pool's
                item = item or Item(content_id(text), text)
            item = item or next(filter(None, map(by_id.get, [cell, *spellings_of_id(row_id)])), None)
            yield item, bool(item and item.id in tested)

    def _typed(self) -> list[str]:
        table = self.table
        gold = self.ledger.state.columns["label"]
        cells = labels_in(table, "label")
        if not self.output:
            return [self.task.sheet_cell(table, index, cell) for index, cell in enumerate(cells)]
        keys = list(map(column_key, table.columns))
        is_theirs = "label" in keys[: keys.index(column_key(self.output))]
        if is_theirs and self.output == CERTIFIED:
            return [""] * len(cells)
        if is_theirs and column_key(gold or "") == "label" and any(cells) and not table.find("source"):
            say(f"{table.name}: `label` holds the gold labels of the file that was predicted, and is not read.")
            return [""] * len(cells)
        return cells

    def _predicted(self, items: Sequence[Item | None]) -> list[tuple[str, str | None]]:
        """Each row's prediction, as it is and as it was written."""
        table = self.table
        found = [("", None)] * len(self.texts)
        rows = [index for index, text in enumerate(self.texts) if text]
        if not self.output:
            return list(found)
        cells = labels_in(table, self.output)
        confidences = table.values("confidence")
        orphan = next((i + 1 for i, cell in enumerate(cells) if cell and not self.texts[i]), None)
        if orphan:
            raise InputError(
                f"{table.place(orphan - 1)} has a prediction and no text. "
                "Put the text back, or name its column with --text_column."
            )
        labels = [cells[row] and self.task.require(cells[row], table.place(row), self.texts[row]) for row in rows]
        own = [items[row] or Item("", self.texts[row]) for row in rows]
        sure = [confidences[row] for row in rows]
        texts = [self.texts[row] for row in rows]
        sources = list(itertools.compress(table.values(PREDICTED_BY), self.texts))
        try:
            written = self._as_written(own, texts, labels, sure, sources)
        except InputError as error:
            if self.output == CERTIFIED or not (table.find("id") and table.find("label")):
                raise InputError(f"{table.name}: {error}") from None
            say(f"{table.name}: `prediction` is not read. {error}")
            return list(found)
        originals = [  # "" for a row that was left empty as junk, and None for one that the run did not write
            one and self._named(one, written.task_version, text)
            for one, text in zip(written.labels, texts, strict=True)
        ]

        def untouched(version: int) -> list[bool]:
            named = (self._named(cells[row], version, self.texts[row]) for row in rows)
            return [name == (original or None) for name, original in zip(named, originals, strict=True)]

        self.written_under = self._likeliest_version(lambda version: sum(untouched(version)), written.task_version)
        by_row = {}
        for row, label, original, is_same in zip(rows, labels, originals, untouched(self.written_under), strict=True):
            edit = self._named(cells[row], self.saved_under, self.texts[row]) or label
            by_row[row] = (original if is_same and original else edit, original)
        return [by_row.get(index, ("", None)) for index in range(len(found))]

    def _as_written(
        self,
        items: Sequence[Item],
        texts: Sequence[str],
        labels: Sequence[str],
        sure: Sequence[str],
        sources: Sequence[str],
    ) -> CertifiedLabels:
        if self.output == CERTIFIED:
            return labels_as_certified(self.ledger, items, sure)
        from imfl_pl.label_files.edited_predictions import labels_as_written  # which loads torch

        return labels_as_written(self.folder.path, texts, labels, sure, sources, self.is_reviewed)

    def _shown(self, item: Item, label: str, written: Mapping[str, str], predicted: str | None) -> str | None:
        history = self.histories.get(item.id, [])
        if self.table.find(AS_EXPORTED):
            exported = self._named(written[AS_EXPORTED], self.written_under, item.text)
            if exported is None or self._was_given(item, exported):  # or Replace All changed it too
                return exported
        elif any(answer.label == label and _was_exported_as(answer, written) for answer in history):
            return label
        elif predicted and not written["source"]:  # typed beside a prediction, to correct it or to agree
            return None if label == predicted else predicted
        return self.labels[item.id].label if item.id in self.labels else None

    def _named(self, cell: str, version: int, text: str) -> str | None:
        """Give the label that a cell meant under a version of the task."""
        return self.task.match(self.tasks.as_typed(cell, version), text) if cell else None

    def _was_given(self, item: Item, label: str | None) -> bool:
        given = {answer.label for answer in self.histories.get(item.id, [])}
        return label in given or (item.id, label) in self._outputs["fused_label"]

    def _version_of_export(self, items: Sequence[Item | None]) -> int:
        """An export does not say which, so it goes by the labels that the run has given its items."""
        cells = [pair for pair in zip(items, labels_in(self.table, AS_EXPORTED), strict=True) if pair[0] and pair[1]]

        def known(version: int) -> int:
            return sum(self._was_given(item, self._named(cell, version, item.text)) for item, cell in cells if item)

        return self._likeliest_version(known, self.saved_under)

    def _likeliest_version(self, matches: Callable[[int], int], latest: int) -> int:
        """Find the version, up to the `latest`, whose names make the most rows what the run wrote. The newer wins."""
        latest = min(latest, self.saved_under)
        return max(reversed(range(latest + 1)), key=matches) if latest else 0

    def _edited_outputs(self, index: int, item: Item) -> Iterator[str]:
        """The columns of model output in which this row has a label that the run never wrote there."""
        for column, written in self._outputs.items():
            cell = self.table.rows[index].get(self.table.find(column) or "", "").strip()
            if cell and (item.id, self._named(cell, self.written_under, item.text)) not in written:
                yield column

    @functools.cached_property
    def _outputs(self) -> dict[str, set[tuple[str, str | None]]]:
        fused = (
            (key, self.tasks.today(label, self.tasks.version_of("outputs", row.id)))
            for row in self.ledger.saved_rows("fused")
            for key, (label, _) in row.value["by_item"].items()
        )
        return {
            "llm_label": {(a.item.id, a.label) for a in self.ledger.answers() if a.is_llm},
            "fused_label": {(key, self.task.match(label)) for key, label in fused},
        }


def _was_exported_as(answer: Answer, written: Mapping[str, str]) -> bool:
    """For an export with no column of the labels as exported, as those of format 1 are."""
    is_same_person = (written["round"], written["annotator"]) == (str(answer.question.round), answer.annotator)
    return written["source"].lower() == answer.source and (answer.is_llm or is_same_person)


def _read(source: str | Path, text_columns: Sequence[str], stated: FileFormat) -> Table:
    texts = dict.fromkeys(text_columns, "--text_column")
    errors = {}
    with_texts = {column: texts | {column: ""} for column in ("prediction", "label", CERTIFIED)}
    layouts = {"ids": {"id": "", "label": ""}, **with_texts, "export": {"text": "", "label": ""}}
    for layout, needed in layouts.items():
        try:
            return read_table(source, needed, replace(stated, unnamed_cells=True))
        except OverLimit:
            raise
        except InputError as error:
            errors[layout] = error
    # A fault in a row says more than that some other layout's columns are missing.
    likeliest = next((column for column in (CERTIFIED, "prediction") if f"'{column}'" in str(errors["ids"])), "ids")
    raise next((error for error in errors.values() if "has no column" not in str(error)), errors[likeliest])
