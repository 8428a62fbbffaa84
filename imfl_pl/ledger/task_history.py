"""The versions that a run's task has had. They give each label an identity apart from its name."""

import functools
from bisect import bisect, bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from imfl_pl.ledger.stamps import as_file

Table = Literal["questions", "answers", "fits", "outputs"]
TABLES: tuple[Table, ...] = ("questions", "answers", "fits", "outputs")
_BETWEEN_TAGS = "; "
_NO_TAG = "none"


@dataclass(frozen=True)
class SplitLabel:
    """A label that has been split. Its answers say that a text has one of its parts, and not which."""

    name: str  # that the label had
    parts: list[str]
    new_parts: list[str]  # which no answer from before the split can have


@dataclass(frozen=True)
class TaskVersion:
    """What the annotators were told for a time, and what became of the labels of the version before."""

    labels: list[str]
    guidelines: str = ""
    descriptions: dict[str, str] = field(default_factory=dict)
    has_tags: bool = False
    became: dict[str, str] = field(default_factory=dict)  # a label that was dropped has no entry
    after: dict[Table, int] = field(default_factory=dict)  # each table's last row under the earlier versions
    began_at: float = 0.0  # in seconds, as the times of files are
    is_reworded: bool = False  # whether the expert has vouched that it means what the version before meant
    # Every split that still stands, oldest first. Its key is what the label `became`, and is no label of any task.
    splits: dict[str, SplitLabel] = field(default_factory=dict)

    @property
    def advice(self) -> str:
        """That of the task at the time."""
        from imfl_pl.tasks.names import advice_of  # which loads NumPy, and `status` must start quickly

        return advice_of(self.labels, self.descriptions, self.guidelines)

    def to_json(self) -> dict[str, Any]:
        """Give it as the ledger saves it, with `splits` only if it has any."""
        return {name: value for name, value in asdict(self).items() if value or name != "splits"}

    def reads_as(self, other: "TaskVersion") -> bool:
        """Say whether an annotator would see no difference."""
        is_told_the_same = self.guidelines == other.guidelines and self.descriptions == other.descriptions
        return is_told_the_same and self.labels == other.labels and self.splits == other.splits


@dataclass(frozen=True)
class TaskChanges:
    """How today's task differs from an earlier version. A change that was taken back is none."""

    added: list[str]  # among them the new parts of a split label
    renamed: list[str]  # the earlier names of labels that were renamed, merged or dropped
    has_new_guidelines: bool
    split: dict[str, list[str]]  # by the earlier name of each label that was split, its parts

    @property
    def added_alone(self) -> list[str]:
        """List the labels that were `added`, but for the parts of a split one."""
        return [label for label in self.added if not any(label in parts for parts in self.split.values())]

    @property
    def outdates_answers(self) -> bool:
        """Say whether the expert might now answer otherwise. A renamed or merged label takes its answers with it."""
        return bool(self.added or self.split) or self.has_new_guidelines


@dataclass(frozen=True)
class Addition:
    """A label that joined the task in the middle of the run."""

    label: str  # today's name
    version: int  # the first that had it
    key: str  # which a rename does not change


class TaskHistory:
    """The task's versions, numbered from 0. A row of the ledger has the names that labels had when it was written."""

    def __init__(self, versions: Sequence[TaskVersion] = ()) -> None:
        self.versions = list(versions) or [TaskVersion([])]
        self.is_recorded = bool(versions)
        self.names = functools.cache(self._names)
        self.changes_since = functools.cache(self._changes_since)

    @property
    def now(self) -> int:
        return len(self.versions) - 1

    @property
    def labels(self) -> list[str]:
        return self.versions[-1].labels

    @property
    def splits(self) -> dict[str, SplitLabel]:
        return self.versions[-1].splits

    @functools.cached_property
    def former_names(self) -> dict[str, str | list[str]]:
        """Map each name that is no longer in use to today's name of the label that bore it last, or to its parts."""
        names = self.names(self.now)
        renamed = {old: new for old, new in names.items() if old != new}
        return renamed | {old: self.splits[new].parts for old, new in names.items() if new in self.splits}

    def parts_of(self, label: str | None) -> tuple[str, ...]:
        """Give the parts of what `today` has made of a split label. Any other label has none."""
        return tuple(self.splits[label].parts) if label in self.splits else ()

    def split_in_a_file(self, labels: Collection[str]) -> dict[str, str]:
        """Find which of all the labels in a user's file have been split, and give what `today` makes of each.

        Where a part has kept the name, that means the whole label unless the file also has one of the new parts.
        """
        names = self.names(self.now)
        meant = {label: names.get(label, label) for label in labels}
        named = {part for name in meant.values() for part in self.parts_of(name) or [name]}
        for key, split in reversed(self.splits.items()):
            bearer = names.get(split.name)
            if named.isdisjoint(split.new_parts) and set(self.parts_of(bearer) or [bearer]) <= set(split.parts):
                meant |= {label: key for label in labels if names.get(label) == bearer}
        return {label: name for label, name in meant.items() if name in self.splits}

    def followed_by(self, version: TaskVersion) -> "TaskHistory":
        """Give the history with this version at its end, unless it reads as the last one does."""
        if not self.is_recorded:
            return TaskHistory([version])
        return self if version.reads_as(self.versions[-1]) else TaskHistory([*self.versions, version])

    def version_of(self, table: Table, row: int) -> int:
        """Find the version under which a row was written."""
        return bisect_left(self.versions, row, lo=1, key=lambda version: version.after[table]) - 1

    def version_of_file(self, source: object) -> int:
        """Find the version under which a file was last saved. Any other source is of today's."""
        path = as_file(source)
        if path is None:
            return self.now
        return bisect(self.versions, path.stat().st_mtime, lo=1, key=lambda version: version.began_at) - 1

    def as_typed(self, cell: str, version: int) -> str:
        """Give today's name of a label that a person has typed under a version, in whatever letter case."""
        names = self.names(version) if version < self.now else {}
        return next((new for old, new in names.items() if _words(old) == _words(cell)), self.today(cell, version))

    def split_since(self, cell: str, version: int) -> str | None:
        """Give what `today` makes of a label that a person has typed, if it has been split since that version."""
        if not self.splits:
            return None
        from imfl_pl.tasks.names import spelling  # which loads NumPy, and `status` must start quickly

        then = self.versions[version].splits
        names = self.names(version)
        typed = (new for old, new in names.items() if spelling(old) == spelling(cell))
        return next((new for new in typed if new in self.splits and new not in then), None)

    def today(self, label: str, version: int) -> str:
        """Give today's name of a label that was written under a version. A label of tags loses those dropped.

        A label that has been split gives its key in `splits`, so that it never passes for one of its parts.
        """
        if self.now == 0 and not self.splits:
            return label
        names = self.names(version)
        if not self.versions[-1].has_tags:
            return names.get(label, label)
        tags = {names.get(tag, tag) for tag in label.split(_BETWEEN_TAGS)}
        return _BETWEEN_TAGS.join(tag for tag in self.labels if tag in tags) or _NO_TAG

    def is_only_reworded_since(self, version: int) -> bool:
        """Say whether the expert has since corrected the guidance's wording, and nothing of its meaning."""
        is_reworded = any(later.is_reworded for later in self.versions[version + 1 :])
        return is_reworded and not self.changes_since(version).outdates_answers

    def all_today(self, labels: Mapping[str, str], version: int) -> dict[str, str]:
        return {key: self.today(label, version) for key, label in labels.items()}

    def additions(self) -> list[Addition]:
        """List the labels that have joined the task, oldest first, but for those since dropped or merged away.

        The parts of a split are not among them, since no answer with another label needs a second look for those.
        """
        found = []
        for number in range(1, len(self.versions)):
            added = self.changes_since(number - 1).added
            kept = set(self.versions[number].became.values())
            kept.update(part for split in self.versions[number].splits.values() for part in split.parts)
            for name, today in self._successors(number).items():
                if name not in kept and today in added:
                    found.append(Addition(today, number, f"{number}/{name}"))
        return found

    def _successors(self, version: int, until: int | None = None) -> dict[str, str]:
        """Map each label of a version to its name today, or in a later version, unless it has been dropped."""
        names = {label: label for label in [*self.versions[version].labels, *self.versions[version].splits]}
        for later in self.versions[version + 1 : (until or self.now) + 1]:
            names = {label: later.became[name] for label, name in names.items() if name in later.became}
        return names

    def _names(self, version: int) -> dict[str, str]:
        """Map every name that was ever in use to today's name of the label that it meant under a version.

        A name that the version lacks means the label that bore it last before, or else first after.
        """
        names = {split.name: key for key, split in self.splits.items()}  # of which only files may have had some
        for number in [*range(self.now, version, -1), *range(version + 1)]:
            names |= self._successors(number)
        return names

    def _changes_since(self, version: int) -> TaskChanges:
        labels = self.versions[version].labels
        successors = self._successors(version)
        kept = set(map(successors.get, labels))
        split = {
            label: list(self.parts_of(successors[label])) for label in labels if successors.get(label) in self.splits
        }
        meant = (number for number in range(version + 1, self.now + 1) if not self.versions[number].is_reworded)
        has_a_new_meaning = any(self._guides_otherwise(number - 1, number) for number in meant)
        return TaskChanges(
            added=[label for label in self.labels if label not in kept],
            renamed=[label for label in labels if successors.get(label) != label and label not in split],
            has_new_guidelines=has_a_new_meaning and self._guides_otherwise(version, self.now),
            split=split,
        )

    def _guides_otherwise(self, earlier: int, later: int) -> bool:
        """Say whether the guidelines differ between two versions, or the description of a label that both have."""
        then = self.versions[earlier]
        now = self.versions[later]
        successors = self._successors(earlier, later)
        successors = {old: new for old, new in successors.items() if old in then.labels and new in now.labels}
        described = {(new, _words(then.descriptions.get(old, ""))) for old, new in successors.items()}
        kept = successors.values()
        is_described_anew = any((label, _words(now.descriptions.get(label, ""))) not in described for label in kept)
        return is_described_anew or _words(then.guidelines) != _words(now.guidelines)


def _words(text: str) -> str:
    """Drop spacing and letter case, which tell an annotator nothing new."""
    return " ".join(text.casefold().split())
