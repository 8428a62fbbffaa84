"""A certificate as a `Project` returns it, with the user's rows."""

import functools
from pathlib import Path

from pandas import DataFrame, Series

from imfl_pl.checks.certification.certificate import Certificate
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.label_files.certified_labels import CERTIFIED, CHANCE, MODEL_LABEL, SOURCE
from imfl_pl.project import frames
from imfl_pl.tables.read import read_long


class CertifiedRows(Certificate):
    """A `Certificate` with the rows that it is about. They are read from its file on first use."""

    def __init__(self, certificate: Certificate, file: Path, data: ActiveDataModule, frame: DataFrame | None) -> None:
        super().__init__(**vars(certificate))
        self._file = file.expanduser().absolute()
        self._data = data
        self._frame = frame

    @property
    def table(self) -> DataFrame:
        """The user's rows, with their index and columns, plus `final_label`.

        With a `margin` or `by`, they also get `chance` and `model_label`, for a corrected regression.
        """
        return self._rows.drop(columns=SOURCE).rename(columns={f"{SOURCE} (input)": SOURCE})

    @property
    def table_with_sources(self) -> DataFrame:
        """The `table`, plus `label_source`, which says whose label each row has."""
        return self._rows.copy()

    @functools.cached_property
    def _rows(self) -> DataFrame:
        sources = self._data.run.sources
        read = functools.partial(read_long, needed=sources.needed_for_texts, stated=sources.stated)  # as the run did
        frame = frames.as_frame(sources.pool, read) if self._frame is None else self._frame
        written = frames.written_rows(self._file, len(frame))
        added = {CERTIFIED: self._labels(written[CERTIFIED]), SOURCE: written[SOURCE]}
        if written.columns[-1] == MODEL_LABEL:
            added[CHANCE] = written[CHANCE].replace(",", ".", regex=True).astype(float)
            added[MODEL_LABEL] = self._labels(written[MODEL_LABEL])
        return frames.with_columns(frame, DataFrame(added))

    def _labels(self, cells: Series) -> Series:
        """Read a column of labels. One such as "+" has an apostrophe before it in a CSV."""
        return cells.map(lambda cell: self._data.task.match(cell) or cell, na_action="ignore")
