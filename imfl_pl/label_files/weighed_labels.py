"""A note of the predictions that an LLM had a say in, which the student alone cannot give again for an import."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.ledger.written_files import WrittenFiles
from imfl_pl.pool.keys import text_key

PREDICTED_BY = "predicted_by"
STUDENT = "student"
STUDENT_AND_LLM = "student+llm"


@dataclass(frozen=True)
class WeighedLabel:
    label: str
    confidence: float
    task_version: int


class WeighedLabels:
    """Those of one file, as it is written. The note holds no text."""

    def __init__(self) -> None:
        self._keys = array("q")
        self._codes = array("i")
        self._confidences = array("f")
        self._names: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, text: str, label: str, confidence: float) -> None:
        self._keys.append(text_key(text))
        self._codes.append(self._names.setdefault(label, len(self._names)))
        self._confidences.append(confidence)

    def save(self, folder: RunFolder, task_version: int) -> None:
        if self._keys:
            arrays = {"keys": self._keys, "codes": self._codes, "confidences": self._confidences}
            WrittenFiles(folder).add_weighed(packed(**arrays, names=list(self._names), task_version=task_version))


def noted_for(folder: RunFolder, texts: Sequence[str]) -> Iterator[list[WeighedLabel]]:
    """For each text, give all that has been written for it, the newest first."""
    keys = [text_key(text) for text in texts]
    found: dict[int, list[WeighedLabel]] = {}
    for note in WrittenFiles(folder).weighed():
        try:
            saved = unpacked(note)
        except Exception:  # a full disk has cut it short, which the zip file's reader may report in many ways
            continue
        for row in np.flatnonzero(np.isin(saved["keys"], keys)):
            label = str(saved["names"][saved["codes"][row]])
            written = WeighedLabel(label, float(saved["confidences"][row]), int(saved["task_version"]))
            found.setdefault(int(saved["keys"][row]), []).append(written)
    return (found.get(key, []) for key in keys)
