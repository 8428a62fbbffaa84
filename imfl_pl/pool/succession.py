"""What becomes of a run's labels under a new task: each is kept, renamed, merged, split or dropped."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from imfl_pl.ledger.task_history import SplitLabel, TaskHistory
from imfl_pl.tasks import Task
from imfl_pl.tasks.names import spelling


class Succession:
    """This sets a task beside the run's latest, and gives the `became` and the `splits` of its `TaskVersion`.

    An entry of `data.task.renamed` splits a label once, and may then stay in the config or leave it.
    """

    def __init__(self, task: Task, history: TaskHistory) -> None:
        self._task = task
        self._history = history
        self.became: dict[str, str] = {}
        self.splits: dict[str, SplitLabel] = {}
        self._heirs = self._heirs_by_name()  # for each of the run's labels, those of the task that its texts may have
        self._new = set(task.labels).difference(*self._heirs.values())
        as_spelt = {spelling(name): name for name in [*history.former_names, *history.labels]}
        entries = {as_spelt.get(spelling(name), name): parts for name, parts in task.splits.items()}
        entries = {name: parts for name, parts in entries.items() if not self._is_recorded(name, parts)}
        divided = {label: entries.pop(label) for label in history.labels if label in entries}
        self._heirs |= divided
        self._wholes = self._taken_back(divided)  # by a split's key, the label that it is again
        for key, whole in self._wholes.items():
            self._heirs |= {part: [whole] for part in history.splits[key].new_parts}

        self.became = {label: heirs[0] for label, heirs in self._heirs.items()} | self._wholes
        self._carry_over(entries)
        for label, parts in divided.items():
            self.became[label] = self._add(label, parts)
        for name, parts in entries.items():  # which no answer of the run has, though the user's files may
            if name not in history.former_names:
                self._add(name, parts)

    def _heirs_by_name(self) -> dict[str, list[str]]:
        """Find each label in the task: by its name, or else by its former ones, as when a rename is undone."""
        task = self._task
        split = set(map(spelling, task.splits))
        heirs = {}
        for label in self._history.labels:
            former = {task.match(old) for old, new in self._history.former_names.items() if new == label} - {None}
            heir = task.match(label)
            if not heir and len(former) == 1 and spelling(label) not in split:
                heir = former.pop()
            if heir:
                heirs[label] = [heir]
        return heirs

    def _is_recorded(self, name: str, parts: list[str]) -> bool:
        """Say whether an entry is that of an earlier split, one of whose parts has kept the name."""
        if not self._task.match(name):
            return False
        earlier = (split for split in self._history.splits.values() if spelling(split.name) == spelling(name))
        return any(self._accounts_for(split, parts) for split in earlier)

    def _accounts_for(self, split: SplitLabel, parts: list[str]) -> bool:
        """Say whether all these parts come from those of a split, some of which may be split in their turn."""
        further = (self._task.splits.get(part, []) for part in split.parts if spelling(part) != spelling(split.name))
        return set(parts) <= set(self._heirs_of(split.parts)).union(*further)

    def _taken_back(self, divided: Collection[str]) -> dict[str, str]:
        """Find the splits whose new parts have left the task, while the label that they came from is in it."""
        wholes = {}
        for key, split in self._history.splits.items():
            whole = self._task.match(split.name)
            if whole and whole not in divided and set(self._heirs_of(split.new_parts)) <= {whole}:
                wholes[key] = whole
        return wholes

    def _carry_over(self, entries: dict[str, list[str]]) -> None:
        """Follow the parts of the earlier splits. One that is still among the `entries` gains any that are new."""
        for key, split in self._history.splits.items():
            has_lost_a_part = not self._heirs.keys() >= set(split.parts)  # whose texts must not pass to the others
            if has_lost_a_part or key in self._wholes:
                continue
            is_last_of_its_name = self._history.today(split.name, self._history.now) == key
            more = entries.pop(split.name, []) if is_last_of_its_name else []
            parts = list(dict.fromkeys([*self._heirs_of(split.parts), *more]))
            self.became[key] = key if len(parts) > 1 else parts[0]
            if len(parts) > 1:
                self.splits[key] = replace(split, parts=parts, new_parts=self._heirs_of(split.new_parts))

    def _heirs_of(self, labels: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(heir for label in labels for heir in self._heirs.get(label, [])))

    def _add(self, name: str, parts: list[str]) -> str:
        """Record a new split, and give the key that stands for its label from now on."""
        key = _key_for(name, self._history.splits)
        new_parts = [part for part in parts if part in self._new and spelling(part) != spelling(name)]
        self.splits[key] = SplitLabel(name, parts, new_parts)
        return key


def _key_for(name: str, taken: Mapping[str, SplitLabel]) -> str:
    key = f"{name} (before its split)"
    number = 1
    while key in taken:
        number += 1
        key = f"{name} (before its split {number})"
    return key
