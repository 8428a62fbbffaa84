"""What the rows of Label Studio's, Prodigy's, doccano's, Argilla's and REDCap's exports mean.

A row keeps its own columns. It gains its nested fields, and for each question a column of what people settled on.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.cells import PATH, listed_in
from imfl_pl.tables.table import Table, TableHead, column_key

Record = dict[str, Any]
Numbered = Iterable[tuple[int, Any]]  # rows, each with its number
Meaning = tuple[Record, dict[str, list[Any]]]  # of a row: its fields, and by question what each annotator answered
DOCCANO = "doccano"
PRODIGY = "Prodigy"
LABEL_STUDIO = "Label Studio"
ARGILLA = "Argilla"
ANSWERED = " (answered)"
REJECTED = "label (rejected)"
LABEL_STUDIO_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_RESPONSES = ".responses"
# By tool, some sets of columns that only its exports have.
_SIGNS = {
    LABEL_STUDIO: ("data annotations", "data completions", "annotation_id lead_time"),
    PRODIGY: ("answer _input_hash", "answer _task_hash", "answer _view_id", "answer accept"),
    ARGILLA: ("fields responses", "annotation annotation_agent"),
    DOCCANO: ("id text label Comments",),
}
TICK_BOX = re.compile(r"___\w+$|\(choice=.*\)$")  # as REDCap names its columns, in raw exports and with labels
_FORM_STATUS = re.compile(r"_complete$|^Complete\?")


def tool_of(columns: Collection[str]) -> str:
    """Name the tool whose rows have these columns, or give an empty string."""
    names = set(columns)
    for tool, signs in _SIGNS.items():
        if any(names.issuperset(sign.split()) for sign in signs):
            return tool
    return ARGILLA if any(name.endswith(".responses.users") for name in names) else ""


def may_have_chosen_nothing(table: Table, column: str) -> list[bool]:
    """For each row, say whether an empty cell in `column` could come from a person who chose none of the choices.

    Prodigy and Argilla write an empty list for that. Label Studio leaves the question out of the annotation.
    """
    tool = table.reading.tool
    if tool != LABEL_STUDIO:
        return [tool in ("", DOCCANO)] * len(table.rows)
    if table.find("annotation_id"):
        return list(map(bool, table.values("annotation_id")))
    question = (table.find(column) or "").removesuffix(ANSWERED)
    annotations = (
        _submitted(json.loads(cell or "[]")) for cell in table.values(table.find("annotations") or "completions")
    )
    return [bool(submitted) and question not in dict(_answers_in(submitted)) for submitted in annotations]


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
            is_verdict = record.get("answer") in ("accept", "reject", "ignore") and {"label", "text"} <= record.keys()
            reading.tool = PRODIGY if is_verdict else tool_of(record)
        if reading.tool in _READERS:
            try:
                fields, answers = _READERS[reading.tool](record, unread)
                fields = fields | {name + ANSWERED: _settled(given, unread) for name, given in answers.items()}
                gained |= fields
                record = fields | record
            except (
                AttributeError,
                LookupError,
                TypeError,
                ValueError,
                SyntaxError,
                RecursionError,
                MemoryError,
            ) as error:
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
    if +unread:
        counts = "; ".join(f"{count:,} {what}" for what, count in (+unread).items())
        reading.notes.append(f"{table.name} is an export of {reading.tool}. Not taken as labels: {counts}.")


def _settled(given: Sequence[Any], unread: Counter[str]) -> Any:
    """Give the answer on which all annotators agree, or None."""
    distinct = {str(sorted(map(str, one)) if isinstance(one, list) else one) for one in given}
    unread["rows on which the annotators disagree"] += len(distinct) > 1
    return given[0] if len(distinct) == 1 else None


def _label_studio(task: Record, unread: Counter[str]) -> Meaning:
    if not isinstance(task.get("data"), dict):  # its CSV and JSON-MIN are flat already
        return {}, {}
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = _submitted(annotations)
    counted = [one for one in submitted if one.get("ground_truth")] or submitted
    unread["skips"] += len(annotations) - len(submitted)
    unread["rows with only a prediction or a draft"] += bool(
        not annotations and (task.get("predictions") or task.get("drafts"))
    )
    unread["annotations with nothing chosen"] += sum(not one.get("result") for one in counted)
    answers: dict[str, list[Any]] = {}
    for question, value in _answers_in(counted):
        if value is None:
            unread["marks on a part of a text"] += 1
        else:
            answers.setdefault(question, []).append(value)
    return task["data"], answers


def _prodigy(task: Record, unread: Counter[str]) -> Meaning:
    verdict = task.get("answer")
    label = task.get("label")
    given = label or task.get("user_input")
    fields: Record = {}
    chosen = _structure(task.get("accept"))
    if chosen is not None:
        words = {option["id"]: option.get("text") for option in _structure(task.get("options")) or []}
        given = [(str(one).isdecimal() and words.get(one)) or str(one) for one in chosen]
    elif label:  # the annotator was asked about this one label
        fields[REJECTED] = label if verdict == "reject" else None
    unread["rows that were ignored, rejected or not answered"] += verdict != "accept" and not fields.get(REJECTED)
    return fields, {"label": [given] if verdict == "accept" else []}


def _argilla(record: Record, unread: Counter[str]) -> Meaning:
    answers: dict[str, list[Any]] = {}
    for question, value, status in _argilla_responses(record):
        given = answers.setdefault(question, [])
        # A nested export gives no status for a response, so a draft is told from an answer by its record's.
        if (status or record.get("status") or "submitted") in ("submitted", "completed", "Validated"):
            given.append(value)
        else:
            unread["responses that were not submitted, or whose record is not complete"] += 1
    fields: Record = {}
    for group in ("metadata", "inputs", "fields"):
        fields |= _structure(record.get(group)) or {}
    return fields, answers


_READERS = {LABEL_STUDIO: _label_studio, PRODIGY: _prodigy, ARGILLA: _argilla}


def _submitted(annotations: Sequence[Record]) -> list[Record]:
    return [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]


def _answers_in(annotations: Sequence[Record]) -> Iterator[tuple[str, Any]]:
    """Give the questions in Label Studio's annotations, with their answers. One about a part of a text is None."""
    for annotation in annotations:
        for part in annotation.get("result") or []:
            match part.get("value"):
                case {"start": _}:
                    answer = None
                case {"taxonomy": paths}:
                    answer = list(map(PATH.join, paths))
                case {"choices": answer} | {"text": answer} | {"rating": answer} | {"number": answer}:
                    pass
                case _:
                    answer = None
            yield part.get("from_name", "label"), answer


def _argilla_responses(record: Record) -> Iterator[tuple[str, Any, str | None]]:
    """Give each response's question, value and status: from version 2's nested or flat rows, or from version 1's."""
    for question, responses in (_structure(record.get("responses")) or {}).items():
        for response in responses or []:
            yield question, response["value"], response.get("status")
    for column in record:
        values = column.endswith(_RESPONSES) and _structure(record[column])
        if values:
            statuses = _structure(record.get(f"{column}.status")) or [None] * len(values)
            for value, status in zip(values, statuses, strict=True):
                yield column.removesuffix(_RESPONSES), value, status
    annotation = record.get("annotation")
    if annotation not in (None, ""):
        yield "annotation", annotation, None


def _structure(cell: Any) -> Any:
    """Give a cell's list or object, which a CSV holds as pandas printed it."""
    if not isinstance(cell, str):
        return cell
    return (listed_in(cell) or ast.literal_eval(cell)) if cell.strip() else None
