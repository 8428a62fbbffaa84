"""Recording what a person has changed, or checked, in a file that the run wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer, Item, Purpose, Question
from imfl_pl.label_files.certified_labels import CERTIFIED
from imfl_pl.label_files.edited_file import EditedFile, EditedRow
from imfl_pl.label_files.taken_edits import is_wholly_taken
from imfl_pl.launch import login_name
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.ledger.written_files import WrittenFiles
from imfl_pl.status.agreement import disagreements
from imfl_pl.tables.table import FileFormat

_MOST_NAMED = 5


@dataclass(frozen=True)
class Correction:
    """A label that an import has changed."""

    item: Item
    old: str | None
    new: str
    note: str


@dataclass
class Imported:
    """What an import has recorded."""

    corrections: list[Correction] = field(default_factory=list)
    confirmed: int = 0
    notes: int = 0  # saved with labels that did not change
    unrecorded: int = 0  # unchanged rows that no person has labelled, which only a review records


def import_file(
    run_dir: str | Path,
    source: str | Path,
    annotator: str | None = None,
    stated: FileFormat | None = None,
    reviewed: bool = False,
    text_columns: Sequence[str] = (),
) -> Imported:
    """Record each label that the file changes as a person's answer, at no cost to the budget. All or none are saved.

    With `reviewed`, the person has checked every row, so the unchanged ones are recorded too.
    """
    folder = RunFolder(run_dir)
    who = annotator or login_name()
    via = f"import {Path(source).name}"
    folder.require()
    purpose: Purpose = "review" if reviewed else "correction"
    result = Imported()
    outdated: list[str] = []
    unsaved_notes = 0
    with folder.working() as ledger:
        path = Path(source).expanduser()
        digest = file_digest(path)  # before it is read, so that an edit made meanwhile is not taken for imported
        file = EditedFile(source, folder, ledger, stated or FileFormat(), text_columns, reviewed)
        rows = _one_for_each_item(file.rows)
        closed = ledger.closed_rounds()
        state = ledger.state
        notes_count = state.prompting.get("reasoning")  # a prompt shows them
        disputed = disagreements(ledger)
        people = state.people
        peoples_labels = ledger.with_split().human_labels()
        truths = ledger.truths()
        with ledger.transaction():
            if annotator and people.known and not people.named(annotator):  # whose labels would pass for the expert's
                state.people = replace(people, known=[*people.known, who])
            for key, row in rows.items():
                history = file.histories.get(key, [])
                imported_before = [answer.label for answer in history if answer.via == via]
                theirs = peoples_labels.get(key)
                if file.output == CERTIFIED and key not in truths and not imported_before:
                    theirs = None  # the file's label, which may overrule such evidence, is what was checked
                note = "" if any(answer.note == row.note for answer in history) else row.note
                has_new_note = bool(note)
                version = file.saved_under if row.is_edited else file.written_under
                old = theirs.label if theirs else row.shown
                is_change = row.label != old if theirs else row.is_edited
                is_to_record = is_change or reviewed
                if theirs and not is_change:
                    is_to_record = has_new_note or (
                        reviewed and (key in disputed or not _is_review(theirs, who, version))
                    )
                    note = note or theirs.note
                    if not reviewed:  # a note is no new answer
                        version = theirs.task_version
                # An untouched row is older than the person's label, as is an edit that they overruled after its import.
                elif theirs and (not row.is_edited or (row.label in imported_before and row.shown != old)):
                    is_to_record = False
                    if reviewed or any(answer.label == row.label for answer in history):
                        outdated.append(f"{row.place} has {shown(row.label)}, now {shown(old)}")
                if not is_to_record:
                    result.unrecorded += not theirs
                    unsaved_notes += has_new_note
                    continue
                question = Question(0, row.item, "human", closed, 0, purpose, shown=old, person=people.expert or None)
                ledger.add_unasked(Answer(question, row.label, who, note, via=via), version)
                if is_change or (notes_count and has_new_note):
                    result.corrections.append(Correction(row.item, old, row.label, note))
                elif reviewed:
                    result.confirmed += 1
                else:
                    result.notes += 1
            if digest and not WrittenFiles(folder).has(digest) and is_wholly_taken(path, file, not unsaved_notes):
                state.imported_files = sorted({*state.imported_files, digest})
        opened = disagreements(ledger).keys() - disputed
        if opened:
            say(
                f"{len(opened):,} of these labels differ from another person's, and wait for the expert to settle them."
            )
    if outdated:
        say(
            f"{len(outdated):,} rows are older than the person's label of their text, which stays "
            f"({'; '.join(outdated[:_MOST_NAMED])}). To change one, edit it in a new export."
        )
    if unsaved_notes:
        say(
            f"{unsaved_notes:,} notes are not saved, because their rows' labels are no person's. --reviewed saves both."
        )
    return result


def _one_for_each_item(rows: Sequence[EditedRow]) -> dict[str, EditedRow]:
    """Choose one row for each item id. Of a text's several rows, an edited one speaks for them all."""
    chosen: dict[str, EditedRow] = {}
    for row in rows:
        first = chosen.setdefault(row.item.id, row)
        if row.label != first.label and all(one.is_edited or one.is_in_doubt for one in (row, first)):
            raise InputError(f"{row.place} gives a repeated text a second new label. Make the rows agree.")
        notes = "; ".join(dict.fromkeys(filter(None, (first.note, row.note))))
        chosen[row.item.id] = replace(row if row.is_edited else first, note=notes)
    return chosen


def _is_review(answer: Answer, who: str, version: int) -> bool:
    """Say whether the answer is already this person's review, under that version of the task or a later one."""
    return answer.purpose == "review" and answer.annotator == who and answer.task_version >= version
