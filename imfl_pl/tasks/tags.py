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
from imfl_pl.tasks.marked_answers import MarkedAnswers, Pairs, marked_answers
from imfl_pl.tasks.names import NamedTask, spelling, translated
from imfl_pl.tasks.prompts import strict_object
from imfl_pl.tasks.replies import BULLET, is_meant, named_in, undecorated, unfenced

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
_SEPARATOR = re.compile("[,|#\u3001\uff0c]")
_NUMBERED = re.compile(r"^\s*\d{1,3}[.)] +")
_MOST_SEPARATORS = 10  # inside a tag's name
_MARKS = dict.fromkeys(("1", "1.0", "x", "y", "yes", "true", "\u2713"), True)
_MARKS |= dict.fromkeys(("0", "0.0", "n", "no", "false"), False)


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
        """From the tags' own columns, from a column that lists them as an export's does, or as in a sheet from both."""
        if self._has_own_columns(table):
            labels = self._marked_gold(table, label_column, texts)
        else:
            labels = self._listed_gold(table, label_column or "", texts)
        if self.unmarked == "untagged":
            for row in self._unmarked_rows(table, label_column, texts, labels):
                labels[row] = NONE
        return labels

    def check_left_out(
        self, table: Table, label_column: str | None, texts: Sequence[str], labels: Sequence[str | None]
    ) -> None:
        """Without the texts that have no tag, a model would never be seen to tag one of them wrongly."""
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
        """A run says `unlabelled` of a partly labelled pool, which is no reason to drop another file's rows."""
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
        columns = [(self.named(column), mark.strip()) for column, mark in table.rows[index].items()]
        filled = [(tag, mark) for tag, mark in columns if tag and mark]
        odd = [(tag, mark) for tag, mark in filled if spelling(mark) not in _MARKS]
        if odd:
            raise InputError(f"{table.place(index)}: {shown(odd[0][0])} holds {shown(odd[0][1])}. Write 1 or 0.")
        if filled and (absent := set(self.tags) - set(map(self.named, table.columns))):
            raise InputError(f"{table.place(index)} marks tags, but there is no column for {listed(absent)}. Add it.")
        ticked = [tag for tag, mark in filled if _MARKS[spelling(mark)]]
        if len(ticked) < len(filled) and (blank := [tag for tag in self.tags if tag not in dict(filled)]):
            raise InputError(
                f"{table.place(index)} says no to some tags and leaves {listed(blank, 3)} empty. "
                "Fill in every tag, or mark only those that apply."
            )
        if filled and cell and self.match(cell) != self._joined(ticked):
            raise InputError(f"{table.place(index)}: the label {shown(cell)} is not what the row marks. Keep one.")
        return self._joined(ticked) if filled else cell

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
        """Small models cannot fill in a form, but they can answer yes or no."""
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
        """A list of the tags that apply, or a yes or no for every one. A tag left out is not taken for a no."""
        reply = unfenced(reply)
        marked = marked_answers(reply)
        if marked.answers:
            labels = {self._from_pairs(pairs, label_map) for pairs in marked.answers}
            label = labels.pop() if len(labels) == 1 and is_meant(marked) else None
            return label if label and set(named_in(marked.after, self.named)) <= set(label.split("; ")) else None
        label = self._from_lines(reply, label_map)
        if label:
            return label
        heading, colon, rest = reply.partition(":")
        is_heading = (
            "\n" not in heading and not self.named(heading) and is_meant(MarkedAnswers([], heading + colon, ""))
        )
        return self._from_lines(unfenced(rest.lstrip("*")), label_map) if is_heading else None

    def prompt(self, item: Item) -> Prompt:
        """Each tag is a pair of answers, so that the text runs once for them all."""
        return Prompt(
            f"{self.instruction}\nSay yes or no to each of: {'; '.join(self.tags)}.", item.text, self._answers
        )

    def target(self, label: str) -> tuple[float, ...]:
        applying = label.split("; ")
        return tuple(float(tag in applying) for tag in self.tags)

    def soft_target(self, distributions: np.ndarray) -> tuple[float, ...]:
        return tuple(distributions[:, 1].tolist())

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        return self.prompt(example.item), [p / len(self.tags) for yes in example.target for p in (1 - yes, yes)]

    def logits(self, sums: Sequence[float], text: str) -> Sequence[float]:
        return [yes - no for no, yes in zip(sums[::2], sums[1::2], strict=True)]

    def decision_logits(self, logits: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        return np.stack([np.zeros_like(logits), logits], -1)

    def label_of(self, alternatives: Sequence[int]) -> str:
        return self._joined(tag for tag, applies in zip(self.tags, alternatives, strict=True) if applies)

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        ours = np.array([self.target(label) for label in given], bool)
        true = np.array([self.target(label) for label in truth], bool)
        return measures.of_tags(ours, true)

    def decisions(self, label: str) -> list[str]:
        return [self._answers[2 * index + int(applies)] for index, applies in enumerate(self.target(label))]

    def miss(self, truth: str) -> str:
        return self.label_of([not applies for applies in self.target(truth)])

    def commonest(self, labels: Sequence[str]) -> str:
        return self.label_of((np.mean([self.target(label) for label in labels], 0) > 0.5).tolist())

    def _has_own_columns(self, table: Table) -> bool:
        return set(self.tags) <= set(map(self.named, table.columns))

    def _lists_tags(self, cells: Sequence[str]) -> bool:
        return any(cells) and all(self.match(cell) or spelling(cell) in ("", "skip") for cell in cells)

    def _marked_gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        cells = labels_in(table, label_column or "label")
        lists_tags = self._lists_tags(cells)
        labels: list[str | None] = []
        for index, cell in enumerate(cells if lists_tags or label_column else [""] * len(cells)):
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

    def _listed_gold(self, table: Table, column: str, texts: Sequence[str]) -> list[str | None]:
        """An empty list says that no tag applies. doccano writes the same for a text that nobody has seen."""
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
        is_a_sheet = self._has_own_columns(table) and table.find("note") and self._lists_tags(labels_in(table, column))
        return bool(is_a_sheet) or all(map(table.find, _EXPORTS_COLUMNS))

    def _says_no(self, table: Table) -> bool:
        marks = (mark for column in table.columns if self.named(column) for mark in table.values(column))
        return self._has_own_columns(table) and any(_MARKS.get(spelling(mark)) is False for mark in marks)

    def _joined(self, tags: Iterable[str | None]) -> str:
        applying = set(tags)
        return "; ".join(tag for tag in self.tags if tag in applying) or NONE

    def _parts(self, names: str) -> list[str]:
        """Commas, bars and doccano's # separate tags too, unless they are part of a tag's name."""
        if not self.named(names) and (items := listed_in(names)) is not None:
            return items
        return [part for piece in re.split("[;\n]", names) if piece.strip() for part in self._split(piece)]

    def _split(self, piece: str) -> Iterator[str]:
        """The longest stretch that names a tag comes first."""
        cuts = [-1, *(found.start() for found in _SEPARATOR.finditer(piece)), len(piece)]
        first = 0
        while first < len(cuts) - 1:
            for last in range(min(len(cuts) - 1, first + _MOST_SEPARATORS), first, -1):
                part = piece[cuts[first] + 1 : cuts[last]]
                if self.named(part) or self.named(part := part.strip(" []\"'")):
                    break
            yield from [part] * bool(part)
            first = last

    def _from_lines(self, reply: str, label_map: Mapping[str, str] | None) -> str | None:
        plain = reply.replace("**", "")
        lines = [line if self.named(line) else _NUMBERED.sub("", BULLET.sub("", line)) for line in plain.splitlines()]
        names = [name if self.named(name) else undecorated(name) for name in self._parts("\n".join(lines))]
        pairs = [(undecorated(name), mark) for name, _, mark in (one.rpartition(":") for one in lines if one.strip())]
        return self.match(reply) or self._from_list(names, label_map) or self._from_pairs(pairs, label_map)

    def _from_pairs(self, pairs: Pairs, label_map: Mapping[str, str] | None) -> str | None:
        pairs = [(key, value) for key, value in pairs if self.named(key) or not _ASIDE.search(key)]
        match pairs:
            case [(key, str(names))] if key.lower() in _LIST_KEYS and not self.named(key):
                return self._from_list(self._parts(names), label_map)
            case [(key, list(names))] if key.lower() in _LIST_KEYS:
                return self._from_list(list(map(str, names)) or [NONE], label_map)
        marks = {self.named(translated(name, label_map)): _MARKS.get(undecorated(str(m)).lower()) for name, m in pairs}
        if len(pairs) != len(self.tags) or set(marks) != set(self.tags) or None in marks.values():
            return None
        return self._joined(tag for tag, applies in marks.items() if applies)

    def _from_list(self, names: Sequence[str], label_map: Mapping[str, str] | None) -> str | None:
        return self.match(";".join(translated(name, label_map) for name in names))
