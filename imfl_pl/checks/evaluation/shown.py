"""An evaluation as it is returned to a program."""

import html

from imfl_pl.checks.evaluation.figures import Evaluation
from imfl_pl.checks.evaluation.wording import summary
from imfl_pl.console import Shown


class ShownEvaluation(Shown, Evaluation):
    """An `Evaluation` that prints as its summary, and is its whole page in a notebook."""

    def __init__(self, evaluation: Evaluation, page: str) -> None:
        super().__init__(**vars(evaluation))
        self._page = page

    def __str__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox title="Evaluation" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'
