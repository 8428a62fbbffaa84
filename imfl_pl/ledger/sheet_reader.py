"""Reading what people have typed in a run's sheets, in whatever copy they saved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, listed, plainly, shown
from imfl_pl.items import Answer, Question, content_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.people import People, folded
from imfl_pl.ledger.revisions import asked_again, save_revisions
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.sequences import grouped
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tasks import Task

VIA = "sheets/"
GUIDE = "how-to-label.txt"
ASKED_IN = "asked_in"  # the column that names a sheet, in one that repeats texts of an earlier sheet
ONE_OF = "one_of"  # the column with the parts of a text's earlier label, where that has been split
OWN_COLUMNS = ("id", "text", "label", "note", "annotator", "suggestion", ONE_OF, ASKED_IN)
MOST_CHARACTERS = 32_000  # of a cell, just under what Excel keeps
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SURVIVES = re.compile(rf"[1-9]\d{{0,8}}|(?!{_MONTH}|true$|false$|id:)[a-z][\w.:-]*", re.I | re.A)
_SYSTEM_FILE = re.compile(r"\.|~\$|thumbs\.db$|desktop\.ini$", re.I)  # locks and the like
_SHEET_NAME = re.compile(r"(round|evaluation|certificate)[-_ ]?\d", re.I)
_SHEET_NUMBER = re.compile(r"(round|evaluation|certificate|part)[-_ ]?\d+", re.I)
_MOST_FAULTS_SHOWN = 10


def sheet_id(item_id: str) -> str:
    """Give an id as it stands in a sheet. One that a spreadsheet would read as a number or a date gets a prefix."""
    return item_id if _SURVIVES.fullmatch(item_id) else f"id:{item_id}"


def skip_word(task: Task) -> str:
    """Give what a person types to skip a text, which no label may be taken for."""
    return "(skip)" if task.labels and task.match("skip") else "skip"


def sheet_stem(first: Question, asked: Sequence[Question]) -> str:
    """Name the sheet of a question's ask."""
    theirs = [question for question in asked if question.is_human and question.purpose != "ahead"]
    if first.is_a_check:
        asks = {(q.round, q.ask) for q in theirs if q.purpose == first.purpose and q.id <= first.id}
        return f"{first.purpose}-{len(asks)}"
    is_a_part = any(question.round == first.round and 0 < question.ask < first.ask for question in theirs)
    stem = f"round-{first.round}"
    return f"{stem}-part-{first.ask}" if is_a_part else stem


def sheet_paths(folder: RunFolder) -> list[Path]:
    """List what may be a sheet. Some programs save a document as a folder."""
    documents = (path for path in folder.sheets.glob("*") if path.is_file() or path.suffix)
    return sorted(path for path in documents if path.name != GUIDE and not _SYSTEM_FILE.match(path.name))


def read_sheet(path: Path, stated: FileFormat) -> Table:
    """Read a sheet, with the cells that stand under no header."""
    return read_table(path, {"id": "", "label": ""}, replace(stated, unnamed_cells=True))


@dataclass
class SheetReader:
    """One reading of all the sheets, with what was wrong in them.

    Rows are matched by their ids, so a file may have any name. Copies must agree wherever both are filled in.
    """

    asked: Sequence[Question]
    task: Task
    stated: FileFormat
    name: str  # of the person, where a row gives none and was asked of nobody
    people: People
    answered_by: Mapping[int, str]  # by question id
    sheets_asking_again: Mapping[int, str]  # by question id, where the task has changed
    tasks: TaskHistory  # a sheet has the names of the version that it was for
    faults: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    unreadable: dict[Path, InputError] = field(default_factory=dict)
    left_empty: dict[int, str] = field(default_factory=dict)  # by question id, the place of a row with no answer
    saved_at: dict[str, float] = field(default_factory=dict)  # each file's time, by the `via` of its answers

    @classmethod
    def of_run(cls, ledger: Ledger, task: Task, stated: FileFormat, name: str) -> "SheetReader":
        """Make a reader for all that the run has asked its people so far."""
        asked = ledger.asked_of_people()
        people = ledger.state.people
        answered_by = {answer.question.id: people.who(answer) for answer in ledger.with_split().by_people()}
        again: dict[int, str] = {}
        for repeats in grouped(asked_again(ledger), lambda question: (question.round, question.ask)).values():
            stem = sheet_stem(repeats[-1], asked)
            again |= {question.id: stem for question in repeats}
        lone = ledger.state.lone_labeller
        if lone and lone.signature == name:
            name = people.today(lone.name)
        return cls(asked, task, stated, name, people, answered_by, again, ledger.tasks)

    def save(self, folder: RunFolder, ledger: Ledger) -> None:
        """Save what is new in any sheet, and say what is not read. The rows that are wrong are left in `faults`.

        Make the reader and call this in one transaction, so that no answer on the page comes between the two.
        """
        save_revisions(self.read(folder), ledger, VIA, self.saved_at)
        saved = {answer.question.id: answer for answer in ledger.answers_via(VIA)}
        for key, place in self.left_empty.items():
            answer = saved.get(key)
            if answer and answer.label and answer.via in place:
                say(f"{place} has lost its label. The saved one, {shown(answer.label)}, stays until you type another.")
        for remark in self.remarks:
            say(remark)
        for path, error in self.unreadable.items():
            advice = (
                "Save it as a workbook (.xlsx) that has the columns 'id' and 'label', or take it out of the folder."
            )
            say(Message(f"Not read: {error}", f"{path} cannot be read as a sheet. {advice}"))

    def read(self, folder: RunFolder) -> list[Answer]:
        """List the answers in the order asked, so that sorting a sheet changes nothing."""
        for path in sorted(folder.path.iterdir()):
            if _SHEET_NAME.match(path.name):
                self.remarks.append(f"{path} is not read. If it holds answers, move it into {folder.sheets}.")
        found: dict[tuple[int, str], tuple[str, Answer]] = {}
        contested = set()
        for place, answer in chain.from_iterable(map(self._rows, self._tables(folder))):
            key = (answer.question.id, self.people.who(answer))
            first_place, first = found.setdefault(key, (place, answer))
            if first.label != answer.label:
                contested.add(key)
                skip = skip_word(self.task)
                self.faults.append(
                    f"{place}: the id {shown(sheet_id(answer.item.id))} is {shown(answer.label or skip)} here, and has "
                    f"another label, {shown(first.label or skip)}, in {first_place}. Keep one, or delete the outdated "
                    "copy."
                )
            elif answer.note not in first.note:
                found[key] = (first_place, replace(first, note=_joined(first.note, answer.note)))
        for question_id, _ in found:
            self.left_empty.pop(question_id, None)
        return [found[key][1] for key in sorted(found.keys() - contested)]

    def raise_faults(self) -> None:
        """Raise `InputError` with the first few of the `faults`, if there are any."""
        lines = self.faults[:_MOST_FAULTS_SHOWN]
        more = len(self.faults) - _MOST_FAULTS_SHOWN
        if more > 0:
            lines.append(f"... and {more} more.")
        if lines:
            lines.append("The other rows are saved. Correct the sheet and run the same command again.")
            raise InputError("\n".join(lines))

    def _tables(self, folder: RunFolder) -> Iterator[Table]:
        for path in sheet_paths(folder):
            try:
                table = read_sheet(path, self.stated)
            except InputError as error:
                self.unreadable[path] = error
            else:
                self.saved_at[VIA + path.name] = path.stat().st_mtime
                yield table

    def _rows(self, table: Table) -> Iterator[tuple[str, Answer]]:
        """Yield the place and the answer of each row that has one. What is wrong with the others is noted."""
        task = self.task
        file = Path(table.name)
        named_in_file = self._person_in(file.stem)
        by_id = grouped(reversed(self.asked), lambda question: sheet_id(question.item.id))
        known_texts = {content_id(question.item.text) for question in self.asked}
        self._remark_on_columns(table)
        columns = [
            *map(table.values, (ASKED_IN, "id", "note", "annotator")),
            labels_in(table, "label"),
            texts_of(table, ["text"]),
        ]
        for index, (sheet, row_id, note, who, cell, text) in enumerate(zip(*columns, strict=True)):
            place = table.place(index)
            person = self.people.named(who) or named_in_file
            meant = self._meant(by_id.get(row_id, []), sheet or file.stem)
            if not person:  # so the sheet is from before anyone was named, if the text was asked then
                meant = [one for one in meant if one.person is None] or meant
            question = min(meant, key=partial(self._distance, person), default=None)
            is_skipped = cell.lower() == skip_word(task)
            comments = table.unnamed_cells(index)
            try:
                cell = cell if is_skipped else task.sheet_cell(table, index, cell)
            except InputError as error:
                self.faults.append(str(error))
                continue
            if not cell:
                if question:
                    self.left_empty[question.id] = place
                if note or comments:
                    self.remarks.append(f"{place} has a note and no label. The note is saved once it has one.")
                continue
            if question is None:
                self.faults.append(f"{place}: the id {shown(row_id)} was not asked in this run. Put the row's id back.")
                continue
            asked_text = question.item.text
            asked_under = self.tasks.version_of("questions", question.id)
            named_today = self.tasks.as_typed(cell, asked_under)
            label = None if is_skipped else task.match(named_today, asked_text)
            label = self.tasks.split_since(cell, asked_under) or label
            is_whole = len(asked_text) < MOST_CHARACTERS
            is_known = content_id(text) in known_texts
            if is_whole and is_known and content_id(text) != content_id(asked_text):
                fault: str = f"the id {shown(row_id)} belongs to another text. Was one column sorted alone?"
            elif is_whole and comments and text and not is_known and asked_text.startswith(text):
                fault = "the text has spilt into the next cells. Put quotes around it."
            elif not person and len({one.person for one in meant}) > 1:
                fault = Message(
                    "two people were asked this. Write whose it is in the `annotator` column.",
                    "two people were asked this. Write whose it is in a column named 'annotator'.",
                )
            elif label is None and not is_skipped:
                fault = task.fault(cell, asked_text)
            else:
                annotator = person or who or question.person or self.name
                yield place, Answer(question, label, annotator, _joined(note, *comments), via=VIA + file.name)
                continue
            self.faults.append(Message(f"{place}: {fault}", f"{place}: {plainly(fault)}"))

    def _meant(self, questions: Sequence[Question], sheet: str) -> list[Question]:
        """Keep those of a text's questions that a row of this sheet may answer.

        A text that was asked anew is answered only in the new sheet, or an old answer would pass for a new one.
        """
        again = self.sheets_asking_again
        named = [one for one in questions if one.id in again and re.match(rf"{again[one.id]}(?!\d)", sheet, re.I)]
        return named or [one for one in questions if one.id not in again]

    def _person_in(self, file_stem: str) -> str | None:
        """Find the first, and then the longest, of the people's names that stands in a file's."""
        stem = folded(_SHEET_NUMBER.sub("", file_stem))
        found = []
        for name in [*self.people.known, *self.people.former]:
            match = re.search(rf"(?<![^\W_]){re.escape(folded(name))}(?![^\W_])", stem)
            if match:
                found.append((match.start(), -len(name), name))
        return self.people.today(min(found)[-1]) if found else None

    def _distance(self, person: str | None, question: Question) -> tuple[bool, ...]:
        """Rank a text's questions for a person's row: their own comes first, then one that is left to anybody."""
        holder = self.answered_by.get(question.id, question.person)
        return (holder != person, question.id in self.answered_by, holder in self.people.names) if person else ()

    def _remark_on_columns(self, table: Table) -> None:
        context = {column for question in self.asked for column in question.item.context}
        renamed = [f"{column} (context)" for column in context]
        known = set(map(column_key, chain(OWN_COLUMNS, self.task.sheet_columns, context, renamed, table.unnamed)))
        added = [name for name in table.columns if column_key(name) not in known and not self.task.match(name)]
        filled = [name for name in added if any(table.values(name))]
        if filled:
            words = f"{table.name}: {listed(filled)} is not read. Put what should be saved under"
            self.remarks.append(Message(f"{words} `note`.", f"{words} 'note'."))


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
