"""What a text file holds, whatever it is called: a table, JSON, references, prose, or something that is refused."""

import re
from pathlib import Path

from imfl_pl.errors import InputError, Message
from imfl_pl.tables.delimited import ONE_COLUMN, read_delimited, separator_of
from imfl_pl.tables.grid import from_grid, held
from imfl_pl.tables.json_files import STARTS_AS_JSON, json_records, read_json
from imfl_pl.tables.quotes import unquoted_rows
from imfl_pl.tables.references import FIRST_REFERENCE, read_references
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, InDoubt, Needed, lone_column
from imfl_pl.tables.text_files import check_lines, read_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
PROSE_SUFFIXES = (".txt", ".text", "")
_CHARACTERS_LOOKED_AT = 5000
# In both patterns, a group's name is what a message calls that kind of file.
_NO_TEXTS = re.compile(
    r"""\s*+(?:
        (?P<RTF>\{\\rtf) | (?P<PDF>%PDF-) | (?P<XML><\?xml\ ) | (?P<HTML><!doctype\ html|<html\b[^<]*\n)
        | (?P<binary_data>PK\x03\x04|[^\0]{0,999}\0[^\0]{0,9}\0)
        | (?P<a_Markdown_table>(?:\#.*\s+)?\|?[^,\n]*\|.*\n\|?\ ?:?-{3,}:?\ ?\|)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_PROSE = re.compile(
    r"""^(?:
        (?P<BibTeX_references>@[A-Za-z]+\{.*,\s*$)
        | (?P<tagged_references>%0\ \w | T[I1]\ .*\n(?:.*\n){0,30}?(?:A[BU1]|N2)\ )
        | (?P<a_Markdown_table>\|?\ ?:?-{3,}:?\ ?\|)
        | (?P<subtitles>[\d:.,]+\ -->\ [\d:.,]+)
        | (?P<a_chat_or_a_log>(?:\W{0,2}\d{1,4}[-./]\d\d?[-./]\d{1,4}(?:,?\ |T)\d\d?[:.]\d\d(?:.*+\n){1,5}?){2})
        | (?P<labelled_lines>__label__)
        | (?P<SQL>(?:INSERT\ INTO|CREATE\ TABLE)\ \S+\s*(?:\(|VALUES).*\n.*(?:INSERT|[,;]\s*$))
        | (?P<markup>(?:[ \t]*</?[\w:]+[^<>\n]*>\s*\n){2})
        | (?P<columns_lined_up_with_spaces>\A(?>.*\S\ {3,}\S.*\n){4})
        | (?P<records_with_a_field_on_each_line>
            (?P<a>[-\ ]{0,4}[A-Za-z][-\ A-Za-z]{0,20}):\ .*\n
            (?!(?P=a):)(?P<b>[-\ A-Za-z]{1,24}):\ .*\n
            (?!(?P=a):|(?P=b):)[-\ A-Za-z]{1,24}:\ (?s:.*?)^(?P=a):\ .*\n(?P=b):\ )
        | (?P<mail>\A(?:From\ \S+\ .*\n)?(?:From|Received|Return-Path|Delivered-To|X-[-\w]+):\ .*\n(?:[-\w]+:|\s))
        | (?P<PubMed_abstracts>PMID:\ \d+)
    )""",
    re.MULTILINE | re.VERBOSE,
)


def read_text_file(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read any file that is text."""
    text, notes = read_text(path, stated.encoding)
    table = _read(path, text, needed, stated)
    table.reading.notes += notes
    table.reading.is_encoding_assumed = bool(notes)
    return table


def _read(path: Path, text: str, needed: Needed, stated: FileFormat) -> LongTable:
    suffix = path.suffix.lower()
    start = "\n".join(text[:_CHARACTERS_LOOKED_AT].splitlines()) + "\n"
    if suffix in JSON_SUFFIXES or (STARTS_AS_JSON.match(start) and not stated.separator):
        return read_json(path, json_records(path, text, needed, stated), needed, stated)
    found = _NO_TEXTS.match(start)
    if found:
        raise InputError(_not_read(path, found))
    check_lines(path, text)
    is_a_table = suffix in TABLE_SUFFIXES
    if FIRST_REFERENCE.search(start) and not (is_a_table or stated.separator):
        return read_references(path, text, needed)
    is_a_table |= len(needed) > 1
    separator = separator_of(path, text, needed, stated, is_a_table)
    if is_a_table or separator != ONE_COLUMN:
        return read_delimited(path, text, separator, needed, stated)
    if not stated.separator:
        found = _NO_PROSE.search(start)
        if found:
            raise _unless_prose(_not_read(path, found))
        if suffix not in PROSE_SUFFIXES:
            raise _unless_prose(f"{path} is a {suffix} file, and holds no table. Save it as xlsx or CSV.")
    # Each line is a text, which a line feed cannot split. The first may be the name of their column.
    columns = [lone_column(stated.columns or needed)]
    has_a_header = held(start.lstrip().split("\n")[:1], columns)
    prose = FileFormat(columns=columns, header_row=None if has_a_header else 0)
    return from_grid(path, unquoted_rows(text, "\n"), {}, prose)


def _not_read(path: Path, found: re.Match[str]) -> str:
    kind = str(found.lastgroup).replace("_", " ")
    return f"{path} holds {kind}, which is not read. Export or save its texts as xlsx or CSV."


def _unless_prose(fault: str) -> InDoubt:
    words = f"{fault} If each line is a text after all,"
    return InDoubt(Message(f"{words} set `separator` to none.", f"{words} say that nothing separates the columns."))
