"""One label for each text, out of a fixed set."""

import copy
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from imfl_pl.errors import InputError, listed, nearest, shown
from imfl_pl.items import Item, Prompt
from imfl_pl.tasks.replies import find_label

MOST_LABELS = 1000  # the most that OpenAI's strict schemas can list
TEMPLATE = "{instruction}\nAnswer with exactly one of: {labels}."
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d{1,15})?")


class Classification:
    """Choose one label for each text.

    Args:
        instruction: The question, as you would put it to a colleague.
        labels: The allowed answers. Labels can be added in the middle of a run.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        renamed: Old label to new, to rename labels in the middle of a run. Giving two the same name merges them.
        template: How the instruction and the labels are put to a language model.
    """

    def __init__(
        self,
        instruction: str,
        labels: list[str],
        guidelines: str = "",
        renamed: dict[str, str] | None = None,
        template: str = TEMPLATE,
    ) -> None:
        self.instruction = instruction.strip()
        self.labels = [str(label).strip() for label in labels]
        self.guidelines = guidelines.strip()
        self.renamed = {str(old): str(new) for old, new in (renamed or {}).items()}
        self.template = template
        self._by_spelling = {_spelling(label): label for label in self.labels}
        self._check()
        self._by_spelling |= {_spelling(old): new for old, new in self.renamed.items()}
        self._numbers = {label: float(label) for label in self.labels if _NUMBER.fullmatch(label)}
        fields = {"{instruction}": self.instruction, "{labels}": ", ".join(self.labels)}
        self._prefix = re.sub(r"\{instruction\}|\{labels\}", lambda found: fields[found[0]], template)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build this task again."""
        return {name: getattr(self, name) for name in ("instruction", "labels", "guidelines", "renamed", "template")}

    @property
    def schema(self) -> dict[str, Any]:
        """A JSON schema that holds a reply to the label set."""
        properties = {"label": {"type": "string", "enum": self.labels}}
        return {"type": "object", "properties": properties, "required": ["label"], "additionalProperties": False}

    def also_known_as(self, renamed: Mapping[str, str]) -> "Classification":
        """This task, knowing too the names that its labels had earlier in a run."""
        task = copy.copy(self)
        earlier = {_spelling(old): new for old, new in renamed.items() if new in self.labels}
        task._by_spelling = earlier | self._by_spelling
        return task

    def prompt(self, item: Item) -> Prompt:
        """What the student reads."""
        return Prompt(self._prefix, item.text, tuple(self.labels))

    def annotator_prompt(self, item: Item, examples: Sequence[tuple[Item, str]]) -> Prompt:
        """What an LLM annotator reads: the guidelines too, and labelled examples."""
        prefix = f"{self._prefix}\n\n{self.guidelines}".strip()
        return Prompt(prefix, item.text, tuple(self.labels), tuple((shot.text, label) for shot, label in examples))

    def match(self, name: str) -> str | None:
        """The label that `name` spells, whatever its case and spacing, or None."""
        if label := self._by_spelling.get(_spelling(name)):
            return label
        if _NUMBER.fullmatch(name.strip()):  # a spreadsheet turns 007 into 7, and 1.10 into 1.1
            equal = [label for label, number in self._numbers.items() if number == float(name)]
            return equal[0] if len(equal) == 1 else None
        return None

    def require(self, name: str, place: str) -> str:
        """As `match`, but an unknown name is an error that names its `place`."""
        if label := self.match(name):
            return label
        raise InputError(
            f"{place}: {shown(name)} is not a label. Did you mean {shown(nearest(name, self.labels))}? "
            f"Correct it, or add it to `data.task.labels` ({listed(self.labels)})."
        )

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None) -> str | None:
        """The label that an LLM's reply gives, or None. `label_map` translates its codes first."""
        codes = {_spelling(code): label for code, label in (label_map or {}).items()}
        return find_label(reply, lambda name: self.match(codes.get(_spelling(name), name)))

    def _check(self) -> None:
        if not self.instruction:
            raise InputError("`data.task.instruction` is empty. Write the question that a label answers.")
        if not 2 <= len(self.labels) <= MOST_LABELS:
            raise InputError(f"`data.task.labels` has {len(self.labels)} labels. Give from 2 to {MOST_LABELS}.")
        if "" in self._by_spelling:
            raise InputError("`data.task.labels` has an empty label. Give it a name, or remove it.")
        if len(self._by_spelling) < len(self.labels):
            spellings = [_spelling(label) for label in self.labels]
            same = [label for label in self.labels if spellings.count(_spelling(label)) > 1]
            raise InputError(f"`data.task.labels` has labels that read the same: {listed(same)}. Keep one of each.")
        if "{instruction}" not in self.template:
            raise InputError(f"`data.task.template` is {shown(self.template)}. Put {{instruction}} in it.")
        for old, new in self.renamed.items():
            if new not in self.labels or self._by_spelling.get(_spelling(old), new) != new:
                raise InputError(
                    f"`data.task.renamed` turns {shown(old)} into {shown(new)}. "
                    "List the new name in `data.task.labels`, and take the old one out."
                )


def _spelling(name: str) -> str:
    # A leading apostrophe is how a CSV keeps a label such as "+" from becoming a formula.
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split()).lstrip("'")
