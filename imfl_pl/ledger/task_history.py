"""The versions that a run's task has had. They give each label an identity apart from its name."""

import functools
from bisect import bisect, bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from imfl_pl.ledger.stamps import as_file

Table = Literal["questions", "answers", "fits", "outputs"]
TABLES: tuple[Table, ...] = ("questions", "answers", "fits", "outputs")
_BETWEEN_TAGS = "; "
_NO_TAG = "none"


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

    @property
    def advice(self) -> str:
        """That of the task at the time."""
        from imfl_pl.tasks.names import advice_of  # which loads NumPy, and `status` must start quickly

        return advice_of(self.labels, self.descriptions, self.guidelines)

    def reads_as(self, other: "TaskVersion") -> bool:
        """Say whether an annotator would see no difference."""
        is_told_the_same = self.guidelines == other.guidelines and self.descriptions == other.descriptions
        return is_told_the_same and self.labels == other.labels


@dataclass(frozen=True)
class TaskChanges:
    """How today's task differs from an earlier version. A change that was taken back is none."""

    added: list[str]
    renamed: list[str]  # the earlier names of labels that were renamed, merged or dropped
    has_new_guidelines: bool

    @property
    def outdates_answers(self) -> bool:
        """Say whether the expert might now answer otherwise. A renamed or merged label takes its answers with it."""
        return bool(self.added) or self.has_new_guidelines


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
    def former_names(self) -> dict[str, str]:
        """Map each name that is no longer in use to today's name of the label that bore it last."""
        return {old: new for old, new in self.names(self.now).items() if old != new}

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

    def today(self, label: str, version: int) -> str:
        """Give today's name of a label that was written under a version. A label of tags loses those dropped."""
        if self.now == 0:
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
        """List the labels that have joined the task, oldest first, but for those since dropped or merged away."""
        found = []
        for number in range(1, len(self.versions)):
            added = self.changes_since(number - 1).added
            kept = set(self.versions[number].became.values())
            for name, today in self._successors(number).items():
                if name not in kept and today in added:
                    found.append(Addition(today, number, f"{number}/{name}"))
        return found

    def _successors(self, version: int, until: int | None = None) -> dict[str, str]:
        """Map each label of a version to its name today, or in a later version, unless it has been dropped."""
        names = {label: label for label in self.versions[version].labels}
        for later in self.versions[version + 1 : (until or self.now) + 1]:
            names = {label: later.became[name] for label, name in names.items() if name in later.became}
        return names

    def _names(self, version: int) -> dict[str, str]:
        """Map every name that was ever in use to today's name of the label that it meant under a version.

        A name that the version lacks means the label that bore it last before, or else first after.
        """
        names: dict[str, str] = {}
        for number in [*range(self.now, version, -1), *range(version + 1)]:
            names |= self._successors(number)
        return names

    def _changes_since(self, version: int) -> TaskChanges:
        successors = self._successors(version)
        kept = set(successors.values())
        meant = (number for number in range(version + 1, self.now + 1) if not self.versions[number].is_reworded)
        has_a_new_meaning = any(self._guides_otherwise(number - 1, number) for number in meant)
        return TaskChanges(
            added=[label for label in self.labels if label not in kept],
            renamed=[label for label in self.versions[version].labels if successors.get(label) != label],
            has_new_guidelines=has_a_new_meaning and self._guides_otherwise(version, self.now),
        )

    def _guides_otherwise(self, earlier: int, later: int) -> bool:
        """Say whether the guidelines differ between two versions, or the description of a label that both have."""
        then = self.versions[earlier]
        now = self.versions[later]
        successors = self._successors(earlier, later)
        described = {(new, _words(then.descriptions.get(old, ""))) for old, new in successors.items()}
        kept = successors.values()
        is_described_anew = any((label, _words(now.descriptions.get(label, ""))) not in described for label in kept)
        return is_described_anew or _words(then.guidelines) != _words(now.guidelines)


def _words(text: str) -> str:
    """Drop spacing and letter case, which tell an annotator nothing new."""
    return " ".join(text.casefold().split())
