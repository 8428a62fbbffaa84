"""Which changes a run can take once it has labels, and why it refuses the others."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.items import Item, Purpose, content_id, item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.findings import forget_settling
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.task_history import TABLES, TaskHistory, TaskVersion
from imfl_pl.pool.respelling import is_respelt
from imfl_pl.pool.rows import Rows
from imfl_pl.tasks import Task


def renames(task: Task, ledger: Ledger) -> dict[str, str]:
    """Map each name that a label of this run has lost to that label's name in the `task`."""
    return history_with(task, ledger).former_names


def record_task(task: Task, ledger: Ledger, is_reworded: bool = False) -> None:
    """Record a task as today's. The answers so far belong to the versions before it."""
    with ledger.transaction():
        before = ledger.tasks
        history = history_with(task, ledger, is_reworded)
        ledger.state.task_versions = [asdict(version) for version in history.versions]
        ledger.state.task = task.settings
        if before.is_recorded and history.changes_since(before.now).outdates_answers:
            forget_settling(ledger)


def history_with(task: Task, ledger: Ledger, is_reworded: bool = False) -> TaskHistory:
    """Give the run's history of tasks as it would be with this one as the latest.

    `is_reworded` vouches that its guidelines and descriptions mean what the last ones meant.
    """
    version = TaskVersion(
        labels=list(task.labels),
        guidelines=task.guidelines if task.meanings else task.advice,  # which otherwise holds the labels' names
        descriptions=dict(task.meanings),
        has_tags=task.has_tags,
        became=_successors(task, ledger.tasks),
        after={table: ledger.last_row(table) for table in TABLES},
        began_at=time.time(),
        is_reworded=is_reworded,
    )
    return ledger.tasks.followed_by(version)


def _successors(task: Task, history: TaskHistory) -> dict[str, str]:
    """Find each of today's labels in the task: by its name, or else by its former ones, as when a rename is undone."""
    found = {}
    for label in history.labels:
        former = {task.match(old) for old, new in history.former_names.items() if new == label} - {None}
        successor = task.match(label) or (former.pop() if len(former) == 1 else None)
        if successor:
            found[label] = successor
    return found


def check_task(task: Task, ledger: Ledger, reworded: bool) -> None:
    """Refuse a task that the run's answers no longer fit. `reworded` vouches for a changed instruction."""
    _ = task.settings  # a task that cannot be saved is refused before any work
    in_use = {str(answer.label) for answer in ledger.usable() if not answer.is_from_a_column}  # a column is read anew
    task = task.also_known_as(renames(task, ledger))
    if in_use and ledger.state.task:
        task.check_follows(ledger.state.task)
    lost = sorted(label for label in in_use if not task.match(label))
    if lost:
        raise InputError(
            f"`data.task` no longer has {listed(lost)}, which this run's answers use. Put it back, or say what "
            "it has become with `data.task.renamed: {old: new}`."
        )
    before = ledger.state.task.get("instruction", task.instruction)
    if in_use and not reworded and before.casefold().split() != task.instruction.casefold().split():
        raise InputError(
            f"`data.task.instruction` has changed from {shown(before, 200)}, the question that this run's labels "
            "answer. If it means the same, add `--reworded true`. A new question needs a new run folder."
        )


def keeps_html(wanted: bool | None, ledger: Ledger) -> bool:
    """Say whether HTML is left in the texts. That is settled once one has been asked about."""
    so_far = upgrade.keeps_html(ledger)
    if wanted not in (None, so_far) and ledger.questions():
        raise InputError(
            f"`data.keep_html` was {str(so_far).lower()} when this run's texts were asked about, and they would count "
            "as new ones. Restore it, or start a new run folder with an export of this one as `data.initial_labels`."
        )
    return so_far if wanted is None else wanted


def check_items(rows: Rows, test: Sequence[Item], ledger: Ledger) -> None:
    """Refuse files in which a text that was asked about has another id, or is in the test set.

    Rows may come, go and be edited.
    """
    tested = {content_id(item.text) for item in test}
    never_learnt = set(ledger.state.tested_ids)
    for question in ledger.asked_for_file(POOL, ledger.questions()):
        item = question.item
        if content_id(item.text) in tested and item.id not in never_learnt:
            raise InputError(
                f"The test set now holds {shown(item.text)}, which this run has asked about, so its metrics would "
                "flatter. Take the text out of the test set, or start a new run folder."
            )
        moved = rows.items_with_text(item.text)
        if moved and rows.item_with_id(item.id) and not _is_in_the_pool(item, rows):
            raise InputError(
                f"The id {shown(item.id)} now has another text, and the one that was asked about under it has the id "
                f"{shown(moved[0].id)}, so the ids seem to have shifted. Restore them, or give the new text a new id."
            )
    asked = [question.item for question in ledger.asked_for_file(POOL, ledger.asked())]
    for item in asked:
        is_there = any(not item.context or other.context == item.context for other in rows.items_with_text(item.text))
        if is_there and not rows.item_with_id(item.id):
            raise InputError(
                f"{shown(item.text)} was asked about under the id {shown(item.id)}, but now has another, so it would "
                "be bought twice. Restore the ids and `data.id_column`, or start a new run folder."
            )
    if asked and not any(_is_in_the_pool(item, rows) for item in asked):
        raise InputError(
            "None of the texts that this run has asked about is in `data.pool` any more. Restore `data.pool` and "
            "`data.text_column`, or start a new run folder."
        )


def follow_edited_texts(rows: Rows, ledger: Ledger) -> None:
    """Give a person's label to the new text of a row in which only typos were mended. Any other edit starts afresh."""
    asked = item_ids(ledger.questions())
    new = {item_id: row_id for item_id, row_id in rows.edited.items() if item_id not in asked}
    if not new:
        return
    theirs = ledger.human_trainable()
    afresh = []
    for item_id, row_id in new.items():
        item = rows.item_with_id(item_id)
        assert item is not None
        of_the_row = (one for one in reversed(theirs) if row_id in (one.item.id, one.item.id.rpartition("~")[0]))
        earlier = next((answer for answer in of_the_row if is_respelt(answer.item.text, item.text)), None)
        if earlier is None:
            afresh.append(row_id)
            continue
        # The run asked for no label of this text, and charges none.
        purpose: Purpose = earlier.purpose if earlier.purpose in ("initial", "bulk") else "found"
        mended = replace(item, context=earlier.item.context)
        question = replace(earlier.question, item=mended, chance=None, purpose=purpose)
        ledger.add_unasked(replace(earlier, question=question, via=""), earlier.task_version)
    if afresh:
        words = f"{rows.name}: these ids have other texts than the run asked about, and count as new: {listed(afresh)}."
        say(Message(words))


def _is_in_the_pool(item: Item, rows: Rows) -> bool:
    now = rows.item_with_id(item.id)
    return now is not None and is_respelt(item.text, now.text)
