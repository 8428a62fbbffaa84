"""A fixed set of labels or tags, and the ways in which people spell them."""

import copy
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Self

from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.tables.table import OverLimit, column_key
from imfl_pl.tasks.base import Task
from imfl_pl.tasks.renaming import Renamed, labels_now, tidied
from imfl_pl.tasks.replies import sole

_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d{1,15})?")


class NamedTask(Task):
    """What `Classification` and `Tags` share. `key` is the setting that lists the names."""

    def __init__(
        self,
        instruction: str,
        names: list[str],
        guidelines: str,
        renamed: Renamed | None,
        descriptions: dict[str, str] | None,
        key: str,
        bounds: tuple[int, int],
    ) -> None:
        super().__init__(instruction, guidelines)
        self.labels = [str(name).strip() for name in names]
        self.renamed = tidied(renamed or {})
        self.descriptions = {str(name): str(text).strip() for name, text in (descriptions or {}).items()}
        self._by_spelling = {spelling(label): label for label in self.labels}
        self._check_names(key, *bounds)
        became = {old: labels_now(old, self.renamed, self.labels) for old in self.renamed}
        self._check_renamed(became, key)
        self.splits = {old: labels for old, labels in became.items() if len(labels) > 1}
        self._by_spelling |= {spelling(old): labels[0] for old, labels in became.items() if old not in self.splits}
        self._split_names = dict(self.splits)  # with those that only the run remembers
        self._numbers = {label: float(label) for label in self.labels if _NUMBER.fullmatch(label)}
        unknown = [name for name in self.descriptions if not self.named(name)]
        if unknown:
            raise InputError(f"`data.task.descriptions` has {listed(unknown)}. Use the names in `data.task.{key}`.")
        self.described = {str(self.named(name)): text for name, text in self.descriptions.items() if text}

    @property
    def advice(self) -> str:
        return advice_of(self.labels, self.described, self.guidelines)

    @property
    def meanings(self) -> Mapping[str, str]:
        return self.described

    def also_known_as(self, renamed: Renamed) -> Self:
        task = copy.copy(self)
        earlier = {spelling(old): new for old, new in renamed.items() if isinstance(new, str) and new in self.labels}
        task._by_spelling = earlier | self._by_spelling
        task._split_names = self._split_names | {old: new for old, new in renamed.items() if isinstance(new, list)}
        return task

    def accepting_split_labels(self) -> Self:
        task = copy.copy(self)
        task._by_spelling = {spelling(old): old for old in self._split_names} | self._by_spelling
        return task

    def parts_of(self, name: str) -> list[str]:
        """List the labels into which one of that name has been split, if it has."""
        return next((parts for old, parts in self._split_names.items() if spelling(old) == spelling(name)), [])

    def named(self, name: str) -> str | None:
        """Give the one of `labels` that `name` spells, whatever its case and spacing."""
        label = self._by_spelling.get(spelling(name))
        if label:
            return label
        if _NUMBER.fullmatch(name.strip()):  # a spreadsheet turns 007 into 7, and 1.10 into 1.1
            return sole([label for label, number in self._numbers.items() if number == float(name)])
        return None

    def _check_names(self, key: str, least: int, most: int) -> None:
        count = len(self.labels)
        if count > most:
            raise OverLimit(
                _about(
                    key,
                    f"{count:,} {key}, over the limit of {most:,}. Merge the rare ones. "
                    f"If they come from a file, check that its column holds {key}, and not ids or texts.",
                )
            )
        if count < least:
            raise InputError(_about(key, f"{count} {key}. Give from {least} to {most}."))
        if "" in self._by_spelling:
            raise InputError(_about(key, "an empty name. Fill it in, or remove it."))
        if len(self._by_spelling) < count:
            spellings = list(map(spelling, self.labels))
            same = [label for label in self.labels if spellings.count(spelling(label)) > 1]
            raise InputError(_about(key, f"{key} that read the same: {listed(same)}. Keep one of each."))

    def _check_renamed(self, became: Mapping[str, list[str]], key: str) -> None:
        for old, new in became.items():
            unknown = [name for name in new if name not in self.labels]
            is_still_there = self._by_spelling.get(spelling(old), new[0]) not in new
            if len(new) == 1 and (unknown or is_still_there):
                raise InputError(
                    f"`data.task.renamed` turns {shown(old)} into {shown(new[0])}. "
                    f"List the new name in `data.task.{key}`, and take the old one out."
                )
            if len(new) == 1:
                continue
            splits = f"`data.task.renamed` splits {shown(old)} into {listed(new)}"
            if self.has_tags:
                raise InputError(
                    f"{splits}, but a tag cannot be split. Keep it, or start a new run folder with the new tags."
                )
            if unknown:
                raise InputError(f"{splits}, and `data.task.{key}` lacks {listed(unknown)}. List every part there.")
            if is_still_there:
                raise InputError(f"{splits}. Take it out of `data.task.{key}`, or name it as one of its own parts.")


def _about(key: str, fault: str) -> Message:
    return Message(f"`data.task.{key}` has {fault}", f"The list of {key} has {fault}")


def advice_of(labels: Sequence[str], descriptions: Mapping[str, str], guidelines: str) -> str:
    """Put together what annotators are told beyond the instruction."""
    lines = [f"{label}: {descriptions[label]}" for label in labels if label in descriptions]
    return "\n".join([*lines, guidelines]).strip()


@functools.lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    """Reduce a name to what counts in it: not its case, its spacing or its underscores."""
    # A leading apostrophe is how a CSV keeps a label such as "+" from becoming a formula.
    return column_key(name).lstrip("'")


def translated(name: str, label_map: Mapping[str, str] | None) -> str:
    """Give the label for a code, which may stand alone or before that label, as in "B. no"."""
    for code, label in (label_map or {}).items():
        before_label = [f"{code}{mark} {label}" for mark in ".),"]
        if spelling(name) in map(spelling, [code, *before_label, f"({code}) {label}"]):
            return label
    return name
