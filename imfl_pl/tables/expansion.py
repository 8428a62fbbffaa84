"""Counting what a file expands to, since a few bytes can stand for gigabytes of cells."""

from pathlib import Path

from imfl_pl.tables.table import OverLimit, check_size

ALWAYS_READ = 10**8  # bytes, however small the file is
MOST_TIMES = 500  # its own size
CELL_BYTES = 16  # about what even an empty one takes in memory
ROW_BYTES = 64


class Expansion:
    """The running size of one file's contents."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stored = path.stat().st_size
        self._most = max(ALWAYS_READ, MOST_TIMES * self._stored)
        self._text = 0
        self._size = 0

    def add(self, text: int = 0, cells: int = 0, rows: int = 0) -> None:
        """Count so many more bytes of text, cells and rows, and refuse the file once it is over a limit."""
        self._text += text
        self._size += text + CELL_BYTES * cells + ROW_BYTES * rows
        check_size(f"{self._path}, unpacked,", self._text)
        if self._size > self._most:
            raise OverLimit(
                f"{self._path} has {self._stored:,} bytes and expands to at least {self._size:,}, over the limit of "
                f"{self._most:,} for a file of its size. Use a sample, or drop the columns that are repeated or empty."
            )
