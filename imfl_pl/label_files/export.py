"""A run's labels as a table."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.items import Answer, item_ids, labels_by_item
from imfl_pl.label_files.every_answer import annotator_of, write_every_answer
from imfl_pl.label_files.own_columns import OwnColumns
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.saved_rows import html_cells, pool_rows
from imfl_pl.status.agreement import disagreements
from imfl_pl.tables.table import Reading
from imfl_pl.tables.write import check_output

COLUMNS = ["id", "text", "label", "source", "round", "annotator", "note"]
FUSED_COLUMNS = ["llm_label", "fused_label", "fused_confidence"]
AS_EXPORTED = "exported_label"  # by which an import tells the edited rows from the others
HOW_TO_REVIEW = (
    "Change what is wrong in the column `{}`, and leave the other columns as they are. Then give the file to "
    "`imfl import`, with --reviewed if you have checked every row in it."
)


def export_labels(
    run_dir: str | Path, output: str | Path, all_rows: bool = False, disputed: bool = False, answers: bool = False
) -> int:
    """Write each labelled item, or a selection's picks; with `all_rows`, every row of the pool's file in order.

    Those keep the user's own columns. With `disputed`, it writes only the unsettled disagreements. With
    `answers`, it writes a row for every answer that anybody has given, by name. Returns the row count.
    """
    folder = RunFolder(run_dir)
    check_output(Path(output))
    _require_one_kind(all_rows, disputed, answers)
    folder.require()
    file = OutputFile(folder, output)
    if answers:
        return write_every_answer(file)
    with folder.reading() as ledger, ledger.snapshot():
        state = ledger.state
        is_a_selection = bool(state.selection)
        labels = ledger.picks() if is_a_selection and not all_rows else ledger.labels()
        awaiting = {} if is_a_selection else ledger.awaiting_a_part()
        about_splits = _about_splits(awaiting, ledger)
        by_llms = labels_by_item(ledger.best_llm_answers().values())
        fused = _fused_labels(ledger)
        choices = ledger.fixed_labels()
        task = state.task
        columns = [*COLUMNS, *FUSED_COLUMNS, AS_EXPORTED]
        if all_rows:
            columns.insert(len(COLUMNS), "left_out")
        answered = labels | awaiting
        keys: Iterable[str] = answered
        if disputed:
            keys = votes = disagreements(ledger)
            columns.append("answers")
        in_bulk = item_ids(answer for answer in labels.values() if answer.is_left_as_suggested)
        if in_bulk:
            columns.append("confirmed_in_bulk")
        columns += about_splits
        own = None
        html = {} if all_rows else html_cells(folder, ledger, answered)
        if all_rows and task:
            pool = pool_rows(folder, ledger)
            own = OwnColumns(ledger, columns)
            columns += own.names

    def cells(key: str, *left_out: str | None) -> list[Any]:
        """Give an item's cells, from `label` to the last of the export's own."""
        verdict, confidence = fused.get(key, (None, None))
        label = None
        about: list[Any] = [None] * 4
        answer = answered.get(key)
        if answer:
            is_judged = answer.is_llm and verdict and not is_a_selection  # the judge never overrules a person
            label = verdict if is_judged else answer.label
            label = None if answer.parts else label
            about = [answer.source, answer.question.round, annotator_of(answer), answer.note]
        row = [label, *about, *left_out, by_llms.get(key), verdict, confidence, label]
        if disputed:
            row.append("\n".join(f"{name}: {vote.label}" for name, vote in votes[key].items()))
        if in_bulk:
            row.append("yes" if key in in_bulk else None)
        return row + [by_item.get(key) for by_item in about_splits.values()]

    def rows() -> Iterator[list[Any]]:
        if own:
            for row in pool:
                yield [row.id, row.cell or row.text, *cells(row.item, row.left_out or None), *own.cells(row)]
            own.require_the_same_file()
        else:
            for key in keys:
                yield [key, html.get(key) or answered[key].item.text, *cells(key)]

    notes = f"{task.get('instruction', '')}\n{HOW_TO_REVIEW.format('label')}"
    count = file.write_table(
        columns, rows(), choices, notes, "label", ["note"], Reading(separator=own.separator if own else "")
    )
    if own:
        own.say_what_has_changed()
    return count


def _require_one_kind(all_rows: bool, disputed: bool, answers: bool) -> None:
    if all_rows and disputed:
        raise InputError("--all writes every row, and --disagreements only some. Leave one out.")
    if answers and (all_rows or disputed):
        raise InputError("--answers writes a row for each answer, and not for each text. Give it by itself.")


def _about_splits(awaiting: Mapping[str, Answer], ledger: Ledger) -> dict[str, dict[str, str]]:
    """By column and item id, give the cells of the texts that have no label since theirs has been split."""
    if not awaiting:
        return {}
    splits = ledger.tasks.splits
    return {
        "split_label": {key: splits[str(answer.label)].name for key, answer in awaiting.items()},
        "one_of": {key: "; ".join(answer.parts) for key, answer in awaiting.items()},
    }


def _fused_labels(ledger: Ledger) -> dict[str, tuple[str | None, float | None]]:
    """By item id, give the judge's label and its confidence, unless a newer answer or a split has outdated them."""
    fused = ledger.outputs.fused
    fit = ledger.last_fit()
    version = fit.task_version if fit else 0
    outdated = item_ids(ledger.usable(fused["last_answer"]))
    tasks = ledger.tasks
    return {
        key: (tasks.today(label, version), confidence)
        for key, (label, confidence) in fused["by_item"].items()
        if key not in outdated and tasks.today(label, version) not in tasks.splits
    }
