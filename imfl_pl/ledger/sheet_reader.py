"""Reading what people have typed in a run's sheets, in whatever copy they saved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Answer, Question, content_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.people import People
from imfl_pl.ledger.revisions import asked_again, save_revisions
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import FileFormat, Table, column_key
from imfl_pl.tasks import Task

VIA = "sheets/"
GUIDE = "how-to-label.txt"
ASKED_IN = "asked_in"  # the column that names a sheet, in one that repeats texts of an earlier sheet
OWN_COLUMNS = ("id", "text", "label", "note", "annotator", "suggestion", ASKED_IN)
MOST_CHARACTERS = 32_000  # of a cell, just under what Excel keeps
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SURVIVES = re.compile(rf"[1-9]\d{{0,8}}|(?!{_MONTH}|true$|false$|id:)[a-z][\w.:-]*", re.I | re.A)
_SYSTEM_FILE = re.compile(r"\.|~\$|thumbs\.db$|desktop\.ini$", re.I)  # locks and the like
_SHEET_NAME = re.compile(r"(round|evaluation|certificate)[-_ ]?\d", re.I)
_SHEET_NUMBER = re.compile(r"(round|evaluation|certificate|part)[-_ ]?\d+", re.I)
_MOST_FAULTS_SHOWN = 10


def sheet_id(item_id: str) -> str:
    """An id as it stands in a sheet. One that a spreadsheet would read as a number or a date gets a prefix."""
    return item_id if _SURVIVES.fullmatch(item_id) else f"id:{item_id}"


def skip_word(task: Task) -> str:
    return "(skip)" if task.labels and task.match("skip") else "skip"


def sheet_stem(first: Question, asked: Sequence[Question]) -> str:
    """Name the sheet of a question's ask."""
    theirs = [question for question in asked if question.is_human and question.purpose != "ahead"]
    if first.is_a_check:
        asks = {(q.round, q.ask) for q in theirs if q.purpose == first.purpose and q.id <= first.id}
        return f"{first.purpose}-{len(asks)}"
    is_a_part = any(question.round == first.round and 0 < question.ask < first.ask for question in theirs)
    return f"round-{first.round}" + f"-part-{first.ask}" * is_a_part


def sheet_paths(folder: RunFolder) -> list[Path]:
    """List what may be a sheet. Some programs save a document as a folder."""
    documents = (path for path in folder.sheets.glob("*") if path.is_file() or path.suffix)
    return sorted(path for path in documents if path.name != GUIDE and not _SYSTEM_FILE.match(path.name))


@dataclass
class SheetReader:
    """Rows are matched by their ids, so a file may have any name. Copies must agree wherever both are filled in."""

    asked: Sequence[Question]
    task: Task
    stated: FileFormat
    name: str  # of the person, where a row gives none
    people: People = field(default_factory=People)
    answered_by: Mapping[int, str] = field(default_factory=dict)  # by question id
    sheets_asking_again: Mapping[int, str] = field(default_factory=dict)  # by question id, where the task has changed
    tasks: TaskHistory = field(default_factory=TaskHistory)  # a sheet has the names of the version that it was for
    faults: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    unreadable: dict[Path, InputError] = field(default_factory=dict)
    left_empty: dict[int, str] = field(default_factory=dict)  # by question id, the place of a row with no answer
    saved_at: dict[str, float] = field(default_factory=dict)  # each file's time, by the `via` of its answers

    @classmethod
    def of_run(cls, ledger: Ledger, task: Task, stated: FileFormat, name: str) -> "SheetReader":
        """Make a reader for all that the run has asked its people so far."""
        asked = [question for question in ledger.questions() if question.is_human and question.ask]
        people = ledger.state.people
        answered_by = {answer.question.id: people.who(answer) for answer in ledger.by_people()}
        repeats = [question for questions in asked_again(asked, ledger).values() for question in questions]
        stems = {(one.round, one.ask): one for one in repeats}
        names = {ask: sheet_stem(question, asked) for ask, question in stems.items()}
        again = {question.id: names[question.round, question.ask] for question in repeats}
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
        for remark in [*self.remarks, *(f"Not read: {error}" for error in self.unreadable.values())]:
            say(remark)

    def read(self, folder: RunFolder) -> list[Answer]:
        """In the order asked, so that sorting a sheet changes nothing."""
        for path in sorted(folder.path.iterdir()):
            if _SHEET_NAME.match(path.name):
                self.remarks.append(f"{path} is not read. If it holds answers, move it into {folder.sheets}.")
        found: dict[tuple[int, str], tuple[str, Answer]] = {}
        contested = set()
        for place, answer in (row for table in self._tables(folder) for row in self._rows(table)):
            key = (answer.question.id, self.people.who(answer))
            first_place, first = found.setdefault(key, (place, answer))
            if first.label != answer.label:
                contested.add(key)
                labels = (shown(one.label or skip_word(self.task)) for one in (answer, first))
                self.faults.append(
                    f"{place}: the id {shown(sheet_id(answer.item.id))} is {next(labels)} here, and has "
                    f"another label, {next(labels)}, in {first_place}. Keep one, or delete the outdated copy."
                )
            elif answer.note not in first.note:
                found[key] = (first_place, replace(first, note=_joined(first.note, answer.note)))
        self.left_empty = {key: place for key, place in self.left_empty.items() if key not in dict(found.keys())}
        return [found[key][1] for key in sorted(found) if key not in contested]

    def raise_faults(self) -> None:
        if self.faults:
            more = len(self.faults) - _MOST_FAULTS_SHOWN
            raise InputError(
                "\n".join([*self.faults[:_MOST_FAULTS_SHOWN], *[f"... and {more} more."] * (more > 0)])
                + "\nThe other rows are saved. Correct the sheet and run the same command again."
            )

    def _tables(self, folder: RunFolder) -> Iterator[Table]:
        for path in sheet_paths(folder):
            try:
                table = read_table(path, {"id": "", "label": ""}, replace(self.stated, unnamed_cells=True))
            except InputError as error:
                self.unreadable[path] = error
            else:
                self.saved_at[VIA + path.name] = path.stat().st_mtime
                yield table

    def _rows(self, table: Table) -> Iterator[tuple[str, Answer]]:
        by_id = dict[str, list[Question]]()
        named_in_file = self._person_of(table)
        for one in reversed(self.asked):
            by_id.setdefault(sheet_id(one.item.id), []).append(one)
        by_text = {content_id(question.item.text): question for question in self.asked}
        self._remark_on_columns(table)
        sheet_names = table.values(ASKED_IN)
        columns = [labels_in(table, "label"), *map(table.values, ("id", "note", "annotator"))]
        for index, (cell, row_id, note, who, text) in enumerate(zip(*columns, texts_of(table, ["text"]), strict=True)):
            place = table.place(index)
            person = self.people.named(who) or named_in_file
            meant = self._meant(by_id.get(row_id, []), sheet_names[index] or Path(table.name).stem)
            if not person:  # so the sheet is from before anyone was named, if the text was asked then
                meant = [one for one in meant if one.person is None] or meant
            question = min(meant, key=lambda one: self._distance(one, person), default=None)
            skipped = cell.lower() == skip_word(self.task)
            comments = table.unnamed_cells(index)
            try:
                cell = cell if skipped else self.task.sheet_cell(table, index, cell)
            except InputError as fault:
                self.faults.append(str(fault))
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
            named_today = self.tasks.as_typed(cell, self.tasks.version_of("questions", question.id))
            label = None if skipped else self.task.match(named_today, question.item.text)
            is_whole = len(question.item.text) < MOST_CHARACTERS
            owner = by_text.get(content_id(text))
            if is_whole and owner and content_id(text) != content_id(question.item.text):
                self.faults.append(
                    f"{place}: the id {shown(row_id)} belongs to another text. Was one column sorted alone?"
                )
            elif is_whole and comments and text and not owner and question.item.text.startswith(text):
                self.faults.append(f"{place}: the text has spilt into the next cells. Put quotes around it.")
            elif not person and len({one.person for one in meant}) > 1:
                self.faults.append(f"{place}: two people were asked this. Write whose it is in the `annotator` column.")
            elif label is None and not skipped:
                self.faults.append(f"{place}: {self.task.fault(cell, question.item.text)}")
            else:
                via = VIA + Path(table.name).name
                yield place, Answer(question, label, person or who or self.name, _joined(note, *comments), via=via)

    def _meant(self, questions: Sequence[Question], sheet: str) -> list[Question]:
        """A row answers a text that was asked anew only in the new sheet, or an old answer would pass for a new one."""
        again = self.sheets_asking_again
        named = [one for one in questions if one.id in again and re.match(rf"{again[one.id]}(?!\d)", sheet, re.I)]
        return named or [one for one in questions if one.id not in again]

    def _person_of(self, table: Table) -> str | None:
        """The first, and then the longest, of the people's names that stands in the file's."""
        stem = _SHEET_NUMBER.sub("", Path(table.name).stem)
        names = [*self.people.known, *self.people.former]
        places = {name: re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stem, re.I) for name in names}
        found = sorted((at.start(), -len(name), name) for name, at in places.items() if at)
        return self.people.today(found[0][-1]) if found else None

    def _distance(self, question: Question, person: str | None) -> tuple[bool, ...]:
        """Of a text's questions, a person's row answers their own, or else one that has been left to anybody."""
        holder = self.answered_by.get(question.id, question.person)
        return (holder != person, question.id in self.answered_by, holder in self.people.names) if person else ()

    def _remark_on_columns(self, table: Table) -> None:
        context = {column for question in self.asked for column in question.item.context}
        ours = {*OWN_COLUMNS, *self.task.sheet_columns, *context, *(f"{column} (context)" for column in context)}
        known = set(map(column_key, [*ours, *table.unnamed]))
        added = [name for name in table.columns if column_key(name) not in known and not self.task.match(name)]
        filled = [name for name in added if any(table.values(name))]
        if filled:
            self.remarks.append(f"{table.name}: {listed(filled)} is not read. Put what should be saved under `note`.")


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
