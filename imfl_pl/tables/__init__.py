"""The one reader and the one writer of users' files."""

from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_like, read_long, read_long_like, read_table
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Table
from imfl_pl.tables.write import check_output, write_table, write_whole

__all__ = [
    "FileFormat",
    "LongTable",
    "Table",
    "check_output",
    "labels_in",
    "read_like",
    "read_long",
    "read_long_like",
    "read_table",
    "texts_of",
    "write_table",
    "write_whole",
]
