"""Showing in a terminal how a file was read, and asking about what is in doubt."""

import sys
from dataclasses import replace

from imfl_pl.console import printable, say
from imfl_pl.errors import InputError, listed
from imfl_pl.project import guessing
from imfl_pl.project.first_look import ColumnChoices, FirstLook
from imfl_pl.tables.parts import SeveralParts
from imfl_pl.tables.table import FileFormat, Table, column_key

_CHANGES = ("text", "id", "label", "worksheet", "header row", "first row")


def ask(question: str, flag: str = "") -> str:
    """Read an answer. One is needed if there is a `flag` that could give it instead."""
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    if flag and not answer:
        raise InputError(f"no answer was given. Answer it, or pass {flag}.")
    return answer


def agreed_look(file: str, chosen: ColumnChoices, stated: FileFormat, confirms: bool) -> tuple[FirstLook, FileFormat]:
    """Read the file until nothing is in doubt and, if someone `confirms` it, they change nothing more."""
    try:
        look = FirstLook(file, chosen, stated)
    except SeveralParts as doubt:
        name = ask(f"Which part of {file} holds the texts? ({listed(doubt.names)})", "--worksheet")
        return agreed_look(file, chosen, replace(stated, worksheet=name), confirms)
    table = look.table
    say("\n".join(look.lines()))
    if confirms:
        change = ask(f"Press Enter if that is right, or say what to change ({', '.join(_CHANGES)}):")
        if change:
            try:
                return agreed_look(file, *_changed(column_key(change), table, chosen, stated), confirms)
            except InputError as error:
                say(str(error))
                return agreed_look(file, chosen, stated, confirms)
    elif stated.header_row is None and not chosen.text_column:
        guessing.require_a_header(table)
    if look.text_columns:
        say("--text_column, --id_column, --label_column, --worksheet, --header_row and --first_row change any of that.")
        return look, replace(stated, worksheet=table.reading.worksheet)
    names = [""]
    while not all(map(table.find, names)):
        answer = ask(f"Which column holds the texts? ({listed(look.could_be_the_text)})", "--text_column")
        names = _names(answer, table)
    return agreed_look(file, replace(chosen, text_column=names), stated, confirms=False)


def _names(answer: str, table: Table) -> list[str]:
    """Read the name of one column, or several with commas between."""
    return [answer] if table.find(answer) else [name.strip() for name in answer.split(",")]


def _changed(what: str, table: Table, chosen: ColumnChoices, stated: FileFormat) -> tuple[ColumnChoices, FileFormat]:
    if what not in _CHANGES:
        raise InputError(f"Type one of {listed(_CHANGES)}.")
    value = ask(f"The {what} (Enter for none):")
    if what == "text":
        return replace(chosen, text_column=_names(value, table)), stated
    if what == "worksheet":
        return chosen, replace(stated, worksheet=value)
    if what in ("id", "label"):
        return replace(chosen, **{f"{what}_column": value}), stated
    if value and not value.isdecimal():
        raise InputError("Type the row's number.")
    return chosen, replace(stated, **{what.replace(" ", "_"): int(value or 0)})  # type: ignore[arg-type]
