"""Each label's own figures, which an average over all the texts would hide."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.ledger.report import LEVEL, Accuracy, LabelScore
from imfl_pl.stats.intervals import exact_interval, share_interval
from imfl_pl.tasks import Task

RARE_SHARE = 0.2  # of an even share: a tenth of the texts where there are two labels
MOST_LABELS_FOR_RARITY = 20  # among more, every label has few texts


def estimate(credits: Sequence[float]) -> Accuracy | None:
    """Its interval is exact where each credit is 0 or 1, since an approximate one covers too seldom on so few texts."""
    count = len(credits)
    if not count:
        return None
    is_binary = set(credits) <= {0, 1}
    low, high = exact_interval(sum(credits), count, LEVEL) if is_binary else share_interval(credits, LEVEL)
    return Accuracy(float(np.mean(credits)), low, high, count)


def label_scores(task: Task, given: Sequence[str], truth: Sequence[str]) -> list[LabelScore]:
    """Empty for a task whose labels differ from text to text."""
    if not (task.suits_a_probe and task.labels and truth):
        return []
    ours, true = (np.array([task.target(label) for label in labels], bool).T for labels in (given, truth))
    return [
        LabelScore(label, estimate(said[has].tolist()), estimate(has[said].tolist()))
        for label, said, has in zip(task.labels, ours, true, strict=True)
    ]


def has_rare_label(task: Task, labels: Sequence[str]) -> bool:
    alternatives = 2 if task.has_tags else len(task.labels)
    if not (task.suits_a_probe and 0 < alternatives <= MOST_LABELS_FOR_RARITY):
        return False
    shares = np.mean([task.target(label) for label in labels], 0)
    return bool(((shares > 0) & (shares < RARE_SHARE / alternatives)).any())
