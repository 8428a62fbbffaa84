"""Which cells of a file of predictions a person has changed. The file does not say, so the student is asked again."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imfl_pl.errors import InputError
from imfl_pl.label_files.certified_labels import CertifiedLabels
from imfl_pl.label_files.weighed_labels import STUDENT, STUDENT_AND_LLM, WeighedLabel, noted_for
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.predict.predictor import Predictor

_ROWS_TRIED = 32
_SAME, _NEAR = 1e-4, 0.01  # median gaps in confidence: the same arithmetic, and that of another machine or batch
_AS_WRITTEN = 1e-6


def labels_as_written(
    run_dir: Path,
    texts: Sequence[str],
    labels: Sequence[str],
    confidences: Sequence[str],
    sources: Sequence[str],
    is_lenient: bool,
) -> CertifiedLabels:
    """Work out what `predict` wrote for each text. `sources` are the cells of `predicted_by`, which may be gone."""
    written = np.array(list(map(number_in, confidences)))
    originals: list[str | None] = [None] * len(texts)
    students_own = []
    task_version = None
    for row, noted in enumerate(noted_for(RunFolder(run_dir), texts)):
        weighed = _weighed_label(noted, labels[row], written[row], sources[row])
        if weighed:
            originals[row] = weighed.label
            task_version = weighed.task_version
        elif sources[row] != STUDENT_AND_LLM:
            students_own.append(row)
        elif not is_lenient:
            raise InputError(
                f"It has rows by `{STUDENT_AND_LLM}` whose text and `confidence` this run has no note of, so their "
                "edits cannot be told from its predictions. Keep only the rows that you have checked, and add "
                "--reviewed."
            )
    if task_version is not None and not students_own:
        return CertifiedLabels(originals, task_version)
    own_texts = [texts[row] for row in students_own]
    own_labels = [labels[row] for row in students_own]
    own = _students_labels(run_dir, own_texts, own_labels, written[students_own], is_lenient)
    for row, label in zip(students_own, own.labels, strict=True):
        originals[row] = label
    return CertifiedLabels(originals, own.task_version)


def _weighed_label(noted: Sequence[WeighedLabel], label: str, confidence: float, source: str) -> WeighedLabel | None:
    """Find which of those that were `noted` for a row's text it held, if an LLM had a say in it."""
    near = [one for one in noted if abs(one.confidence - confidence) <= _NEAR]
    if source == STUDENT or not near:
        return None
    nearest = min(near, key=lambda one: abs(one.confidence - confidence))
    if abs(nearest.confidence - confidence) <= _AS_WRITTEN:
        return nearest
    # A spreadsheet has rounded it. A label that was written with such a confidence is not taken for the person's.
    unchanged = next((one for one in near if one.label == label), None)
    return unchanged or (nearest if source == STUDENT_AND_LLM else None)


def _students_labels(
    run_dir: Path, texts: Sequence[str], labels: Sequence[str], written: np.ndarray, is_lenient: bool
) -> CertifiedLabels:
    """The `written` confidences show which fit it was; `is_lenient` takes the nearest."""
    tried = np.flatnonzero(~np.isnan(written))[:_ROWS_TRIED]
    best = Predictor(run_dir)
    least_gap = math.inf
    for predictor in best.with_earlier_fits() if len(tried) else ():
        found = [one.probability for one in predictor.predictions([texts[row] for row in tried], in_full=False)]
        gap = float(np.median(np.abs(found - written[tried])))
        if gap < least_gap:
            best = predictor
            least_gap = gap
        if gap < _SAME:
            break
    if least_gap > _NEAR and not is_lenient:
        raise InputError(
            "Its `confidence` column is missing or matches no saved student of this run, so edited predictions cannot "
            "be told from the others. Keep only the rows that you have checked, and add --reviewed."
        )
    predictions = best.predictions(texts, in_full=False)
    originals = list[str | None]()
    gaps = np.abs([one.probability for one in predictions] - written)
    noise = 2 * float(np.nanquantile(gaps, 0.9)) if least_gap <= _NEAR else 0.0
    for text, label, one in zip(texts, labels, predictions, strict=True):
        is_tied = bool(label) and one.probability - best.probability_of(one, label, text) <= noise
        originals.append(label if is_tied else one.label)
    return CertifiedLabels(originals, best.fit.task_version)


def number_in(cell: str) -> float:
    """Read a confidence as a spreadsheet may have saved it. NaN if the cell has none."""
    try:
        return float(cell.rstrip("% ").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan
