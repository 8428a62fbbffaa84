"""The labels that `certify` wrote, by which an import tells the edited rows of its file from the others."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.errors import InputError
from imfl_pl.items import Item, id_key, text_key
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.tables.table import Table

CERTIFIED = "final_label"
SOURCE = "label_source"
COLUMNS = (CERTIFIED, SOURCE, "confidence")
CHANCE = "chance"
MODEL_LABEL = "model_label"
SAMPLE_COLUMNS = (CHANCE, MODEL_LABEL)  # for a corrected regression, where the shares were asked for
DIGITS = 4


def record_written(ledger: Ledger, keys: np.ndarray, names: Sequence[str], codes: np.ndarray, sure: np.ndarray) -> None:
    """Save the label and the confidence that each item is written with. `keys` are those of the items, in order."""
    steps = (sure * 10**DIGITS).round().astype(np.int16)
    ledger.outputs.final_labels = packed(keys=keys, names=names, codes=codes.astype(np.int32), steps=steps)


def labels_as_certified(ledger: Ledger, items: Sequence[Item], table: Table) -> tuple[list[str | None], int]:
    """Find the certified file that had the table's confidences.

    Returns its label of each item, or None if it lacked the item, and the version of the task whose names they have.
    """
    by_id = np.array([id_key(item.id) for item in items])  # the key of an item that shares its text
    by_text = np.array([text_key(item.text) for item in items])
    steps = np.array([_steps(cell) for cell in table.values("confidence")])
    most_matches = -1
    history = ledger.saved_rows("final_labels")
    for row in reversed(history):
        written = unpacked(row.value)
        known = written["keys"]
        keys = np.where(np.isin(by_id, known), by_id, by_text)
        entries = known.searchsorted(keys).clip(max=len(known) - 1)
        is_there = known[entries] == keys
        matches = (is_there & (written["steps"][entries] == steps)).sum()
        if matches > most_matches:
            most_matches = matches
            labels = written["names"][written["codes"][entries]].astype(object)
            labels[~is_there] = None
            version = ledger.tasks.version_of("outputs", row.id)
    if most_matches < 1 and len(history) != 1:
        raise InputError(
            f"{table.name}: Its `confidence` is not that of a file which this run certified, so the edits under "
            "`final_label` cannot be told from the model's labels. Put that column back, or give only the corrected "
            "rows, with their text and a `label`."
        )
    return labels.tolist(), version


def _steps(cell: str) -> int:
    try:
        return round(float(cell.replace(",", ".")) * 10**DIGITS)
    except (ValueError, OverflowError):
        return -1
