"""How files hold tags: listed in a cell, in repeated columns, in tick boxes, or in a row each."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Self

from imfl_pl.console import remark
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.sequences import grouped, take
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.other_tools import DOCCANO, may_have_chosen_nothing, unfinished_rows
from imfl_pl.tables.table import Table, column_key
from imfl_pl.tasks.form import Unmarked
from imfl_pl.tasks.names import NamedTask, spelling

NONE = "none"
_SET_UNMARKED = (
    "Set `data.task.unmarked` to untagged if no tag applies to such rows, "
    "or to unlabelled if nobody has looked at them."
)
_ADD_UNMARKED = (
    "Add `--unmarked untagged` if no tag applies to such rows, or `--unmarked unlabelled` if nobody has looked at them."
)
_EXPORTS_COLUMNS = ("source", "round", "annotator")
_YES = ("1", "1.0", "x", "y", "yes", "true", "checked", "selected", "\u2713", "\u2714")
_NO = ("0", "0.0", "n", "no", "false", "unchecked", "not selected")


def is_ticked(mark: str, column: str | None = None) -> bool | None:
    """Read a tick box, or give None if it is none. Some forms tick one by writing its column's name."""
    if spelling(mark) in _NO:
        return False
    return spelling(mark) in _YES or mark == column or None


class TagColumns(NamedTask):
    """The part of `Tags` that reads files and sheets."""

    tags: list[str]
    unmarked: Unmarked | None
    _how_to_settle = _SET_UNMARKED

    def gold_columns(self, label_column: str | None) -> dict[str, str]:
        in_file = {str(new): old for old, new in self.renamed.items()}  # a file keeps the name that a tag had
        return super().gold_columns(label_column) or {in_file.get(tag, tag): "data.task.tags" for tag in self.tags}

    def gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        """Read the tags' own columns, a column that lists them as an export's does, or as in a sheet both."""
        read = self._listed_gold if self._without_a_column(table) else self._marked_gold
        labels = read(table, label_column or "", texts)
        if self.unmarked == "untagged":
            for row in self._unmarked_rows(table, label_column, texts, labels):
                labels[row] = NONE
        return labels

    def check_left_out(
        self, table: Table, label_column: str | None, texts: Sequence[str], labels: Sequence[str | None]
    ) -> None:
        """Refuse to drop the texts with no tag unasked, since a model would never be seen to tag one wrongly."""
        rows = self._unmarked_rows(table, label_column, texts, labels)
        if not rows or self._says_no(table):
            return
        if self.unmarked is None:
            raise InputError(
                f"{table.place(rows[0])} has no tag, and may just be unlabelled ({len(rows):,} such rows in all). "
                f"{self._how_to_settle}"
            )
        remark(f"{table.name}: {len(rows):,} rows have no tag, and are left out since `unmarked` is unlabelled.")

    def for_input_file(self, unmarked: Unmarked | None) -> Self:
        """Forget the run's `unlabelled`, which is said of its pool and is no reason to drop another file's rows."""
        task = copy.copy(self)
        task._how_to_settle = _ADD_UNMARKED
        if unmarked or self.unmarked == "unlabelled":
            task.unmarked = unmarked
        return task

    @property
    def sheet_columns(self) -> list[str]:
        return self.tags

    def sheet_cell(self, table: Table, index: int, cell: str) -> str:
        place = table.place(index)
        marked = defaultdict(list)  # the tags that apply are under True, and those that are denied under False
        for column, written in table.rows[index].items():
            mark = written.strip()
            tag = mark and self.named(column)
            if tag:
                marked[is_ticked(mark, tag)].append(tag)
                if None in marked:
                    raise InputError(f"{place}: {shown(tag)} holds {shown(mark)}. Write 1 or 0.")
        if not marked:
            return cell
        absent = self._without_a_column(table)
        if absent:
            raise InputError(f"{place} marks tags, but there is no column for {listed(absent)}. Add it.")
        blank = False in marked and [tag for tag in self.tags if tag not in marked[True] + marked[False]]
        if blank:
            raise InputError(
                f"{place} says no to some tags and leaves {listed(blank, 3)} empty. "
                "Fill in every tag, or mark only those that apply."
            )
        label = self._joined(marked[True])
        if cell and self.match(cell) != label:
            raise InputError(f"{place}: the label {shown(cell)} is not what the row marks. Keep one.")
        return label

    def _without_a_column(self, table: Table) -> set[str]:
        return set(self.tags).difference(map(self.named, table.columns))

    def _lists_tags(self, cells: Sequence[str]) -> bool:
        return any(cells) and all(self.match(cell) or spelling(cell) in ("", "skip") for cell in cells)

    def _marked_gold(self, table: Table, label_column: str, texts: Sequence[str]) -> list[str | None]:
        cells = labels_in(table, label_column or "label")
        lists_tags = self._lists_tags(cells)
        if not (lists_tags or label_column):
            cells = [""] * len(cells)
        said = ["" if spelling(cell) == "skip" else self.sheet_cell(table, row, cell) for row, cell in enumerate(cells)]
        labels = self._labels_of(said, table, texts)
        unfinished = unfinished_rows(table, next(filter(self.named, table.columns)))
        uncoded = [row for row, label in enumerate(labels) if label == NONE and unfinished[row]]
        if uncoded and self.unmarked != "untagged":
            words = (
                f"{table.name}: {len(uncoded):,} rows tick no box and are not marked complete, so they are taken as "
                "unlabelled. If no tag applies to them, set `unmarked` to untagged."
            )
            plain = f"Rows that tick no box and are not marked complete count as unlabelled ({len(uncoded):,} in all)."
            remark(Message(words, plain))
            for row in uncoded:
                labels[row] = None
        if not (lists_tags or self.unmarked):  # ticks alone leave it open, even in a file of initial labels
            self.check_left_out(table, label_column, texts, labels)
        return labels

    def _listed_gold(self, table: Table, column: str, texts: Sequence[str]) -> list[str | None]:
        """Read a column of lists. An empty one says that no tag applies, though doccano writes it for unseen texts."""
        labels = super().gold(table, column, texts)
        is_doccano = table.reading.tool == DOCCANO
        held = table.held(column)
        cells = enumerate(table.values(column) if table.find(column) else ())
        empty = [row for row, cell in cells if cell == "[]" or held.get(row) == [] or (is_doccano and not cell)]
        meaning = self.unmarked or ("unlabelled" if is_doccano else "untagged")
        if table.reading.tool not in ("", DOCCANO):  # these write a list only where someone has answered
            meaning = "untagged"
        elif empty and not self.unmarked:
            words = f"{table.name}: {len(empty):,} rows list no tag, and are taken as {meaning}. {self._how_to_settle}"
            remark(Message(words, f"Rows that list no tag are taken as {meaning} ({len(empty):,} in all)."))
        for row in empty:
            labels[row] = NONE if meaning == "untagged" else None
        return labels

    def gathered(self, table: Table, column: str, items: Sequence[Hashable], labels: list[str | None]) -> None:
        """Give each of an item's rows the tags of them all, in a file that has a row for each tag."""
        rows_tagged = [row for row, label in enumerate(labels) if label not in (None, NONE)]
        lists_several = table.held(column) or any(";" in str(labels[row]) for row in rows_tagged)
        if lists_several or table.reading.tool or not table.find(column) or self._is_ours(table, column):
            return
        several = [
            rows for rows in grouped(rows_tagged, items.__getitem__).values() if len(set(take(labels, rows))) > 1
        ]
        for rows in several:
            label = self._joined(take(labels, rows))
            for row in rows:
                labels[row] = label
        if several:
            remark(f"{table.name}: {len(several):,} texts have a row for each of their tags, and get them all.")

    def _unmarked_rows(
        self, table: Table, label_column: str | None, texts: Sequence[str], labels: Sequence[str | None]
    ) -> list[int]:
        """Return the rows without a label whose emptiness may be an answer: that no tag applies."""
        column = label_column or "label"
        if not any(labels) or self._is_ours(table, column):
            return []
        rows = zip(texts, labels, labels_in(table, column), may_have_chosen_nothing(table, column), strict=True)
        return [
            row
            for row, (text, label, cell, may_be_an_answer) in enumerate(rows)
            if text and label is None and may_be_an_answer and spelling(cell) != "skip"
        ]

    def _is_ours(self, table: Table, column: str) -> bool:
        """Say whether this is the label column of an export or a sheet, which write `none` where no tag applies."""
        if column_key(column) != "label" or not table.find("label"):
            return False
        has_a_sheets_columns = not self._without_a_column(table) and table.find("note")
        if has_a_sheets_columns and self._lists_tags(labels_in(table, column)):
            return True
        return all(map(table.find, _EXPORTS_COLUMNS))

    def _says_no(self, table: Table) -> bool:
        marks = (mark for column in filter(self.named, table.columns) for mark in table.values(column))
        return not self._without_a_column(table) and any(is_ticked(mark) is False for mark in marks)

    def _joined(self, tags: Iterable[str | None]) -> str:
        applying = set(tags)
        return "; ".join(tag for tag in self.tags if tag in applying) or NONE
