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
    item: Item
    old: str | None
    new: str
    note: str


@dataclass
class Imported:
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
    outdated = list[str]()
    unsaved_notes = 0
    with folder.working() as ledger:
        path = Path(source).expanduser()
        digest = file_digest(path)  # before it is read, so that an edit made meanwhile is not taken for imported
        file = EditedFile(source, folder, ledger, stated or FileFormat(), text_columns, reviewed)
        rows = _one_for_each_item(file.rows)
        closed = ledger.closed_rounds()
        notes_count = ledger.state.prompting.get("reasoning")  # a prompt shows them
        disputed = disagreements(ledger)
        people = ledger.state.people
        is_a_stranger = bool(annotator and people.known and not people.named(annotator))
        truths = ledger.truths()
        with ledger.transaction():
            if is_a_stranger:  # whose labels would otherwise pass for the expert's
                ledger.state.people = replace(people, known=[*people.known, who])
            for row in rows:
                current = file.labels.get(row.item.id)
                history = file.histories.get(row.item.id, [])
                theirs = current if current and current.is_human else None
                was_imported = any(answer.via == via for answer in history)
                if file.output == CERTIFIED and row.item.id not in truths and not was_imported:
                    theirs = None  # the file's label, which may overrule such evidence, is what was checked
                has_new_note = bool(row.note) and row.note not in (answer.note for answer in history)
                if theirs and theirs.label != row.label and _is_outdated(row, theirs, history, via):
                    if reviewed or row.label in (answer.label for answer in history):
                        outdated.append(f"{row.place} has {shown(row.label)}, now {shown(theirs.label)}")
                    unsaved_notes += has_new_note
                    continue
                is_change = theirs.label != row.label if theirs else row.is_edited
                is_known = theirs and (theirs.question.purpose, theirs.annotator) == ("review", who)
                is_known = is_known and row.item.id not in disputed
                version = file.saved_under if row.is_edited else file.written_under
                is_known = is_known and theirs is not None and theirs.task_version >= version
                if not (is_change or (reviewed and not is_known) or (theirs and has_new_note)):
                    result.unrecorded += not theirs
                    unsaved_notes += has_new_note
                    continue
                note = row.note if has_new_note else theirs.note if theirs and not is_change else ""
                old = theirs.label if theirs else row.shown
                question = Question(0, row.item, "human", closed, 0, purpose, shown=old, person=people.expert or None)
                if theirs and not (is_change or reviewed):  # a note is no new answer
                    version = theirs.task_version
                ledger.add_unasked(Answer(question, row.label, who, note, via=via), version)
                if is_change or (notes_count and has_new_note):
                    result.corrections.append(Correction(row.item, old, row.label, note))
                elif reviewed:
                    result.confirmed += 1
                else:
                    result.notes += 1
            is_untouched = digest and WrittenFiles(folder).has(digest)
            if digest and not is_untouched and is_wholly_taken(path, file, not unsaved_notes):
                ledger.state.imported_files = sorted({*ledger.state.imported_files, digest})
        opened = disagreements(ledger).keys() - disputed.keys()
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


def _one_for_each_item(rows: Sequence[EditedRow]) -> list[EditedRow]:
    """A text may have several rows. An edited one speaks for them all."""
    chosen: dict[str, EditedRow] = {}
    for row in rows:
        first = chosen.setdefault(row.item.id, row)
        if row.label != first.label and all(one.is_edited or one.is_in_doubt for one in (row, first)):
            raise InputError(f"{row.place} gives a repeated text a second new label. Make the rows agree.")
        notes = "; ".join(dict.fromkeys(filter(None, (first.note, row.note))))
        chosen[row.item.id] = replace(row if row.is_edited else first, note=notes)
    return list(chosen.values())


def _is_outdated(row: EditedRow, theirs: Answer, history: Sequence[Answer], via: str) -> bool:
    """Whether the row was left as it was written, or holds an edit that was imported before `theirs` overruled it."""
    was_imported = any((answer.via, answer.label) == (via, row.label) for answer in history)
    return not row.is_edited or (was_imported and row.shown != theirs.label)
