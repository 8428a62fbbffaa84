"""A file's bytes as text, and its lines."""

import re
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from imfl_pl.errors import InputError, Message, shown
from imfl_pl.tables.table import MOST_BYTES, MOST_ROW_CHARACTERS, OverLimit, check_rows

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
# Each step leaps as far as a line may reach, and goes back to the last ending before that.
_WITHIN_THE_LIMIT = re.compile(rf"(?s:.{{0,{MOST_ROW_CHARACTERS}}}[\r\n])*")


def read_text(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Decode a file, in the given encoding or else in the one that chardet finds.

    With the text comes a note for the user, if an encoding was assumed that is not Unicode's.
    """
    import chardet  # here, so that a command that reads no text file starts without it

    in_use = chardet.EncodingEra.MODERN_WEB  # among all that it knows, it takes some Windows files for DOS's or a Mac's
    data = path.read_bytes()
    found = encoding or chardet.detect(data, encoding_era=in_use, max_bytes=MOST_BYTES)["encoding"] or "utf-8"
    try:
        text = data.decode(found).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} is not text ({error}). Save it as xlsx or UTF-8 CSV, or set `encoding`.") from error
    if encoding or found.lower().startswith(("utf", "ascii")):
        return text, []
    sample = next(filterfalse(str.isascii, lines_of(text)), "").strip()
    note = (
        f"{path} is not UTF-8, and is read as {found}. It then has {shown(sample, 200)}. "
        "If that looks wrong, save the file as UTF-8"
    )
    return text, [Message(f"{note}, or set `encoding`.", f"{note}.")]


def lines_of(text: str) -> Iterator[str]:
    """Give each line with its ending. `io.StringIO` would copy the text at four bytes a character."""
    return (found[0] for found in _LINE.finditer(text))


def check_lines(path: Path, text: str) -> None:
    """Refuse too many lines, or too long a one, without splitting the text."""
    check_rows(path, _count_lines(text, len(text)), "lines")
    start = _WITHIN_THE_LIMIT.match(text).end()  # type: ignore[union-attr]
    if len(text) - start > MOST_ROW_CHARACTERS:
        raise OverLimit(
            f"{path}, line {_count_lines(text, start) + 1} is over the limit of {MOST_ROW_CHARACTERS:,} characters. "
            "Shorten or split it."
        )


def _count_lines(text: str, end: int) -> int:
    return max(text.count("\n", 0, end), text.count("\r", 0, end))
