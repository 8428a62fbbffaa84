"""The simplest rival among named classes: k-means that starts from the names, with no label at all."""

from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.claim.runs import weighted_f1
from benchmarks.claim.splits import Split
from benchmarks.students.common import Row
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import best_recipe

_STEPS = 3
_ANCHOR = 0.3  # of a name, that is added to the mean of its texts


def measure_names(split: Split, encoder: str, _folder: Path) -> Row:
    embed = Embedder(encoder, best_recipe(encoder)).embed
    names = embed([label.replace("_", " ") for label in split.labels])
    pool = embed([row["text"] for row in split.pool])
    centres = names
    for _ in range(_STEPS):
        members = np.eye(len(names))[(pool @ centres.T).argmax(1)]
        centres = normalize(members.T @ pool / members.sum(0).clip(1)[:, None] + _ANCHOR * names)
    nearest = (embed([row["text"] for row in split.test]) @ centres.T).argmax(1)
    return {"f1": weighted_f1([row["label"] for row in split.test], [split.labels[place] for place in nearest])}
