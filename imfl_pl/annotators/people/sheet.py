"""A person with a spreadsheet."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Question
from imfl_pl.launch import login_name
from imfl_pl.ledger.people import People
from imfl_pl.ledger.revisions import edited
from imfl_pl.ledger.sheet_reader import (
    ASKED_IN,
    GUIDE,
    MOST_CHARACTERS,
    ONE_OF,
    OWN_COLUMNS,
    VIA,
    SheetReader,
    read_sheet,
    sheet_id,
    sheet_stem,
    skip_word,
)
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.sequences import grouped
from imfl_pl.tables.table import FileFormat, column_key
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.write import write_table
from imfl_pl.tasks import Task

_SKIPS_LEFT_EMPTY = "Its row is left empty, as are rows like it."
_SUFFIXES = (".csv", ".xlsx", ".tsv", ".txt")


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

    def text_limit(self) -> TextLimit:
        advice = "Label in the terminal or in Label Studio to see them whole."
        return TextLimit(
            "A sheet's reader", f"{MOST_CHARACTERS:,} characters", lambda text: text[:MOST_CHARACTERS], advice
        )

    def answer(self, job: Job) -> Iterator[Answer]:
        first = job.questions[0]
        reader = self._reader(job)
        answers = reader.read(job.folder)
        found = [one for one in answers if one.question.round == first.round and one.question.ask == first.ask]
        yield from edited(found, job.ledger, VIA, reader.saved_at)
        copies = []
        for path, questions in self._sheets(job).items():
            saved_as = _copies(path)
            copies += saved_as
            if not saved_as:
                self._write(job, questions, path)
        reader.raise_faults()
        for path in copies:
            if path in reader.unreadable:
                raise reader.unreadable[path]

    def look_back(self, job: Job) -> None:
        if job.questions and (job.folder.sheets / GUIDE).exists():  # the task may have changed
            _write_guide(job, job.questions[-1])
        with job.ledger.transaction():  # the page may save an answer, or read the sheets, at the same moment
            reader = self._reader(job)
            reader.save(job.folder, job.ledger)
        reader.raise_faults()

    def waiting_on(self, job: Job) -> str:
        path = next(iter(self._sheets(job)))
        if job.ledger.state.people.names:
            return str(job.folder.sheets.resolve())
        return str([path, *_copies(path)][-1].resolve())

    def how_to_answer(self, job: Job) -> str:
        sheets = self._sheets(job).items() if job.ledger.state.people.names else ()
        to_go = "".join(f"  {path.name}: {len(questions)} to go\n" for path, questions in sheets)
        return (
            f"{to_go}{_instructions(job.task, job.questions[0], job.task.advice)}\n"
            "Save the file where it is, then run the same command again. "
            "If rows have gone from it, move it away and a new sheet is written for what is left."
        )

    def _sheets(self, job: Job) -> dict[Path, list[Question]]:
        """Give each person a sheet, and another for what they take over, since a sheet is never written again."""
        people = job.ledger.state.people
        asked = job.ledger.questions()
        stem = sheet_stem(job.questions[0], asked)
        first_for = {question.id: question.person for question in asked}

        ids_in = functools.cache(self._ids_in)

        def lacks(path: Path, question: Question) -> bool:
            ids = ids_in(path) if people.known else None
            return ids is not None and sheet_id(question.item.id) not in ids

        def sheet_of(question: Question) -> Path:
            stems = _stems(stem, people, question.person or people.expert, first_for[question.id])
            for number in itertools.count(1):
                ending = f"-{number}" if number > 1 else ""
                paths = [job.folder.sheets / f"{one}{ending}.{self.format}" for one in stems]
                path = next(filter(_copies, paths), paths[0])
                if not lacks(path, question):
                    break
            return path

        return grouped(job.questions, sheet_of)

    def _ids_in(self, sheet: Path) -> set[str] | None:
        """Give the ids in a sheet's copies, or None if it has yet to be written or cannot be read."""
        try:
            tables = [read_sheet(path, self.stated) for path in _copies(sheet)]
        except InputError:
            return None
        return {row_id for table in tables for row_id in table.values("id")} if tables else None

    def _write(self, job: Job, questions: Sequence[Question], path: Path) -> None:
        task = job.task
        first = questions[0]
        items = [question.item for question in questions]
        people = job.ledger.state.people
        last: dict[str, str] = {}  # the columns at the end, which are the same in every row
        if people.names:
            last["annotator"] = first.person or people.expert
        again = self._reader(job).sheets_asking_again
        for question in questions:
            if question.id in again:
                last.setdefault(ASKED_IN, again[question.id])
        blank = ["label", *task.sheet_columns, "note"]
        hints = {"suggestion": job.suggestions, ONE_OF: replace(job, questions=questions).parts}
        hints = {name: by_item for name, by_item in hints.items() if by_item}
        context = dict.fromkeys(name for item in items for name in item.context)
        own = {*OWN_COLUMNS, *map(column_key, blank)}
        shown_as = [f"{name} (context)" if column_key(name) in own else name for name in context]
        rows = []
        for item in items:
            row = [sheet_id(item.id), item.text] + [""] * len(blank)
            row += [by_item.get(item.id, "") for by_item in hints.values()]
            row += [item.context.get(name, "") for name in context]
            rows.append([cell[:MOST_CHARACTERS] for cell in [*row, *last.values()]])
        choices = {choice: task.meanings.get(choice, "") for item in items for choice in task.choices(item.text)}
        skipping = _SKIPS_LEFT_EMPTY if first.purpose == "certificate" else "Another takes its place."
        choices[skip_word(task)] = f"You cannot judge this text. {skipping}"
        _write_guide(job, first)
        notes = _instructions(task, first, task.guidelines if task.meanings else task.advice)
        write_table(path, ["id", "text", *blank, *hints, *shown_as, *last], rows, choices, notes)

    def _reader(self, job: Job) -> SheetReader:
        return SheetReader.of_run(job.ledger, job.task, self.stated, self.name or login_name())


def _write_guide(job: Job, question: Question) -> None:
    with write_whole(job.folder.sheets / GUIDE) as partial:
        partial.write_text(_instructions(job.task, question, job.task.advice) + "\n", encoding="utf-8")


def _stems(ask: str, people: People, person: str, first_for: str | None) -> list[str]:
    """List the names that a person's sheet may have: that for a new one, and those from before a name was changed."""
    if not people.names:
        return [ask]
    own = [f"{ask}-{name}" for name in people.spellings(person)]
    if first_for is None or first_for == person:
        return own
    return [f"{stem}-from-{name}" for stem in own for name in people.spellings(first_for)]


def _copies(sheet: Path) -> list[Path]:
    """List the sheet in each format that it was saved in, oldest first. Numbers, for one, cannot save in place."""
    return sorted(filter(Path.is_file, map(sheet.with_suffix, _SUFFIXES)), key=lambda path: path.stat().st_mtime_ns)


def _instructions(task: Task, question: Question, advice: str) -> str:
    """Say how to fill in a sheet that holds `question`."""
    use = "to have a text replaced by another."
    if question.purpose == "certificate":
        use = f"for a text that should have no label. {_SKIPS_LEFT_EMPTY}"
    skip = f"Write {skip_word(task)} {use} Empty rows wait for later. Notes are optional."
    return "\n".join(filter(None, [task.instruction, advice, task.how_to_fill_in, skip]))
