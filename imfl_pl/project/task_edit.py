"""A person's edit of a task: its question, its guidelines, and its labels' names and descriptions."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tasks import Task
from imfl_pl.tasks.names import NamedTask, spelling
from imfl_pl.tasks.renaming import labels_now, tidied

_MOST_CHARACTERS = {"question": 2_000, "guidelines": 50_000, "label's name": 200, "label's description": 2_000}


@dataclass(frozen=True)
class LabelEdit:
    """One label as it is to be."""

    name: str
    description: str = ""
    was: list[str] = field(default_factory=list)  # the labels whose answers it gets. A new one has none


@dataclass(frozen=True)
class TaskEdit:
    """A task as it is to be. A label that no entry `was` is removed, and one that several were is split."""

    instruction: str
    guidelines: str
    labels: list[LabelEdit]

    @property
    def became(self) -> dict[str, list[str]]:
        """Give by the name of each label that is not removed the labels that get its answers."""
        heirs: dict[str, list[str]] = {}
        for label in self.labels:
            for old in dict.fromkeys(label.was):
                heirs.setdefault(old, []).append(" ".join(label.name.split()))
        return heirs

    def changes_to(self, task: Task, in_use: Collection[str]) -> dict[str, Any]:
        """Give the task's arguments that differ, with their new values. The labels `in_use` cannot be removed."""
        wanted: dict[str, Any] = {
            "instruction": _checked("question", self.instruction),
            "guidelines": _checked("guidelines", self.guidelines),
        }
        if not wanted["instruction"]:
            raise InputError("The question is empty. Write the question that a label answers.")
        if isinstance(task, NamedTask):
            wanted |= self._labels_of(task, in_use)
        arguments = task.settings["init_args"]
        changes = {name: value for name, value in wanted.items() if value != getattr(task, name)}
        fixed = changes.keys() - arguments.keys()
        if fixed:
            raise InputError(f"This task's {listed(sorted(fixed))} are set in its own code, and must be changed there.")
        return changes

    def _labels_of(self, task: NamedTask, in_use: Collection[str]) -> dict[str, Any]:
        names = [_checked("label's name", " ".join(label.name.split())) for label in self.labels]
        became = self.became
        _check_names(names, became)
        if task.has_tags and not all(label.was for label in self.labels):
            raise InputError("A tag cannot be added, since every answer so far would deny it.")
        if task.has_tags and any(len(new) > 1 for new in became.values()):
            raise InputError("A tag cannot be split.")
        if not became.keys() <= set(task.labels):
            raise InputError("The labels have been changed elsewhere. Reload the page.")
        lost = [label for label in task.labels if label in in_use and label not in became]
        if lost:
            raise InputError(f"Texts have the label {shown(lost[0])}. Choose the label that they are to get.")
        described = [_checked("label's description", label.description) for label in self.labels]
        return {
            "tags" if task.has_tags else "labels": names,
            "descriptions": {name: text for name, text in zip(names, described, strict=True) if text},
            "renamed": _renamed(task, names, became),
        }


def _renamed(task: NamedTask, names: list[str], became: dict[str, list[str]]) -> dict[str, str | list[str]]:
    """Give the task's `renamed` after an edit.

    An earlier name follows its label, or its parts, unless it is in use again. The ledger keeps the two labels apart.
    """
    entries = {}
    for old in task.renamed:
        labels = labels_now(old, task.renamed, task.labels)
        if set(labels) <= became.keys():
            entries[old] = list(dict.fromkeys(new for label in labels for new in became[label]))
    entries |= {old: new for old, new in became.items() if new != [old]}
    in_use = set(map(spelling, names))

    def is_needed(old: str, new: list[str]) -> bool:
        return spelling(old) not in in_use or (len(new) > 1 and spelling(old) in map(spelling, new))

    return tidied({old: new for old, new in entries.items() if is_needed(old, new)})


def _check_names(names: list[str], became: dict[str, list[str]]) -> None:
    if not all(map(spelling, names)):
        raise InputError("A label has no name. Write one, or remove the label.")
    counts = Counter(map(spelling, names))
    twice = [name for name in names if counts[spelling(name)] > 1]
    if twice:
        raise InputError(f"Two labels are called {shown(twice[0])}. Rename one, or merge it into the other.")
    for old, new in became.items():
        if spelling(old) in counts and spelling(old) not in map(spelling, new):
            raise InputError(
                f"The name {shown(old)} cannot pass from one label to another in one step. Save with another name "
                "first, and then rename that."
            )


def _checked(part: str, text: str) -> str:
    most = _MOST_CHARACTERS[part]
    if len(text) > most:
        raise InputError(f"The {part} has {len(text):,} characters. Shorten it to {most:,}.")
    return text.strip()
