"""The rows of a file that comes back to a run: an export, predictions, final labels, a sheet, or ids and labels."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Item
from imfl_pl.label_files.certified_labels import CERTIFIED, SOURCE, labels_as_certified
from imfl_pl.label_files.export import AS_EXPORTED
from imfl_pl.label_files.predictions import AS_PREDICTED, NO_PREDICTION, PREDICTION
from imfl_pl.label_files.row_items import items_of_rows
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tables.typed import portable

# The columns that a person is not meant to edit.
_AS_WRITTEN = ("id", AS_EXPORTED, AS_PREDICTED, SOURCE, "source", "round", "annotator", "llm_label", "fused_label")
_NO_COPY = (
    f"It has no `{AS_PREDICTED}` to compare with, so an edited prediction cannot be told from the model's. Older files "
    "and DataFrames lack that column. If you have checked every row, add --reviewed. Otherwise keep only the rows "
    "that you have corrected, and add --reviewed. If `prediction` is a column of your own, rename it."
)


@dataclass(frozen=True)
class EditedRow:
    """A row that has a label, whether or not a person has changed it."""

    place: str
    item: Item
    label: str
    shown: str | None  # the label that the row had when the run wrote it, as far as that is known
    note: str
    is_in_doubt: bool = False  # a prediction with no copy beside it, which may be the model's or the person's

    @property
    def is_edited(self) -> bool:
        return self.label != self.shown and not self.is_in_doubt


class EditedFile:
    """Reads and checks the whole file, and says what it holds that cannot be used. It writes nothing.

    A row answers the task as it was when the file was saved, and an untouched one the task that the run wrote it for.
    Those versions of the task are `saved_under` and `written_under`.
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
        self._is_reviewed = is_reviewed
        self._task = ledger.state.build_task().accepting_split_labels()
        self._tasks = ledger.tasks
        self.saved_under = self.written_under = self._tasks.version_of_file(source)
        self._labels = ledger.with_split().labels()
        self.histories = ledger.with_split().histories()
        columns = text_columns or ledger.state.columns["text"]
        self.table = table = _read(source, columns, stated)
        # The column of the file that `predict` or `certify` wrote, if it is one of those.
        self.output = next(filter(table.find, (CERTIFIED, PREDICTION)), "")
        is_export = (table.find("text") and table.find("source")) or not all(map(table.find, columns))
        cells = texts_of(table, ["text"]) if is_export else self._task.texts(table, columns)
        self._texts = list(map(self._task.words_of, cells))
        self._items, self._tested = items_of_rows(table, self._texts, folder, ledger, bool(self.output))
        self.typed = self._typed_labels()
        self.has_skips = False
        self.has_notes_without_labels = False
        self._without_copies: set[int] = set()  # the rows whose prediction has no copy that can be read
        self.rows = self._labelled_rows()

    def _labelled_rows(self) -> list[EditedRow]:
        table = self.table
        rows = []
        unused = Counter[str]()
        written = {name: labels_in(table, name) for name in _AS_WRITTEN}
        outputs = {}
        if self.output:
            outputs = self._output_labels()
        elif self.saved_under:  # an export does not say which, so it goes by the labels that the run has given
            versions = range(self.saved_under, -1, -1)
            self.written_under = max(versions, key=lambda version: self._count_given(written[AS_EXPORTED], version))
        notes = table.values("note")
        for index, item in enumerate(self._items):
            place = table.place(index)
            cells = {name: column[index] for name, column in written.items()}
            typed = self.typed[index]
            output, original = outputs.get(index, ("", None))
            note = "; ".join(filter(None, [notes[index], *table.unnamed_cells(index)]))
            if not (typed or output):
                had_one = bool(cells[AS_EXPORTED])
                is_gap = bool(original) or (self.output == PREDICTION and index in outputs)
                unused[f"have an empty `{self.output}`, which changes nothing"] += is_gap and not had_one
                unused["have lost their label, which cannot be taken back: the saved one stays"] += had_one
                unused["have a note and no label, so the note is not saved"] += bool(notes[index]) and not had_one
                self.has_notes_without_labels |= bool(note)
                continue
            if item is None:
                what = f"the id {shown(cells['id'])}" if cells["id"] else f"the text {shown(self._texts[index])}"
                raise InputError(f"{place}: {what} is not in this run. Remove the row or its label.")
            if self.output == CERTIFIED and cells[SOURCE] and original is None and not (typed or self._is_reviewed):
                unused[f"have a changed text, so their `{CERTIFIED}` is read only with --reviewed"] += 1
                continue
            if typed.lower() in ("skip", "(skip)") and not self._task.match(typed, item.text):
                unused["are skipped, which changes nothing"] += 1
                self.has_skips = True
                continue
            row = EditedRow(place, item, output, original or None, note, index in self._without_copies)
            if typed:
                row = self._with_typed_label(row, typed, cells)
            is_tested = item.id in self._tested
            unused["are in the test set, and are left out"] += is_tested and self._is_reviewed
            if not is_tested:
                rows.append(row)
            elif row.is_edited:
                raise InputError(
                    f"{place}: {shown(item.text)} is in the test set, which is never trained on. "
                    "Remove the row or its label."
                )
            elif note:
                self.has_notes_without_labels = True
            for column, given in self._models_labels.items():
                cell = cells[column]
                if cell and (item.id, self._named(cell, self.written_under, item.text)) not in given:
                    unused[f"have a change under `{column}`, which is not read: put it under `label`"] += 1
        for what, count in (+unused).items():
            say(f"{table.name}: {count:,} rows {what}.")
        return rows

    def _typed_labels(self) -> list[str]:
        """Give the cells under `label`, unless that column came with the file that was predicted or certified."""
        table = self.table
        cells = labels_in(table, "label")
        if not self.output:
            return [self._task.sheet_cell(table, index, cell) for index, cell in enumerate(cells)]
        keys = [column_key(portable(name)) for name in table.columns]
        if "label" not in keys[: keys.index(column_key(self.output))]:
            return cells
        if self.output == PREDICTION:
            gold = self.ledger.state.columns["label"]
            if column_key(gold or "") != "label" or not any(cells) or table.find("source"):
                return cells
            say(f"{table.name}: `label` holds the gold labels of the file that was predicted, and is not read.")
        return [""] * len(cells)

    def _with_typed_label(self, row: EditedRow, typed: str, cells: Mapping[str, str]) -> EditedRow:
        """Choose between the `row` as its column of output has it, and the label that is `typed` under `label`."""
        version = self.written_under if typed == cells[AS_EXPORTED] else self.saved_under
        label = self._task.require(self._tasks.as_typed(typed, version), row.place, row.item.text)
        theirs = replace(row, label=label, shown=self._shown(row, label, cells), is_in_doubt=False)
        if not (row.label and row.is_edited):
            return theirs
        if theirs.is_edited and label != row.label:
            raise InputError(
                f"{row.place} has one new label under `label` and another under `{self.output}`. Keep one."
            )
        return theirs if theirs.is_edited else row

    def _shown(self, row: EditedRow, label: str, cells: Mapping[str, str]) -> str | None:
        """Find the label that the person saw where the `label` now stands."""
        item = row.item
        if self.table.find(AS_EXPORTED):
            exported = self._named(cells[AS_EXPORTED], self.written_under, item.text)
            if exported is None or self._was_given(item, exported):  # or Replace All changed it too
                return exported
        elif any(one.label == label and _was_exported_as(one, cells) for one in self.histories.get(item.id, [])):
            return label
        elif cells[AS_PREDICTED] and not self.output:  # the predictions' column has been renamed to `label`
            return self._named(cells[AS_PREDICTED], self.saved_under, item.text)
        elif (row.shown or self.table.find(AS_PREDICTED)) and not cells["source"]:
            return None if label == row.shown else row.shown  # typed beside a prediction, to agree or to correct it
        return self._labels[item.id].label if item.id in self._labels else None

    def _output_labels(self) -> dict[int, tuple[str, str | None]]:
        """For each row with a text, give the label in the column of output, as it is and as the run wrote it."""
        table = self.table
        cells = labels_in(table, self.output)
        labels = {}
        for index, (cell, text) in enumerate(zip(cells, self._texts, strict=True)):
            if text:
                labels[index] = cell and self._task.require(cell, table.place(index), text)
            elif cell:
                raise InputError(
                    f"{table.place(index)} has a prediction and no text. "
                    "Put the text back, or name its column with --text_column."
                )
        if self.output == CERTIFIED:
            originals = self._as_certified(cells)
        else:
            copies = labels_in(table, AS_PREDICTED)
            self.written_under = self._version_of_predictions(
                [copy or cell for copy, cell in zip(copies, cells, strict=True)]
            )
            originals = self._all_named(copies, self.written_under)
            for index, label in labels.items():
                if label and not originals[index] and copies[index] != NO_PREDICTION:
                    self._without_copies.add(index)
            if self._without_copies and not self._is_reviewed:
                if table.find("confidence") or any(copies) or not (table.find("id") and table.find("label")):
                    raise InputError(f"{table.place(min(self._without_copies))}: {_NO_COPY}")
                say(f"{table.name}: `prediction` is not read. {_NO_COPY}")  # it is a column of the user's own
                return {}
        outputs = {}
        for index, label in labels.items():
            meant = self._named(cells[index], self.written_under, self._texts[index])
            if meant != originals[index] and index not in self._without_copies:
                meant = self._named(cells[index], self.saved_under, self._texts[index])
            outputs[index] = (meant or label, originals[index])
        return outputs

    def _as_certified(self, cells: Sequence[str]) -> list[str | None]:
        """Give what `certify` wrote: "" for a row that it left empty as junk, and None for one that is not its own."""
        items = [item if item and text else Item("", "") for item, text in zip(self._items, self._texts, strict=True)]
        labels, latest = labels_as_certified(self.ledger, items, self.table)
        originals = [one and self._named(one, latest, text) for one, text in zip(labels, self._texts, strict=True)]

        def count_untouched(version: int) -> int:
            pairs = zip(self._all_named(cells, version), originals, strict=True)
            return sum(label == (original or None) for label, original in pairs)

        self.written_under = max(range(min(latest, self.saved_under), -1, -1), key=count_untouched)
        return originals

    def _version_of_predictions(self, cells: Sequence[str]) -> int:
        """Find the version of the task that has the file's names, and then by the labels that the run has given."""
        fit = self.ledger.last_fit()
        latest = min(self.saved_under, fit.task_version) if fit else self.saved_under
        if not latest:
            return 0
        names = {name for cell in set(cells) for name in self._task.names_in(cell)}
        scores = [
            (len(names.intersection(task.labels)), self._count_given(cells, version))
            for version, task in enumerate(self._tasks.versions[: latest + 1])
        ]
        likeliest = [version for version, score in enumerate(scores) if score == max(scores)]
        for name in sorted(names):
            if self._is_reviewed and len({self._tasks.today(name, version) for version in likeliest}) > 1:
                raise InputError(
                    f"{self.table.name}: {shown(name)} has been the name of several labels, and nothing shows which "
                    "the predictions mean. Write today's names in a last column `label`, and empty `prediction` "
                    "and `exported_prediction`."
                )
        return likeliest[-1]

    def _named(self, cell: str, version: int, text: str) -> str | None:
        """Give the label that a cell meant under a version of the task."""
        return self._task.match(self._tasks.as_typed(cell, version), text) if cell else None

    def _all_named(self, cells: Sequence[str], version: int) -> list[str | None]:
        return [self._named(cell, version, text) for cell, text in zip(cells, self._texts, strict=True)]

    def _was_given(self, item: Item, label: str | None) -> bool:
        given = {answer.label for answer in self.histories.get(item.id, [])}
        return label in given or (item.id, label) in self._models_labels["fused_label"]

    def _count_given(self, cells: Sequence[str], version: int) -> int:
        """Count the cells that, under a version of the task, name a label that the run has given to their item."""
        pairs = zip(self._items, cells, strict=True)
        return sum(
            self._was_given(item, self._named(cell, version, item.text)) for item, cell in pairs if item and cell
        )

    @functools.cached_property
    def _models_labels(self) -> dict[str, set[tuple[str, str | None]]]:
        """For each of an export's columns of a model's labels, give every item id and label that it has ever held."""
        fused = set()
        for row in self.ledger.saved_rows("fused"):
            version = self._tasks.version_of("outputs", row.id)
            for key, (label, _) in row.value["by_item"].items():
                fused.add((key, self._task.match(self._tasks.today(label, version))))
        by_llms = self.ledger.with_split().by_llms()
        return {"llm_label": {(one.item.id, one.label) for one in by_llms}, "fused_label": fused}


def _was_exported_as(answer: Answer, cells: Mapping[str, str]) -> bool:
    """Tell an untouched row of an export that has no copy of its labels, as those of format 1 have not."""
    is_same_person = cells["round"] == str(answer.question.round) and cells["annotator"] == answer.annotator
    return cells["source"].lower() == answer.source and (answer.is_llm or is_same_person)


def _read(source: str | Path, text_columns: Sequence[str], stated: FileFormat) -> Table:
    """Read a file that has labels beside the texts or, as an export has, beside `id` or `text`."""
    wanted = dict.fromkeys([*text_columns, "id", "text", "label", PREDICTION, CERTIFIED])
    table = read_table(source, wanted, replace(stated, unnamed_cells=True))
    labels = next(filter(table.find, [CERTIFIED, PREDICTION]), "label")
    if not all(map(table.find, text_columns)):
        is_an_export = labels == "label" or table.find("label")
        table.require(
            {table.find("text") or "id": ""} if is_an_export else dict.fromkeys(text_columns, "--text_column")
        )
    table.require({labels: ""})
    return table
