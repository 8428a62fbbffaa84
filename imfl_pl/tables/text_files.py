"""A file's bytes as text."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.table import MOST_ROW_CHARACTERS, OverLimit, check_rows

_ENCODINGS = ["utf_16", "utf_32", "cp1252", "latin_1"]
_NAMES = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}
_MOST_CHAOS = 0.5  # charset-normalizer's measure; Cyrillic read as Windows-1252 gives about 0.9
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    """Decode a file, in the given encoding or else in the likeliest. What had to be assumed is added to `notes`."""
    data = path.read_bytes()
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {shown(encoding)} ({error}). Correct `encoding`.") from error
    with contextlib.suppress(UnicodeDecodeError):  # the library would keep a copy of the text for each encoding
        return data.decode("utf-8-sig")
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    best = readings.best()
    if best is None or (best.chaos > _MOST_CHAOS and not best.encoding.startswith("utf")):
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8, or set `encoding`.")
    text = str(best).removeprefix("\ufeff")
    if best.encoding in _NAMES and not text.isascii():
        notes.append(_assumed(path, data, text, _NAMES[best.encoding]))
    return text


def lines_of(text: str) -> Iterator[str]:
    """Give each line with its ending. `io.StringIO` would copy the text at four bytes a character."""
    return (found[0] for found in _LINE.finditer(text))


def check_lines(path: Path, text: str) -> None:
    """Refuse too many lines, or too long a one, without splitting the text."""
    check_rows(path, _count_lines(text, len(text)), "lines")
    start = 0
    while len(text) - start > MOST_ROW_CHARACTERS:
        end = start + MOST_ROW_CHARACTERS + 1
        last_ending = max(text.rfind("\n", start, end), text.rfind("\r", start, end))
        if last_ending < 0:
            raise OverLimit(
                f"{path}, line {_count_lines(text, start) + 1} is over the limit of {MOST_ROW_CHARACTERS:,} "
                "characters. Shorten or split it."
            )
        start = last_ending + 1


def _count_lines(text: str, end: int) -> int:
    return max(text.count("\n", 0, end), text.count("\r", 0, end))


def _assumed(path: Path, data: bytes, text: str, encoding: str) -> str:
    number, line = next((number, line) for number, line in enumerate(lines_of(text), 1) if not line.isascii())
    start = max(0, next(place for place, character in enumerate(line) if not character.isascii()) - 30)
    as_utf_8 = enumerate(lines_of(data.decode(errors="replace")), 1)
    culprit = next((place for place, one in as_utf_8 if "\ufffd" in one), number)
    return (
        f"{path} is not UTF-8 (see its line {culprit}), so it is read as {encoding}. Line {number} then has "
        f"{shown(line[start:].strip(), 100)}. If that looks wrong, save the file as UTF-8, or set `encoding`."
    )
