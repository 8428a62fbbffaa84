"""Each label's own figures, which an average over all the texts would hide."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.evidence import MOST_LABELS_FOR_RARITY, RARE_SHARE
from imfl_pl.ledger.report import Accuracy, LabelScore
from imfl_pl.stats.intervals import LEVEL, exact_interval, share_interval
from imfl_pl.tasks import Task


def estimate(credits: Sequence[float]) -> Accuracy | None:
    """Give the mean of some texts' credits, with its interval.

    That is exact where each credit is 0 or 1, since an approximate one covers too seldom on so few texts.
    """
    count = len(credits)
    if not count:
        return None
    is_binary = set(credits) <= {0, 1}
    low, high = exact_interval(sum(credits), count, LEVEL) if is_binary else share_interval(credits, LEVEL)
    return Accuracy(float(np.mean(credits)), low, high, count)


def label_scores(task: Task, given: Sequence[str], truth: Sequence[str]) -> list[LabelScore]:
    """Give each label's recall and precision. A task whose labels differ from text to text has none."""
    if not (task.suits_a_probe and task.labels and truth):
        return []
    ours, true = (np.array([task.target(label) for label in labels], bool).T for labels in (given, truth))
    return [
        LabelScore(label, estimate(said[has].tolist()), estimate(has[said].tolist()))
        for label, said, has in zip(task.labels, ours, true, strict=True)
    ]


def has_rare_label(task: Task, labels: Sequence[str]) -> bool:
    """Say whether some label is so rare among these that an average says little about it."""
    alternatives = 2 if task.has_tags else len(task.labels)
    if not (task.suits_a_probe and 0 < alternatives <= MOST_LABELS_FOR_RARITY):
        return False
    shares = np.mean([task.target(label) for label in labels], 0)
    return bool(((shares > 0) & (shares < RARE_SHARE / alternatives)).any())
