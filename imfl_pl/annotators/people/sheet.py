"""A person with a spreadsheet."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.items import Answer, Question
from imfl_pl.launch import login_name
from imfl_pl.ledger.people import People
from imfl_pl.ledger.revisions import edited
from imfl_pl.ledger.sheet_reader import (
    ASKED_IN,
    GUIDE,
    MOST_CHARACTERS,
    OWN_COLUMNS,
    VIA,
    SheetReader,
    sheet_id,
    sheet_stem,
    skip_word,
)
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.tables.table import FileFormat, column_key
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.write import write_table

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
        found = [a for a in reader.read(job.folder) if (a.question.round, a.question.ask) == (first.round, first.ask)]
        yield from edited(found, job.ledger, VIA, reader.saved_at)
        copies = []
        for path, questions in self._sheets(job).items():
            copies += (found_copies := _copies(path))
            if not found_copies:
                self._write(replace(job, questions=questions), path)
        reader.raise_faults()
        broken = [reader.unreadable[path] for path in copies if path in reader.unreadable]
        if broken:
            raise broken[0]

    def look_back(self, job: Job) -> None:
        if job.questions and (job.folder.sheets / GUIDE).exists():  # the task may have changed
            _write_guide(replace(job, questions=job.questions[-1:]))
        with job.ledger.transaction():  # the page may save an answer, or read the sheets, at the same moment
            reader = self._reader(job)
            reader.save(job.folder, job.ledger)
        reader.raise_faults()

    def waiting_on(self, job: Job) -> str:
        path = next(iter(self._sheets(job)))
        return str((job.folder.sheets if job.ledger.state.people.names else (_copies(path) or [path])[-1]).resolve())

    def how_to_answer(self, job: Job) -> str:
        sheets = self._sheets(job).items() if job.ledger.state.people.names else ()
        return "".join(f"  {path.name}: {len(questions)} to go\n" for path, questions in sheets) + (
            f"{_instructions(job, job.task.advice)}\nSave the file where it is, then run the same command again. "
            "If rows have gone from it, move it away and a new sheet is written for what is left."
        )

    def _sheets(self, job: Job) -> dict[Path, list[Question]]:
        """Each person has their own, and another for what they take over, since a sheet is never written again."""
        people = job.ledger.state.people
        asked = job.ledger.questions()
        sheets = dict[Path, list[Question]]()
        stem = sheet_stem(job.questions[0], asked)
        first_for = {question.id: question.person for question in asked}
        for question in job.questions:
            person = question.person or people.expert
            before = first_for[question.id]
            stems = _stems(stem, people, person, before)
            paths = [job.folder.sheets / f"{one}.{self.format}" for one in stems]
            sheets.setdefault(next(filter(_copies, paths), paths[0]), []).append(question)
        return sheets

    def _write(self, job: Job, path: Path) -> None:
        people = job.ledger.state.people
        signed = [job.questions[0].person or people.expert] if people.names else []
        items = [question.item for question in job.questions]
        again = self._reader(job).sheets_asking_again
        stem = next(([again[question.id]] for question in job.questions if question.id in again), [])
        context = list(dict.fromkeys(column for item in items for column in item.context))
        own = {*OWN_COLUMNS, *map(column_key, job.task.sheet_columns)}
        shown_as = [f"{column} (context)" if column_key(column) in own else column for column in context]
        suggested = ["suggestion"] if job.suggestions else []
        blank = ["label", *job.task.sheet_columns, "note"]
        rows = [
            [sheet_id(item.id), item.text, *("" for _ in blank), *(job.suggestions.get(item.id, "") for _ in suggested)]
            + [item.context.get(column, "") for column in context]
            + signed
            + stem
            for item in items
        ]
        choices = {
            choice: job.task.meanings.get(choice, "") for item in items for choice in job.task.choices(item.text)
        }
        skipping = _SKIPS_LEFT_EMPTY if _certifies(job) else "Another takes its place."
        _write_guide(job)
        write_table(
            path,
            ["id", "text", *blank, *suggested, *shown_as, *("annotator" for _ in signed), *(ASKED_IN for _ in stem)],
            [[cell[:MOST_CHARACTERS] for cell in row] for row in rows],
            choices | {skip_word(job.task): f"You cannot judge this text. {skipping}"},
            _instructions(job, job.task.guidelines if job.task.meanings else job.task.advice),
        )

    def _reader(self, job: Job) -> SheetReader:
        return SheetReader.of_run(job.ledger, job.task, self.stated, self.name or login_name())


def _write_guide(job: Job) -> None:
    with write_whole(job.folder.sheets / GUIDE) as partial:
        partial.write_text(_instructions(job, job.task.advice) + "\n", encoding="utf-8")


def _stems(ask: str, people: People, person: str, first_for: str | None) -> list[str]:
    """List the names that a person's sheet may have: that for a new one, and those from before a name was changed."""
    if not people.names:
        return [ask]
    own = [f"{ask}-{name}" for name in people.spellings(person)]
    if first_for is None or first_for == person:
        return own
    return [f"{stem}-from-{name}" for stem in own for name in people.spellings(first_for)]


def _copies(sheet: Path) -> list[Path]:
    """The sheet in each format that it was saved in, oldest first. Numbers, for one, cannot save in place."""
    paths = [sheet.with_suffix(suffix) for suffix in _SUFFIXES]
    return sorted((path for path in paths if path.is_file()), key=lambda path: path.stat().st_mtime_ns)


def _certifies(job: Job) -> bool:
    return any(question.purpose == "certificate" for question in job.questions[:1])


def _instructions(job: Job, advice: str) -> str:
    task = job.task
    use = "to have a text replaced by another."
    if _certifies(job):
        use = f"for a text that should have no label. {_SKIPS_LEFT_EMPTY}"
    skip = f"Write {skip_word(task)} {use} Empty rows wait for later. Notes are optional."
    return "\n".join(filter(None, [task.instruction, advice, task.how_to_fill_in, skip]))
