"""Several yes-or-no tags for each text. A label names those that apply, as in `up; past`, or is `none`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from imfl_pl.errors import InputError, Message, listed, nearest, shown
from imfl_pl.items import Example, Item, Prompt
from imfl_pl.tables.cells import listed_in
from imfl_pl.tasks import measures
from imfl_pl.tasks.form import Unmarked
from imfl_pl.tasks.marked_answers import Pairs, marked_answers
from imfl_pl.tasks.names import spelling, translated
from imfl_pl.tasks.prompts import strict_object
from imfl_pl.tasks.replies import BULLET, is_meant, leads_to_an_answer, named_in, sole, undecorated, unfenced
from imfl_pl.tasks.tag_columns import NONE, TagColumns, is_ticked

MOST_TAGS = 100
_RESERVED = (NONE, "skip", "id", "text", "label", "note", "annotator", "suggestion")  # a sheet's own words
_LIST_KEYS = ("label", "labels", "tags", "answer")
_ASIDE = re.compile("reason|explanation|rationale|thinking|confidence", re.I)
_SEPARATOR = re.compile("([,|#\u3001\uff0c])")
_MOST_SEPARATORS = 10  # inside a tag's name
_NUMBERED = re.compile(r"^\s*\d{1,3}[.)] +")


class Tags(TagColumns, caches_rows=True):
    """Say of each tag whether it applies to the text. Gold labels are in columns named after the tags.

    Args:
        instruction: The question, as you would put it to a colleague.
        tags: Their names. They can be renamed in the middle of a run, but none can be added.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        renamed: Old tag to new. Giving two the same name merges them. A tag cannot be split.
        descriptions: For some or all of the tags, a yes-or-no question that says when it applies.
        unmarked: Where a file marks or lists only the tags that apply: what a row with none is.
    """

    form = "several"
    credit_name = "tag_accuracy"

    def __init__(
        self,
        instruction: str,
        tags: list[str],
        guidelines: str = "",
        renamed: dict[str, str | list[str]] | None = None,
        descriptions: dict[str, str] | None = None,
        unmarked: Unmarked | None = None,
    ) -> None:
        super().__init__(instruction, tags, guidelines, renamed, descriptions, "tags", (1, MOST_TAGS))
        self.tags = self.labels
        self.unmarked = unmarked
        bad = [tag for tag in self.tags if spelling(tag) in _RESERVED or re.search("[;\n]", tag)]
        if bad:
            fault = (
                f"{listed(bad)}. Rename it: a tag holds no semicolon, and sheets keep these "
                f"words for themselves: {', '.join(_RESERVED)}."
            )
            raise InputError(Message(f"`data.task.tags` has {fault}", f"The list of tags has {fault}"))
        self.reply_form = "an object with true or false for every tag"
        self.reply_tokens = 128 + len(self.reply(NONE).encode()) // 2
        self._answers = tuple(f"{tag}: {word}" for tag in self.tags for word in ("no", "yes"))

    def check_follows(self, before: Mapping[str, Any]) -> None:
        super().check_follows(before)
        added = [tag for tag in self.tags if tag not in map(self.named, before["labels"])]
        if added:
            raise InputError(
                f"`data.task.tags` has gained {listed(added)}, which the labels so far would all deny. If it is a new "
                "name for an old tag, say so in `data.task.renamed`. A new tag needs a new run folder."
            )

    @property
    def how_to_fill_in(self) -> str:
        return f"Put an x under each tag that applies. If none does, write {NONE} in the label column."

    def choices(self, text: str) -> list[str]:
        return [*self.tags, NONE]

    def match(self, name: str, text: str = "") -> str | None:
        if spelling(name) == NONE or listed_in(name) in ([], [NONE]):
            return NONE
        found = [self.named(part) for part in self._parts(name)]
        return self._joined(found) if found and all(found) else None

    def fault(self, name: str, text: str = "") -> str:
        unknown = next((part for part in self._parts(name) if not self.named(part)), name)
        return (
            f"{shown(unknown.strip())} is not a tag. Did you mean {shown(nearest(unknown, self.tags))}? "
            f"Put semicolons between tags, or write {NONE}."
        )

    def local_prompts(self, item: Item, examples: Sequence[tuple[Item, str]]) -> list[Prompt]:
        """Ask a yes-or-no question for each tag, since small models cannot fill in a form."""
        prompts = []
        for index, tag in enumerate(self.tags):
            question = self.described.get(tag) or f'{self.instruction}\nDoes the tag "{tag}" apply?'
            prefix = f"{question} Answer yes or no.\n\n{self.guidelines}".strip()
            shots = tuple((shot.text, "yes" if self.target(label)[index] else "no") for shot, label in examples)
            prompts.append(Prompt(prefix, item.text, ("no", "yes"), shots))
        return prompts

    def from_local_answers(self, answers: Sequence[str], text: str) -> str | None:
        return self.label_of([answer == "yes" for answer in answers])

    def schema(self, text: str) -> dict[str, Any]:
        return strict_object({tag: {"type": "boolean"} for tag in self.tags})

    def reply(self, label: str) -> str:
        return json.dumps(dict(zip(self.tags, map(bool, self.target(label)), strict=True)), ensure_ascii=False)

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        """Read a list of the tags that apply, or a yes or no for every one. A tag left out is not taken for a no."""
        reply = unfenced(reply)
        marked = marked_answers(reply)
        if marked.answers:
            label = sole({self._from_pairs(pairs, label_map) for pairs in marked.answers})
            if label and is_meant(marked) and set(named_in(marked.after, self.named)) <= set(self.names_in(label)):
                return label
            return None
        label = self._from_lines(reply, label_map)
        heading, colon, rest = reply.partition(":")
        if label or "\n" in heading or self.named(heading) or not leads_to_an_answer(heading + colon):
            return label
        return self._from_lines(unfenced(rest.lstrip("*")), label_map)

    def prompt(self, item: Item) -> Prompt:
        """Make each tag a pair of answers, so that the text runs once for them all."""
        return Prompt(
            f"{self.instruction}\nSay yes or no to each of: {'; '.join(self.tags)}.", item.text, self._answers
        )

    def soft_target(self, distributions: np.ndarray) -> tuple[float, ...]:
        return tuple(distributions[:, 1].tolist())

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        return self.prompt(example.item), [p / len(self.tags) for yes in example.target for p in (1 - yes, yes)]

    def logits(self, sums: Sequence[float], text: str) -> Sequence[float]:
        return [yes - no for no, yes in zip(sums[::2], sums[1::2], strict=True)]

    def decision_logits(self, logits: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        return np.stack([np.zeros_like(logits), logits], -1)

    def label_of(self, alternatives: Iterable[int]) -> str:
        return self._joined(tag for tag, applies in zip(self.tags, alternatives, strict=True) if applies)

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        return measures.of_tags(self._applying(given), self._applying(truth))

    def decisions(self, label: str) -> list[str]:
        return [self._answers[2 * index + int(applies)] for index, applies in enumerate(self.target(label))]

    def miss(self, truth: str) -> str:
        return self.label_of([not applies for applies in self.target(truth)])

    def commonest(self, labels: Sequence[str]) -> str:
        return self.label_of(self._applying(labels).mean(0) > 0.5)

    def _applying(self, labels: Sequence[str]) -> np.ndarray:
        """Say whether each tag applies, in the shape (labels, tags)."""
        return np.array(list(map(self.target, labels)), bool)

    def _parts(self, names: str) -> list[str]:
        """Split a list of tags. Commas, bars and doccano's # separate them too, unless they are part of a name."""
        items = None if self.named(names) else listed_in(names)
        if items is not None:
            return items
        return [part for piece in re.split("[;\n]", names) if piece.strip() for part in self._split(piece)]

    def _split(self, piece: str) -> Iterator[str]:
        """Cut a piece at its separators, keeping together the longest stretch that names a tag."""
        bits = _SEPARATOR.split(piece)  # with a separator between each two
        while bits:
            for count in range(min(len(bits), 2 * _MOST_SEPARATORS - 1), 0, -2):
                part = "".join(bits[:count])
                if not self.named(part):
                    part = part.strip(" []\"'")
                if self.named(part):
                    break
            if part:
                yield part
            del bits[: count + 1]

    def _from_lines(self, reply: str, label_map: Mapping[str, str] | None) -> str | None:
        plain = reply.replace("**", "")
        lines = [line if self.named(line) else _NUMBERED.sub("", BULLET.sub("", line)) for line in plain.splitlines()]
        names = [name if self.named(name) else undecorated(name) for name in self._parts("\n".join(lines))]
        halves = [line.rpartition(":") for line in lines if line.strip()]
        pairs = [(undecorated(name), mark) for name, _, mark in halves]
        return self.match(reply) or self._from_list(names, label_map) or self._from_pairs(pairs, label_map)

    def _from_pairs(self, pairs: Pairs, label_map: Mapping[str, str] | None) -> str | None:
        pairs = [(key, value) for key, value in pairs if self.named(key) or not _ASIDE.search(key)]
        match pairs:
            case [(key, str(names))] if key.lower() in _LIST_KEYS and not self.named(key):
                return self._from_list(self._parts(names), label_map)
            case [(key, list(names))] if key.lower() in _LIST_KEYS:
                return self._from_list(list(map(str, names)) or [NONE], label_map)
        marks = {self.named(translated(name, label_map)): is_ticked(undecorated(str(mark))) for name, mark in pairs}
        if len(pairs) != len(self.tags) or set(marks) != set(self.tags) or None in marks.values():
            return None
        return self._joined(tag for tag in marks if marks[tag])

    def _from_list(self, names: Sequence[str], label_map: Mapping[str, str] | None) -> str | None:
        return self.match(";".join(translated(name, label_map) for name in names))
