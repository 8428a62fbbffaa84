"""What the rows of Label Studio's, Prodigy's, doccano's, Argilla's and REDCap's exports mean.

A row keeps its own columns. It gains its nested fields, and for each question a column of what people settled on.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.cells import PATH, listed_in
from imfl_pl.tables.table import Table, TableHead, column_key

Record = Mapping[str, Any]
DOCCANO = "doccano"
PRODIGY = "Prodigy"
LABEL_STUDIO = "Label Studio"
ARGILLA = "Argilla"
ANSWERED = " (answered)"
REJECTED = "label (rejected)"
LABEL_STUDIO_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_RESPONSES = ".responses"
TICK_BOX = re.compile(r"___\w+$|\(choice=.*\)$")  # as REDCap names its columns, in raw exports and with labels
_FORM_STATUS = re.compile(r"_complete$|^Complete\?")


def tool_of(columns: Collection[str]) -> str:
    """Name the tool whose rows have these columns, or give an empty string."""
    names = set(columns)
    if ("data" in names and names & {"annotations", "completions"}) or names >= {"annotation_id", "lead_time"}:
        return LABEL_STUDIO
    if "answer" in names and names & {"_input_hash", "_task_hash", "_view_id", "accept"}:
        return PRODIGY
    if names >= {"fields", "responses"} or names >= {"annotation", "annotation_agent"}:
        return ARGILLA
    if any(f"{name}.users" in names for name in names if name.endswith(_RESPONSES)):
        return ARGILLA
    return DOCCANO if {"id", "text", "label", "Comments"} <= names else ""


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
    found = []
    for cell in table.values(table.find("annotations") or "completions"):
        submitted = _submitted(json.loads(cell or "[]"))
        answered = {part.get("from_name", "label") for one in submitted for part in one.get("result") or []}
        found.append(bool(submitted) and question not in answered)
    return found


def unfinished_rows(table: Table, box: str) -> list[bool]:
    """Say for each row whether it is REDCap's and not marked complete. There, a box is unticked from the start."""
    if not TICK_BOX.search(box):
        return [False] * len(table.rows)
    status = next(filter(_FORM_STATUS.search, table.columns[table.columns.index(box) :]), "")  # which ends each form
    return [cell not in ("2", "Complete") for cell in table.values(status)]


class ToolRows:
    """The reader of what one table's rows mean. The first row shows which tool wrote them, if any did."""

    def __init__(self, table: TableHead) -> None:
        self._table = table
        self._questions: dict[str, Any] = {}
        self._unread: Counter[str] = Counter()  # by what it is, how much is not taken as a label
        self._is_first = True

    def gained(self, record: Record, number: int) -> dict[str, Any]:
        """Give the columns that a row gains: its nested fields, and the answer to each question."""
        reading = self._table.reading
        is_first = self._is_first
        self._is_first = False
        if is_first:
            is_verdict = record.get("answer") in ("accept", "reject", "ignore") and {"label", "text"} <= record.keys()
            reading.tool = PRODIGY if is_verdict else tool_of(record)
        if reading.tool in ("", DOCCANO):
            return {}
        read = {LABEL_STUDIO: self._label_studio, PRODIGY: self._prodigy, ARGILLA: self._argilla}[reading.tool]
        try:
            fields, answers = read(record)
        except (AttributeError, KeyError, TypeError, ValueError, SyntaxError, RecursionError, MemoryError) as error:
            if is_first:  # the user's own columns only have such names
                reading.tool = ""
                return {}
            raise InputError(
                f"{self._table.name}, row {number} has the columns of an export of {reading.tool}, but not its form "
                f"({shown(error)}). Export it again as JSON, or rename those columns."
            ) from None
        self._questions |= answers
        settled = {question + ANSWERED: self._settled(given) for question, given in answers.items()}
        return {key: value for key, value in fields.items() if key not in record} | settled

    def finish(self) -> None:
        """Note what was not read. Let each question's name lead to its answers, and `label` to a lone question's."""
        table = self._table
        reading = table.reading
        questions = [name for name in self._questions if name != "text"]
        reading.aliases = {column_key(name + end): name + ANSWERED for name in questions for end in ("", _RESPONSES)}
        if len(questions) == 1 and "label" not in map(column_key, table.columns):
            reading.aliases["label"] = questions[0] + ANSWERED
        unread = "; ".join(f"{count:,} {what}" for what, count in self._unread.items() if count)
        if unread:
            reading.notes.append(f"{table.name} is an export of {reading.tool}. Not taken as labels: {unread}.")

    def _settled(self, given: Sequence[Any]) -> Any:
        """Give the answer on which all annotators agree, or None."""
        distinct = {str(sorted(map(str, one)) if isinstance(one, list) else one) for one in given}
        self._unread["rows on which the annotators disagree"] += len(distinct) > 1
        return given[0] if len(distinct) == 1 else None

    def _label_studio(self, task: Record) -> tuple[Record, dict[str, list[Any]]]:
        if not isinstance(task.get("data"), dict):  # its CSV and JSON-MIN are flat already
            return {}, {}
        annotations = task.get("annotations") or task.get("completions") or []
        submitted = _submitted(annotations)
        self._unread["skips"] += len(annotations) - len(submitted)
        self._unread["rows with only a prediction or a draft"] += bool(
            not annotations and (task.get("predictions") or task.get("drafts"))
        )
        answers: dict[str, list[Any]] = {}
        for annotation in [one for one in submitted if one.get("ground_truth")] or submitted:
            self._unread["annotations with nothing chosen"] += not annotation.get("result")
            for part in annotation.get("result") or []:
                value = _label_studio_value(part.get("value") or {})
                if value is None:
                    self._unread["marks on a part of a text"] += 1
                else:
                    answers.setdefault(part.get("from_name", "label"), []).append(value)
        return task["data"], answers

    def _prodigy(self, task: Record) -> tuple[Record, dict[str, list[Any]]]:
        verdict = task.get("answer")
        label = task.get("label")
        chosen = _structure(task.get("accept"))
        if chosen is None:
            given = label or task.get("user_input")
        else:
            words = {option["id"]: option.get("text") for option in _structure(task.get("options")) or []}
            given = [(str(one).isdecimal() and words.get(one)) or str(one) for one in chosen]
        is_about_one_label = chosen is None and bool(label)
        is_denial = is_about_one_label and verdict == "reject"
        self._unread["rows that were ignored, rejected or not answered"] += verdict != "accept" and not is_denial
        denied = label if is_denial else None
        fields = {REJECTED: denied} if is_about_one_label else {}
        return fields, {"label": [given] if verdict == "accept" else []}

    def _argilla(self, record: Record) -> tuple[Record, dict[str, list[Any]]]:
        answers: dict[str, list[Any]] = {}
        for question, value, status in _argilla_responses(record):
            # A nested export gives no status for a response, so a draft is told from an answer by its record's.
            is_submitted = (status or record.get("status") or "submitted") in ("submitted", "completed", "Validated")
            self._unread["responses that were not submitted, or whose record is not complete"] += not is_submitted
            given = answers.setdefault(question, [])
            if is_submitted:
                given.append(value)
        groups = (_structure(record.get(key)) or {} for key in ("metadata", "inputs", "fields"))
        return {name: value for group in groups for name, value in group.items()}, answers


def _submitted(annotations: Sequence[Record]) -> list[Record]:
    return [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]


def _label_studio_value(value: Record) -> Any:
    if "start" in value:
        return None
    if "taxonomy" in value:
        return list(map(PATH.join, value["taxonomy"]))
    return next((value[key] for key in ("choices", "text", "rating", "number") if key in value), None)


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
