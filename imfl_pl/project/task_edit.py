"""A person's edit of a task: its question, its guidelines, and its labels' names and descriptions."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.tasks import Task
from imfl_pl.tasks.names import NamedTask, spelling

_MOST_CHARACTERS = {"question": 2_000, "guidelines": 50_000, "label's name": 200, "label's description": 2_000}


@dataclass(frozen=True)
class LabelEdit:
    """One label as it is to be."""

    name: str
    description: str = ""
    was: list[str] = field(default_factory=list)  # the labels whose answers it gets. A new one has none


@dataclass(frozen=True)
class TaskEdit:
    """A task as it is to be. A label that no entry `was` is removed."""

    instruction: str
    guidelines: str
    labels: list[LabelEdit]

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
        became = {old: name for name, label in zip(names, self.labels, strict=True) for old in label.was}
        _check_names(names, became)
        if task.has_tags and not all(label.was for label in self.labels):
            raise InputError("A tag cannot be added, since every answer so far would deny it.")
        if not became.keys() <= set(task.labels):
            raise InputError("The labels have been changed elsewhere. Reload the page.")
        lost = [label for label in task.labels if label in in_use and label not in became]
        if lost:
            raise InputError(f"Texts have the label {shown(lost[0])}. Choose the label that they are to get.")
        described = [_checked("label's description", label.description) for label in self.labels]
        # An earlier name follows its label, unless it is in use again. The ledger keeps the two labels apart.
        earlier = {old: became[new] for old, new in task.renamed.items() if new in became}
        spellings = set(map(spelling, names))
        return {
            "tags" if task.has_tags else "labels": names,
            "descriptions": {name: text for name, text in zip(names, described, strict=True) if text},
            "renamed": {old: new for old, new in (earlier | became).items() if spelling(old) not in spellings},
        }


def _check_names(names: list[str], became: dict[str, str]) -> None:
    if not all(map(spelling, names)):
        raise InputError("A label has no name. Write one, or remove the label.")
    counts = Counter(map(spelling, names))
    twice = [name for name in names if counts[spelling(name)] > 1]
    if twice:
        raise InputError(f"Two labels are called {shown(twice[0])}. Rename one, or merge it into the other.")
    for old, new in became.items():
        if spelling(old) in counts and spelling(old) != spelling(new):
            raise InputError(
                f"The name {shown(old)} cannot pass from one label to another in one step. Save with another name "
                "first, and then rename that."
            )


def _checked(part: str, text: str) -> str:
    most = _MOST_CHARACTERS[part]
    if len(text) > most:
        raise InputError(f"The {part} has {len(text):,} characters. Shorten it to {most:,}.")
    return text.strip()
