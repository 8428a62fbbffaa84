"""Which changes a run can take once it has labels, and why it refuses the others."""

import time
from collections.abc import Sequence
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.items import Item, Purpose, content_id, item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.batches import open_batches
from imfl_pl.ledger.findings import forget_settling
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.task_history import TABLES, TaskHistory, TaskVersion
from imfl_pl.pool.respelling import is_respelt
from imfl_pl.pool.rows import Rows
from imfl_pl.pool.succession import Succession
from imfl_pl.tasks import Task
from imfl_pl.tasks.renaming import Renamed


def renames(task: Task, ledger: Ledger) -> Renamed:
    """Map each name that a label of this run has lost to that label's name in the `task`, or to its parts."""
    return history_with(task, ledger).former_names


def record_task(task: Task, ledger: Ledger, is_reworded: bool = False) -> None:
    """Record a task as today's. The answers so far belong to the versions before it."""
    with ledger.transaction():
        before = ledger.tasks
        history = history_with(task, ledger, is_reworded)
        ledger.state.task_versions = [version.to_json() for version in history.versions]
        ledger.state.task = task.settings
        if before.is_recorded and history.changes_since(before.now).outdates_answers:
            forget_settling(ledger)


def history_with(task: Task, ledger: Ledger, is_reworded: bool = False) -> TaskHistory:
    """Give the run's history of tasks as it would be with this one as the latest.

    `is_reworded` vouches that its guidelines and descriptions mean what the last ones meant.
    """
    succession = Succession(task, ledger.tasks)
    version = TaskVersion(
        labels=list(task.labels),
        guidelines=task.guidelines if task.meanings else task.advice,  # which otherwise holds the labels' names
        descriptions=dict(task.meanings),
        has_tags=task.has_tags,
        became=succession.became,
        after={table: ledger.last_row(table) for table in TABLES},
        began_at=time.time(),
        is_reworded=is_reworded,
        splits=succession.splits,
    )
    return ledger.tasks.followed_by(version)


def check_task(task: Task, ledger: Ledger, reworded: bool) -> None:
    """Refuse a task that the run's answers no longer fit. `reworded` vouches for a changed instruction."""
    _ = task.settings  # a task that cannot be saved is refused before any work
    answers = (one for one in ledger.with_split().usable() if not one.is_from_a_column)  # a column is read anew
    in_use = {label for answer in answers for label in answer.parts or [str(answer.label)]}
    history = history_with(task, ledger)
    task = task.also_known_as(history.former_names)
    if in_use and ledger.state.task:
        task.check_follows(ledger.state.task)
    accepting = task.accepting_split_labels()
    lost = sorted(label for label in in_use if not accepting.match(label))
    if lost:
        raise InputError(
            f"`data.task` no longer has {listed(lost)}, which this run's answers use. Put it back, or say what "
            "it has become with `data.task.renamed: {old: new}`."
        )
    _check_splits(history, ledger)
    before = ledger.state.task.get("instruction", task.instruction)
    if in_use and not reworded and before.casefold().split() != task.instruction.casefold().split():
        raise InputError(
            f"`data.task.instruction` has changed from {shown(before, 200)}, the question that this run's labels "
            "answer. If it means the same, add `--reworded true`. A new question needs a new run folder."
        )


def _check_splits(history: TaskHistory, ledger: Ledger) -> None:
    """Refuse a new split after which an answer to the earlier task could not be told from one to today's."""
    for key, split in history.splits.items():
        if key in ledger.tasks.splits:
            continue
        name = shown(split.name)
        if split.name in split.parts and not split.new_parts:
            words = "one of its parts must be a new label. If only some of its texts belong elsewhere, correct those."
            raise InputError(
                Message(f"`data.task.renamed` keeps the name {name}, so {words}", f"{name} keeps its name, so {words}")
            )
        if open_batches(ledger):
            why = f"{name} cannot be split while a batch is out, since its replies answer the task as it is."
            raise InputError(
                Message(f"{why} Collect it with the earlier `data.task`, and then split.", f"{why} Wait for it.")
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
