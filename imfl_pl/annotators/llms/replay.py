"""LLM answers that were recorded earlier."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.llms.confidence import stated_in
from imfl_pl.console import say
from imfl_pl.errors import InputError, listed
from imfl_pl.items import Answer, spellings_of_id
from imfl_pl.pool import Pool
from imfl_pl.pool.labelled_files import with_inputs
from imfl_pl.sequences import as_list
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.read import IN_MEMORY, read_table
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tasks import Task
from imfl_pl.tasks.thinking import without_reasoning

_NOT_RECORDED = (None, "")


class ReplayAnnotator(Annotator):
    """Answers from a file, each parsed as a live reply would be. An item with no usable answer there is replaced.

    Args:
        path: The file of answers or, from Python, a `datasets.Dataset` or a DataFrame. Of several answers to one item,
            the first usable one counts.
        text_column: The column, or columns, that match an answer to an item by its text.
        id_column: Match by id instead.
        label_column: The column of labels or raw replies. For `Tags`, columns named after the tags will do.
        label_map: The file's codes to the task's labels, such as {A: negative}.
        separator: Overrules the detected separator.
        encoding: Overrules the detected encoding.
        confidence_column: How sure the LLM was of each answer: from 0 to 1, from 0 to 100, or as in 90%.
    """

    def __init__(
        self,
        path: Any,
        text_column: str | list[str] = "text",
        id_column: str | None = None,
        label_column: str = "label",
        label_map: dict[str, str] | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        confidence_column: str | None = None,
    ) -> None:
        self.path = path
        self.text_columns = as_list(text_column)
        self.id_column = id_column
        self.label_column = label_column
        self.label_map = {str(code): str(label) for code, label in (label_map or {}).items()}
        self.stated = FileFormat(separator, encoding)
        self.confidence_column = confidence_column
        self._recorded: dict[str, tuple[str | None, str]] = {}
        self._confidences: dict[str, float] = {}
        self._goes_on_as = ""

    def for_another_file(self) -> Self:
        """Give a copy for texts that are not the pool's. It is the LLM that answered in a column of this name before.

        It matches by text, since another file's ids may be the pool's all over again.
        """
        other = copy.copy(self)
        other.id_column = None
        other._goes_on_as = self._name
        return other

    @property
    def is_a_file(self) -> bool:
        return isinstance(self.path, str | Path)

    @property
    def _where(self) -> str:
        return str(self.path) if self.is_a_file else IN_MEMORY

    @property
    def _name(self) -> str:
        return self._goes_on_as or (Path(self.path).name if self.is_a_file else "recording")

    @property
    def title(self) -> str:
        """The file's name, and the column's unless that is the default, since one file may hold several LLMs."""
        return self._name if column_key(self.label_column) == "label" else f"{self._name}:{self.label_column}"

    @property
    def settings_in_words(self) -> list[str]:
        return ["replayed from a recording"]

    @property
    def identity(self) -> object:
        return [self._recorded, self._confidences] if self._confidences else self._recorded

    @property
    def signature(self) -> object:
        return type(self).__qualname__  # a file can be renamed, grow, or be written over, so its answers tell

    def could_have_given(self, answers: Sequence[Answer]) -> bool:
        if any(answer.via not in ("", self._via) for answer in answers):  # two LLMs may well agree on a few texts
            return False
        if self._goes_on_as:
            return True
        known = [answer for answer in answers if answer.label and answer.item.id in self._recorded]
        if not known:
            return answers[-1].annotator in (self.title, self._name)  # earlier releases named no column
        return all(self._recorded[answer.item.id][0] == answer.label for answer in known)

    @property
    def _via(self) -> str:
        return f"column {column_key(self.label_column)}"

    def prepare(self, task: Task, pool: Pool, max_usd: float | None) -> None:
        for label in self.label_map.values():
            task.require(label, "`annotation.llm.label_map`")
        keys = dict.fromkeys(self.text_columns, "annotation.llm.text_column")
        if self.id_column:
            keys = {self.id_column: "annotation.llm.id_column"}
        stated = {self.confidence_column: "annotation.llm.confidence_column"} if self.confidence_column else {}
        table = self._read(keys | stated, task)
        if self.id_column:
            positions = [_position_of_id(pool, cell) for cell in table.values(self.id_column)]
        else:
            positions = list(map(pool.position_of_text, task.words_in(table, self.text_columns)))
        replies = labels_in(table, self.label_column)
        if not table.find(self.label_column):
            replies = [task.sheet_cell(table, index, "") for index in range(len(replies))]
        confidences = stated_in(table, self.confidence_column) if self.confidence_column else {}
        self._recorded = {}
        self._confidences = {}
        for row, position in enumerate(positions):
            if position is None:
                continue
            (item,) = pool.take([position])
            if self._recorded.get(item.id, _NOT_RECORDED)[0] is None:
                given = task.parse(without_reasoning(replies[row]), self.label_map, item.text)
                self._recorded[item.id] = (given, replies[row])
                if given and row in confidences:
                    self._confidences[item.id] = confidences[row]
        self._report(len(pool), listed(keys))

    def has_a_row_for(self, item_id: str) -> bool:
        """Say whether the file has any reply to an item of the pool that it was last prepared for."""
        return bool(self._recorded.get(item_id, _NOT_RECORDED)[1])

    def answer(self, job: Job) -> Iterator[Answer]:
        for question in job.questions:
            item = question.item
            label, reply = self._recorded.get(item.id, _NOT_RECORDED)
            note = "the reply gives no one label" if reply else "no recorded answer"
            chances = None
            if label:
                note = ""
                if item.id in self._confidences:
                    chances = job.task.stated_probabilities(label, self._confidences[item.id])
            yield Answer(question, label, self.title, note, item.text, reply, probabilities=chances, via=self._via)

    def _read(self, keys: dict[str, str], task: Task) -> Table:
        try:
            named = {**keys, self.label_column: "annotation.llm.label_column"}
            return read_table(self.path, with_inputs(named, task), self.stated)
        except InputError:
            if not task.sheet_columns or self.label_column != "label":
                raise
        return read_table(self.path, keys | dict.fromkeys(task.sheet_columns, ""), self.stated)

    def _report(self, pool_size: int, keys: str) -> None:
        if not self._recorded:
            raise InputError(
                f"{self._where}: no row matches an item of the pool by {keys}. "
                "Check `annotation.llm.path` and its columns."
            )
        usable = sum(label is not None for label, _ in self._recorded.values())
        if not usable:
            replies = dict.fromkeys(reply for _, reply in self._recorded.values())
            raise InputError(
                f"{self._where}: no answer is one of the task's labels (found {listed(replies, 4)}). "
                "Translate them with `annotation.llm.label_map`."
            )
        if usable < pool_size:
            say(f"{self._where} has usable answers for {usable:,} of the pool's {pool_size:,} texts.")


def _position_of_id(pool: Pool, cell: str) -> int | None:
    return next((pool.positions[one] for one in spellings_of_id(cell) if one in pool.positions), None)
