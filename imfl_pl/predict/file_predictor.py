"""Labelling and measuring whole files, whichever model answers."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imfl_pl.console import progress, say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.label_files.export import HOW_TO_REVIEW
from imfl_pl.label_files.predictions import AS_PREDICTED, PREDICTION
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.report import label_lines
from imfl_pl.pool.labelled_files import batches_for, labelled_set, read_items, read_labelled
from imfl_pl.pool.near_copies import without_copies
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.pool.same_text import has_context_of
from imfl_pl.pool.text_limits import MOST_CHECKED, Checked, TextLimit, lines_about
from imfl_pl.stats.threshold import DIGITS
from imfl_pl.status.label_scores import label_scores
from imfl_pl.tables.read import read_long, read_long_like
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tables.write import check_output
from imfl_pl.tasks import Task
from imfl_pl.tasks.form import Unmarked

HUMAN_LABEL = "human_label"
Answers = Callable[[Sequence[str]], Sequence[Sequence[Any]]]


@dataclass(frozen=True)
class CheckedFile:
    table: LongTable
    columns: Sequence[str]  # that hold the text
    with_text: int  # rows
    sample: list[str]  # the texts of random rows
    has_labelled_texts: bool  # which a person has labelled in this run
    output: OutputFile


def checked_texts(texts: Sequence[str]) -> list[str]:
    if hasattr(texts, "columns"):  # iterating over a DataFrame gives the names of its columns
        raise InputError(
            f"`predict` takes a list of texts, and got a whole {type(texts).__name__}. Give its column of texts, as "
            'in frame["text"], or give a file to `predict_file`.'
        )
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(
            f"`predict` takes a list of texts, and got the {type(texts).__name__} {shown(texts)}. "
            "For one text, give [text]."
        )
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InputError(
                f"`predict` takes a list of texts, and item {index} is {text!r:.60}. Leave it out, or make it a string."
            )
    return listed


def with_added_columns(theirs: Sequence[str], added: Sequence[str]) -> list[str]:
    """A column of the user's that has one of our names is marked, and kept."""
    names = list(theirs)
    for ours in added:
        is_taken = column_key(ours) in map(column_key, names)
        names = [f"{name} (input)" if is_taken and name.lower().startswith(ours.lower()) else name for name in names]
    return [*names, *added]


def _rounded(cell: Any) -> Any:
    return round(cell, DIGITS) if isinstance(cell, float) else cell


class FilePredictor(ABC):
    folder: RunFolder
    task: Task
    _columns: Mapping[str, Any]  # the run's `text` columns and its `label` column
    _stated: FileFormat
    _learnt: Sequence[str]  # the texts whose labels the model has seen
    _peoples: Mapping[str, Sequence[Answer]]  # the run's labels that people gave, by content id
    _data_paths: Sequence[str] = ()  # of the data that it was made from, where the run has not recorded them

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> Sequence[tuple[str | None, float | None]]:
        """Each text's label, and its probability."""

    def predict_file(
        self, source: Any, output: str | Path, text_columns: Sequence[str] = (), stated: FileFormat | None = None
    ) -> int:
        """Write every row of `source` with `prediction` and `confidence` added. A row with no text gets neither."""
        file = self._checked_file(source, output, text_columns, stated)
        return self._write(file, [], self.predict)

    def _checked_file(
        self, source: Any, output: str | Path, text_columns: Sequence[str], stated: FileFormat | None
    ) -> CheckedFile:
        """Every row is checked before a model loads."""
        check_output(Path(output))
        target = OutputFile(self.folder, output, [source, *self._data_paths])
        columns = text_columns or self._columns["text"]
        named = dict.fromkeys(columns, "--text_column")
        table = read_items(lambda needed: self._read_long(source, needed, stated), named, self.task)
        empty = 0
        sample = list[tuple[float, str]]()
        rng = random.Random(0)
        has_labelled_texts = False
        for batch in batches_for(self.task, table):
            texts = self.task.texts(batch, columns)
            has_labelled_texts = has_labelled_texts or any(content_id(text) in self._peoples for text in texts)
            empty += texts.count("")
            sample = sorted([*sample, *((rng.random(), text) for text in texts if text)])[:MOST_CHECKED]
        if empty or table.blank_rows:
            say(f"{empty:,} rows have no text to predict; {table.blank_rows:,} blank ones are dropped.")
        texts = [text for _, text in sample]
        return CheckedFile(table, columns, table.count - empty, texts, has_labelled_texts, target)

    def _write(self, file: CheckedFile, more: Sequence[str], answer: Answers) -> int:
        """`answer` gives each text's label and probability, and then its cells for the columns named in `more`."""
        added = [PREDICTION, "confidence", *more]
        choices = self.task.labels if self.task.suits_a_probe else []
        notes = f"{self.task.instruction}\n{HOW_TO_REVIEW.format(PREDICTION)}"
        rows = self._predicted_rows(file, answer, len(added))
        if file.has_labelled_texts:
            added = [*added, HUMAN_LABEL]
        columns = with_added_columns(file.table.columns, [*added, AS_PREDICTED])
        count = file.output.write_table(columns, rows, choices, notes, PREDICTION)
        self._say_what_is_cut(file.sample, file.with_text)
        return count

    def text_limit(self) -> TextLimit | None:
        """How much of a long text the model has read, where that is known."""
        return None

    def _say_what_is_cut(self, sample: Sequence[str], rows: int) -> None:
        bodies = Checked([self.task.prompt(Item("", text)).body for text in sample], rows)
        for line in lines_about(self.text_limit, bodies, only_findings=True):
            say(line)

    def test(
        self,
        source: Any,
        text_columns: Sequence[str] = (),
        label_column: str = "",
        stated: FileFormat | None = None,
        unmarked: Unmarked | None = None,
    ) -> dict[str, float]:
        """The metrics on a labelled file. For `Tags`, `unmarked` says what a row of it with no tag is."""
        table, columns, label = self.read_labelled(source, text_columns, label_column, stated)
        test = labelled_set(table, columns, label, self.task.for_input_file(unmarked))
        if len(test.items) < len(table.rows):
            say(f"{len(table.rows) - len(test.items):,} rows lack a text or a label and are left out.")
        test = without_copies(test, self._learnt)
        copies = f"{test.copies:,} rows are copies or near-copies of texts that the model has learnt"
        if not test.items:
            raise InputError(f"{table.name} has no row to measure on: {copies}. Give a file of other texts.")
        if test.copies:
            say(f"{copies}, and are left out.")
        given = self._marked(test)
        for line in label_lines(label_scores(self.task, given, test.labels), table.name):
            say(line)
        return self.task.metrics(given, test.labels)

    def measure(self, test: LabelledSet) -> dict[str, float]:
        return self.task.metrics(self._marked(test), test.labels)

    def _marked(self, test: LabelledSet) -> list[str]:
        """A text that gets no answer counts as wrong."""
        labels = [label for label, _ in self.predict([item.text for item in test.items])]
        pairs = zip(labels, test.labels, strict=True)
        return [self.task.miss(true) if ours is None else ours for ours, true in pairs]

    def _predicted_rows(self, file: CheckedFile, answer: Answers, width: int) -> Iterator[list[Any]]:
        table = file.table
        with progress("Predicting" if table.is_long else None, table.count, "row") as bar:
            for batch in batches_for(self.task, table):
                texts = self.task.texts(batch, file.columns)
                answers = iter(answer([text for text in texts if text]))
                for index, text in enumerate(texts):
                    label, *figures = next(answers) if text else [None] * width
                    cells: list[Any] = [batch.as_given(index, name) for name in table.columns]
                    cells += [label, *map(_rounded, figures)]
                    if file.has_labelled_texts:
                        cells.append(self._human_label(text, batch, index))
                    yield [*cells, label]
                bar.update(len(texts))

    def _human_label(self, text: str, table: Table, index: int) -> str | None:
        answers = self._peoples.get(content_id(text), ())
        labels = {answer.label for answer in answers if has_context_of(answer.item, table, index)}
        return labels.pop() if len(labels) == 1 else None

    def read_labelled(
        self, source: Any, text_columns: Sequence[str], label_column: str, stated: FileFormat | None
    ) -> tuple[Table, Sequence[str], str | None]:
        """The table, with its columns of texts and its column of labels."""
        texts = text_columns or self._columns["text"]
        gold = label_column or self._columns["label"]
        named = dict.fromkeys(texts, "--text_column")
        table, label = read_labelled(lambda some: self._read_long(source, some, stated).whole(), named, self.task, gold)
        return table, texts, label

    def _read_long(self, source: Any, needed: dict[str, str], stated: FileFormat | None) -> LongTable:
        needed = {name: setting.replace("data.label_column", "--label_column") for name, setting in needed.items()}
        if stated and stated != FileFormat():
            return read_long(source, needed, stated, "test")
        return read_long_like(source, needed, self._stated, "test")
