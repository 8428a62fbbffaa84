"""Every answer of a run as a table: whose it is, when it was given, and how."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from imfl_pl.console import unsaid
from imfl_pl.errors import InputError
from imfl_pl.items import Answer
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.people import People
from imfl_pl.pool.saved_rows import recorded_sources
from imfl_pl.tables.read import read_long
from imfl_pl.tables.table import Reading

# None is called `label`, so that an import does not take the old answers for corrections.
COLUMNS = ["id", "text", "annotator", "source", "answer", "note", "time_utc", "how", "label_in_view", "status"]
_NUMBERED = re.compile(r" \(\d+\)$")  # how the run tells apart two LLMs that sign alike
_IN_A_ROUND = "asked in a round"
_SET_ASIDE = "drawn at random in a round, to measure with"
HOW_GIVEN = {
    "train": _IN_A_ROUND,
    "warm_start": _IN_A_ROUND,
    "ahead": _IN_A_ROUND,
    "holdout": _SET_ASIDE,
    "audit": _SET_ASIDE,
    "study": "asked while choosing examples for a prompt",
    "overlap": "asked as a second opinion",
    "suggestion": "asked as a suggestion or a comparison for a person's text",
    "initial": "brought along in a file",
    "column": "read from a column of the file",
    "found": "given to a text that the person chose",
    "correction": "given as a correction or a note",
    "review": "checked in a file, with a label in view",
    "revisit": "reviewed, with the earlier label in view",
    "bulk": "given in bulk, with a suggestion in view",
    "evaluation": "drawn at random for an evaluation",
    "certificate": "asked for a certificate",
}


def write_every_answer(file: OutputFile) -> int:
    """Write a row for each answer, oldest first, with those that were later changed or undone. Returns the count."""
    with file.folder.reading() as ledger, ledger.snapshot():
        rows = list(_rows(ledger))
        separator = _separator(ledger) if file.path.suffix.lower() == ".csv" else ""
    return file.write_table(COLUMNS, rows, column="answer", like=Reading(separator=separator))


def annotator_of(answer: Answer) -> str:
    """Name who gave the answer, with the number that tells apart two LLMs that sign alike."""
    number = _NUMBERED.search(answer.author)
    return answer.annotator + number[0] if number and answer.author != answer.annotator else answer.annotator


def _rows(ledger: Ledger) -> Iterator[list[Any]]:
    people = ledger.state.people
    given = [one for one in ledger.every_answer() if not one.answer.is_a_copy]
    names = [_name(one.answer, people) for one in given]
    last = {(one.answer.item.id, name): one for one, name in zip(given, names, strict=True) if not one.is_undone}
    for one, name in zip(given, names, strict=True):
        answer = one.answer
        item = answer.item
        if one.is_undone:
            status = "undone"
        elif last[item.id, name] is not one:
            status = "answered again later"
        elif answer.label is None:
            status = "skipped" if answer.is_human else "no usable answer"
        elif answer.parts:
            status = "label split since"
        else:
            status = "current"
        how = HOW_GIVEN[answer.purpose]
        yield [
            item.id,
            item.text,
            name,
            answer.source,
            answer.label,
            answer.note,
            one.at,
            how,
            answer.question.shown,
            status,
        ]


def _name(answer: Answer, people: People) -> str:
    """Give a person today's name, even for the answers from before anyone was named."""
    if answer.is_llm or answer.purpose == "initial":
        return annotator_of(answer)
    return people.who(answer) or answer.annotator


def _separator(ledger: Ledger) -> str:
    """Give that of the user's own file, if it can still be read, since their spreadsheet program expects it."""
    sources = recorded_sources(ledger)
    with contextlib.suppress(InputError), unsaid():
        if sources and str(sources.pool).lower().endswith(".csv"):
            return read_long(sources.pool, sources.needed_for_texts, sources.stated).reading.separator
    return ""
