"""What the methods paragraph says of the codebook, which is the task's question, labels and guidelines."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from imfl_pl.errors import abridged, counted
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.sequences import grouped
from imfl_pl.tasks import Task

_MOST_NAMED = 12  # labels
_MOST_VERSIONS = 6
_LONGEST_QUESTION = 200  # characters


def in_a_row(parts: Sequence[str]) -> str:
    """Join some words as in "a, b and c"."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def about_the_codebook(task: Task, history: TaskHistory) -> Iterator[str]:
    """Give the version and its labels, and what each version has changed. A reader counts versions from 1."""
    today = history.versions[-1]
    began = datetime.fromtimestamp(today.began_at, UTC)
    parts = []
    question = " ".join(task.instruction.split())
    if len(question) <= _LONGEST_QUESTION:
        parts.append(f"the instruction “{question}”")
    if task.suits_a_probe:
        kind = "tag" if task.has_tags else "label"
        parts.append(f"{counted(len(task.labels), kind)} ({_named(task.labels)})")
    else:
        parts.append("each text's own options")
    if today.descriptions:
        parts.append(f"descriptions of {len(today.descriptions):,} of them")
    parts.append("written guidelines" if today.guidelines else "no further guidelines")
    yield f"The codebook (version {history.now + 1}, of {began:%Y-%m-%d}) had {in_a_row(parts)}."
    changes = [
        f"version {number + 1} {in_a_row(_changes(history, number))}" for number in range(1, len(history.versions))
    ]
    if changes:
        yield f"It changed during the work: {'; '.join(abridged(changes, _MOST_VERSIONS, 'versions followed'))}."


def _changes(history: TaskHistory, number: int) -> list[str]:
    """List what a version changed of the one before."""
    before = history.versions[number - 1]
    version = history.versions[number]
    changes = TaskHistory(history.versions[: number + 1]).changes_since(number - 1)
    words = []
    if changes.added_alone:
        words.append(f"added {_named(changes.added_alone)}")
    words += [f"split “{label}” into {_named(parts)}" for label, parts in changes.split.items()]
    followed = [label for label in before.labels if label in version.became and label not in changes.split]
    for new, old in grouped(followed, version.became.get).items():
        if len(old) > 1:
            words.append(f"merged {_named(old)} into “{new}”")
        elif old != [new]:
            words.append(f"renamed {_named(old)} to “{new}”")
    dropped = [label for label in before.labels if label not in version.became]
    if dropped:
        words.append(f"dropped {_named(dropped)}")
    if changes.has_new_guidelines:
        words.append("changed the guidelines or descriptions")
    return abridged(words, _MOST_VERSIONS, "changes") or ["changed only wording or order"]


def _named(labels: Sequence[str]) -> str:
    quoted = [f"“{label}”" for label in labels[:_MOST_NAMED]]
    if len(labels) > _MOST_NAMED:
        quoted.append(f"{len(labels) - _MOST_NAMED:,} more")
    return in_a_row(quoted)
