"""What the rows of Label Studio's, Prodigy's, doccano's and Argilla's exports mean.

A row keeps its own columns. It gains its nested fields, and for each question a column of what people settled on.
"""

import ast
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.cells import listed_in
from imfl_pl.tables.table import Reading, Table, column_key

Record = Mapping[str, Any]
DOCCANO = "doccano"
PRODIGY = "Prodigy"
LABEL_STUDIO = "Label Studio"
ARGILLA = "Argilla"
ANSWERED = " (answered)"
REJECTED = "label (rejected)"
LABEL_STUDIO_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_RESPONSES = ".responses"


def tool_of(columns: Collection[str]) -> str:
    """The tool whose rows have these columns, or an empty string."""
    if ("data" in columns and ("annotations" in columns or "completions" in columns)) or (
        "annotation_id" in columns and "lead_time" in columns
    ):
        return LABEL_STUDIO
    if "answer" in columns and any(key in columns for key in ("_input_hash", "_task_hash", "_view_id", "accept")):
        return PRODIGY
    if ("fields" in columns and "responses" in columns) or ("annotation" in columns and "annotation_agent" in columns):
        return ARGILLA
    if any(f"{column}.users" in columns for column in columns if column.endswith(_RESPONSES)):
        return ARGILLA
    return DOCCANO if all(key in columns for key in ("id", "text", "label", "Comments")) else ""


def may_have_chosen_nothing(table: Table, column: str) -> list[bool]:
    """For each row, say whether an empty cell in `column` could come from a person who chose none of the choices.

    Prodigy and Argilla write an empty list for that. Label Studio leaves the question out of the annotation.
    """
    tool = table.reading.tool
    if tool != LABEL_STUDIO:
        return [tool in ("", DOCCANO)] * len(table.rows)
    if table.find("annotation_id"):
        return [bool(cell) for cell in table.values("annotation_id")]
    question = (table.find(column) or "").removesuffix(ANSWERED)
    found = []
    for cell in table.values("annotations" if table.find("annotations") else "completions"):
        submitted = _submitted(json.loads(cell or "[]"))
        answered = {part.get("from_name", "label") for one in submitted for part in one.get("result") or []}
        found.append(bool(submitted) and question not in answered)
    return found


class ToolRows:
    """Goes through one file's rows, of which the first shows the tool, and then tells its `reading` what they were."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name = name
        self._reading = reading
        self._questions: dict[str, None] = {}
        self._unread = Counter[str]()
        self._is_first = True

    def gained(self, record: Record, number: int) -> dict[str, Any]:
        is_first = self._is_first
        self._is_first = False
        if is_first:
            is_verdict = record.get("answer") in ("accept", "reject", "ignore") and {"label", "text"} <= record.keys()
            self._reading.tool = PRODIGY if is_verdict else tool_of(record)
        tool = self._reading.tool
        if tool in ("", DOCCANO):
            return {}
        read = {LABEL_STUDIO: self._label_studio, PRODIGY: self._prodigy, ARGILLA: self._argilla}[tool]
        try:
            fields, answers = read(record)
        except (AttributeError, KeyError, TypeError, ValueError, SyntaxError, RecursionError, MemoryError) as error:
            if is_first:  # the user's own columns only have such names
                self._reading.tool = ""
                return {}
            raise InputError(
                f"{self._name}, row {number} has the columns of an export of {tool}, but not its form "
                f"({shown(error)}). Export it again as JSON, or rename those columns."
            ) from None
        self._questions |= dict.fromkeys(answers)
        settled = {question + ANSWERED: self._settled(given) for question, given in answers.items()}
        return {key: value for key, value in fields.items() if key not in record} | settled

    def finish(self, columns: Collection[str]) -> None:
        """A question's name leads to its answers, and so does `label` if there is no doubt which is meant."""
        aliases = self._reading.aliases
        questions = [name for name in self._questions if name != "text"]
        aliases |= {column_key(name + end): name + ANSWERED for name in questions for end in ("", _RESPONSES)}
        if len(questions) == 1 and "label" not in map(column_key, columns):
            aliases["label"] = questions[0] + ANSWERED
        unread = "; ".join(f"{count:,} {what}" for what, count in (+self._unread).items())
        if unread:
            self._reading.notes.append(
                f"{self._name} is an export of {self._reading.tool}. Not taken as labels: {unread}."
            )

    def _settled(self, given: Sequence[Any]) -> Any:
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
        chosen = _structure(task.get("accept"))
        if chosen is not None:
            words = {option["id"]: option.get("text") for option in _structure(task.get("options")) or []}
            chosen = [(str(one).isdecimal() and words.get(one)) or str(one) for one in chosen]
        is_denial = verdict == "reject" and chosen is None and bool(task.get("label"))
        self._unread["rows that were ignored, rejected or not answered"] += verdict != "accept" and not is_denial
        denied = {REJECTED: task["label"] if is_denial else None} if chosen is None and task.get("label") else {}
        given = task.get("label") or task.get("user_input") if chosen is None else chosen
        return denied, {"label": [given] * (verdict == "accept")}

    def _argilla(self, record: Record) -> tuple[Record, dict[str, list[Any]]]:
        answers: dict[str, list[Any]] = {}
        for question, value, status in _argilla_responses(record):
            # A nested export gives no status for a response, so a draft is told from an answer by its record's.
            is_submitted = (status or record.get("status") or "submitted") in ("submitted", "completed", "Validated")
            self._unread["responses that were not submitted, or whose record is not complete"] += not is_submitted
            answers.setdefault(question, []).extend([value] * is_submitted)
        fields = (_structure(record.get(key)) or {} for key in ("metadata", "inputs", "fields"))
        return {name: value for group in fields for name, value in group.items()}, answers


def _submitted(annotations: Sequence[Record]) -> list[Record]:
    return [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]


def _label_studio_value(value: Record) -> Any:
    if "start" in value:
        return None
    if "taxonomy" in value:
        return [path[-1] for path in value["taxonomy"]]
    return next((value[key] for key in ("choices", "text", "rating", "number") if key in value), None)


def _argilla_responses(record: Record) -> Iterator[tuple[str, Any, str | None]]:
    """Each one's question, value and status: from version 2's nested or flat rows, or from version 1's."""
    for question, responses in (_structure(record.get("responses")) or {}).items():
        yield from ((question, one["value"], one.get("status")) for one in responses or [])
    for column in record:
        if column.endswith(_RESPONSES) and (values := _structure(record[column])):
            statuses = _structure(record.get(f"{column}.status")) or [None] * len(values)
            yield from ((column.removesuffix(_RESPONSES), *pair) for pair in zip(values, statuses, strict=True))
    annotation = record.get("annotation")
    if annotation not in (None, ""):
        yield "annotation", annotation, None


def _structure(cell: Any) -> Any:
    """A list or an object, which a CSV holds as pandas printed it."""
    if not isinstance(cell, str):
        return cell
    return (listed_in(cell) or ast.literal_eval(cell)) if cell.strip() else None
