"""How many texts have each label, as a line to read."""

from collections import Counter
from collections.abc import Mapping

from imfl_pl.errors import abridged, shown
from imfl_pl.tasks import Task

_MOST_LABELS = 30


def counts_line(task: Task, counts: Mapping[str, int]) -> str:
    """Word the `counts`, which are by whole label.

    Tags are counted each for itself, and written answers only in all.
    """
    total = sum(counts.values())
    if task.takes_text or not total:
        return f"{total:,}"
    by_name = Counter(dict.fromkeys(task.labels if task.suits_a_probe else (), 0))
    for label, count in counts.items():
        by_name.update(dict.fromkeys(task.names_in(label), count))
    parts = [f"{shown(name)[1:-1]}: {count:,}" for name, count in by_name.most_common()]
    return f"{total:,} ({'; '.join(abridged(parts, _MOST_LABELS, 'labels'))})"
