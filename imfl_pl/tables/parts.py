"""Choosing among a workbook's worksheets, or a JSON document's lists."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.table import FileFormat, Needed, TableHead

_CLEARLY_MORE = 4  # times the size of any other


class SeveralParts(InputError):
    """Any of the parts with these `names` could be meant."""

    names: list[str]


def choose_part(path: Path, kind: str, sizes: Mapping[str, int], needed: Needed, stated: FileFormat) -> str:
    """Name the part to read. Each one that has the `needed` columns is data. If none are, a small one is an aside."""
    least = 0 if needed else max(sizes.values()) / _CLEARLY_MORE
    meant = [name for name in sizes if sizes[name] > least] or list(sizes)[:1]
    if stated.worksheet is not None:
        if stated.worksheet not in sizes:
            raise InputError(f"{path} has no {kind} {shown(stated.worksheet)}. Choose one of {listed(sizes)}.")
        return stated.worksheet
    if len(meant) > 1:
        error = SeveralParts(f"{path} has several {kind}s that could be meant: {listed(meant)}. Set `worksheet`.")
        error.names = meant
        raise error
    return meant[0]


def note_part(table: TableHead, name: str, parts: Iterable[str]) -> None:
    """Record, and have it said, which of a file's parts a table is."""
    table.reading.worksheet = name
    table.reading.worksheets = list(parts)
    table.reading.notes.append(f"{table.name}: the rows are those of {shown(name)}.")
