"""The tagged files of literature searches: RIS, PubMed's own and Web of Science's. Each reference becomes a row."""

import re
from pathlib import Path

from rispy import RisParser, WokParser

from imfl_pl.sequences import as_list
from imfl_pl.tables.records import from_records
from imfl_pl.tables.spool import LongTable
from imfl_pl.tables.table import Needed, with_line_feeds

FIRST_REFERENCE = re.compile(r"^(?=TY  -|PMID-|PT [A-Z]\s*$)", re.MULTILINE)
_TEXT_TAGS = {"TI": "title", "T1": "title", "AB": "abstract", "N2": "abstract"}


class _PubMedParser(RisParser):
    """PubMed's tags have up to four letters. rispy has no parser of its own for them."""

    START_TAG = "PMID"
    DEFAULT_MAPPING = {"PMID": "pmid", "AU": "authors", "DP": "date", "JT": "journal"}  # noqa: RUF012

    def parse_line(self, line: str) -> tuple[str | None, str]:
        return (line[:4].strip() or None, line[6:].strip())


_PARSERS = {"TY": RisParser, "PM": _PubMedParser, "PT": WokParser}


def read_references(path: Path, text: str, needed: Needed) -> LongTable:
    """Read each reference by itself, since rispy drops one that has no end tag. Its text is title and abstract."""
    _, *references = FIRST_REFERENCE.split(with_line_feeds(text).replace("\n\ufeff", "\n"))
    table = from_records(path, enumerate(map(_fields, references), 1), needed)
    table.reading.text_columns = list(filter(table.find, ["title", "abstract"]))
    return table


def _fields(reference: str) -> dict[str, str]:
    parser = _PARSERS[reference[:2]]
    names = parser.DEFAULT_MAPPING | _TEXT_TAGS | {parser.UNKNOWN_TAG: "unknown_tag"}
    # As a list, a tag loses none of its lines, however often it is repeated.
    fields = parser(mapping=names, list_tags=names).parse(reference + "\nER  -")[0]
    fields |= fields.pop("unknown_tag", {})
    row = {}
    for name in filter(None, fields):
        separator = " " if name in _TEXT_TAGS.values() else "; "
        lines = filter(None, as_list(fields[name]))
        row[name] = separator.join(dict.fromkeys(lines))
    return row
