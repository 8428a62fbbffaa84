"""An evaluation as one HTML file that needs nothing else."""

import datetime
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup

from imfl_pl.checks.evaluation import wording
from imfl_pl.checks.evaluation.figures import Evaluation, MarkedSample
from imfl_pl.console import printable
from imfl_pl.errors import InputError, plainly
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.stats.intervals import exact_interval
from imfl_pl.stats.threshold import Ranking, percent

PAGE = "evaluation.html"  # of the evaluation that the run quotes
OTHER_PAGE = "evaluation-other.html"  # of a weaker one
_MOST_SHOWN = {"confusions": 15, "mistakes": 500, "characters": 1500}
_MOST_POINTS = 200
_BLUE = "#2563a8"
_GREEN = "#1b7f5c"


@dataclass(frozen=True)
class PageRequest:
    """Where the page goes, and whether it may show the user's texts."""

    file: OutputFile
    with_texts: bool


def page_request(
    folder: RunFolder, html: str | Path | None, with_texts: bool, sources: Iterable[object]
) -> PageRequest:
    """Check the page's path before any work. `sources` are the files that the evaluation reads."""
    folder.require()
    path = Path(html).expanduser() if html else folder.path / PAGE
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--html is {path}. Give a file that ends in .html.")
    return PageRequest(OutputFile(folder, path, sources, is_named_by_run=not html), with_texts)


def write_page(file: OutputFile, with_texts: bool, evaluation: Evaluation, sample: MarkedSample, fit: Fit) -> str:
    """Fill in `page.html`, write it to the `file`, and return it."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_in_plain_words,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "why_nothing": wording.why_nothing}
    labels = wording.in_order(evaluation)
    is_long = len(labels) > wording.MOST_LABELS
    matrix: Counter[tuple[str, str]] = Counter()
    for one in sample.texts:
        matrix[one.label, one.prediction] += one.rows
    page = templates.get_template("page.html").render(
        e=evaluation,
        task=sample.task,
        round=fit.round,
        with_texts=with_texts,
        date=datetime.date.today(),
        labels=labels,
        is_long=is_long,
        few=wording.FEW_TEXTS,
        matrix=matrix if sample.task.takes_one_choice and labels and not is_long else None,
        plot=_plot(Ranking(sample.confidences, sample.right, sample.rows), evaluation),
        most=_MOST_SHOWN,
    )
    file.write_text(page)
    return page


def _in_plain_words(value: object) -> object:
    """Give a message's plain form, since the report is read by people who have no terminal."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(plainly(value))
    return value


def _plot(ranking: Ranking, evaluation: Evaluation) -> Markup:
    """Draw precision against coverage. It holds no text of the user's."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    cuts = np.flatnonzero(ranking.texts >= min(ranking.texts[-1], 5))
    cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _MOST_POINTS).astype(int))]
    kept = ranking.kept[cuts]
    right = kept - ranking.wrong[cuts]
    low, high = np.array([exact_interval(*pair, evaluation.confidence) for pair in zip(right, kept, strict=True)]).T
    coverage = ranking.rows[cuts] / ranking.items
    covered = [offer.coverage.value for offer in evaluation.offers]
    promised = [offer.min_precision for offer in evaluation.offers]
    lowest = min(low[-1], *(right / kept), *promised)
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "page", "text.usetex": False}):
        figure = Figure((7.6, 3.6), layout="constrained")
        axes = figure.subplots()
        level = percent(evaluation.confidence)
        axes.fill_between(coverage, low, high, color=_BLUE, alpha=0.14, lw=0, label=f"{level} interval at each point")
        axes.plot(coverage, right / kept, color=_BLUE, marker="o" if len(cuts) == 1 else "", label="Measured")
        if promised:
            label = "Guaranteed, as in the table"
            axes.plot(covered, promised, "o", color=_GREEN, clip_on=False, zorder=3, label=label)
        axes.set(
            xlim=(0, 1),
            ylim=(max(0, lowest - 0.05), 1.005),
            xlabel="Share of the texts that is kept, surest first",
            ylabel="Right, of those kept",
            axisbelow=True,
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e4e7eb")
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    svg = drawing.getvalue()
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :]))
