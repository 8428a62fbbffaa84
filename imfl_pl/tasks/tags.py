"""Several yes-or-no tags for each text. A label names those that apply, as in `up; past`, or is `none`."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from imfl_pl.console import remark
from imfl_pl.errors import InputError, listed, nearest, shown
from imfl_pl.items import Example, Item, Prompt
from imfl_pl.tables.cells import labels_in, listed_in
from imfl_pl.tables.other_tools import DOCCANO, may_have_chosen_nothing
from imfl_pl.tables.table import Table, column_key
from imfl_pl.tasks import measures
from imfl_pl.tasks.form import Unmarked
from imfl_pl.tasks.marked_answers import Pairs, marked_answers
from imfl_pl.tasks.names import NamedTask, spelling, translated
from imfl_pl.tasks.prompts import strict_object
from imfl_pl.tasks.replies import BULLET, is_meant, leads_to_an_answer, named_in, sole, undecorated, unfenced

MOST_TAGS = 100
NONE = "none"
_RESERVED = (NONE, "skip", "id", "text", "label", "note", "annotator", "suggestion")  # a sheet's own words
_SET_UNMARKED = (
    "Set `data.task.unmarked` to untagged if no tag applies to such rows, "
    "or to unlabelled if nobody has looked at them."
)
_ADD_UNMARKED = (
    "Add `--unmarked untagged` if no tag applies to such rows, or `--unmarked unlabelled` if nobody has looked at them."
)
_EXPORTS_COLUMNS = ("source", "round", "annotator")
_LIST_KEYS = ("label", "labels", "tags", "answer")
_ASIDE = re.compile("reason|explanation|rationale|thinking|confidence", re.I)
_SEPARATOR = re.compile("([,|#\u3001\uff0c])")
_NUMBERED = re.compile(r"^\s*\d{1,3}[.)] +")
_MOST_SEPARATORS = 10  # inside a tag's name
_YES = ("1", "1.0", "x", "y", "yes", "true", "\u2713")
_NO = ("0", "0.0", "n", "no", "false")


class Tags(NamedTask, caches_rows=True):
    """Say of each tag whether it applies to the text. Gold labels are in columns named after the tags.

    Args:
        instruction: The question, as you would put it to a colleague.
        tags: Their names. They can be renamed in the middle of a run, but none can be added.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        renamed: Old tag to new. Giving two the same name merges them.
        descriptions: For some or all of the tags, a yes-or-no question that says when it applies.
        unmarked: Where a file marks or lists only the tags that apply: what a row with none is.
    """

    form = "several"
    credit_name = "tag_accuracy"
    _how_to_settle = _SET_UNMARKED

    def __init__(
        self,
        instruction: str,
        tags: list[str],
        guidelines: str = "",
        renamed: dict[str, str] | None = None,
        descriptions: dict[str, str] | None = None,
        unmarked: Unmarked | None = None,
    ) -> None:
        super().__init__(instruction, tags, guidelines, renamed, descriptions, "tags", (1, MOST_TAGS))
        self.tags = self.labels
        self.unmarked = unmarked
        bad = [tag for tag in self.tags if spelling(tag) in _RESERVED or re.search("[;\n]", tag)]
        if bad:
            raise InputError(
                f"`data.task.tags` has {listed(bad)}. Rename it: a tag holds no semicolon, and sheets keep these "
                f"words for themselves: {', '.join(_RESERVED)}."
            )
        self.reply_form = "an object with true or false for every tag"
        self.reply_tokens = 128 + len(self.reply(NONE).encode()) // 2
        self._answers = tuple(f"{tag}: {word}" for tag in self.tags for word in ("no", "yes"))

    def check_follows(self, before: Mapping[str, Any]) -> None:
        super().check_follows(before)
        added = [tag for tag in self.tags if tag not in map(self.named, before["labels"])]
        if added:
            raise InputError(
                f"`data.task.tags` has gained {listed(added)}, which the labels so far would all deny. If it is a new "
                "name for an old tag, say so in `data.task.renamed`. A new tag needs a new run folder."
            )

    def gold_columns(self, label_column: str | None) -> dict[str, str]:
        in_file = {new: old for old, new in self.renamed.items()}  # a file keeps the name that a tag had
        return super().gold_columns(label_column) or {in_file.get(tag, tag): "data.task.tags" for tag in self.tags}

    def gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        """Read the tags' own columns, a column that lists them as an export's does, or as in a sheet both."""
        read = self._listed_gold if self._without_a_column(table) else self._marked_gold
        labels = read(table, label_column, texts)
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
    def how_to_fill_in(self) -> str:
        return f"Put an x under each tag that applies. If none does, write {NONE} in the label column."

    @property
    def sheet_columns(self) -> list[str]:
        return self.tags

    def sheet_cell(self, table: Table, index: int, cell: str) -> str:
        row = table.rows[index].items()
        filled = [(tag, mark.strip()) for column, mark in row if mark.strip() and (tag := self.named(column))]
        if not filled:
            return cell
        place = table.place(index)
        ticked = []
        for tag, mark in filled:
            if spelling(mark) in _YES:
                ticked.append(tag)
            elif spelling(mark) not in _NO:
                raise InputError(f"{place}: {shown(tag)} holds {shown(mark)}. Write 1 or 0.")
        absent = self._without_a_column(table)
        if absent:
            raise InputError(f"{place} marks tags, but there is no column for {listed(absent)}. Add it.")
        blank = len(ticked) < len(filled) and [tag for tag in self.tags if tag not in dict(filled)]
        if blank:
            raise InputError(
                f"{place} says no to some tags and leaves {listed(blank, 3)} empty. "
                "Fill in every tag, or mark only those that apply."
            )
        label = self._joined(ticked)
        if cell and self.match(cell) != label:
            raise InputError(f"{place}: the label {shown(cell)} is not what the row marks. Keep one.")
        return label

    def choices(self, text: str) -> list[str]:
        return [*self.tags, NONE]

    def match(self, name: str, text: str = "") -> str | None:
        if spelling(name) == NONE or listed_in(name) in ([], [NONE]):
            return NONE
        found = [self.named(part) for part in self._parts(name)]
        return self._joined(found) if found and all(found) else None

    def fault(self, name: str, text: str = "") -> str:
        unknown = next((part for part in self._parts(name) if not self.named(part)), name)
        return (
            f"{shown(unknown.strip())} is not a tag. Did you mean {shown(nearest(unknown, self.tags))}? "
            f"Put semicolons between tags, or write {NONE}."
        )

    def local_prompts(self, item: Item, examples: Sequence[tuple[Item, str]]) -> list[Prompt]:
        """Ask a yes-or-no question for each tag, since small models cannot fill in a form."""
        prompts = []
        for index, tag in enumerate(self.tags):
            question = self.described.get(tag) or f'{self.instruction}\nDoes the tag "{tag}" apply?'
            prefix = f"{question} Answer yes or no.\n\n{self.guidelines}".strip()
            shots = tuple((shot.text, "yes" if self.target(label)[index] else "no") for shot, label in examples)
            prompts.append(Prompt(prefix, item.text, ("no", "yes"), shots))
        return prompts

    def from_local_answers(self, answers: Sequence[str], text: str) -> str | None:
        return self.label_of([answer == "yes" for answer in answers])

    def schema(self, text: str) -> dict[str, Any]:
        return strict_object({tag: {"type": "boolean"} for tag in self.tags})

    def reply(self, label: str) -> str:
        return json.dumps(dict(zip(self.tags, map(bool, self.target(label)), strict=True)), ensure_ascii=False)

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        """Read a list of the tags that apply, or a yes or no for every one. A tag left out is not taken for a no."""
        reply = unfenced(reply)
        marked = marked_answers(reply)
        if marked.answers:
            label = sole({self._from_pairs(pairs, label_map) for pairs in marked.answers})
            if label and is_meant(marked) and set(named_in(marked.after, self.named)) <= set(self.names_in(label)):
                return label
            return None
        label = self._from_lines(reply, label_map)
        heading, colon, rest = reply.partition(":")
        if label or "\n" in heading or self.named(heading) or not leads_to_an_answer(heading + colon):
            return label
        return self._from_lines(unfenced(rest.lstrip("*")), label_map)

    def prompt(self, item: Item) -> Prompt:
        """Make each tag a pair of answers, so that the text runs once for them all."""
        return Prompt(
            f"{self.instruction}\nSay yes or no to each of: {'; '.join(self.tags)}.", item.text, self._answers
        )

    def soft_target(self, distributions: np.ndarray) -> tuple[float, ...]:
        return tuple(distributions[:, 1].tolist())

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        return self.prompt(example.item), [p / len(self.tags) for yes in example.target for p in (1 - yes, yes)]

    def logits(self, sums: Sequence[float], text: str) -> Sequence[float]:
        return [yes - no for no, yes in zip(sums[::2], sums[1::2], strict=True)]

    def decision_logits(self, logits: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        return np.stack([np.zeros_like(logits), logits], -1)

    def label_of(self, alternatives: Iterable[int]) -> str:
        return self._joined(tag for tag, applies in zip(self.tags, alternatives, strict=True) if applies)

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        return measures.of_tags(self._applying(given), self._applying(truth))

    def decisions(self, label: str) -> list[str]:
        return [self._answers[2 * index + int(applies)] for index, applies in enumerate(self.target(label))]

    def miss(self, truth: str) -> str:
        return self.label_of([not applies for applies in self.target(truth)])

    def commonest(self, labels: Sequence[str]) -> str:
        return self.label_of(self._applying(labels).mean(0) > 0.5)

    def _applying(self, labels: Sequence[str]) -> np.ndarray:
        """Say whether each tag applies, in the shape (labels, tags)."""
        return np.array(list(map(self.target, labels)), bool)

    def _without_a_column(self, table: Table) -> set[str]:
        return set(self.tags).difference(map(self.named, table.columns))

    def _lists_tags(self, cells: Sequence[str]) -> bool:
        return any(cells) and all(self.match(cell) or spelling(cell) in ("", "skip") for cell in cells)

    def _marked_gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        cells = labels_in(table, label_column or "label")
        lists_tags = self._lists_tags(cells)
        if not (lists_tags or label_column):
            cells = [""] * len(cells)
        labels: list[str | None] = []
        for index, cell in enumerate(cells):
            said = "" if spelling(cell) == "skip" else self.sheet_cell(table, index, cell)
            labels.append(self.require(said, table.place(index)) if said else None)
        if lists_tags or self.unmarked or self._says_no(table):
            return labels
        rows = self._unmarked_rows(table, label_column, texts, labels)
        if rows:
            raise InputError(
                f"{table.place(rows[0])} marks no tag, and the file never writes a 0 or a no. {self._how_to_settle}"
            )
        return labels

    def _listed_gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        """Read a column of lists. An empty one says that no tag applies, though doccano writes it for unseen texts."""
        column = label_column or ""
        labels = super().gold(table, column, texts)
        is_doccano = table.reading.tool == DOCCANO
        rows = enumerate(table.empty_lists(column) if table.find(column) else ())
        empty = [row for row, is_empty in rows if is_empty or (is_doccano and labels[row] is None)]
        meaning = self.unmarked or ("unlabelled" if is_doccano else "untagged")
        if table.reading.tool not in ("", DOCCANO):  # these write a list only where someone has answered
            meaning = "untagged"
        elif empty and not self.unmarked:
            remark(f"{table.name}: {len(empty):,} rows list no tag, and are taken as {meaning}. {self._how_to_settle}")
        for row in empty:
            labels[row] = NONE if meaning == "untagged" else None
        return labels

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
        return not self._without_a_column(table) and any(spelling(mark) in _NO for mark in marks)

    def _joined(self, tags: Iterable[str | None]) -> str:
        applying = set(tags)
        return "; ".join(tag for tag in self.tags if tag in applying) or NONE

    def _parts(self, names: str) -> list[str]:
        """Split a list of tags. Commas, bars and doccano's # separate them too, unless they are part of a name."""
        items = None if self.named(names) else listed_in(names)
        if items is not None:
            return items
        return [part for piece in re.split("[;\n]", names) if piece.strip() for part in self._split(piece)]

    def _split(self, piece: str) -> Iterator[str]:
        """Cut a piece at its separators, keeping together the longest stretch that names a tag."""
        bits = _SEPARATOR.split(piece)  # with a separator between each two
        while bits:
            for count in range(min(len(bits), 2 * _MOST_SEPARATORS - 1), 0, -2):
                part = "".join(bits[:count])
                if not self.named(part):
                    part = part.strip(" []\"'")
                if self.named(part):
                    break
            if part:
                yield part
            del bits[: count + 1]

    def _from_lines(self, reply: str, label_map: Mapping[str, str] | None) -> str | None:
        plain = reply.replace("**", "")
        lines = [line if self.named(line) else _NUMBERED.sub("", BULLET.sub("", line)) for line in plain.splitlines()]
        names = [name if self.named(name) else undecorated(name) for name in self._parts("\n".join(lines))]
        halves = [line.rpartition(":") for line in lines if line.strip()]
        pairs = [(undecorated(name), mark) for name, _, mark in halves]
        return self.match(reply) or self._from_list(names, label_map) or self._from_pairs(pairs, label_map)

    def _from_pairs(self, pairs: Pairs, label_map: Mapping[str, str] | None) -> str | None:
        pairs = [(key, value) for key, value in pairs if self.named(key) or not _ASIDE.search(key)]
        match pairs:
            case [(key, str(names))] if key.lower() in _LIST_KEYS and not self.named(key):
                return self._from_list(self._parts(names), label_map)
            case [(key, list(names))] if key.lower() in _LIST_KEYS:
                return self._from_list(list(map(str, names)) or [NONE], label_map)
        marks = {self.named(translated(name, label_map)): undecorated(str(mark)).lower() for name, mark in pairs}
        if len(pairs) != len(self.tags) or set(marks) != set(self.tags) or not set(marks.values()) <= {*_YES, *_NO}:
            return None
        return self._joined(tag for tag in marks if marks[tag] in _YES)

    def _from_list(self, names: Sequence[str], label_map: Mapping[str, str] | None) -> str | None:
        return self.match(";".join(translated(name, label_map) for name in names))
