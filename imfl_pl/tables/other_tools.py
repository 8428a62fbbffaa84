"""What the rows of Label Studio's, Prodigy's, doccano's, Argilla's and REDCap's exports mean.

A row keeps its own columns. It gains its nested fields, and for each question a column of what people settled on.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.sequences import as_list
from imfl_pl.tables.cells import PATH, listed_in
from imfl_pl.tables.table import Table, TableHead, column_key

Record = dict[str, Any]
Numbered = Iterable[tuple[int, Any]]  # rows, each with its number
DOCCANO = "doccano"
PRODIGY = "Prodigy"
LABEL_STUDIO = "Label Studio"
ARGILLA = "Argilla"
ANSWERED = " (answered)"
REJECTED = "label (rejected)"
LABEL_STUDIO_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_RESPONSES = ".responses"
# Sets of columns that only one tool's exports have.
_SIGNS = {
    "data annotations": LABEL_STUDIO,
    "data completions": LABEL_STUDIO,
    "annotation_id lead_time": LABEL_STUDIO,
    "answer _input_hash": PRODIGY,
    "answer _task_hash": PRODIGY,
    "answer _view_id": PRODIGY,
    "answer accept": PRODIGY,
    "fields responses": ARGILLA,
    "annotation annotation_agent": ARGILLA,
    "id text label Comments": DOCCANO,
}
TICK_BOX = re.compile(r"___\w+$|\(choice=.*\)$")  # as REDCap names its columns, in raw exports and with labels
_FORM_STATUS = re.compile(r"_complete$|^Complete\?")


def tool_of(columns: Collection[str]) -> str:
    """Name the tool whose rows have these columns, or give an empty string."""
    for sign, tool in _SIGNS.items():
        if set(sign.split()).issubset(columns):
            return tool
    return ARGILLA if any(name.endswith(".responses.users") for name in columns) else ""


def may_have_chosen_nothing(table: Table, column: str) -> list[bool]:
    """For each row, say whether an empty cell in `column` could come from a person who chose none of the choices.

    Prodigy and Argilla write an empty list for that. Label Studio leaves the question out of the annotation.
    """
    tool = table.reading.tool
    if tool != LABEL_STUDIO:
        return [tool in ("", DOCCANO)] * len(table.rows)
    if table.find("annotation_id"):
        return list(map(bool, table.values("annotation_id")))
    annotations = table.held(table.find("annotations") or "completions")
    answered = table.held(column)  # with None where the annotators disagree
    return [
        row not in answered and any(map(_is_submitted, annotations.get(row) or [])) for row in range(len(table.rows))
    ]


def unfinished_rows(table: Table, box: str) -> list[bool]:
    """Say for each row whether it is REDCap's and not marked complete. There, a box is unticked from the start."""
    if not TICK_BOX.search(box):
        return [False] * len(table.rows)
    status = next(filter(_FORM_STATUS.search, table.columns[table.columns.index(box) :]), "")  # which ends each form
    return [cell not in ("2", "Complete") for cell in table.values(status)]


def with_answers(table: TableHead, records: Numbered) -> Numbered:
    """Add to each row its fields and the answer to each question. The first shows which tool wrote them, if any did.

    Once all have passed, a question's name leads to its answers, and `label` to those of a lone question.
    """
    reading = table.reading
    unread: Counter[str] = Counter()  # by what it is, how much is not taken as a label
    gained: Record = {}
    for place, (number, record) in enumerate(records):
        if not place:
            reading.tool = _tool_of_row(record)
        if reading.tool in _READERS:
            answers: dict[str, list[Any]] = defaultdict(list)
            try:
                fields = _READERS[reading.tool](record, answers, unread)
                fields = fields | {name + ANSWERED: _settled(given, unread) for name, given in answers.items()}
                gained |= fields
                record = fields | record
            except Exception as error:  # a cell of the wrong form can raise nearly any
                if place:
                    raise InputError(
                        f"{table.name}, row {number} has the columns of an export of {reading.tool}, but not its form "
                        f"({shown(error)}). Export it again as JSON, or rename those columns."
                    ) from None
                reading.tool = ""  # the user's own columns only have such names
        yield number, record
    reading.fields += [name for name in gained if name not in table.names]
    questions = [name for name in gained if name.endswith(ANSWERED) and name != "text" + ANSWERED]
    reading.aliases = {column_key(name.replace(ANSWERED, end)): name for name in questions for end in ("", _RESPONSES)}
    if len(questions) == 1 and not table.find("label"):
        reading.aliases["label"] = questions[0]
    counts = "; ".join(f"{count:,} {what}" for what, count in unread.items() if count)
    if counts:
        reading.notes.append(f"{table.name} is an export of {reading.tool}. Not taken as labels: {counts}.")


def _tool_of_row(record: Record) -> str:
    """Name the tool that wrote a row. Prodigy's may have lost their hashes, and are then known by the verdict."""
    match record:
        case {"answer": "accept" | "reject" | "ignore", "label": _, "text": _}:
            return PRODIGY
    return tool_of(record)


def _settled(given: Sequence[Any], unread: Counter[str]) -> Any:
    """Give the answer on which all annotators agree, or None."""
    distinct = {frozenset(map(str, as_list(one))) for one in given}
    unread["rows on which the annotators disagree"] += len(distinct) > 1
    return given[0] if len(distinct) == 1 else None


def _label_studio(task: Record, answers: dict[str, list[Any]], unread: Counter[str]) -> Record:
    if not isinstance(task.get("data"), dict):  # its CSV and JSON-MIN are flat already
        return {}
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = list(filter(_is_submitted, annotations))
    unread["skips"] += len(annotations) - len(submitted)
    unread["rows with only a prediction or a draft"] += bool(
        not annotations and (task.get("predictions") or task.get("drafts"))
    )
    for annotation in [one for one in submitted if one.get("ground_truth")] or submitted:
        parts = annotation.get("result") or []
        unread["annotations with nothing chosen"] += not parts
        for part in parts:
            answer = _answer_in(part.get("value"))
            if answer is None:
                unread["marks on a part of a text"] += 1
            else:
                answers[part.get("from_name", "label")].append(answer)
    return task["data"]


def _prodigy(task: Record, answers: dict[str, list[Any]], unread: Counter[str]) -> Record:
    verdict = task.get("answer")
    label = task.get("label")
    given = label or task.get("user_input")
    fields: Record = {}
    chosen = _structure(task, "accept")
    if chosen != {}:
        # Where the options are numbered, their words are the labels.
        words = {option["id"]: option.get("text") for option in _structure(task, "options")}
        given = [(str(one).isdecimal() and words.get(one)) or str(one) for one in chosen]
    elif label:  # the annotator was asked about this one label
        fields[REJECTED] = label if verdict == "reject" else None
    unread["rows that were ignored, rejected or not answered"] += verdict != "accept" and not fields.get(REJECTED)
    answers["label"] = [given] if verdict == "accept" else []
    return fields


def _argilla(record: Record, answers: dict[str, list[Any]], unread: Counter[str]) -> Record:
    for question, value, status in _argilla_responses(record):
        given = answers[question]  # which has a column even if no response to it counts
        # A nested export gives no status for a response, so a draft is told from an answer by its record's.
        if (status or record.get("status") or "submitted") in ("submitted", "completed", "Validated"):
            given.append(value)
        else:
            unread["responses that were not submitted, or whose record is not complete"] += 1
    fields: Record = {}
    for group in ("metadata", "inputs", "fields"):
        fields |= _structure(record, group)
    return fields


# Each gives a row's fields, adds to `answers` what each annotator said to each question, and counts what is `unread`.
_READERS = {LABEL_STUDIO: _label_studio, PRODIGY: _prodigy, ARGILLA: _argilla}


def _is_submitted(annotation: Record) -> bool:
    return not (annotation.get("was_cancelled") or annotation.get("skipped"))


def _answer_in(value: Any) -> Any:
    """Give the answer in one of Label Studio's results, or None if it is about a part of a text."""
    match value:
        case {"start": _}:
            return None
        case {"taxonomy": paths}:
            return list(map(PATH.join, paths))
        case {"choices": answer} | {"text": answer} | {"rating": answer} | {"number": answer}:
            return answer
    return None


def _argilla_responses(record: Record) -> Iterator[tuple[str, Any, str | None]]:
    """Give each response's question, value and status: from version 2's nested or flat rows, or from version 1's."""
    for question, responses in _structure(record, "responses").items():
        for response in responses or []:
            yield question, response["value"], response.get("status")
    for column in record:
        values = column.endswith(_RESPONSES) and _structure(record, column)
        if values:
            statuses = _structure(record, f"{column}.status") or [None] * len(values)
            for value, status in zip(values, statuses, strict=True):
                yield column.removesuffix(_RESPONSES), value, status
    annotation = record.get("annotation")
    if annotation not in (None, ""):
        yield "annotation", annotation, None


def _structure(record: Record, column: str) -> Any:
    """Give a cell's list or object, which a CSV holds as pandas printed it. An empty cell is an empty object."""
    cell = record.get(column)
    if isinstance(cell, str):
        return listed_in(cell) or ast.literal_eval(cell.strip() or "{}")
    return {} if cell is None else cell
