"""The data files of SPSS, Stata and SAS."""

from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.records import from_records
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import FileFormat, Needed

READERS = {".sav": "read_sav", ".zsav": "read_sav", ".dta": "read_dta", ".sas7bdat": "read_sas7bdat"}


def read_statistics_file(path: Path, needed: Needed, stated: FileFormat) -> LongTable:
    """Read the cases, with each code as its value label where it has one."""
    import pyreadstat

    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    try:
        _, about = read(path, metadataonly=True, encoding=stated.encoding)
        Expansion(path).add(cells=(about.number_rows or 0) * about.number_columns)
        cases, _ = read(path, encoding=stated.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{path} could not be read ({error}). Save it again, or as CSV.") from error
    named = cases.astype(object).replace(about.variable_value_labels)
    return from_records(path, enumerate(named.to_dict("records"), 1), needed)
