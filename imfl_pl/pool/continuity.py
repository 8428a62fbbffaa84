"""Which changes a run can take once it has labels, and why it refuses the others."""

from collections.abc import Sequence

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Item, content_id
from imfl_pl.pool.rows import Rows
from imfl_pl.run import Ledger
from imfl_pl.tasks import Task


def renames(task: Task, ledger: Ledger) -> dict[str, str]:
    """Every name that a label has had in this run, to its name now."""
    earlier = ledger.state.renamed
    known = [*ledger.state.task.get("labels", []), *(answer.label for answer in ledger.answers() if answer.label)]
    known += [label for label, _ in ledger.outputs.fused["by_item"].values()]
    names = {old: old for old in known} | earlier
    now = {old: task.match(old) or task.match(new) or new for old, new in names.items()}
    return {old: new for old, new in now.items() if old != new}


def check_task(task: Task, ledger: Ledger, reworded: bool) -> None:
    _ = task.settings  # a task that cannot be saved is refused before any work
    in_use = {answer.label for answer in ledger.answers() if answer.label is not None}
    if in_use and ledger.state.task:
        task.check_follows(ledger.state.task)
    if lost := sorted(label for label in in_use if not task.match(label)):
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


def check_items(rows: Rows, test: Sequence[Item], ledger: Ledger) -> None:
    """Rows may come and go, but an item that was asked about keeps its id and text and stays out of the test set."""
    asked = [question.item for question in ledger.questions() if question.ask]
    tested = {content_id(item.text) for item in test}
    for item in (question.item for question in ledger.questions()):
        key = content_id(item.text)
        if key in tested:
            raise InputError(
                f"The test set now holds {shown(item.text)}, which this run has asked about, so its metrics would "
                "flatter. Take the text out of the test set, or start a new run folder."
            )
        if content_id((rows.item_with_id(item.id) or item).text) != key:
            raise InputError(
                f"The id {shown(item.id)} was asked about as {shown(item.text)}, but now has another text, so its "
                "label would no longer apply. Restore the text and `data.text_column`, or give the new text a new id."
            )
    for item in asked:
        if rows.item_with_text(item.text) and not rows.item_with_id(item.id):
            raise InputError(
                f"{shown(item.text)} was asked about under the id {shown(item.id)}, but now has another, so it would "
                "be bought twice. Restore the ids and `data.id_column`, or start a new run folder."
            )
    if asked and not any(rows.item_with_id(item.id) for item in asked):
        raise InputError(
            "None of the texts that this run has asked about is in `data.pool` any more. Restore `data.pool` and "
            "`data.text_column`, or start a new run folder."
        )
