"""An evaluation and a certificate as a `Project` returns them: the same records, which also show themselves."""

import functools
import html
from pathlib import Path

from pandas import DataFrame

from imfl_pl.checks.certification.certificate import Certificate
from imfl_pl.checks.evaluation.figures import Evaluation
from imfl_pl.checks.evaluation.wording import summary
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.label_files.certified_labels import CERTIFIED, SOURCE
from imfl_pl.project import frames
from imfl_pl.project.status_text import Shown


class ShownEvaluation(Shown, Evaluation):
    """An `Evaluation` that prints as its summary, and is its whole page in a notebook."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(**vars(evaluation))
        self._page = Path(self.html).read_text(encoding="utf-8")

    def __str__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox title="Evaluation" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


class CertifiedRows(Shown, Certificate):
    """A `Certificate` with the rows that it is about. They are read from its file on first use."""

    def __init__(self, certificate: Certificate, file: Path, data: ActiveDataModule, frame: DataFrame | None) -> None:
        super().__init__(**vars(certificate))
        self._file = file.expanduser().absolute()
        self._data = data
        self._frame = frame

    @property
    def table(self) -> DataFrame:
        """The user's rows, with their index and columns, plus `final_label`."""
        return self._rows.drop(columns=SOURCE).rename(columns={f"{SOURCE} (input)": SOURCE})

    @property
    def table_with_sources(self) -> DataFrame:
        """The `table`, plus `label_source`, which says whose label each row has."""
        return self._rows.copy()

    @functools.cached_property
    def _rows(self) -> DataFrame:
        sources = self._data.sources
        frame = frames.as_frame(sources.pool, sources.stated) if self._frame is None else self._frame
        written = frames.written_rows(self._file, len(frame))[[CERTIFIED, SOURCE]]
        # A label such as "+" has an apostrophe before it in a CSV.
        labels = written[CERTIFIED].map(lambda cell: self._data.task.match(cell) or cell, na_action="ignore")
        return frames.with_columns(frame, written.assign(**{CERTIFIED: labels}))
