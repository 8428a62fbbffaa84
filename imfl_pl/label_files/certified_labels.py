"""The labels that `certify` wrote, by which an import tells the edited rows of its file from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.pool.keys import id_key, text_key

CERTIFIED = "final_label"
SOURCE = "label_source"
COLUMNS = (CERTIFIED, SOURCE, "confidence")
DIGITS = 4


@dataclass(frozen=True)
class CertifiedLabels:
    """What the run wrote in a file that has come back."""

    labels: Sequence[str | None]  # None for a row that it did not write
    task_version: int  # whose names they have


def record_written(ledger: Ledger, keys: np.ndarray, names: Sequence[str], codes: np.ndarray, sure: np.ndarray) -> None:
    """`keys` are those of the items, in order."""
    steps = (sure * 10**DIGITS).round().astype(np.int16)
    ledger.outputs.final_labels = packed(keys=keys, names=names, codes=codes.astype(np.int32), steps=steps)


def labels_as_certified(ledger: Ledger, items: Sequence[Item], confidences: Sequence[str]) -> CertifiedLabels:
    """Find the certified file that had these confidences."""
    by_id = np.array([id_key(item.id) for item in items], np.int64)  # the key of an item that shares its text
    by_text = np.array([text_key(item.text) for item in items], np.int64)
    steps = np.array([_steps(cell) for cell in confidences])
    best: tuple[int, CertifiedLabels] | None = None
    history = ledger.saved_rows("final_labels")
    for row in reversed(history):
        written = unpacked(row.value)
        keys = np.where(np.isin(by_id, written["keys"]), by_id, by_text)
        entries = written["keys"].searchsorted(keys).clip(max=len(written["keys"]) - 1)
        is_there = written["keys"][entries] == keys
        matches = int((is_there & (written["steps"][entries] == steps)).sum())
        if matches > (best[0] if best else -1):
            labels = written["names"][written["codes"][entries]].tolist()
            labels = [label if there else None for label, there in zip(labels, is_there, strict=True)]
            best = (matches, CertifiedLabels(labels, ledger.tasks.version_of("outputs", row.id)))
    if best is None or (not best[0] and len(history) > 1):
        raise InputError(
            "Its `confidence` is not that of a file which this run certified, so the edits under `final_label` cannot "
            "be told from the model's labels. Put that column back, or give only the corrected rows, with their text "
            "and a `label`."
        )
    return best[1]


def _steps(cell: str) -> int:
    try:
        return round(float(cell.replace(",", ".")) * 10**DIGITS)
    except (ValueError, OverflowError):
        return -1
