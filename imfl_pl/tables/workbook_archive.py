"""A workbook's zip file, which measures each part before openpyxl parses it."""

import contextlib
import zipfile
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from imfl_pl.tables.expansion import Expansion
from imfl_pl.tables.table import OverLimit, check_size

_BYTES_AT_ONCE = 2**20


class WorkbookArchive(zipfile.ZipFile):
    """A zip file that measures a part when it is first opened. Pictures never are, so only their size counts."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        check_size(f"{path}, unpacked,", sum(member.file_size for member in self.infolist()))
        self._expansion = Expansion(path)
        self._measured: set[str] = set()

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        if name not in self._measured:
            self._measured.add(name)
            self._measure(self.getinfo(name))
        return super().open(name, *arguments, **options)

    def _measure(self, member: zipfile.ZipInfo) -> None:
        # zipfile unpacks the other methods whole, whatever size a part claims to have.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            self._refuse("is compressed by a method")
        self._expansion.add(member.file_size)
        parser = expat.ParserCreate()
        # A document type's entities and default attributes can multiply the text.
        parser.StartDoctypeDeclHandler = lambda *_: self._refuse("has a document type declaration")
        with super().open(member) as part:
            while chunk := part.read(_BYTES_AT_ONCE):
                # In memory, a tag takes about as much as a row, and an attribute as much as a cell.
                self._expansion.add(rows=chunk.count(b"<"), cells=chunk.count(b"="))
                with contextlib.suppress(expat.ExpatError):  # openpyxl reports what is not XML
                    parser.Parse(chunk)

    def _refuse(self, finding: str) -> None:
        raise OverLimit(
            f"{self.filename} has a part that {finding} that xlsx does not allow, and so could expand past any limit. "
            "Save it again from a spreadsheet program."
        )
