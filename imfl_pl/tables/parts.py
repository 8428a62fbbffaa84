"""Choosing among a workbook's worksheets, or a JSON document's lists."""

from collections.abc import Mapping
from pathlib import Path

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tables.table import FileFormat

_CLEARLY_MORE = 4  # times the size of any other


class SeveralParts(InputError):
    """Any of the parts with these `names` could be meant."""

    names: list[str]


def choose_part(
    path: Path, kind: str, sizes: Mapping[str, int], are_named: bool, stated: FileFormat
) -> tuple[str, list[str]]:
    """Give the name of the part to read, and a note if others are passed over.

    Where the columns `are_named`, every part with a size has them, and so is data. Otherwise a small one is an aside.
    """
    if stated.worksheet is not None:
        if stated.worksheet not in sizes:
            raise InputError(f"{path} has no {kind} {shown(stated.worksheet)}. Choose one of {listed(sizes)}.")
        return stated.worksheet, []
    best = max(sizes, key=sizes.__getitem__)
    meant = [name for name, size in sizes.items() if size > (0 if are_named else sizes[best] / _CLEARLY_MORE)]
    if len(meant) > 1:
        error = SeveralParts(f"{path} has several {kind}s that could be meant: {listed(meant)}. Set `worksheet`.")
        error.names = meant
        raise error
    others = [name for name in sizes if name != best]
    return best, [f"{path}: the {kind} {shown(best)} is read, and not {listed(others)}."] if others else []
