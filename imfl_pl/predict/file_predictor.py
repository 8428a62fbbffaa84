"""Labelling and measuring whole files, whichever model answers."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imfl_pl.console import progress, say
from imfl_pl.errors import InputError, Message, shown
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.label_files.export import HOW_TO_REVIEW
from imfl_pl.label_files.predictions import AS_PREDICTED, NO_PREDICTION, PREDICTION
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.labelled_files import batches_for, labelled_set, read_labelled, with_inputs
from imfl_pl.pool.near_copies import without_copies
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.pool.same_text import has_context_of
from imfl_pl.pool.text_limits import MOST_CHECKED, Checked, TextLimit, lines_about
from imfl_pl.stats.threshold import DIGITS
from imfl_pl.status.label_scores import label_scores
from imfl_pl.status.report_lines import label_lines
from imfl_pl.tables.read import read_input
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Needed, Table, column_key
from imfl_pl.tables.write import check_output
from imfl_pl.tasks import Task
from imfl_pl.tasks.form import Unmarked

HUMAN_LABEL = "human_label"
Answers = Callable[[Sequence[str]], Iterable[Sequence[Any]]]


@dataclass
class CheckedFile:
    """A file whose rows can all be predicted, and the place for its predictions."""

    table: LongTable
    task: Task
    columns: Sequence[str]  # that hold the text
    output: OutputFile
    with_text: int = 0  # rows
    sample: Sequence[str] = ()  # the texts of random rows
    has_labelled_texts: bool = False  # which a person has labelled in this run

    def batches(self, description: str | None = None) -> Iterator[tuple[Table, list[str]]]:
        """Go through the table in parts, each with its rows' texts. A `description` is that of a progress bar."""
        with progress(description, self.table.count, "row") as bar:
            for batch in batches_for(self.task, self.table):
                yield batch, self.task.words_in(batch, self.columns)
                bar.update(len(batch.rows))


def checked_texts(texts: Sequence[str], task: Task) -> list[str]:
    """Give the texts as the task reads them, or raise `InputError` if they are something else."""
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
    return list(map(task.words_of, listed))


def with_added_columns(theirs: Sequence[str], added: Sequence[str]) -> list[str]:
    """Name an output's columns. One of the user's that has the name of an `added` one is marked, and kept."""
    names = list(theirs)
    for ours in added:
        if column_key(ours) in map(column_key, names):
            names = [f"{name} (input)" if name.lower().startswith(ours.lower()) else name for name in names]
    return [*names, *added]


class FilePredictor(ABC):
    """Predicts and measures files, for a subclass that can `predict` texts."""

    folder: RunFolder
    task: Task
    _columns: Mapping[str, Any]  # the run's `text` columns and its `label` column
    _stated: FileFormat
    _learnt: Sequence[str]  # the texts whose labels the model has seen
    _peoples: Mapping[str, Sequence[Answer]]  # the run's labels that people gave, by content id
    _data_paths: Sequence[str] = ()  # of the data that it was made from, where the run has not recorded them

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> Sequence[tuple[str | None, float | None]]:
        """Give each text's label, and its probability."""

    def predict_file(
        self, source: Any, output: str | Path, text_columns: Sequence[str] = (), stated: FileFormat | None = None
    ) -> int:
        """Write every row of `source` with `prediction` and `confidence` added. A row with no text gets neither."""
        return self._write(self._checked_file(source, output, text_columns, stated), self.predict)

    def _checked_file(
        self, source: Any, output: str | Path, text_columns: Sequence[str], stated: FileFormat | None
    ) -> CheckedFile:
        """Check every row, and the output's path, before a model loads."""
        check_output(Path(output))
        target = OutputFile(self.folder, output, [source, *self._data_paths])
        columns = text_columns or self._columns["text"]
        named = dict.fromkeys(columns, "--text_column")
        table = self._read_long(source, with_inputs(named, self.task), stated)
        file = CheckedFile(table, self.task, columns, target)
        drawn: list[tuple[float, str]] = []
        rng = random.Random(0)
        for _, texts in file.batches():
            tickets = [(rng.random(), text) for text in texts if text]
            file.with_text += len(tickets)
            drawn = sorted(drawn + tickets)[:MOST_CHECKED]
            if not file.has_labelled_texts:
                file.has_labelled_texts = any(content_id(text) in self._peoples for text in texts)
        file.sample = [text for _, text in drawn]
        empty = table.count - file.with_text
        if empty or table.blank_rows:
            words = f"{empty:,} rows have no text to predict; {table.blank_rows:,} blank ones are dropped."
            plain = (
                f"Rows with no text get no prediction ({empty:,}), and blank rows are dropped ({table.blank_rows:,})."
            )
            say(Message(words, plain))
        return file

    def _write(self, file: CheckedFile, answer: Answers, more: Sequence[str] = ()) -> int:
        """Write the file's predictions, and return the row count.

        `answer` gives each text's label and probability, and then its cells for the columns named in `more`.
        """
        answered = [PREDICTION, "confidence", *more]

        def rows() -> Iterator[list[Any]]:
            for batch, texts in file.batches("Predicting" if file.table.is_long else None):
                answers = iter(answer([text for text in texts if text]))
                for index, (theirs, text) in enumerate(zip(batch.rows_as_given(), texts, strict=True)):
                    label, *figures = next(answers) if text else [None] * len(answered)
                    figures = [round(cell, DIGITS) if isinstance(cell, float) else cell for cell in figures]
                    if file.has_labelled_texts:
                        figures.append(self._human_label(text, batch, index))
                    copy = NO_PREDICTION if text and not label else label
                    yield [*theirs, label, *figures, copy]

        last = [HUMAN_LABEL, AS_PREDICTED] if file.has_labelled_texts else [AS_PREDICTED]
        columns = with_added_columns(file.table.columns, answered + last)
        task = self.task
        choices = task.labels if task.suits_a_probe else []
        notes = f"{task.instruction}\n{HOW_TO_REVIEW.format(PREDICTION)}"
        count = file.output.write_table(columns, rows(), choices, notes, PREDICTION, like=file.table.reading)
        bodies = [task.prompt(Item("", text)).body for text in file.sample]
        for line in lines_about(self.text_limit, Checked(bodies, file.with_text), only_findings=True):
            say(line)
        return count

    def text_limit(self) -> TextLimit | None:
        """Say how much of a long text the model has read, where that is known."""
        return None

    def test(
        self,
        source: Any,
        text_columns: Sequence[str] = (),
        label_column: str = "",
        stated: FileFormat | None = None,
        unmarked: Unmarked | None = None,
    ) -> dict[str, float]:
        """Give the metrics on a labelled file. For `Tags`, `unmarked` says what a row of it with no tag is."""
        table, columns, label = self.read_labelled(source, text_columns, label_column, stated)
        test = labelled_set(table, columns, label, self.task.for_input_file(unmarked))
        unusable = len(table.rows) - len(test.items)
        if unusable:
            say(f"{unusable:,} rows lack a text or a label and are left out.")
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
        """Give the metrics on some labelled items."""
        return self.task.metrics(self._marked(test), test.labels)

    def _marked(self, test: LabelledSet) -> list[str]:
        """Predict the labels. A text that gets no answer is given one that counts as wrong."""
        pairs = zip(self.predict([item.text for item in test.items]), test.labels, strict=True)
        return [self.task.miss(true) if ours is None else ours for (ours, _), true in pairs]

    def _human_label(self, text: str, table: Table, index: int) -> str | None:
        answers = self._peoples.get(content_id(text), ())
        labels = {answer.label for answer in answers if has_context_of(answer.item, table, index)}
        return labels.pop() if len(labels) == 1 else None

    def read_labelled(
        self, source: Any, text_columns: Sequence[str], label_column: str, stated: FileFormat | None
    ) -> tuple[Table, Sequence[str], str | None]:
        """Read a labelled table, and give it with its columns of texts and its column of labels."""
        texts = text_columns or self._columns["text"]
        gold = label_column or self._columns["label"]
        named = dict.fromkeys(texts, "--text_column")
        table, label = read_labelled(
            lambda some: self._read_long(source, some, stated).whole(), named, self.task, gold, "--label_column"
        )
        return table, texts, label

    def _read_long(self, source: Any, needed: Needed, stated: FileFormat | None) -> LongTable:
        return read_input(source, needed, stated, self._stated, "test")
