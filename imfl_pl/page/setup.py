"""The set-up of a file that has no config: how it is read, what is in doubt, and checking the person's answers."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from imfl_pl.errors import InputError, listed, plainly, shown
from imfl_pl.project import guessing
from imfl_pl.project.first_look import ColumnChoices, FirstLook
from imfl_pl.project.init import InitOptions
from imfl_pl.tables import statistics_files
from imfl_pl.tables.parts import SeveralParts
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import HEADER_WITHIN, FileFormat, InDoubt, Quotes
from imfl_pl.tables.text_kinds import JSON_SUFFIXES
from imfl_pl.tasks.classification import MOST_LABELS

HOLDOUT = 40
_NAMED = ("Classification", "Tags")
_HOW_TO_READ = {"worksheet": str, "header_row": int, "first_row": int, "separator": str, "quotes": str, "encoding": str}
_SELF_DESCRIBING = (".xlsx", ".xlsm", ".parquet", *JSON_SUFFIXES, *statistics_files.READERS)
_ANSWERS = ("task", "instruction", "guidelines", "id_column", "label_column", "final_marker")
_LISTS = ("text_column", "labels", "context_columns", "options_column")


class FileSetup:
    """Asks about a file. Its `questions` have no columns while the file cannot be read without the person's help."""

    def __init__(self, file: str, stated: FileFormat) -> None:
        self._file = file
        self._stated = stated
        self._rivals: list[str] = []  # the worksheets, where any of several could be meant
        self.questions: dict[str, Any] = {}
        self._look(stated)

    def read_again(self, answers: Mapping[str, Any]) -> None:
        """Read the file as the person says. What they leave out is worked out."""
        given: dict[str, Any] = {key: answers.get(key) for key in _HOW_TO_READ}
        is_well_formed = all(isinstance(given[key], kind | None) for key, kind in _HOW_TO_READ.items())
        if not is_well_formed or given["quotes"] not in (None, *get_args(Quotes)):
            raise InputError("Choose from what is offered, and give each row by its number.")
        if not 0 <= (given["header_row"] or 0) <= HEADER_WITHIN:
            raise InputError(f"The columns' names must be in one of the first {HEADER_WITHIN} rows.")
        try:
            self._look(replace(self._stated, **given))
        except InputError as error:
            if isinstance(error.__cause__, UnicodeError):
                raise InputError("The file cannot be read in that way. Choose another alphabet.") from error
            raise

    def labels_in(self, column: str, kind: str | None) -> dict[str, Any]:
        """Give the labels that a column holds, and the `kind` of answer that they look like if none is given."""
        table = read_table(self._file, {}, self._stated)
        kind = kind or guessing.kind_of_labels(table, column)
        labels = guessing.labels_found(table, column, kind) if kind in _NAMED else []
        if len(labels) > MOST_LABELS:
            raise InputError(
                f"The column {shown(column)} has {len(labels):,} different values, and there can be {MOST_LABELS:,} "
                "labels at most. Choose another column."
            )
        return {"task": kind, "labels": labels}

    def init_arguments(self, answers: Mapping[str, Any], output: Path, encoder: str | None) -> dict[str, Any]:
        """Check the answers to the `questions`, and turn them into the arguments of `write_config`."""
        if self.questions["doubt"]:
            raise InputError("First say how the file is to be read, at the top of this page.")
        given: dict[str, Any] = {}
        for key, answer in answers.items():
            if key in _ANSWERS and isinstance(answer, str):
                given[key] = answer.strip()
            elif key in _LISTS and isinstance(answer, list):
                given[key] = list(filter(None, (str(name).strip() for name in answer)))
        if given.get("task") not in guessing.KINDS or not (given.get("instruction") and given.get("text_column")):
            raise InputError("Choose the column of texts and the kind of answer, and write the question.")
        human = answers.get("human_labels")
        if human is not None and not (type(human) is int and human > 0):
            raise InputError("Give the texts that you have time for as a whole number above 0, or leave it empty.")
        holdout = HOLDOUT if answers.get("holdout") is True else 0
        options = InitOptions(output=str(output), encoder=encoder, human_labels=human, holdout=holdout, **given)
        if options.task == "Classification" and len(options.labels) < 2:
            raise InputError("Write two labels or more, one on each line.")
        if options.task == "Tags" and not options.labels:
            raise InputError("Write one tag or more, one on each line.")
        if options.task == "MultipleChoice" and not options.options_column:
            raise InputError("Choose the column, or the columns, with each row's options.")
        if options.label_column in [*options.text_column, *options.context_columns]:
            raise InputError(
                f"The column {shown(options.label_column)} holds the labels, so it would give the answers away. "
                "Untick it above."
            )
        return {"file": self._file, "options": options, "stated": self._stated}

    def _look(self, stated: FileFormat) -> None:
        """Read the file as `stated`, and keep the questions about it."""
        try:
            found = self._about(FirstLook(self._file, ColumnChoices(), stated), stated)
        except SeveralParts as doubt:  # the page shows which it is, beside the others
            self._rivals = doubt.names
            return self._look(replace(stated, worksheet=doubt.names[0]))
        except InDoubt as doubt:
            worksheets = self.questions.get("worksheets") or self._rivals
            found = {"doubt": plainly(doubt), "worksheet": stated.worksheet, "worksheets": worksheets}
            found |= {"columns": [], "notes": [], "has_header_rows": True, "header_row": stated.header_row}
        self._stated = stated
        path = Path(self._file).expanduser()
        is_plain_text = path.is_file() and path.suffix.lower() not in _SELF_DESCRIBING
        self.questions = found | {"file": path.name, "stated": asdict(stated), "is_plain_text": is_plain_text}

    def _about(self, look: FirstLook, stated: FileFormat) -> dict[str, Any]:
        table = look.table
        reading = table.reading
        notes = list(map(plainly, reading.notes))
        if self._rivals:
            notes.append(
                f"The texts could be those of {listed(self._rivals)}. A run works on one of them: choose which."
            )
        may_lack_a_header = stated.header_row is None and guessing.seems_to_lack_a_header(table)
        return {
            "doubt": "The first row looks like a text, and not like the columns' names." if may_lack_a_header else "",
            "rows": len(table.rows),
            "columns": [{"name": name, "cells": cells} for name, cells in look.first_cells().items()],
            "worksheet": reading.worksheet,
            "worksheets": reading.worksheets,
            "has_header_rows": bool(reading.header_row) or stated.header_row == 0,
            "header_row": reading.header_row,
            "first_row": table.numbers[0],
            "notes": notes,
            "text_column": look.text_columns,
            "id_column": look.id_column,
            "options_column": table.find("options"),
            "label_column": look.label_column,
            "task": look.kind,
            "labels": guessing.labels_found(table, look.label_column, look.kind) if look.kind in _NAMED else [],
        }
