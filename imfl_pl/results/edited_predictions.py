"""Which cells of a file of predictions a person has changed. The file does not say, so the student is asked again."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imfl_pl.errors import InputError
from imfl_pl.results.certified_labels import Written
from imfl_pl.results.predictor import Predictor

_ROWS_TRIED = 32
_SAME, _NEAR = 1e-4, 0.01  # median gaps in confidence: the same arithmetic, and that of another machine or batch


def labels_as_written(
    run_dir: Path, texts: Sequence[str], labels: Sequence[str], confidences: Sequence[str], is_lenient: bool
) -> Written:
    """What `predict` wrote for each text. The `confidences` show which fit it was; `is_lenient` takes the nearest."""
    written = np.array(list(map(number_in, confidences)))
    tried = np.flatnonzero(~np.isnan(written))[:_ROWS_TRIED]
    best, least_gap = Predictor(run_dir), math.inf
    for predictor in best.with_earlier_fits() if len(tried) else ():
        found = [one.probability for one in predictor.predictions([texts[row] for row in tried], in_full=False)]
        if (gap := float(np.median(np.abs(found - written[tried])))) < least_gap:
            best, least_gap = predictor, gap
        if gap < _SAME:
            break
    if least_gap > _NEAR and not is_lenient:
        raise InputError(
            "Its `confidence` column is missing or matches no saved student of this run, so edited predictions cannot "
            "be told from the others. Keep only the rows that you have checked, and add --reviewed."
        )
    predictions, originals = best.predictions(texts, in_full=False), list[str | None]()
    gaps = np.abs([one.probability for one in predictions] - written)
    noise = 2 * float(np.nanquantile(gaps, 0.9)) if least_gap <= _NEAR else 0.0
    for text, label, one in zip(texts, labels, predictions, strict=True):
        is_tied = bool(label) and one.probability - best.probability_of(one, label, text) <= noise
        originals.append(label if is_tied else one.label)
    return Written(originals, best.fit.task_version)


def number_in(cell: str) -> float:
    """Read a confidence as a spreadsheet may have saved it. NaN if the cell has none."""
    try:
        return float(cell.rstrip("% ").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan
