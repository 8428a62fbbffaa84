"""A person with a spreadsheet."""

import getpass
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Question, content_id
from imfl_pl.tables import FileFormat, Table, labels_in, read_table, texts_of, write_table, write_whole
from imfl_pl.tables.table import column_key
from imfl_pl.tasks import Task

_SUFFIXES = (".csv", ".xlsx", ".tsv", ".txt")
_OWN_COLUMNS = ("id", "text", "label", "note", "annotator", "suggestion")
_MOST_CHARACTERS = 32_000  # of a cell, just under what Excel keeps
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SURVIVES = re.compile(rf"[1-9]\d{{0,8}}|(?!{_MONTH}|true$|false$|id:)[a-z][\w.:-]*", re.I | re.A)
_MOST_FAULTS_SHOWN = 10


class Sheet(Annotator):
    """Writes the questions to a file in the run's `sheets` folder, and reads the answers back from it.

    Args:
        format: With xlsx, the label column has a drop-down.
        name: Who is labelling. The default is the login name; an `annotator` column in the sheet overrules it.
        separator: Overrules the separator detected in a sheet that comes back.
        encoding: Overrules its detected encoding.
    """

    is_a_person = True

    def __init__(
        self,
        format: Literal["csv", "xlsx"] = "csv",
        name: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.format = format
        self.name = name
        self.stated = FileFormat(separator, encoding)

    def answer(self, job: Job) -> Iterator[Answer]:
        first = job.questions[0]
        asked = [
            q for q in job.ledger.questions() if q.source == "human" and (q.round, q.ask) == (first.round, first.ask)
        ]
        copies = self._copies(job)
        if not copies:
            self._write(job)
        found: dict[int, Answer] = {}
        faults: list[str] = []
        for path in copies:
            found |= self._read(read_table(path, {"id": "", "label": ""}, self.stated), asked, job.task, faults)
        saved = {answer.question.id: (answer.label, answer.note) for answer in job.ledger.answers()}
        for question in asked:  # in the order asked, so that sorting the sheet changes nothing
            if (answer := found.get(question.id)) and saved.get(question.id) != (answer.label, answer.note):
                yield answer
        if faults:
            more = f"\n... and {len(faults) - _MOST_FAULTS_SHOWN} more." if len(faults) > _MOST_FAULTS_SHOWN else ""
            raise InputError(
                "\n".join(faults[:_MOST_FAULTS_SHOWN])
                + f"{more}\nThe other rows are saved. Correct the sheet and run the same command again."
            )

    def waiting_on(self, job: Job) -> str:
        return str((self._copies(job) or [self._path(job)])[-1].resolve())

    def how_to_answer(self, job: Job) -> str:
        return (
            f"{_instructions(job.task)}\nSave the file where it is, then run the same command again. "
            "If rows have gone from it, move it away and a new sheet is written for what is left."
        )

    def _path(self, job: Job) -> Path:
        first = job.questions[0]
        part = f"-part-{first.ask}" if first.ask > 1 else ""
        return job.folder.sheets / f"round-{first.round}{part}.{self.format}"

    def _copies(self, job: Job) -> list[Path]:
        """The sheet in each format that it was saved in, oldest first. Numbers, for one, cannot save in place."""
        paths = [self._path(job).with_suffix(suffix) for suffix in _SUFFIXES]
        return sorted((path for path in paths if path.is_file()), key=lambda path: path.stat().st_mtime_ns)

    def _write(self, job: Job) -> None:
        items = [question.item for question in job.questions]
        context = list(dict.fromkeys(column for item in items for column in item.context))
        own = {*_OWN_COLUMNS, *map(column_key, job.task.sheet_columns)}
        shown_as = [f"{column} (context)" if column_key(column) in own else column for column in context]
        suggested = ["suggestion"] if job.suggestions else []
        blank = ["label", *job.task.sheet_columns, "note"]
        rows = [
            [sheet_id(item.id), item.text, *("" for _ in blank), *(job.suggestions.get(item.id, "") for _ in suggested)]
            + [item.context.get(column, "") for column in context]
            for item in items
        ]
        notes = _instructions(job.task)
        with write_whole(job.folder.sheets / "how-to-label.txt") as partial:
            partial.write_text(notes + "\n", encoding="utf-8")
        write_table(
            self._path(job),
            ["id", "text", *blank, *suggested, *shown_as],
            [[cell[:_MOST_CHARACTERS] for cell in row] for row in rows],
            [*dict.fromkeys(choice for item in items for choice in job.task.choices(item.text)), _skip_word(job.task)],
            notes,
        )

    def _read(self, table: Table, asked: Sequence[Question], task: Task, faults: list[str]) -> dict[int, Answer]:
        by_id = {sheet_id(question.item.id): question for question in asked}
        by_text = {content_id(question.item.text): question for question in asked}
        answers: dict[int, Answer] = {}
        contested = set()
        columns = (
            labels_in(table, "label"),
            *map(table.values, ("id", "note", "annotator")),
            texts_of(table, ["text"]),
        )
        for index, (cell, row_id, note, who, text) in enumerate(zip(*columns, strict=True)):
            skipped = cell.lower() == _skip_word(task)
            try:
                cell = cell if skipped else task.sheet_cell(table, index, cell)
            except InputError as fault:
                faults.append(str(fault))
                continue
            if not cell:
                continue
            place, question = table.place(index), by_id.get(row_id)
            label = task.match(cell, question.item.text) if question and not skipped else None
            if question is None:
                faults.append(f"{place}: the id {shown(row_id)} was not asked on this sheet. Put the row's id back.")
            elif by_text.get(content_id(text), question) is not question and len(question.item.text) < _MOST_CHARACTERS:
                faults.append(f"{place}: the id {shown(row_id)} belongs to another text. Was one column sorted alone?")
            elif label is None and not skipped:
                faults.append(f"{place}: {task.fault(cell, question.item.text)}")
            else:
                answer = Answer(question, label, who or self.name or getpass.getuser(), note)
                if answers.setdefault(question.id, answer).label != label:
                    contested.add(question.id)
                    faults.append(f"{place}: the id {shown(row_id)} has another label in an earlier row. Keep one.")
        return {key: answer for key, answer in answers.items() if key not in contested}


def sheet_id(item_id: str) -> str:
    """An id as it stands in a sheet. One that a spreadsheet would read as a number or a date gets a prefix."""
    return item_id if _SURVIVES.fullmatch(item_id) else f"id:{item_id}"


def _skip_word(task: Task) -> str:
    return "(skip)" if task.labels and task.match("skip") else "skip"


def _instructions(task: Task) -> str:
    lines = [
        task.instruction,
        task.advice,
        task.how_to_fill_in,
        f"Write {_skip_word(task)} to have a text replaced by another. Empty rows wait for later. Notes are optional.",
    ]
    return "\n".join(filter(None, lines))
